//! A session's one writer.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::Services;
use super::feed::Feed;
use crate::cluster::Claim;
use crate::event::{Body, Channel, Entry, Event, LogUnavailable, SandboxState, Sink};
use crate::store::StoreError;
use crate::sync::lock;

pub struct Log {
    pub feed: Arc<Feed>,
    pub claim: Claim,
    services: Arc<Services>,
    session_id: String,
    /// The turn that deltas belong to.
    turn_id: Mutex<Option<String>>,
    /// The last event that the main agent has been shown.
    read_seq: AtomicI64,
}

impl Log {
    pub fn new(services: Arc<Services>, session_id: &str, feed: Arc<Feed>, claim: Claim) -> Arc<Self> {
        Arc::new(Self {
            feed,
            claim,
            services,
            session_id: session_id.to_owned(),
            turn_id: Mutex::default(),
            read_seq: AtomicI64::new(0),
        })
    }

    pub async fn append(&self, mut entry: Entry, idempotency_key: Option<&str>) -> Result<Event, StoreError> {
        let _writing = self.feed.writing.lock().await;
        if !self.claim.holds() {
            return Err(StoreError::Fenced);
        }
        let stored = self.services.store.append(&self.session_id, self.claim.fence, &mut entry, idempotency_key).await;
        if matches!(stored, Err(StoreError::Fenced)) {
            self.claim.lose();
        }
        stored?;
        if let Some(reply) = entry.memo.reply.as_ref().filter(|_| entry.event.parent_call_id.is_none()) {
            self.read_seq.store(reply.saw_seq, Ordering::Relaxed);
        }
        self.services.metrics.observe(&entry.event.body);
        self.feed.publish(entry.event.clone());
        Ok(entry.event)
    }

    pub fn read_seq(&self) -> i64 {
        self.read_seq.load(Ordering::Relaxed)
    }

    pub fn begin_turn(&self, turn_id: &str) {
        *lock(&self.turn_id) = Some(turn_id.to_owned());
    }
}

pub fn unavailable(error: StoreError) -> LogUnavailable {
    if !error.is_shutdown() && !matches!(error, StoreError::Fenced) {
        tracing::error!("{error}");
    }
    LogUnavailable
}

#[async_trait]
impl Sink for Log {
    async fn record(&self, entry: Entry) -> Result<(), LogUnavailable> {
        self.append(entry, None).await.map(drop).map_err(unavailable)
    }

    fn stream(&self, channel: Channel, item_id: &str, text: &str) {
        if self.claim.holds() {
            self.feed.stream(channel, item_id, lock(&self.turn_id).as_ref().filter(|_| channel != Channel::Job), text);
        }
    }

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>) {
        if self.claim.holds() {
            self.feed.publish(Event::new(Body::SandboxState { state, progress }));
        }
    }

    fn check_hold(&self) -> Result<(), LogUnavailable> {
        self.claim.holds().then_some(()).ok_or(LogUnavailable)
    }
}

/// For looking at a sandbox without holding its session.
pub struct Onlooker;

#[async_trait]
impl Sink for Onlooker {
    async fn record(&self, _: Entry) -> Result<(), LogUnavailable> {
        Err(LogUnavailable)
    }

    fn stream(&self, _: Channel, _: &str, _: &str) {}

    fn sandbox_state(&self, _: SandboxState, _: Option<String>) {}

    fn check_hold(&self) -> Result<(), LogUnavailable> {
        Err(LogUnavailable)
    }
}
