//! A session's one writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::SessionDeps;
use super::subscribers::Subscribers;
use super::unfinished::{Cause, LOG_FAILED, Unfinished};
use crate::cluster::SessionLease;
use crate::event::{Channel, Event, EventKind, EventSink, LogUnavailable, SandboxState, StoredEvent, Usage};
use crate::id::{ItemId, SessionId, TurnId};
use crate::store::{Spent, StoreError};

pub struct EventLog {
    pub subscribers: Arc<Subscribers>,
    pub lease: Arc<SessionLease>,
    pub deps: Arc<SessionDeps>,
    pub session_id: SessionId,
    /// The turn that deltas belong to.
    turn_id: Mutex<Option<TurnId>>,
    /// The last event that the main agent has been shown.
    read_seq: AtomicI64,
    unstored_spending: Mutex<Option<Spent>>,
    /// An event could not be stored, so something may have been left without its ending.
    has_failed: AtomicBool,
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
            has_failed: AtomicBool::new(false),
        })
    }

    pub async fn append(&self, mut stored: StoredEvent, idempotency_key: Option<&str>) -> Result<Event, StoreError> {
        let _writing = self.subscribers.writing.lock().await;
        let spent = self.unstored_spending.lock().take();
        let appended = match self.lease.holds() {
            true => self.deps.store.append(&self.session_id, self.lease.fence, &stored, idempotency_key, spent).await,
            false => Err(StoreError::Fenced),
        };
        if let (Err(_), Some(spent)) = (&appended, spent) {
            self.deps.store.add_spending(&self.session_id, spent).await.ok();
        }
        if matches!(appended, Err(StoreError::Fenced)) {
            self.lease.lose();
        }
        self.has_failed.fetch_or(appended.is_err(), Ordering::Relaxed);
        stored.event.seq = Some(appended?);
        if let Some(reply) = stored.model_state.reply.as_ref().filter(|_| stored.event.parent_call_id.is_none()) {
            self.read_seq.store(reply.saw_seq, Ordering::Relaxed);
        }
        self.deps.metrics.observe(&stored.event.kind);
        self.subscribers.publish(stored.event.clone());
        Ok(stored.event)
    }

    /// If `last` ends a turn or a job, this first ends what that has left open. Nothing would look at it afterwards.
    pub async fn append_after_unfinished(&self, last: StoredEvent, cause: &Cause) -> Result<Event, StoreError> {
        let store = &self.deps.store;
        let session_id = &self.session_id;
        let first_seq = match (&last.event.kind, &last.event.turn_id) {
            (EventKind::TurnFinished { .. }, Some(turn_id)) => {
                store.open_turns(session_id).await?.into_iter().find(|(id, _)| id == turn_id).map(|(_, seq)| seq)
            }
            (EventKind::JobFinished { job_id, .. }, _) => {
                store.open_jobs(session_id).await?.into_iter().find(|(id, _)| id == job_id).map(|(_, seq)| seq)
            }
            _ => None,
        };
        let Some(first_seq) = first_seq else { return self.append(last, None).await };
        let mut open = Unfinished::default();
        let mut job_call = None;
        for stored in store.stored_events(session_id, first_seq - 1).await? {
            match &stored.event.kind {
                EventKind::JobStarted { call_id, .. } if stored.seq() == first_seq => job_call = Some(call_id.clone()),
                EventKind::ApprovalRequested { call_id, .. } | EventKind::Request { call_id, .. }
                    if job_call.as_ref().is_some_and(|own| own != call_id) => {}
                _ if stored.event.turn_id == last.event.turn_id => open.note(&stored, cause),
                _ => {}
            }
        }
        for ending in open.endings() {
            self.append(ending, None).await?;
        }
        self.append(last, None).await
    }

    /// It is stored with the next event, which saves a commit.
    pub fn spend(&self, usage: Usage) {
        let mut unstored = self.unstored_spending.lock();
        let spent = unstored.get_or_insert_default();
        spent.tokens += usage.input_tokens + usage.output_tokens;
        spent.micro_cost += (usage.cost.unwrap_or(0.0) * 1e6).round() as i64;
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
    async fn record(&self, stored: StoredEvent) -> Result<(), LogUnavailable> {
        let appended = match self.has_failed.load(Ordering::Relaxed) {
            true => self.append_after_unfinished(stored, &LOG_FAILED).await,
            false => self.append(stored, None).await,
        };
        appended.map(drop).map_err(unavailable)
    }

    fn stream(&self, channel: Channel, item_id: &ItemId, text: &str) {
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
