//! Socket Mode. An event is acknowledged only once it is stored, so Slack sends again whatever a crash would lose.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures_util::{SinkExt, StreamExt};
use sandbox_client::websocket::Socket;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::incoming::Incoming;
use super::{Slack, SlackError};

/// After this much silence it sends a ping, and after as much again it gives the socket up.
const QUIET: Duration = Duration::from_secs(20);
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

impl Slack {
    pub(super) async fn stay_connected(self: &Arc<Self>) {
        let mut _reading = [None, None];
        loop {
            let connect = || async { Ok((self.api.own_user().await?, self.api.open_socket().await?)) };
            let connected = connect
                .retry(ExponentialBuilder::new().with_jitter().without_max_times())
                .adjust(|error, wait| if let SlackError::RateLimited(asked) = error { Some(*asked) } else { wait })
                .notify(|error, _| tracing::warn!("cannot connect to Slack: {error}"));
            let Ok((own_user, socket)) = connected.await else { continue };
            let leaving = CancellationToken::new();
            let task = tokio::spawn(self.clone().read(socket, own_user, leaving.clone()));
            // The socket before this one is still read, until Slack closes it.
            _reading = [_reading[1].take(), Some(AbortOnDropHandle::new(task))];
            tokio::join!(leaving.cancelled(), tokio::time::sleep(SHORTEST_LIFE));
        }
    }

    /// It cancels `leaving` when the next socket should be opened.
    async fn read(self: Arc<Self>, mut socket: Socket, own_user: String, leaving: CancellationToken) -> Option<()> {
        let _ended = leaving.drop_guard_ref();
        let mut is_pinged = false;
        loop {
            let reply = match timeout(QUIET, socket.next()).await {
                Err(_) if is_pinged => return None,
                Err(_) => Some(Message::Ping(Default::default())),
                Ok(frame) => match frame?.ok()? {
                    Message::Text(text) => {
                        self.receive(&serde_json::from_str(&text).unwrap_or_default(), &own_user, &leaving).await
                    }
                    _ => None,
                },
            };
            is_pinged = matches!(reply, Some(Message::Ping(_)));
            if let Some(reply) = reply {
                timeout(QUIET, socket.send(reply)).await.ok()?.ok()?;
            }
        }
    }

    /// Returns the acknowledgement, if one is due.
    async fn receive(&self, frame: &Value, own_user: &str, leaving: &CancellationToken) -> Option<Message> {
        if frame["type"] == "disconnect" {
            leaving.cancel();
        }
        let envelope_id = frame["envelope_id"].as_str()?;
        if let Some(message) = Incoming::of(&frame["payload"], own_user).filter(|_| frame["type"] == "events_api") {
            // It may hold a secret, and it is not known yet whose tokens to mask.
            let sealed = self.credentials.seal_for_peer(&serde_json::to_vec(&message).ok()?)?;
            let stored = self.store.add_slack_message(&message.name(), &sealed).await;
            stored
                .inspect_err(|error| tracing::warn!("cannot store a message from Slack: {error}"))
                .ok()?
                .then_some(())?;
            self.received.notify_one();
        }
        Some(Message::text(json!({ "envelope_id": envelope_id }).to_string()))
    }
}
