//! A service that records and echoes what it gets, and a proxy that leads only to test servers.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::tls::Authority;
use crate::{Listening, listen};

pub struct Upstream {
    pub plain: Listening,
    pub secure: Listening,
    seen: Arc<Mutex<Vec<String>>>,
}

fn credential(headers: &HeaderMap) -> String {
    ["authorization", "x-api-key"].iter().filter_map(|name| headers.get(*name)?.to_str().ok()).collect()
}

/// As a file server answers, with one range and one entity tag.
fn ranged(headers: &HeaderMap, content: &str) -> Response {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
    if header("if-none-match") == Some("\"v1\"") {
        return (StatusCode::NOT_MODIFIED, [("content-encoding", "gzip")]).into_response();
    }
    let range =
        header("x-ms-range").or(header("range")).filter(|_| header("if-range").is_none_or(|tag| tag == "\"v1\""));
    let Some((first, last)) = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-')) else {
        return ([("etag", "\"v1\"")], content.to_owned()).into_response();
    };
    let end = content.len() - 1;
    let (first, last) = match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), last) => (first, last.unwrap_or(end).min(end)),
        (_, length) => (content.len() - length.unwrap(), end),
    };
    let range = [("content-range", format!("bytes {first}-{last}/{}", content.len()))];
    (StatusCode::PARTIAL_CONTENT, range, content[first..=last].to_owned()).into_response()
}

impl Upstream {
    pub async fn start(authority: &Authority) -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        let echo = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let line = format!("{method} {uri} {} {body}", credential(&headers)).trim_end().to_owned();
            log.lock().unwrap().push(line.clone());
            ([("x-echo", credential(&headers)), ("set-cookie", "session=earned".into())], line)
        };
        let watch = async || {
            Body::from_stream(stream::iter([Ok::<_, std::io::Error>("first event\n")]).chain(stream::pending()))
        };
        let socket = async |headers: HeaderMap, upgrade: WebSocketUpgrade| {
            upgrade.on_upgrade(async move |mut socket| {
                socket.send(Message::text(format!("hello {}", credential(&headers)))).await.unwrap()
            })
        };
        let file = async |headers: HeaderMap| {
            ranged(&headers, &(0..200_000).map(|line| format!("{line}\n")).collect::<String>())
        };
        let ranged_echo =
            async |headers: HeaderMap| ranged(&headers, &format!("{:100}{}{:100}", "", credential(&headers), ""));
        let router = Router::new()
            .route("/file", get(file))
            .route("/ranged-echo", get(ranged_echo))
            .route("/rows", get(async || (StatusCode::PARTIAL_CONTENT, [("content-range", "0-1/9")], "[1, 2]")))
            .route("/watch", get(watch))
            .route("/socket", get(socket))
            .route("/compressed", get(async || ([("content-encoding", "br")], "opaque")));
        let plain = listen(router.fallback(echo)).await;
        Self { secure: authority.front(&plain).await, plain, seen }
    }

    /// Each request since the last call: its method, path, credential and body.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

/// An HTTP proxy that takes `service.test:PORT` to be that port of loopback, and refuses all else.
pub async fn proxy() -> Listening {
    proxy_by(|target| target.strip_prefix("service.test:")?.parse().ok()).await
}

/// `route` gives the port of loopback that a `HOST:PORT` is taken to be.
pub async fn proxy_by(route: impl Fn(&str) -> Option<u16> + Copy + Send + 'static) -> Listening {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let task = tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client, route));
        }
    });
    Listening { url: format!("http://127.0.0.1:{port}"), port, _task: AbortOnDropHandle::new(task) }
}

async fn tunnel(mut client: TcpStream, route: impl Fn(&str) -> Option<u16>) -> Option<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await.ok()?.into());
    }
    let port = route(head.strip_prefix("CONNECT ")?.split(' ').next()?)?;
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
}

/// Passes connections on to a port of loopback, and can break them all.
pub struct Relay {
    pub listening: Listening,
    connections: Arc<Mutex<Vec<AbortOnDropHandle<()>>>>,
}

impl Relay {
    pub async fn to(target: u16) -> Self {
        Self::from("127.0.0.1", target).await
    }

    /// `address` is one of this machine's.
    pub async fn from(address: &str, target: u16) -> Self {
        let listener = TcpListener::bind((address, 0)).await.unwrap();
        let (port, connections) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let open = connections.clone();
        let task = tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                open.lock().unwrap().push(AbortOnDropHandle::new(tokio::spawn(async move {
                    if let Ok(mut server) = TcpStream::connect(("127.0.0.1", target)).await {
                        tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
                    }
                })));
            }
        });
        Self {
            listening: Listening { url: format!("http://{address}:{port}"), port, _task: AbortOnDropHandle::new(task) },
            connections,
        }
    }

    pub fn cut(&self) {
        self.connections.lock().unwrap().clear();
    }
}
