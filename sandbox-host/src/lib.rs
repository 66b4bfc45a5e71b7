//! The sandbox host: a daemon that serves the Sprites API on Linux namespaces, overlayfs and cgroups.
//!
//! Imports run `api → host → sandbox → command, gateway, layers → machine, filter → sys`.

mod api;
mod command;
mod error;
mod gateway;
mod host;
mod interpreter_seccomp;
mod layers;
mod machine;
mod options;
mod sandbox;
mod seccomp;
#[allow(unsafe_code)]
mod sys;

use std::io::Write;
use std::sync::Arc;

use axum::serve::ListenerExt;
use sandbox_protocol::pod::CERTIFICATE_PREFIX;
use secrecy::{ExposeSecret, SecretString};
use tls_listener::TlsListener;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::api::TokenDigest;
pub use crate::command::launcher::run as run_launcher;
use crate::error::Context;
pub use crate::error::StartError;
#[cfg(feature = "fuzz")]
pub use crate::gateway::fuzz::*;
use crate::host::Host;
pub use crate::interpreter_seccomp::allow_only_computing;
use crate::machine::Machine;
pub use crate::options::{Limits, Options};

/// The subcommand under which the embedding binary must call [`run_launcher`].
pub const LAUNCHER_SUBCOMMAND: &str = "sandbox-init";
pub const TOKEN_VARIABLE: &str = "GLOVEBOX_SANDBOX_TOKEN";
/// Starts the one line that the host prints when it is ready; its URL follows.
pub const READY_PREFIX: &str = "Sandbox host listening on ";

/// Serves until SIGTERM or SIGINT. The process must have no other thread yet, because it moves
/// into namespaces of its own. Outside a pod it needs the `token` of [`TOKEN_VARIABLE`].
pub fn serve(options: Options, token: Option<SecretString>) -> Result<(), StartError> {
    let own = || token.map(|token| TokenDigest::of(token.expose_secret().as_bytes()));
    let token = options.pod_token_digest.clone().map(TokenDigest).or_else(own).ok_or(StartError::NoToken)?;
    let machine = Arc::new(Machine::prepare(&options)?);
    let runtime = tokio::runtime::Runtime::new().context("start the runtime")?;
    let outcome = runtime.block_on(serve_api(options, token, machine));
    runtime.shutdown_background();
    outcome
}

async fn serve_api(options: Options, token: TokenDigest, machine: Arc<Machine>) -> Result<(), StartError> {
    let host = Host::open(machine, &options).await?;
    let listener = TcpListener::bind(options.listen).await.context(format!("listen on {}", options.listen))?;
    let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
    let called = Arc::new(Notify::new());
    let router = api::router(host.clone(), token, !options.no_extensions, called.clone());
    let parent_gone = async { tokio::io::stdin().read_u8().await.ok() };
    tokio::select! {
        served = announce_and_serve(listener, router, host.is_in_pod) => served.context("serve the API")?,
        () = host.maintain() => {}
        () = api::pod::until_idle(&host, &called), if host.is_in_pod => {}
        _ = parent_gone, if options.exit_with_stdin => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    host.shut_down().await;
    Ok(())
}

async fn announce_and_serve(listener: TcpListener, router: axum::Router, with_tls: bool) -> std::io::Result<()> {
    if !with_tls {
        writeln!(std::io::stdout(), "{READY_PREFIX}http://{}", listener.local_addr()?)?;
        return axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await;
    }
    let (tls, certificate) = api::pod::new_tls()?;
    writeln!(std::io::stdout(), "{CERTIFICATE_PREFIX}{certificate}")?;
    let listener = TlsListener::new(tls, listener).tap_io(|stream| drop(stream.get_ref().0.set_nodelay(true)));
    axum::serve(listener, router).await
}
