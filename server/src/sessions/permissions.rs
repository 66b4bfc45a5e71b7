//! Ends the work that has lost its permission while it ran, through a change of groups or of the configuration.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::Sessions;
use super::active::ActiveSession;
use crate::sandbox::with_timeout;

const GROUPS_POLL: Duration = Duration::from_secs(1);
const LONGEST_UPDATE: Duration = Duration::from_secs(10);
/// A message that was admitted before a reload may start its turn this long after it.
const LATE_TURNS: Duration = Duration::from_mins(15);
const MOST_AT_ONCE: usize = 32;

impl ActiveSession {
    async fn has_lost_its_project(&self) -> bool {
        let allowed = self.deps.sandboxes.auth.may_work_in(&self.sandbox.owner, &self.sandbox.project_name).await;
        allowed.is_ok_and(|allowed| !allowed)
    }

    async fn apply_configuration(self: Arc<Self>) {
        if self.has_lost_its_project().await {
            return self.end_work();
        }
        if let Err(error) = with_timeout(LONGEST_UPDATE, &Default::default(), self.sandbox.update_network()).await {
            tracing::warn!(session_id = %self.id, "its work is ended, since it may reach too much: {error}");
            self.end_work();
        }
    }
}

impl Sessions {
    /// After a reload. An idle session gets the new settings with its next call.
    pub async fn apply_configuration(&self) {
        stream::iter(self.router.at_work()).for_each_concurrent(MOST_AT_ONCE, ActiveSession::apply_configuration).await;
    }

    pub async fn enforce_permissions_for_ever(&self) {
        let mut reloads = self.deps.config.watch();
        let mut reloaded_at = None;
        loop {
            reloaded_at = if reloads.has_changed().unwrap_or(true) { Some(Instant::now()) } else { reloaded_at };
            let config = reloads.borrow_and_update().clone();
            let was_reloaded = reloaded_at.is_some_and(|at| at.elapsed() < LATE_TURNS);
            for active in self.router.at_work() {
                let project = config.projects.get(&active.sandbox.project_name);
                let can_change = was_reloaded || project.is_some_and(|project| project.groups.is_some());
                if can_change && active.has_lost_its_project().await {
                    active.end_work();
                }
            }
            tokio::time::sleep(GROUPS_POLL).await;
        }
    }
}
