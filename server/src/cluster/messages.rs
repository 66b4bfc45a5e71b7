//! What servers tell each other, in order, through LISTEN and NOTIFY. A message can be lost, so none is the only
//! record of anything.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::Cluster;
use crate::event::{Channel, Delta, Event};
use crate::id::{PeerCallId, ServerId, SessionId, TurnId, UserId};
use crate::store::{Listener, Servers};

/// PostgreSQL takes 8000 bytes.
const PIECE: usize = 7900;
const BATCH: usize = 64;
const LARGEST_BATCH: usize = 32 << 20;
const RETRY_WAIT: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub enum PeerMessage {
    Joined,
    Session {
        id: SessionId,
        // Servers are upgraded one at a time, so the name on the wire cannot change.
        #[serde(rename = "news")]
        update: Box<SessionUpdate>,
    },
    Called {
        server_id: ServerId,
    },
    Answered {
        call_id: PeerCallId,
    },
    AccessEnded {
        user_id: UserId,
        epoch: i64,
    },
    TokenRevoked,
}

#[derive(Serialize, Deserialize)]
pub enum SessionUpdate {
    Event(Box<Event>),
    /// A server that has not had an item's `first` piece ignores the rest.
    Piece {
        channel: Channel,
        turn_id: Option<TurnId>,
        delta: Delta,
        first: bool,
    },
    /// Someone has begun to watch, and wants what is unfinished.
    Watching,
    Deleted,
}

/// Each piece is `SENDER NUMBER COUNT TEXT`. The number also keeps PostgreSQL from merging pieces that are alike.
fn pieces(sender: &str, mut text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(PIECE));
        parts.push(part);
        text = rest;
    }
    parts.iter().zip(1..).map(|(part, number)| format!("{sender} {number} {} {part}", parts.len())).collect()
}

impl Cluster {
    pub fn has_peers(&self) -> bool {
        self.has_peers.load(Ordering::Relaxed)
    }

    /// It never waits.
    pub fn announce(&self, message: PeerMessage) {
        if self.has_peers() {
            self.outbox.try_send(message).ok();
        }
    }

    pub(super) async fn send(self: Arc<Self>, servers: Servers, mut unsent: mpsc::Receiver<PeerMessage>) {
        let mut batch = Vec::new();
        while unsent.recv_many(&mut batch, BATCH).await > 0 {
            let text = serde_json::to_string(&std::mem::take(&mut batch)).unwrap_or_default();
            if let Ok(Err(error)) =
                tokio::time::timeout(self.lease, servers.notify(&pieces(&self.sender_id, &text))).await
            {
                tracing::warn!("cannot reach the other servers: {error}");
            }
        }
    }

    pub(super) async fn receive(self: Arc<Self>, mut listener: Listener, received: mpsc::Sender<PeerMessage>) {
        let mut text = String::new();
        loop {
            let Ok(piece) = listener.next().await else {
                tokio::time::sleep(RETRY_WAIT).await;
                continue;
            };
            let [sender, number, count, part] = piece.splitn(4, ' ').collect::<Vec<_>>()[..] else { continue };
            if number == "1" || text.len() > LARGEST_BATCH {
                text.clear();
            }
            if sender == self.sender_id {
                continue;
            }
            self.has_peers.store(true, Ordering::Relaxed);
            text.push_str(part);
            if number != count {
                continue;
            }
            // A newer server may say what this one does not know.
            let batch: Vec<serde_json::Value> = serde_json::from_str(&std::mem::take(&mut text)).unwrap_or_default();
            for message in batch.into_iter().flat_map(serde_json::from_value) {
                match message {
                    PeerMessage::Answered { call_id } => self.wake_caller(&call_id),
                    message => drop(received.send(message).await),
                }
            }
        }
    }
}
