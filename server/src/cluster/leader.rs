//! Work that one server does for all: passing alerts and Slack's messages on to sessions, and sending the outbox.
//! Two servers can overlap for a moment as the lead changes, so each step of that work is safe to repeat.

use std::time::Duration;

use tokio::sync::Notify;

use super::Cluster;
use crate::cache::Cache;

const POLL: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const LONGEST_STEP: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const MOST_DELAYED: u64 = 100_000;

/// Keeps one group or session that fails, or is busy, from holding up the others and from filling the log.
pub struct RetryDelays(Cache<()>);

impl Default for RetryDelays {
    fn default() -> Self {
        Self(Cache::new(MOST_DELAYED, RETRY_DELAY))
    }
}

impl RetryDelays {
    /// Takes a step, unless one for the same key has lately failed or been slow. `None` if it must be taken again.
    pub async fn attempt<T, E: std::fmt::Display>(
        &self,
        key: &str,
        step: impl Future<Output = Result<T, E>>,
    ) -> Option<T> {
        if self.0.get(key).is_some() {
            return None;
        }
        match tokio::time::timeout(LONGEST_STEP, step).await {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => tracing::warn!("an alert or a message from Slack has to wait: {error}"),
            Err(_) => {}
        }
        self.0.insert(key.to_owned(), (), 1);
        None
    }
}

impl Cluster {
    /// Repeats `round` whenever this server leads. `what` names the work in the log.
    pub async fn repeat_as_leader<E: std::fmt::Display>(
        &self,
        what: &str,
        woken: &Notify,
        round: impl AsyncFn() -> Result<(), E>,
    ) {
        loop {
            self.next_round_as_leader(woken).await;
            if let Err(error) = round().await {
                tracing::warn!("{what} have to wait: {error}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    /// Returns after a short while, or sooner if it is `woken`, but only once this server leads.
    pub async fn next_round_as_leader(&self, woken: &Notify) {
        loop {
            tokio::time::timeout(POLL, woken.notified()).await.ok();
            let leads = match &self.servers {
                _ if !self.is_ready() => false,
                Some(servers) => servers.lead(&self.id()).await.unwrap_or(false),
                None => true,
            };
            if leads {
                return;
            }
        }
    }
}
