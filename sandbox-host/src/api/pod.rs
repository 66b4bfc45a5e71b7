//! What the host adds to its API in a Kubernetes pod.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;
use hyper_util::rt::TokioIo;
use sandbox_network::relay;
use sandbox_protocol::Status;
use sandbox_protocol::pod::{TLS_NAME, TryConnection};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::gateway::tls_acceptor;
use crate::host::Host;

/// A cluster that forbids a connection mostly drops its packets, so only time shows it.
const TRY_TIMEOUT: Duration = Duration::from_secs(1);

pub fn with_pod_routes(router: Router<Arc<Host>>, called: Arc<Notify>) -> Router<Arc<Host>> {
    let note_call = async |State(called): State<Arc<Notify>>, request: Request, next: Next| {
        called.notify_one();
        next.run(request).await
    };
    router
        .route("/v1/relay", get(take_stream))
        .route("/v1/try-connection", post(try_connection))
        .layer(middleware::from_fn_with_state(called, note_call))
}

async fn take_stream(State(host): State<Arc<Host>>, request: Request) -> impl IntoResponse {
    tokio::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            host.dialer.offer(Box::new(TokioIo::new(stream))).await;
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, relay::PROTOCOL)])
}

async fn try_connection(Json(TryConnection { address }): Json<TryConnection>) -> Json<bool> {
    // A firewall may keep a pod from the server for other reasons, but no cluster keeps its pods from its DNS.
    let settings = tokio::fs::read_to_string("/etc/resolv.conf").await.unwrap_or_default();
    let resolvers = settings.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
    let targets = resolvers.map(|resolver| SocketAddr::new(resolver, 53)).chain([address]);
    let attempts = join_all(targets.map(|target| timeout(TRY_TIMEOUT, TcpStream::connect(target)))).await;
    Json(attempts.iter().any(|attempt| matches!(attempt, Ok(Ok(_)))))
}

/// With its certificate in Base64. The key exists only in this process's memory.
pub fn new_tls() -> io::Result<(TlsAcceptor, String)> {
    let own = rcgen::generate_simple_self_signed([TLS_NAME.to_owned()]).map_err(io::Error::other)?;
    Ok((tls_acceptor(&own.cert, &own.signing_key)?, data_encoding::BASE64.encode(own.cert.der())))
}

/// The host then exits, so a pod is given up even while no server runs.
pub async fn until_idle(host: &Host, called: &Notify) {
    while timeout(host.cold_after, called.notified()).await.is_ok()
        || host.all().iter().any(|sandbox| sandbox.status() == Status::Running)
    {}
}
