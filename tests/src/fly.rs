//! An imitation of Fly's Sprites service, which cannot be reached from tests: a front for a host
//! without extensions that adds the habits reported of the real one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, RawQuery, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message as Upstream};

use crate::host::{Host, TOKEN};
use crate::process::Account;
use crate::{Listening, holds, listen};

/// When a command prints this, its socket closes with no exit message.
pub const HANG_UP: &str = "hang-up-now";
const OUTPUT_LOST_AFTER: usize = 512 << 10;

/// Becomes the user `sprite`, with a `sudo`. Where the sandbox has only one id, it can just pretend.
const AS_SPRITE: &str = r#"export HOME=/home/sprite PATH=/.sprite/bin:$PATH
caps=+setuid,+setgid,+chown
become="setpriv --reuid=1000 --regid=1000 --clear-groups --inh-caps=$caps --ambient-caps=$caps"
$become true 2>/dev/null || become=
if [ ! -d /.sprite ]; then
  mkdir -p /.sprite/bin $HOME
  if [ -n "$become" ]; then
    # This root cannot override permissions, so it takes the folders that it is about to write in.
    chown 1000:1000 $HOME; printf '#!/bin/sh\nshift; [ $1 != tar ] || chown -hR 0:0 /workspace /opt/glovebox; exec setpriv --reuid=0 --regid=0 --clear-groups "$@"' > /.sprite/bin/sudo
  else
    printf '#!/bin/sh\necho 1000' > /.sprite/bin/id; printf '#!/bin/sh\n[ $2 = chown ] || { shift; exec "$@"; }' > /.sprite/bin/sudo
  fi
  chmod +x /.sprite/bin/*
fi
cd; exec $become "$@""#;

#[derive(Default)]
pub struct Traffic {
    host_url: String,
    creates: AtomicUsize,
    /// How many more calls fail, because a restore is still under way.
    restarting: AtomicUsize,
    pub deleted_checkpoints: Mutex<Vec<String>>,
    pub refuse_checkpoints: AtomicBool,
    /// Each request's method, URL and body.
    pub log: Mutex<Vec<String>>,
}

impl Traffic {
    fn is_restarting(&self) -> bool {
        self.restarting.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

pub struct Fly {
    pub front: Listening,
    pub traffic: Arc<Traffic>,
    pub host: Host,
}

impl Fly {
    pub async fn start() -> Self {
        let host = Host::start(Account::Current, &["--no-extensions"]).await;
        let traffic = Arc::new(Traffic { host_url: host.url.clone(), ..Traffic::default() });
        let router = Router::new().route("/v1/sprites/{name}/exec", get(exec)).fallback(forward);
        Self { front: listen(router.with_state(traffic.clone())).await, traffic, host }
    }

    pub fn config(&self) -> String {
        crate::host::config_for(&self.front.url) + crate::host::AS_FLY
    }
}

async fn forward(State(traffic): State<Arc<Traffic>>, method: Method, uri: Uri, body: Bytes) -> Response {
    traffic
        .log
        .lock()
        .unwrap()
        .push(format!("{method} {uri} {}", String::from_utf8_lossy(&body[..body.len().min(500)])));
    let verb = uri.path().rsplit('/').next().unwrap();
    if uri.path().contains("/fs/") && traffic.is_restarting() {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if uri.path().contains("/checkpoints/") {
        let mut deleted = traffic.deleted_checkpoints.lock().unwrap();
        if deleted.iter().any(|path| uri.path().starts_with(&format!("{path}/"))) {
            return StatusCode::BAD_REQUEST.into_response();
        } else if method == Method::DELETE {
            deleted.push(uri.path().to_owned());
            return StatusCode::NO_CONTENT.into_response();
        }
    }
    // Creates are throttled, then time out although they worked, then work, in turn.
    let create =
        (method == Method::POST && verb == "sprites").then(|| traffic.creates.fetch_add(1, Ordering::Relaxed) % 3);
    if create == Some(0) {
        let body = json!({ "error": "sprite_creation_rate_limited", "retry_after_seconds": 0 });
        return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")], body.to_string()).into_response();
    }
    if verb == "checkpoint" && traffic.refuse_checkpoints.load(Ordering::Relaxed) {
        return "{\"type\":\"info\",\"data\":\"Creating\"}\n{\"type\":\"error\",\"error\":\"storage is busy\"}\n"
            .into_response();
    }
    let request = crate::http().build().unwrap().request(method, format!("{}{uri}", traffic.host_url));
    let response = request.bearer_auth(TOKEN).body(body).send().await.unwrap();
    let (status, bytes) = (response.status(), response.bytes().await.unwrap());
    if create == Some(1) {
        return (StatusCode::GATEWAY_TIMEOUT, "upstream timed out").into_response();
    }
    let mut answer = match serde_json::from_slice::<Value>(&bytes) {
        Ok(answer) if verb != "read" => answer,
        _ => return (status, bytes).into_response(),
    };
    traffic.restarting.fetch_add(if verb == "restore" { 7 } else { 0 }, Ordering::Relaxed);
    match (verb, &mut answer) {
        ("checkpoint" | "restore", Value::Object(line)) => drop(line.remove("id")),
        ("checkpoints", Value::Array(all)) => {
            let deleted = traffic.deleted_checkpoints.lock().unwrap();
            all.retain(|kept| !deleted.contains(&format!("{}/{}", uri.path(), kept["id"].as_str().unwrap())));
            all.insert(0, json!({ "id": "Current", "create_time": "" }));
        }
        ("list", list) if list["count"] == 0 => list["entries"] = Value::Null,
        _ => {}
    }
    (status, answer.to_string()).into_response()
}

async fn exec(
    State(traffic): State<Arc<Traffic>>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
    upgrade: WebSocketUpgrade,
) -> Response {
    let query = query.unwrap();
    traffic.log.lock().unwrap().push(format!("GET exec?{query}"));
    if traffic.is_restarting() {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let arguments = ["bash", "-c", AS_SPRITE, "bash"].map(|argument| ("cmd", argument));
    let prefix = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
    let url = format!("{}/v1/sprites/{name}/exec?{prefix}&{query}", traffic.host_url.replacen("http", "ws", 1));
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    match tokio_tungstenite::connect_async(request).await {
        Ok((host, _)) => upgrade.on_upgrade(|client| async { relay(client, host).await.unwrap_or_default() }),
        Err(tungstenite::Error::Http(refusal)) => (refusal.status(), r#"{"error":"sprite not found"}"#).into_response(),
        Err(error) => panic!("{error}"),
    }
}

type HostSocket = tokio_tungstenite::WebSocketStream<tokio_tungstenite::MaybeTlsStream<tokio::net::TcpStream>>;

async fn relay(client: WebSocket, host: HostSocket) -> Option<()> {
    let ((mut to_client, mut from_client), (mut to_host, mut from_host)) = (client.split(), host.split());
    let up = async {
        while let Some(Ok(message)) = from_client.next().await {
            if let Message::Binary(bytes) = message {
                to_host.send(Upstream::Binary(bytes)).await.ok();
            }
        }
    };
    let down = async {
        to_client.send(Message::text(json!({ "type": "debug", "msg": "session_created" }).to_string())).await.ok()?;
        let (mut sent, mut late) = (0, Vec::new());
        while let Some(Ok(message)) = from_host.next().await {
            match message {
                Upstream::Binary(bytes) if holds(&bytes, HANG_UP) => return None,
                Upstream::Binary(bytes) if bytes[0] == 1 && sent > OUTPUT_LOST_AFTER => {}
                // Standard error is held back until after the text form of the exit.
                Upstream::Binary(bytes) if bytes[0] == 2 => late.push(bytes),
                Upstream::Binary(bytes) => {
                    sent += bytes.len();
                    for held in late.extract_if(.., |_| bytes[0] == 3).collect::<Vec<_>>() {
                        to_client.send(Message::Binary(held)).await.ok()?;
                    }
                    to_client.send(Message::Binary(bytes)).await.ok()?;
                }
                Upstream::Text(text) if !text.starts_with(r#"{"type":"notice""#) => {
                    to_client.send(Message::text(text.as_str())).await.ok()?
                }
                _ => {}
            }
        }
        None
    };
    tokio::select! {
        () = up => None,
        outcome = down => outcome,
    }
}
