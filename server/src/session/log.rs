//! A session's one writer, and those who are listening.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::event::{Body, Channel, Delta, Entry, Event, LogUnavailable, SandboxState, Sink};
use crate::store::{Store, StoreError};
use crate::sync::lock;

/// A subscriber that falls this many bytes behind is dropped, and resumes from its cursor.
const SUBSCRIBER_ROOM: usize = 4 << 20;
/// What an event counts for besides its text.
const EVENT_WEIGHT: usize = 4 << 10;
/// Deltas are gathered for this long, so a flood costs clients a bounded rate.
const DELTA_INTERVAL: Duration = Duration::from_millis(20);
/// How much of an unfinished item is kept for late comers, and sent in one delta.
const ITEM_TAIL: usize = 64 << 10;

pub struct Log {
    this: Weak<Self>,
    store: Store,
    session_id: String,
    writing: tokio::sync::Mutex<()>,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    subscribers: Vec<Subscriber>,
    items: Vec<Item>,
    turn_id: Option<String>,
    /// The latest state of the sandbox, while it is one that the database does not hold.
    sandbox: Option<Event>,
    /// The last event that the main agent has been shown.
    read_seq: i64,
    /// A timer will send what has gathered.
    gathering: bool,
}

struct Subscriber {
    queue: mpsc::Sender<(Arc<Event>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl Subscriber {
    fn offer(&self, event: &Arc<Event>) -> bool {
        let text = match &event.body {
            Body::TextDelta(delta) | Body::OutputDelta(delta) => &delta.text,
            Body::ToolFinished { outcome, .. } => &outcome.output,
            _ => "",
        };
        let room = self.room.clone().try_acquire_many_owned((EVENT_WEIGHT + text.len()) as u32);
        room.is_ok_and(|room| self.queue.try_send((event.clone(), room)).is_ok())
    }
}

/// Text or output that is still arriving.
struct Item {
    channel: Channel,
    id: String,
    tail: String,
    /// The offset of the tail's start.
    skipped: usize,
    sent: usize,
}

/// All that follows `last_seq`: first what is unfinished, then the rest as it happens.
pub struct Subscription {
    pub last_seq: i64,
    pub unfinished: Vec<Event>,
    events: mpsc::Receiver<(Arc<Event>, OwnedSemaphorePermit)>,
}

impl Subscription {
    /// `None` once the subscriber has been dropped.
    pub async fn next(&mut self) -> Option<Arc<Event>> {
        self.events.recv().await.map(|(event, _room)| event)
    }
}

impl Item {
    fn delta_from(&self, offset: usize, turn_id: &Option<String>) -> Option<Event> {
        let start = offset.saturating_sub(self.skipped);
        let text = self.tail.get(start..).filter(|text| !text.is_empty())?.to_owned();
        let delta = Delta { item_id: self.id.clone(), offset: self.skipped + start, text };
        let body = if self.channel == Channel::Text { Body::TextDelta(delta) } else { Body::OutputDelta(delta) };
        Some(Event { turn_id: turn_id.clone().filter(|_| self.channel != Channel::Job), ..Event::new(body) })
    }
}

impl Live {
    fn publish(&mut self, event: Event) {
        let event = Arc::new(event);
        self.subscribers.retain(|subscriber| subscriber.offer(&event));
    }

    /// Returns whether there was anything to send.
    fn flush(&mut self) -> bool {
        let deltas: Vec<_> = self.items.iter().filter_map(|item| item.delta_from(item.sent, &self.turn_id)).collect();
        self.items.iter_mut().for_each(|item| item.sent = item.skipped + item.tail.len());
        let any = !deltas.is_empty();
        deltas.into_iter().for_each(|delta| self.publish(delta));
        any
    }
}

impl Log {
    pub fn new(store: Store, session_id: &str) -> Arc<Self> {
        let session_id = session_id.to_owned();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            store,
            session_id,
            writing: Default::default(),
            live: Mutex::default(),
        })
    }

    fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    pub async fn append(&self, mut entry: Entry, idempotency_key: Option<&str>) -> Result<Event, StoreError> {
        let _writing = self.writing.lock().await;
        self.store.append(&self.session_id, &mut entry, idempotency_key).await?;
        let mut live = self.live();
        live.flush();
        if let Some(reply) = entry.memo.reply.as_ref().filter(|_| entry.event.parent_call_id.is_none()) {
            live.read_seq = reply.saw_seq;
        }
        match &entry.event.body {
            Body::AssistantMessage { item_id, .. }
            | Body::ModelRetry { item_id, .. }
            | Body::JobFinished { job_id: item_id, .. }
            | Body::ToolFinished { call_id: item_id, .. } => {
                live.items.retain(|item| item.id != *item_id);
            }
            Body::TurnFinished { .. } if live.turn_id == entry.event.turn_id => {
                live.items.retain(|item| item.channel == Channel::Job)
            }
            _ => {}
        }
        live.publish(entry.event.clone());
        Ok(entry.event)
    }

    pub fn read_seq(&self) -> i64 {
        self.live().read_seq
    }

    /// Names the turn that deltas belong to from now on.
    pub fn begin_turn(&self, turn_id: &str) {
        self.live().turn_id = Some(turn_id.to_owned());
    }

    pub async fn subscribe(&self) -> Result<Subscription, StoreError> {
        let _writing = self.writing.lock().await;
        let last_seq = self.store.last_seq(&self.session_id).await?;
        let (queue, events) = mpsc::channel(SUBSCRIBER_ROOM / EVENT_WEIGHT);
        let mut live = self.live();
        live.flush();
        live.subscribers.retain(|subscriber| !subscriber.queue.is_closed());
        live.subscribers.push(Subscriber { queue, room: Arc::new(Semaphore::new(SUBSCRIBER_ROOM)) });
        let items = live.items.iter().filter_map(|item| item.delta_from(0, &live.turn_id));
        Ok(Subscription { last_seq, unfinished: live.sandbox.iter().cloned().chain(items).collect(), events })
    }

    pub fn drop_subscribers(&self) {
        self.live().subscribers.clear();
    }

    async fn gather(this: Weak<Self>) {
        loop {
            tokio::time::sleep(DELTA_INTERVAL).await;
            let Some(log) = this.upgrade() else { return };
            let mut live = log.live();
            live.gathering = live.flush();
            if !live.gathering {
                return;
            }
        }
    }
}

pub fn unavailable(error: StoreError) -> LogUnavailable {
    if !error.is_shutdown() {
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
        let mut live = self.live();
        let position = live.items.iter().position(|item| item.id == item_id).unwrap_or_else(|| {
            live.items.push(Item { channel, id: item_id.to_owned(), tail: String::new(), skipped: 0, sent: 0 });
            live.items.len() - 1
        });
        let item = &mut live.items[position];
        item.tail.push_str(text);
        if item.tail.len() > 2 * ITEM_TAIL {
            let excess = item.tail.ceil_char_boundary(item.tail.len() - ITEM_TAIL);
            item.tail.drain(..excess);
            item.skipped += excess;
        }
        if !live.gathering && live.flush() {
            live.gathering = true;
            tokio::spawn(Self::gather(self.this.clone()));
        }
    }

    fn sandbox_state(&self, state: SandboxState, progress: Option<String>) {
        let event = Event::new(Body::SandboxState { state, progress });
        let mut live = self.live();
        live.sandbox = matches!(state, SandboxState::Starting | SandboxState::Running).then(|| event.clone());
        live.publish(event);
    }
}
