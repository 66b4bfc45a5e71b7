//! Those who follow a session on this server, and what is unfinished in it. That comes from this server's own work,
//! or from the server that holds the session.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::cluster::{Cluster, PeerMessage, SessionUpdate};
use crate::event::{Channel, Delta, Event, EventKind, SandboxState};
use crate::id::{ItemId, SessionId, TurnId};

/// A subscriber that falls this many bytes behind is dropped, and resumes from its cursor.
const SUBSCRIBER_ROOM: usize = 4 << 20;
/// What an event counts for besides its text.
const EVENT_WEIGHT: usize = 4 << 10;
/// Deltas are gathered for this long, so a flood costs clients a bounded rate.
const DELTA_INTERVAL: Duration = Duration::from_millis(20);
/// How much of an unfinished item is kept for late comers, and sent in one delta.
const ITEM_TAIL: usize = 64 << 10;
/// How much output goes to other servers in one delta, since that passes through the database.
const RELAYED_TAIL: usize = 8 << 10;

pub struct Subscribers {
    this: Weak<Self>,
    cluster: Arc<Cluster>,
    session_id: SessionId,
    /// Held from storing an event to showing it, so that a new subscriber sees both or neither.
    pub writing: tokio::sync::Mutex<()>,
    /// Held while this server takes the session's lease.
    pub taking_lease: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    subscribers: Vec<Subscriber>,
    items: Vec<Item>,
    /// The latest state of the sandbox, while it is one that the database does not hold.
    sandbox: Option<Event>,
    last_seq: i64,
    /// A timer will send what has gathered.
    gathering: bool,
}

struct Subscriber {
    queue: mpsc::Sender<(Arc<Event>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl Subscriber {
    fn offer(&self, event: &Arc<Event>) -> bool {
        let text = match &event.kind {
            EventKind::TextDelta(delta) | EventKind::OutputDelta(delta) => &delta.text,
            EventKind::ToolFinished { outcome, .. } => &outcome.output,
            _ => "",
        };
        let room = self.room.clone().try_acquire_many_owned((EVENT_WEIGHT + text.len()) as u32);
        room.is_ok_and(|room| self.queue.try_send((event.clone(), room)).is_ok())
    }
}

/// Text or output that is still arriving.
struct Item {
    channel: Channel,
    id: ItemId,
    turn_id: Option<TurnId>,
    /// It comes from this server's work.
    is_own: bool,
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
    pub(super) async fn next(&mut self) -> Option<Arc<Event>> {
        self.events.recv().await.map(|(event, _room)| event)
    }
}

impl Item {
    fn end(&self) -> usize {
        self.skipped + self.tail.len()
    }

    fn push(&mut self, text: &str) {
        self.tail.push_str(text);
        if self.tail.len() > 2 * ITEM_TAIL {
            let excess = self.tail.ceil_char_boundary(self.tail.len() - ITEM_TAIL);
            self.tail.drain(..excess);
            self.skipped += excess;
        }
    }

    fn delta_from(&self, offset: usize) -> Option<Delta> {
        let start = self.tail.ceil_char_boundary(offset.saturating_sub(self.skipped));
        let text = Some(&self.tail[start..]).filter(|text| !text.is_empty())?.to_owned();
        Some(Delta { item_id: self.id.clone(), offset: self.skipped + start, text })
    }

    fn event_from(&self, offset: usize) -> Option<Event> {
        let kind = if self.channel == Channel::Text { EventKind::TextDelta } else { EventKind::OutputDelta };
        Some(Event { turn_id: self.turn_id.clone(), ..Event::new(kind(self.delta_from(offset)?)) })
    }

    fn update_from(&self, offset: usize) -> Option<SessionUpdate> {
        let earliest = if self.channel == Channel::Text { 0 } else { self.end().saturating_sub(RELAYED_TAIL) };
        let delta = self.delta_from(offset.max(earliest))?;
        Some(SessionUpdate::Piece { channel: self.channel, turn_id: self.turn_id.clone(), delta, first: offset == 0 })
    }
}

impl State {
    fn offer(&mut self, event: Event) {
        let event = Arc::new(event);
        self.subscribers.retain(|subscriber| subscriber.offer(&event));
    }

    fn item(&mut self, channel: Channel, id: &ItemId, turn_id: Option<&TurnId>, is_own: bool) -> &mut Item {
        let position = self.items.iter().position(|item| item.id == *id).unwrap_or(self.items.len());
        if position == self.items.len() {
            let id = id.to_owned();
            let turn_id = turn_id.cloned();
            self.items.push(Item { channel, id, turn_id, is_own, tail: String::new(), skipped: 0, sent: 0 });
        }
        &mut self.items[position]
    }

    fn show(&mut self, event: Event) {
        match &event.kind {
            EventKind::TurnFinished { .. } => self.items.retain(|item| item.turn_id != event.turn_id),
            EventKind::SandboxState { state, .. } => {
                self.sandbox = matches!(state, SandboxState::Starting | SandboxState::Running).then(|| event.clone());
            }
            other => {
                let ended = other.ends_item();
                self.items.retain(|item| ended.as_ref() != Some(&item.id));
            }
        }
        self.last_seq = self.last_seq.max(event.seq.unwrap_or(0));
        self.offer(event);
    }
}

impl Subscribers {
    pub fn new(cluster: Arc<Cluster>, session_id: &SessionId) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            cluster,
            session_id: session_id.to_owned(),
            writing: Default::default(),
            taking_lease: Default::default(),
            state: Mutex::default(),
        })
    }

    fn announce(&self, update: impl FnOnce() -> Option<SessionUpdate>) {
        if let Some(update) = self.cluster.has_peers().then(update).flatten() {
            self.cluster.announce(PeerMessage::Session { id: self.session_id.clone(), update: Box::new(update) });
        }
    }

    /// Returns whether there was anything to send.
    fn flush(&self, state: &mut State) -> bool {
        let mut deltas = Vec::new();
        for item in &mut state.items {
            self.announce(|| item.update_from(item.sent).filter(|_| item.is_own));
            deltas.extend(item.event_from(item.sent));
            item.sent = item.end();
        }
        let any = !deltas.is_empty();
        deltas.into_iter().for_each(|delta| state.offer(delta));
        any
    }

    /// Shows an event of this server's, here and on the others.
    pub fn publish(&self, event: Event) {
        let mut state = self.state.lock();
        self.flush(&mut state);
        self.announce(|| Some(SessionUpdate::Event(event.clone().into())));
        state.show(event);
    }

    pub fn stream(&self, channel: Channel, item_id: &ItemId, turn_id: Option<&TurnId>, text: &str) {
        let mut state = self.state.lock();
        state.item(channel, item_id, turn_id, true).push(text);
        if !state.gathering && self.flush(&mut state) {
            state.gathering = true;
            tokio::spawn(Self::schedule_flush(self.this.clone()));
        }
    }

    async fn schedule_flush(this: Weak<Self>) {
        loop {
            tokio::time::sleep(DELTA_INTERVAL).await;
            let Some(subscribers) = this.upgrade() else { return };
            let mut state = subscribers.state.lock();
            state.gathering = subscribers.flush(&mut state);
            if !state.gathering {
                return;
            }
        }
    }

    /// `last_seq` must have been read under [`Self::writing`].
    pub fn subscribe(&self, last_seq: i64) -> Subscription {
        let (queue, events) = mpsc::channel(SUBSCRIBER_ROOM / EVENT_WEIGHT);
        let mut state = self.state.lock();
        self.flush(&mut state);
        self.announce(|| Some(SessionUpdate::Watching));
        state.last_seq = state.last_seq.max(last_seq);
        state.subscribers.retain(|subscriber| !subscriber.queue.is_closed());
        state.subscribers.push(Subscriber { queue, room: Arc::new(Semaphore::new(SUBSCRIBER_ROOM)) });
        let items = state.items.iter().filter_map(|item| item.event_from(0));
        Subscription {
            last_seq: state.last_seq,
            unfinished: state.sandbox.iter().cloned().chain(items).collect(),
            events,
        }
    }

    pub fn close(&self) {
        self.state.lock().subscribers.clear();
        self.announce(|| Some(SessionUpdate::Deleted));
    }

    /// The last event that has been shown, if anyone is following.
    pub fn followed_to(&self) -> Option<i64> {
        let state = self.state.lock();
        (!state.subscribers.is_empty()).then_some(state.last_seq)
    }

    /// Takes in what another server says.
    pub fn apply_update(&self, update: SessionUpdate) {
        let mut state = self.state.lock();
        match update {
            SessionUpdate::Event(event) if !state.subscribers.is_empty() && event.seq > Some(state.last_seq + 1) => {
                // What was missed may have ended any of these.
                state.items.retain(|item| item.is_own);
                state.show(*event);
                self.announce(|| Some(SessionUpdate::Watching));
            }
            SessionUpdate::Event(event) => state.show(*event),
            SessionUpdate::Piece { channel, turn_id, delta, first } => {
                if first || state.items.iter().any(|item| item.id == delta.item_id) {
                    let item = state.item(channel, &delta.item_id, turn_id.as_ref(), false);
                    if delta.offset > item.end() {
                        (item.tail, item.skipped) = (String::new(), delta.offset);
                    }
                    item.push(delta.text.get(item.end() - delta.offset..).unwrap_or_default());
                    self.flush(&mut state);
                }
            }
            SessionUpdate::Watching => self.repeat(&state, |_| true),
            SessionUpdate::Deleted => state.subscribers.clear(),
        }
    }

    /// A piece can be lost on its way to another server, and a quiet command sends none after it. So the server that
    /// holds the session calls this regularly.
    pub fn repeat_output(&self) {
        self.repeat(&self.state.lock(), |item| item.channel != Channel::Text);
    }

    fn repeat(&self, state: &State, is_wanted: impl Fn(&Item) -> bool) {
        for item in state.items.iter().filter(|item| item.is_own && is_wanted(item)) {
            self.announce(|| item.update_from(0));
        }
    }

    /// For a new watcher elsewhere, from the server that holds the session.
    pub fn repeat_sandbox_state(&self) {
        self.announce(|| self.state.lock().sandbox.clone().map(|event| SessionUpdate::Event(event.into())));
    }
}
