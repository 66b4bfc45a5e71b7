//! A session's events over a WebSocket: the stored ones after a cursor, then the live ones.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, interval_at, timeout};

use super::App;
use super::extract::Query;
use super::problem::Problem;
use crate::auth::Owned;
use crate::event::{Body, Event};
use crate::session::Watch;

const BACKLOG_PAGE: i64 = 200;
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps proxies from closing a quiet socket.
const PING_EVERY: Duration = Duration::from_secs(25);
/// Clients have nothing to say, so their side needs almost no room.
const READ_BUFFER: usize = 512;

#[derive(Deserialize)]
pub struct Options {
    #[serde(default)]
    after: u32,
    /// Adds each answer's Markdown as sanitised HTML.
    #[serde(default)]
    html: bool,
}

pub async fn open(
    State(app): State<Arc<App>>,
    owned: Owned,
    Query(options): Query<Options>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let upgrade = upgrade.map_err(|error| Problem::new(error.status(), "this route is a WebSocket"))?;
    let watch = app.sessions.watch(&owned).await?;
    let upgrade = upgrade
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_message_size(READ_BUFFER)
        .max_frame_size(READ_BUFFER);
    let presence = owned.user().while_signed_in();
    Ok(upgrade.on_upgrade(move |socket| async move {
        let mut client = Client { socket, app, owned, cursor: options.after.into(), html: options.html };
        presence.run_until_cancelled(client.follow(watch)).await;
        client.send(Message::Close(None)).await;
    }))
}

struct Client {
    socket: WebSocket,
    app: Arc<App>,
    owned: Owned,
    /// The last stored event that the client has.
    cursor: i64,
    html: bool,
}

#[derive(Serialize)]
struct Rendered<'a> {
    #[serde(flatten)]
    event: &'a Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

/// Each method returns `None` when the socket should close. The client then resumes from its cursor.
impl Client {
    async fn follow(&mut self, mut watch: Watch) -> Option<()> {
        self.catch_up(watch.subscription.last_seq).await?;
        for event in std::mem::take(&mut watch.subscription.unfinished) {
            self.show(&event).await?;
        }
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        loop {
            tokio::select! {
                event = watch.subscription.next() => {
                    let event = event?;
                    self.catch_up(event.seq.map_or(0, |seq| seq - 1)).await?;
                    self.show(&event).await?;
                }
                message = self.socket.recv() => drop(message?.ok()?),
                _ = pings.tick() => self.send(Message::Ping(Default::default())).await?,
            }
        }
    }

    async fn catch_up(&mut self, to_seq: i64) -> Option<()> {
        while self.cursor < to_seq {
            let events =
                self.app.sessions.events(&self.owned, self.cursor, BACKLOG_PAGE.min(to_seq - self.cursor)).await;
            for event in events.ok().filter(|events| !events.is_empty())? {
                self.show(&event).await?;
            }
        }
        Some(())
    }

    async fn show(&mut self, event: &Event) -> Option<()> {
        match event.seq {
            Some(seq) if seq <= self.cursor => return Some(()),
            Some(seq) => self.cursor = seq,
            None => {}
        }
        let html = match &event.body {
            Body::AssistantMessage { text, .. } if self.html => Some(glovebox_web::markdown(text)),
            _ => None,
        };
        self.send(Message::text(serde_json::to_string(&Rendered { event, html }).ok()?)).await
    }

    async fn send(&mut self, message: Message) -> Option<()> {
        timeout(SEND_TIMEOUT, self.socket.send(message)).await.ok()?.ok()
    }
}
