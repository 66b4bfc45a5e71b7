//! A service that records and echoes what it gets, and a proxy that leads only to test servers.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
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
    ["authorization", "x-api-key", "dd-api-key", "dd-application-key"]
        .iter()
        .filter_map(|name| headers.get(*name)?.to_str().ok())
        .collect()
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
            .route("/port", get(async |peer: ConnectInfo<SocketAddr>| format!("{}\n", peer.port())))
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

#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    /// As a proxy answers that has lost its route.
    NotFound,
    /// Once a request has held this text, nothing more comes back on its connection.
    SilentAfter(&'static str),
}

/// Passes connections on to a port of loopback, and can break them all.
pub struct Relay {
    pub listening: Listening,
    connections: Arc<Mutex<Vec<AbortOnDropHandle<()>>>>,
    fault: Arc<Mutex<Fault>>,
    faulted: Arc<AtomicUsize>,
}

async fn relay(mut client: TcpStream, target: u16, fault: Fault, faulted: Arc<AtomicUsize>) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    if let Fault::NotFound = fault {
        let _ = client.read(&mut buffer).await?;
        faulted.fetch_add(1, Ordering::Relaxed);
        return client
            .write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 9\r\n\r\nnot found")
            .await;
    }
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let Fault::SilentAfter(text) = fault else {
        return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
    };
    let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
    let ask = async {
        while let length @ 1.. = requests.read(&mut buffer).await? {
            to_server.write_all(&buffer[..length]).await?;
            if crate::holds(&buffer[..length], text) {
                return Ok(true);
            }
        }
        Ok::<_, std::io::Error>(false)
    };
    let has_asked = tokio::select! {
        has_asked = ask => has_asked?,
        _ = tokio::io::copy(&mut answers, &mut to_client) => false,
    };
    if has_asked {
        faulted.fetch_add(1, Ordering::Relaxed);
        tokio::io::copy(&mut answers, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

impl Relay {
    pub async fn to(target: u16) -> Self {
        Self::from("127.0.0.1", target).await
    }

    /// `address` is one of this machine's.
    pub async fn from(address: &str, target: u16) -> Self {
        let listener = TcpListener::bind((address, 0)).await.unwrap();
        let (port, connections) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let (fault, faulted) = (Arc::<Mutex<Fault>>::default(), Arc::<AtomicUsize>::default());
        let (open, now, count) = (connections.clone(), fault.clone(), faulted.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let relayed = relay(client, target, *now.lock().unwrap(), count.clone());
                let mut open = open.lock().unwrap();
                open.retain(|task: &AbortOnDropHandle<()>| !task.is_finished());
                open.push(AbortOnDropHandle::new(tokio::spawn(async { drop(relayed.await) })));
            }
        });
        let listening =
            Listening { url: format!("http://{address}:{port}"), port, _task: AbortOnDropHandle::new(task) };
        Self { listening, connections, fault, faulted }
    }

    pub fn cut(&self) {
        self.connections.lock().unwrap().clear();
    }

    /// It breaks the connections that are open.
    pub fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
        self.cut();
    }

    /// How many requests have met with a fault.
    pub fn faulted(&self) -> usize {
        self.faulted.load(Ordering::Relaxed)
    }
}
