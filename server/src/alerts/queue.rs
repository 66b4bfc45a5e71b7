//! Starts investigations within the source's limits, and tells those that must wait why.

use super::Source;
use crate::id::SessionId;
use crate::sandbox::SandboxError;
use crate::sessions::SessionError;
use crate::store::StoreError;

/// After so many, it looks whether an investigation can start.
const MOST_TOLD_IN_A_ROUND: usize = 50;

impl Source {
    pub(super) async fn work_through_queue(&self) -> Result<(), StoreError> {
        let Self { config, store, sessions, held_back, .. } = self;
        let queued = store.queued_alerts(&config.name).await?;
        if queued.is_empty() {
            return Ok(());
        }
        let cap = sessions.reached_cap(config).await?.map(|cap| format!("{cap} It starts anew at midnight, UTC."));
        let mut room = if cap.is_some() {
            0
        } else {
            i64::from(config.max_at_once) - store.count_investigations(&self.owner).await?
        };
        let cause = cap.unwrap_or_else(|| {
            format!("As many investigations are running as `alerts.{}.max_at_once` allows. The most severe alerts go first.", config.name)
        });
        let mut told = 0;
        for alert in &queued {
            let id = &alert.session_id;
            if alert.is_working || room > 0 {
                // One that is only slow keeps its place.
                room -= i64::from(!alert.is_working);
                held_back.attempt(id, self.investigate(id)).await;
            } else if !alert.is_firing {
                store.skip_investigation(id).await?;
            } else if alert.queue_cause != cause && told < MOST_TOLD_IN_A_ROUND {
                told += 1;
                held_back.attempt(id, sessions.note_queued(config, id, cause.clone())).await;
            }
        }
        Ok(())
    }

    async fn investigate(&self, id: &SessionId) -> Result<(), SessionError> {
        match self.sessions.investigate(&self.config, id).await {
            // It could never start, and would keep a place from the others.
            Err(SessionError::Sandbox(SandboxError::NoProject(_))) => Ok(self.store.skip_investigation(id).await?),
            other => other,
        }
    }
}
