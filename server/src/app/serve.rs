//! `glovebox serve`: listening, the background loops, reloading, and a graceful end.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use secrecy::ExposeSecret;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, mpsc};

use super::install::{self, lock_data_dir, site};
use super::parts::Parts;
use crate::cluster::PeerMessage;
use crate::config::ServeOptions;
use crate::http::{self, App};

/// For the last events to reach sockets and other servers.
const LAST_EVENTS_WAIT: Duration = Duration::from_millis(250);
/// Past the usual 128, each connection in a storm of alerts would have to try again a second later.
const MOST_WAITING_CONNECTIONS: u32 = 4096;

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MOST_WAITING_CONNECTIONS)
}

/// Serves until SIGINT, or until SIGTERM and the end of the running turns.
pub async fn serve(options: ServeOptions) -> anyhow::Result<()> {
    // First, so that one that comes during the start does not end the server.
    let hang_ups = signal(SignalKind::hangup())?;
    let config = install::load_config(&options)?;
    let _lock = lock_data_dir(&config.data_dir)?;
    let listener = listen(config.listen)
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", config.listen))?;
    let site = site(&config, listener.local_addr()?)?;
    // As a container's first process, the server would miss a signal for which it has no handler.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (parts, messages) = tokio::select! {
        started = Parts::start(&config, &options, site) => started?,
        _ = terminate.recv() => return Ok(()),
        _ = interrupt.recv() => return Ok(()),
    };
    let Parts { app, store, housekeeping, chat, .. } = &parts;
    let router = http::router(app.clone(), store.clone()).into_make_service_with_connect_info::<SocketAddr>();
    let path =
        app.auth.local_token().map_or("/".to_owned(), |token| format!("/login/local?token={}", token.expose_secret()));
    if let Some(file) = config.lines.file() {
        tracing::info!("after a change to {}, reload it with: kill -HUP {}", file.display(), std::process::id());
    }
    writeln!(std::io::stdout(), "Glovebox is ready. Sign in at {}", app.site.url(&path))?;
    let drained = async {
        terminate.recv().await;
        tokio::select! {
            () = drain(app, app.config.get().drain_timeout) => {}
            _ = terminate.recv() => {}
        }
    };
    tokio::select! {
        served = axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router) => served?,
        () = housekeeping.run_for_ever() => {}
        () = follow_peers(app, messages) => {}
        () = app.credentials.recheck_for_ever() => {}
        () = app.sessions.enforce_permissions_for_ever() => {}
        () = app.alerts.run_for_ever(|alerts| alerts.run_for_ever(&app.cluster)) => {}
        () = chat.run_for_ever(|chat| chat.run_for_ever(&app.cluster)) => {}
        () = reload_on(hang_ups, &parts, &options) => {}
        () = drained => {}
        _ = interrupt.recv() => {}
    }
    parts.shut_down().await;
    Ok(())
}

async fn reload_on(mut hang_ups: Signal, parts: &Parts, options: &ServeOptions) {
    while hang_ups.recv().await.is_some() {
        match async { parts.reload(install::load_config(options)?).await }.await {
            Ok(()) => tracing::info!("the configuration is reloaded"),
            Err(error) => tracing::error!("nothing is reloaded, and the server goes on as before: {error:#}"),
        }
    }
}

async fn drain(app: &App, limit: Duration) {
    app.cluster.begin_draining();
    let working = app.sessions.router.count_working();
    if working > 0 {
        tracing::info!(
            "waiting up to {} for {working} session(s); a second signal ends that",
            humantime::format_duration(limit)
        );
    }
    if working + app.requests.len() > 0 {
        app.requests.close();
        let finished = async {
            app.sessions.router.drained().await;
            app.requests.wait().await
        };
        tokio::time::timeout(limit, finished).await.ok();
        tokio::time::sleep(LAST_EVENTS_WAIT).await;
    }
}

/// Acts on what other servers say, and regularly on what they may have said unheard.
async fn follow_peers(app: &App, mut messages: mpsc::Receiver<PeerMessage>) {
    let Some(poll_interval) = app.cluster.poll_interval() else { return std::future::pending().await };
    let called = Notify::new();
    let listen = async {
        while let Some(message) = messages.recv().await {
            match message {
                PeerMessage::Session { id, update } => app.sessions.router.apply_update(&id, *update),
                PeerMessage::Called { server_id } if server_id == app.cluster.id() => called.notify_one(),
                PeerMessage::AccessEnded { user_id, epoch } => drop(app.credentials.access_ended(&user_id, epoch)),
                PeerMessage::TokenRevoked => app.auth.note_token_revocation(),
                _ => {}
            }
        }
    };
    // Keeping the lease reports a database that is down, so these need not.
    let answer = async {
        loop {
            tokio::time::timeout(poll_interval, called.notified()).await.ok();
            app.sessions.router.take_calls().await.ok();
        }
    };
    let catch_up = async {
        loop {
            tokio::time::sleep(poll_interval).await;
            app.credentials.catch_up().await.ok();
            app.sessions.router.catch_up().await.ok();
        }
    };
    tokio::join!(listen, answer, catch_up);
}
