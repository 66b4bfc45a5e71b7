//! A session's events over a WebSocket: the stored ones after a cursor, then the live ones.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use glovebox_web::{Draft, Revision};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, interval_at, timeout};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::events::{RenderedEvent, render};
use crate::auth::ReadableSession;
use crate::event::{Event, EventKind};
use crate::http::app::{App, AppState, Routes};
use crate::http::extract::Query;
use crate::http::problem::{Problem, Result};
use crate::id::ItemId;
use crate::sessions::Watch;

const BACKLOG_PAGE: i64 = 200;
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps proxies from closing a quiet socket, and tells the page that this server is not frozen.
const PING_EVERY: Duration = Duration::from_secs(10);
/// Clients have nothing to say, so their side needs almost no room.
const READ_BUFFER: usize = 512;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(stream))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Options {
    /// The last `seq` that you have.
    after: Option<u32>,
    /// Adds Markdown as sanitised HTML: `html` to each answer, and `draft` to each piece of one.
    html: Option<bool>,
}

/// Follow a session over a WebSocket, one event a message
#[utoipa::path(get, path = "/sessions/{id}/stream", params(Options), responses((status = 101)))]
async fn stream(
    app: AppState,
    readable: ReadableSession,
    Query(options): Query<Options>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let upgrade = upgrade.map_err(|error| Problem::new(error.status(), "this route is a WebSocket"))?;
    let permit = app.rates.get().take_socket(readable.user())?;
    let watch = app.sessions.reader.watch(&readable).await?;
    let upgrade = upgrade
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(0)
        .max_message_size(READ_BUFFER)
        .max_frame_size(READ_BUFFER);
    let access_ended = readable.user().while_signed_in();
    Ok(upgrade.on_upgrade(move |socket| async move {
        let cursor = options.after.unwrap_or(0).into();
        let html = options.html == Some(true);
        let mut client = Client { socket, app: app.0, readable, cursor, html, draft: None, ended: None };
        client.app.metrics.sockets.inc();
        access_ended.run_until_cancelled(client.follow(watch)).await;
        drop(permit);
        client.app.metrics.sockets.dec();
        client.send(Message::Close(None)).await;
    }))
}

struct Client {
    socket: WebSocket,
    app: Arc<App>,
    readable: ReadableSession,
    /// The last stored event that the client has.
    cursor: i64,
    html: bool,
    /// The answer that is arriving, with its id.
    draft: Option<(ItemId, Draft)>,
    /// The last item that has ended. Another server's pieces of it may still be on their way.
    ended: Option<ItemId>,
}

#[derive(Serialize)]
struct Sent {
    #[serde(flatten)]
    event: RenderedEvent,
    #[serde(skip_serializing_if = "Option::is_none")]
    draft: Option<Revision>,
}

/// Each method returns `None` when the socket should close. The client then resumes from its cursor.
impl Client {
    async fn follow(&mut self, mut watch: Watch) -> Option<()> {
        let mut revocations = self.app.auth.token_revocations();
        let mut reloads = self.app.config.watch();
        self.check_access().await?;
        self.catch_up(watch.subscription.last_seq).await?;
        for event in std::mem::take(&mut watch.subscription.unfinished) {
            self.show(event).await?;
        }
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        loop {
            tokio::select! {
                event = watch.next() => {
                    let event = event?;
                    self.catch_up(event.seq.map_or(0, |seq| seq - 1)).await?;
                    self.show(event).await?;
                }
                message = self.socket.recv() => drop(message?.ok()?),
                Ok(()) = revocations.changed(), if self.readable.user().has_api_token() => self.check_access().await?,
                Ok(()) = reloads.changed() => self.still_sees().await.then_some(())?,
                _ = pings.tick() => {
                    self.check_access().await?;
                    let sign = if self.html { Message::text(r#"{"type":"heartbeat"}"#) } else { Message::Ping(Default::default()) };
                    self.send(sign).await?;
                }
            }
        }
    }

    /// An owner's cookie ends only with their access, or with a reload. A share, a group or a token can end by itself.
    async fn check_access(&mut self) -> Option<()> {
        let lasts = self.readable.is_own() && !self.readable.user().has_api_token();
        (lasts || self.still_sees().await).then_some(())
    }

    /// Boxed, as is the reading of the log, since an idle socket's task would otherwise keep room for it.
    async fn still_sees(&mut self) -> bool {
        Box::pin(self.app.auth.still_sees(&self.readable)).await
    }

    async fn catch_up(&mut self, to_seq: i64) -> Option<()> {
        while self.cursor < to_seq {
            let limit = BACKLOG_PAGE.min(to_seq - self.cursor);
            let events = Box::pin(self.app.sessions.reader.events(&self.readable, self.cursor, limit)).await;
            for event in events.ok().filter(|events| !events.is_empty())? {
                Box::pin(self.show(event)).await?;
            }
        }
        Some(())
    }

    async fn show(&mut self, event: Event) -> Option<()> {
        if matches!(event.kind, EventKind::Unshared(_)) {
            self.check_access().await?;
        }
        match event.seq {
            Some(seq) if seq <= self.cursor => return Some(()),
            Some(seq) => self.cursor = seq,
            None => {}
        }
        match &event.kind {
            EventKind::TextDelta(delta) | EventKind::OutputDelta(delta)
                if self.ended.as_ref() == Some(&delta.item_id) =>
            {
                return Some(());
            }
            other => self.ended = other.ends_item().or(self.ended.take()),
        }
        let sent = Sent { draft: self.revise_draft(&event.kind), event: render(event, self.html).await.ok()? };
        self.send(Message::text(serde_json::to_string(&sent).ok()?)).await
    }

    fn revise_draft(&mut self, body: &EventKind) -> Option<Revision> {
        match body {
            EventKind::TextDelta(delta) if self.html => {
                self.draft.take_if(|(id, _)| *id != delta.item_id);
                let (_, draft) = self.draft.get_or_insert_with(|| (delta.item_id.clone(), Draft::default()));
                return Some(draft.extend(delta.offset, &delta.text));
            }
            EventKind::TurnFinished { .. } => self.draft = None,
            _ => {}
        }
        None
    }

    async fn send(&mut self, message: Message) -> Option<()> {
        timeout(SEND_TIMEOUT, self.socket.send(message)).await.ok()?.ok()
    }
}
