//! Between two steps, the host does ahead of time what the next one will need: it freezes the top layer, mounts the new
//! stack and starts a process. Nothing depends on this, so a failure only leaves the work to that step.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{EVICTION_WAIT, Sandbox, State};
use crate::command::WaitingProcess;
use crate::error::{Context, Result};

const WAITS_FOR: Duration = Duration::from_secs(60);

/// Of all sandboxes, so that a thousand warm ones do not have two thousand processes.
static PLACES: Semaphore = Semaphore::const_new(16);

pub struct PreparedProcess {
    process: WaitingProcess,
    _place: SemaphorePermit<'static>,
}

impl Sandbox {
    /// Only a command or an undo since the last time makes this do anything, so it never wakes a sandbox.
    pub fn prepare_next_step(self: &Arc<Self>) {
        if std::mem::take(&mut self.activity().expects_a_step) {
            let sandbox = self.clone();
            tokio::spawn(async move { sandbox.with_state(Self::prepare).await.ok() });
        }
    }

    fn prepare(self: &Arc<Self>, state: &mut State) -> Result<()> {
        if state.awake.is_none() || state.top_is_unmasked || !self.leases.is_empty() {
            return Ok(());
        }
        if !state.storage.top_is_empty().context("read the top layer")? {
            self.freeze_top(state)?;
        }
        self.merge_for_expiry(state)?;
        let lease = self.wake(state)?;
        let has_none = self.activity().waiting.is_none();
        if has_none && let Ok(place) = PLACES.try_acquire() {
            let waiting = PreparedProcess { process: lease.start_process()?, _place: place };
            self.activity().waiting = Some(waiting);
        }
        Ok(())
    }

    /// To run a command in it, the caller must have a lease, so that the mount is still the one that the process is in.
    pub(super) fn take_waiting_process(&self) -> Option<WaitingProcess> {
        self.activity().waiting.take().map(|prepared| prepared.process)
    }

    /// It blocks until that process has gone, and any that an undo has left to end.
    pub(super) fn end_waiting_process(&self) -> Result<()> {
        let process = self.take_waiting_process();
        let leaving = self.activity().leaving.take();
        let ended = join(OptionFuture::from(process.map(WaitingProcess::end)), OptionFuture::from(leaving));
        Ok(Handle::current().block_on(tokio::time::timeout(EVICTION_WAIT, ended)).map(drop).context("end a process")?)
    }

    pub async fn stop_waiting_if_idle(self: &Arc<Self>) -> Result<()> {
        if self.activity().waiting.is_none() || self.idle_for() < Some(WAITS_FOR) {
            return Ok(());
        }
        self.with_state(|sandbox, _| sandbox.end_waiting_process()).await
    }
}
