//! Starts investigations within the source's limits, and tells those that must wait why.

use std::time::Duration;

use super::Source;
use crate::clock;
use crate::id::SessionId;
use crate::sandbox::SandboxError;
use crate::sessions::SessionError;
use crate::store::StoreError;

/// After so many, it looks whether an investigation can start.
const MOST_TOLD_IN_A_ROUND: usize = 50;
/// So that one noisy check cannot use up the day's cost.
const FLAPPING_AFTER: i64 = 4;
const FLAPPING_WAIT: Duration = Duration::from_mins(10);
const FLAPPING: &str =
    "It has fired five times within an hour, so it is investigated only if it goes on for ten minutes.";

impl Source {
    pub(super) async fn work_through_queue(&self) -> Result<(), StoreError> {
        let Self { config, store, sessions, retry_delays, .. } = self;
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
            let is_flapping =
                alert.recent_episodes >= FLAPPING_AFTER && clock::now() - alert.began_at < clock::millis(FLAPPING_WAIT);
            let cause = if is_flapping { FLAPPING } else { &cause };
            let is_worth_it = alert.is_firing || alert.restarts <= 1;
            if alert.is_working || room > 0 && !is_flapping && is_worth_it {
                // One that is only slow keeps its place.
                room -= i64::from(!alert.is_working);
                retry_delays.attempt(id, self.investigate(id)).await;
            } else if !alert.is_firing {
                store.skip_investigation(id).await?;
            } else if alert.queue_cause != cause && told < MOST_TOLD_IN_A_ROUND {
                told += 1;
                retry_delays.attempt(id, sessions.note_queued(config, id, cause.to_owned())).await;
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
