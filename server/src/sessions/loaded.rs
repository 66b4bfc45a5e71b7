//! What stays in memory for a while after a turn, since the next one usually follows soon.

use std::sync::Arc;
use std::time::Duration;

use super::active::ActiveSession;
use crate::cache::Cache;
use crate::event::StoredEvent;
use crate::id::SessionId;
use crate::model::RequestCache;
use crate::store::{Result, Store};

const KEPT_FOR: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 16 << 20;
/// What a session counts for besides its events.
const SESSION_BYTES: usize = 16 << 10;

/// The events that the model's view is built from. The log only grows, so they never go out of date.
#[derive(Clone, Default)]
pub struct LoadedEvents {
    /// Each with its size.
    events: Vec<(Arc<StoredEvent>, usize)>,
    pub request_cache: Arc<RequestCache>,
}

impl LoadedEvents {
    /// Reads only what is new. It leaves out what the latest summary has made needless.
    pub async fn after(&mut self, seq: i64, store: &Store, id: &SessionId) -> Result<Vec<Arc<StoredEvent>>> {
        let last = match self.events.last() {
            Some((last, _)) => last.seq(),
            None => store.last_summarised_seq(id).await?,
        };
        let new = store.stored_events(id, last).await?;
        let is_summary =
            |stored: &&StoredEvent| stored.event.parent_call_id.is_none() && stored.event.summary().is_some();
        let needed_after = new.iter().rfind(is_summary).and_then(|summary| summary.model_state.needed_after);
        for stored in new {
            let size = serde_json::to_vec(&(&stored.event, &stored.model_state))?.len();
            self.events.push((Arc::new(stored), size));
        }
        self.events.retain(|(stored, _)| Some(stored.seq()) > needed_after);
        Ok(self.events.iter().map(|(stored, _)| stored).filter(|stored| stored.seq() > seq).cloned().collect())
    }
}

#[derive(Clone)]
struct Loaded {
    events: LoadedEvents,
    _session: Option<Arc<ActiveSession>>,
}

pub struct LoadedSessions(Cache<Loaded>);

impl LoadedSessions {
    pub fn new() -> Self {
        Self(Cache::new(MOST_BYTES, KEPT_FOR))
    }

    /// Where other servers may want the session, only its events stay, so that its lease ends with its work.
    pub(super) fn keep(&self, session: &Arc<ActiveSession>, events: LoadedEvents) {
        let is_alone = session.deps.store.servers().is_none();
        let size = events.events.iter().fold(SESSION_BYTES + events.request_cache.size(), |sum, (_, size)| sum + size);
        self.0.insert(session.id.to_string(), Loaded { events, _session: is_alone.then(|| session.clone()) }, size);
    }

    pub(super) fn take(&self, id: &SessionId) -> LoadedEvents {
        self.0.remove(id).map(|loaded| loaded.events).unwrap_or_default()
    }

    pub(super) fn drop_expired(&self) {
        self.0.drop_expired();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::EventKind;
    use crate::store::tests::store_with_a_session;

    #[tokio::test]
    async fn events_are_dropped_only_when_a_summary_stands_for_them() {
        for (summary, kept) in [("So far", vec![2]), ("", vec![1, 2])] {
            let (store, id, _folder) = store_with_a_session().await;
            let mut loaded = LoadedEvents::default();
            let mut compacted = StoredEvent::new(EventKind::Compacted { summary: summary.into(), through_seq: 1 });
            compacted.model_state.needed_after = Some(1);
            store.append(&id, 0, &StoredEvent::new(EventKind::Revived), None, None).await.unwrap();
            loaded.after(0, &store, &id).await.unwrap();
            store.append(&id, 0, &compacted, None, None).await.unwrap();
            for mut loaded in [loaded, LoadedEvents::default()] {
                let events = loaded.after(0, &store, &id).await.unwrap();
                assert_eq!(Vec::from_iter(events.iter().map(|event| event.seq())), kept, "{summary:?}");
            }
        }
    }
}
