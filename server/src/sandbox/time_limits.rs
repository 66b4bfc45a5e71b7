//! Bounds on waiting for a sandbox.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError};

/// A browser has few connections, and Stop needs one of them.
const QUICK_CALL_TIMEOUT: Duration = Duration::from_secs(20);
const GRACE_AFTER_STOP: Duration = Duration::from_secs(5);

/// Gives up on `work` at a deadline, or when the user stops the turn.
pub async fn with_timeout<T>(
    limit: Duration,
    stop: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let outcome = stop.run_until_cancelled(tokio::time::timeout(limit, work)).await;
    outcome.ok_or(SandboxError::Stopped)?.map_err(|_| SandboxError::TimedOut(limit))?
}

/// For work that should finish even after a stop, but must not keep the turn going on a sandbox that is frozen.
pub async fn with_grace_after_stop<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        () = async { stop.cancelled().await; tokio::time::sleep(GRACE_AFTER_STOP).await } => Err(SandboxError::Stopped),
    }
}

/// For a call that a sound sandbox answers at once.
pub async fn with_short_timeout<T, E: Into<SandboxError>>(call: impl Future<Output = Result<T, E>>) -> Result<T> {
    let outcome = tokio::time::timeout(QUICK_CALL_TIMEOUT, call).await;
    outcome.map_err(|_| SandboxError::TimedOut(QUICK_CALL_TIMEOUT))?.map_err(Into::into)
}
