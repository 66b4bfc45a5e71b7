//! Persistent sandboxes. One belongs to a user's named task, and goes to one of its sessions at a time.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Result, SandboxDeps, SandboxError, SessionSandbox};
use crate::config::Lifetime;
use crate::event::{EventKind, SandboxState, StoredEvent};
use crate::store::{Handover, TaskKey};

const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
const POLL: Duration = Duration::from_millis(250);

impl SessionSandbox {
    /// Returns when this session has its task's sandbox, or when there is none to have.
    pub(super) async fn wait_for_task(&self, stop: &CancellationToken) -> Result<()> {
        let Some(task) = &self.task else { return Ok(()) };
        if self.project()?.config.lifetime != Lifetime::Persistent {
            return Err(SandboxError::NotPersistent);
        }
        if self.store()?.sandbox_of(&self.session_id).await?.is_some() {
            return Ok(());
        }
        let key = TaskKey { owner: &self.owner, project: &self.project_name, name: task };
        for polls in 0..LONGEST_WAIT.as_millis() / POLL.as_millis() {
            match self.store()?.take_task(key, &self.session_id).await? {
                Handover::Vacant => return Ok(()),
                Handover::Done { .. } => {
                    let resumed = EventKind::SandboxResumed { task: task.clone() };
                    return Ok(self.log.record(StoredEvent::new(resumed)).await?);
                }
                Handover::Busy if polls == 0 => {
                    let progress =
                        format!("Waiting for your other session on the task “{task}” to finish its turn and jobs");
                    self.log.sandbox_state(SandboxState::Starting, Some(progress));
                }
                Handover::Busy => {}
            }
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                break;
            }
        }
        self.log.sandbox_state(SandboxState::None, None);
        Err(if stop.is_cancelled() { SandboxError::Stopped } else { SandboxError::TaskBusy })
    }
}

impl SandboxDeps {
    /// Returns whether there was such a task.
    pub async fn destroy_task(&self, key: TaskKey<'_>) -> Result<bool> {
        let (sandbox, pool) = match self.store.remove_task(key).await? {
            Handover::Vacant => return Ok(false),
            Handover::Busy => return Err(SandboxError::TaskBusy),
            Handover::Done { sandbox, pool } => (sandbox, pool),
        };
        if let Some(pool) = self.pools.pool_holding(&sandbox) {
            pool.destroy(&sandbox).await;
        }
        if self.pools.has_moved_since(&pool, &sandbox) {
            tracing::warn!(%sandbox,
                "a destroyed task's sandbox may remain where [sandboxes.{pool}] used to point; remove it there"
            );
        }
        Ok(true)
    }
}
