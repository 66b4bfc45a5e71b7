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

use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

pub use crate::command::init::run as run_init;
use crate::error::Context;
pub use crate::error::StartError;
use crate::host::Host;
pub use crate::interpreter_seccomp::allow_only_computing;
use crate::machine::Machine;
pub use crate::options::{Limits, Options};

/// The subcommand under which the embedding binary must call [`run_init`].
pub const INIT_SUBCOMMAND: &str = "sandbox-init";
pub const TOKEN_VARIABLE: &str = "GLOVEBOX_SANDBOX_TOKEN";
/// Starts the one line that the host prints when it is ready; its URL follows.
pub const READY_PREFIX: &str = "Sandbox host listening on ";

/// Serves until SIGTERM or SIGINT. The process must have no other thread yet, because it moves
/// into namespaces of its own.
pub fn serve(options: Options, token: SecretString) -> Result<(), StartError> {
    let machine = Arc::new(Machine::prepare(&options)?);
    let runtime = tokio::runtime::Runtime::new().context("start the runtime")?;
    let outcome = runtime.block_on(serve_api(options, token, machine));
    runtime.shutdown_background();
    outcome
}

async fn serve_api(options: Options, token: SecretString, machine: Arc<Machine>) -> Result<(), StartError> {
    let host = Host::open(machine, &options).await?;
    let listener =
        tokio::net::TcpListener::bind(options.listen).await.context(format!("listen on {}", options.listen))?;
    let address = listener.local_addr().context("read the listening address")?;
    let mut terminate = signal(SignalKind::terminate()).context("handle SIGTERM")?;
    writeln!(std::io::stdout(), "{READY_PREFIX}http://{address}").context("print the address")?;

    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let router = api::router(host.clone(), token, !options.no_extensions);
    let parent_gone = async { tokio::io::stdin().read_u8().await.ok() };
    tokio::select! {
        served = axum::serve(listener, router) => served.context("serve the API")?,
        () = host.maintain() => {}
        _ = parent_gone, if options.exit_with_stdin => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    host.shut_down().await;
    Ok(())
}
