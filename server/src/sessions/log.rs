//! A session's one writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::SessionDeps;
use super::subscribers::Subscribers;
use crate::cluster::SessionLease;
use crate::event::{Channel, Event, EventKind, EventSink, LogUnavailable, SandboxState, StoredEvent};
use crate::id::{SessionId, TurnId};
use crate::store::{Spent, StoreError};

pub struct EventLog {
    pub subscribers: Arc<Subscribers>,
    pub lease: Arc<SessionLease>,
    deps: Arc<SessionDeps>,
    session_id: SessionId,
    /// The turn that deltas belong to.
    turn_id: Mutex<Option<TurnId>>,
    /// The last event that the main agent has been shown.
    read_seq: AtomicI64,
    /// It is stored with the next event, which saves a commit.
    pub unstored_spending: Mutex<Option<Spent>>,
}

impl EventLog {
    pub fn new(
        deps: Arc<SessionDeps>,
        session_id: &SessionId,
        subscribers: Arc<Subscribers>,
        lease: SessionLease,
    ) -> Arc<Self> {
        Arc::new(Self {
            subscribers,
            lease: Arc::new(lease),
            deps,
            unstored_spending: Mutex::default(),
            session_id: session_id.to_owned(),
            turn_id: Mutex::default(),
            read_seq: AtomicI64::new(0),
        })
    }

    pub async fn append(&self, mut entry: StoredEvent, idempotency_key: Option<&str>) -> Result<Event, StoreError> {
        let _writing = self.subscribers.writing.lock().await;
        let spent = self.unstored_spending.lock().take();
        let stored = match self.lease.holds() {
            true => self.deps.store.append(&self.session_id, self.lease.fence, &entry, idempotency_key, spent).await,
            false => Err(StoreError::Fenced),
        };
        if let (Err(_), Some(spent)) = (&stored, spent) {
            self.deps.store.add_spending(&self.session_id, spent).await.ok();
        }
        if matches!(stored, Err(StoreError::Fenced)) {
            self.lease.lose();
        }
        entry.event.seq = Some(stored?);
        if let Some(reply) = entry.model_state.reply.as_ref().filter(|_| entry.event.parent_call_id.is_none()) {
            self.read_seq.store(reply.saw_seq, Ordering::Relaxed);
        }
        self.deps.metrics.observe(&entry.event.kind);
        self.subscribers.publish(entry.event.clone());
        Ok(entry.event)
    }

    pub fn read_seq(&self) -> i64 {
        self.read_seq.load(Ordering::Relaxed)
    }

    pub fn begin_turn(&self, turn_id: &TurnId) {
        *self.turn_id.lock() = Some(turn_id.to_owned());
    }
}

pub fn unavailable(error: StoreError) -> LogUnavailable {
    if !error.is_shutdown() && !matches!(error, StoreError::Fenced) {
        tracing::error!("{error}");
    }
    LogUnavailable
}

#[async_trait]
impl EventSink for EventLog {
    async fn record(&self, entry: StoredEvent) -> Result<(), LogUnavailable> {
        self.append(entry, None).await.map(drop).map_err(unavailable)
    }

    fn stream(&self, channel: Channel, item_id: &str, text: &str) {
        if self.lease.holds() {
            let turn_id = self.turn_id.lock();
            self.subscribers.stream(channel, item_id, turn_id.as_ref().filter(|_| channel != Channel::Job), text);
        }
    }

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>) {
        if self.lease.holds() {
            self.subscribers.publish(Event::new(EventKind::SandboxState { state, progress }));
        }
    }
}
