//! What can be read of sessions. All of a log that leaves here has passed [`for_viewer`].

use std::sync::Arc;

use super::subscribers::{Subscribers, Subscription};
use super::{Result, Router, SessionDeps, SessionError};
use crate::auth::{Admin, ReadableSession, User};
use crate::event::{Event, EventKind, SandboxState};
use crate::store::{AlertRow, AuditEntry, ModelMarks, SandboxRow, SessionQuery, SessionRow, Spent, VisibleShares};
use crate::tools::Catalog;

const EXCERPT_CONTEXT: usize = 30;
const MOST_EXCERPT_PIECES: usize = 4;

fn for_viewer(event: Event, is_own: bool, catalog: &Catalog) -> Event {
    if is_own { event } else { catalog.for_others(event) }
}

/// A session as it happens.
pub struct Watch {
    pub subscription: Subscription,
    is_own: bool,
    catalog: Arc<Catalog>,
    _subscribers: Arc<Subscribers>,
}

impl Watch {
    /// `None` once the watcher has fallen too far behind, or the session is gone.
    pub async fn next(&mut self) -> Option<Event> {
        Some(for_viewer(Arc::unwrap_or_clone(self.subscription.next().await?), self.is_own, &self.catalog))
    }
}

pub struct Excerpt {
    pub text: String,
    /// Of the event that it begins with.
    pub seq: i64,
}

pub struct Reader {
    pub(super) deps: Arc<SessionDeps>,
    pub(super) router: Arc<Router>,
}

impl Reader {
    pub async fn list(&self, user: &User, query: &SessionQuery<'_>) -> Result<Vec<SessionRow>> {
        Ok(self.deps.store.sessions(user.id(), query).await?)
    }

    /// Of those among the sessions that an alert has started.
    pub async fn alerts_of(&self, listed: &[SessionRow]) -> Result<Vec<AlertRow>> {
        let ids = Vec::from_iter(listed.iter().filter(|session| session.has_alert).map(|session| &session.id));
        Ok(if ids.is_empty() { Vec::new() } else { self.deps.store.alerts_of(&ids).await? })
    }

    /// Each cause for which alerts are queued, with their number. The others have an empty one.
    pub async fn count_firing(&self, user: &User, reach: VisibleShares<'_>) -> Result<Vec<(String, i64)>> {
        Ok(self.deps.store.count_firing(user.id(), reach).await?)
    }

    pub async fn last_heard_from(&self, source: &str) -> Result<Option<i64>> {
        Ok(self.deps.store.last_heard_from(source).await?)
    }

    pub async fn note_seen(&self, readable: &ReadableSession) -> Result<()> {
        Ok(self.deps.store.note_seen(&readable.session().id, readable.user().id()).await?)
    }

    /// Where a listed session holds the text that was searched for, or else each of its words.
    pub async fn excerpt(&self, listed: &SessionRow, text: &str) -> Result<Option<Excerpt>> {
        let mut pieces = Vec::<String>::new();
        let mut seq = None;
        for wanted in [text].into_iter().chain(text.split_whitespace().take(MOST_EXCERPT_PIECES)) {
            if pieces.iter().all(|piece| !piece.to_lowercase().contains(&wanted.to_lowercase())) {
                let found = self.deps.store.latest_match(&listed.id, wanted).await?;
                seq = seq.or(found.as_ref().and_then(|event| event.seq));
                pieces.extend(found.and_then(|event| event.excerpt(wanted, EXCERPT_CONTEXT)));
            }
        }
        let join = |all: String, piece: String| format!("{all} … {}", piece.trim_start_matches('…'));
        Ok(pieces.into_iter().reduce(join).zip(seq).map(|(text, seq)| Excerpt { text, seq }))
    }

    pub async fn marks_by_model(&self, _: &Admin) -> Result<Vec<ModelMarks>> {
        Ok(self.deps.store.marks_by_model().await?)
    }

    pub fn sandbox_state(&self, session: &SessionRow) -> SandboxState {
        let in_use = self.router.active_here(&session.id).is_some_and(|active| active.sandbox.is_in_use());
        match session.sandbox_state() {
            SandboxState::Warm | SandboxState::Cold if in_use => SandboxState::Running,
            state => state,
        }
    }

    pub async fn events(&self, readable: &ReadableSession, after: i64, limit: i64) -> Result<Vec<Event>> {
        let events = self.deps.store.events(&readable.session().id, after, limit).await?;
        Ok(events.into_iter().map(|event| for_viewer(event, readable.is_own(), &self.deps.catalog)).collect())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.deps.catalog
    }

    /// The events that still matter, however long ago they were.
    pub async fn open_events(&self, readable: &ReadableSession) -> Result<Vec<Event>> {
        let events = self.deps.store.open_events(&readable.session().id).await?;
        Ok(events.into_iter().map(|event| for_viewer(event, readable.is_own(), &self.deps.catalog)).collect())
    }

    pub async fn spent(&self, readable: &ReadableSession) -> Result<Spent> {
        Ok(self.deps.store.spent_in_session(&readable.session().id).await?)
    }

    pub async fn output(&self, readable: &ReadableSession, id: &str) -> Result<String> {
        let outputs = self.deps.outputs(&readable.session().id);
        let (id, outcome) = outputs.find(id, readable.is_own()).await?.ok_or(SessionError::NoSuch("output"))?;
        Ok(outputs.text(&id, &outcome).await?)
    }

    pub async fn note_export(&self, readable: &ReadableSession) -> Result<()> {
        Ok(self.deps.store.audit(&readable.user().actor(), Some(&readable.session().id), AuditEntry::Export {}).await?)
    }

    pub async fn watch(&self, readable: &ReadableSession) -> Result<Watch> {
        let subscribers = self.router.subscribers(&readable.session().id);
        let writing = subscribers.writing.lock().await;
        let session = self.deps.session(&readable.session().id).await?;
        let mut subscription = subscribers.subscribe(session.last_seq);
        let state = session.sandbox_state();
        drop(writing);
        subscription.unfinished.insert(0, Event::new(EventKind::SandboxState { state, progress: None }));
        let catalog = self.deps.catalog.clone();
        Ok(Watch { subscription, is_own: readable.is_own(), catalog, _subscribers: subscribers })
    }

    /// Every sandbox with its session, the latest used first.
    pub async fn sandboxes(&self, _: &Admin) -> Result<Vec<(SandboxRow, SessionRow)>> {
        let mut all = Vec::new();
        for sandbox in self.deps.store.sandboxes().await? {
            all.extend(self.deps.store.session(&sandbox.session_id).await?.map(|session| (sandbox, session)));
        }
        all.sort_by_key(|(sandbox, _)| -sandbox.last_used_at);
        Ok(all)
    }
}
