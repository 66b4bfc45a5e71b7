//! Persistent sandboxes. One belongs to a user's named task, and goes to one of its sessions at a time.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Fleet, Workspace, WorkspaceError};
use crate::config::Lifetime;
use crate::event::{Body, Entry, SandboxState};
use crate::store::{Handover, TaskKey};

const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
const POLL: Duration = Duration::from_millis(250);

impl Workspace {
    /// Returns when this session has its task's sandbox, or when there is none to have.
    pub(super) async fn wait_for_task(&self, stop: &CancellationToken) -> Result<(), WorkspaceError> {
        let Some(task) = &self.task else { return Ok(()) };
        if self.project()?.config.lifetime != Lifetime::Persistent {
            return Err(WorkspaceError::NotPersistent);
        }
        if self.fleet.store.sandbox_of(&self.session_id).await?.is_some() {
            return Ok(());
        }
        let key = TaskKey { owner_id: &self.owner_id, project: &self.project, name: task };
        for polls in 0..LONGEST_WAIT.as_millis() / POLL.as_millis() {
            self.sink.check_hold()?;
            match self.fleet.store.take_task(key, &self.session_id).await? {
                Handover::Vacant => return Ok(()),
                Handover::Done(_) => {
                    return Ok(self.sink.record(Entry::new(Body::SandboxResumed { task: task.clone() })).await?);
                }
                Handover::Busy if polls == 0 => {
                    let progress =
                        format!("Waiting for your other session on the task “{task}” to finish its turn and jobs");
                    self.sink.sandbox_state(SandboxState::Starting, Some(progress));
                }
                Handover::Busy => {}
            }
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                break;
            }
        }
        self.sink.sandbox_state(SandboxState::None, None);
        Err(if stop.is_cancelled() { WorkspaceError::Stopped } else { WorkspaceError::TaskBusy })
    }
}

impl Fleet {
    /// Returns whether there was such a task.
    pub async fn destroy_task(&self, key: TaskKey<'_>) -> Result<bool, WorkspaceError> {
        let task = match self.store.remove_task(key).await? {
            Handover::Vacant => return Ok(false),
            Handover::Busy => return Err(WorkspaceError::TaskBusy),
            Handover::Done(task) => task,
        };
        if let Some(pool) = self.pool_holding(&task.sandbox) {
            pool.destroy(&task.sandbox).await;
        }
        if self.has_moved_since(&task.pool, &task.sandbox) {
            let (sandbox, pool) = (task.sandbox, task.pool);
            tracing::warn!(
                sandbox,
                "a destroyed task's sandbox may remain where [sandboxes.{pool}] used to point; remove it there"
            );
        }
        Ok(true)
    }
}
