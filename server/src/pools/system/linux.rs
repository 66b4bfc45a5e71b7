//! Linux's side: the sandbox host as a child process. It inherits no environment but the proxy and the log's format,
//! so it never holds a secret of the server's, and it exits when the server does.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Resource, Rlimit};
use sandbox_client::sprites::Endpoint;
pub use sandbox_host::Options as HostOptions;
use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::config::{self, Config};
use crate::id;
use crate::logging::LOG_FORMAT;

/// Long enough to unpack a large base system.
const START_TIMEOUT: Duration = Duration::from_secs(900);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const RESTART_AT_MOST_EVERY: Duration = Duration::from_secs(1);

/// The host starts each command through this binary.
pub fn become_launcher_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|first| first == sandbox_host::LAUNCHER_SUBCOMMAND) {
        sandbox_host::run_launcher();
    }
}

/// This link still leads to the running version after an upgrade has replaced the file.
pub fn own_program() -> std::io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn confine_interpreter(memory: u64) -> std::io::Result<()> {
    rustix::process::setrlimit(Resource::Data, Rlimit { current: Some(memory), maximum: Some(memory) })?;
    sandbox_host::allow_only_computing()
}

pub fn serve_host(options: HostOptions) -> anyhow::Result<ExitCode> {
    sandbox_host::serve(options, config::variable(sandbox_host::TOKEN_VARIABLE).map(Into::into))?;
    Ok(ExitCode::SUCCESS)
}

pub struct EmbeddedHost {
    endpoint: watch::Receiver<Option<Endpoint>>,
    stop: CancellationToken,
}

impl EmbeddedHost {
    pub async fn start(data_dir: &Path, settings: &config::Pool, config: &Config) -> anyhow::Result<Self> {
        let host_command = HostCommand {
            program: std::env::current_exe()?,
            arguments: arguments(data_dir, settings, config),
            proxy: config.outbound.proxy_variables(),
        };
        let (child, endpoint) = host_command.launch().await?;
        let (publisher, endpoint) = watch::channel(Some(endpoint));
        let stop = CancellationToken::new();
        tokio::spawn(supervise(child, host_command, publisher, stop.clone()));
        Ok(Self { endpoint, stop })
    }

    pub fn endpoint(&self) -> watch::Receiver<Option<Endpoint>> {
        self.endpoint.clone()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        let mut endpoint = self.endpoint();
        // The supervisor drops its end once the host has exited.
        tokio::time::timeout(STOP_TIMEOUT, endpoint.wait_for(|_| false)).await.ok();
    }
}

fn arguments(data_dir: &Path, settings: &config::Pool, config: &Config) -> Vec<OsString> {
    let mut arguments: Vec<OsString> =
        ["sandbox-host", "--exit-with-stdin", "--listen", "127.0.0.1:0"].map(Into::into).into();
    let home = std::env::home_dir();
    let paths = [("--data-dir", data_dir)].into_iter().chain(settings.base.as_deref().map(|base| ("--base", base)));
    let paths = paths.chain(config.outbound.ca_file.as_deref().map(|file| ("--ca-file", file)));
    for (flag, path) in paths.chain(config.private_paths.iter().chain(&home).map(|path| ("--hide", path.as_path()))) {
        arguments.extend([flag.into(), path.into()]);
    }
    let values = [
        ("--cold-after", settings.cold_after.map(|after| format!("{}ms", after.as_millis()))),
        ("--memory", settings.memory.map(|size| size.as_u64().to_string())),
        ("--disk", settings.disk.map(|size| size.as_u64().to_string())),
        ("--processes", settings.processes.map(|count| count.to_string())),
        ("--cpus", settings.cpus.map(|cores| cores.to_string())),
        ("--checkpoints", settings.checkpoints.map(|count| count.to_string())),
        // The server enforces its own limit. Builders and orphans need some room above it.
        ("--max-sandboxes", Some(settings.max_total.saturating_add(100).to_string())),
    ];
    for (flag, value) in values {
        arguments.extend(value.into_iter().flat_map(|value| [flag.into(), value.into()]));
    }
    arguments
}

struct HostCommand {
    program: PathBuf,
    arguments: Vec<OsString>,
    proxy: Vec<(&'static str, String)>,
}

impl HostCommand {
    /// Each launch has a new port and token, so whoever takes over the old port gets nothing.
    async fn launch(&self) -> anyhow::Result<(Child, Endpoint)> {
        let token = id::secret();
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .env_clear()
            .envs(self.proxy.clone())
            .envs(std::env::var(LOG_FORMAT).map(|format| (LOG_FORMAT, format)))
            .env(sandbox_host::TOKEN_VARIABLE, token.expose_secret());
        // Its own process group keeps Ctrl-C from reaching it before the server has finished with it.
        let mut child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("the sandbox host has no output")?).lines();
        let line = tokio::time::timeout(START_TIMEOUT, lines.next_line()).await??;
        let url = line.as_deref().and_then(|line| line.strip_prefix(sandbox_host::READY_PREFIX));
        let url = url.context("the sandbox host did not start, for the reason above")?.parse()?;
        Ok((child, Endpoint { url, token }))
    }
}

async fn supervise(
    mut child: Child,
    host_command: HostCommand,
    publisher: watch::Sender<Option<Endpoint>>,
    stop: CancellationToken,
) {
    loop {
        let began = Instant::now();
        // `wait` would close the pipe that keeps the host alive.
        let lifeline = child.stdin.take();
        let Some(status) = stop.run_until_cancelled(child.wait()).await else {
            drop(lifeline);
            child.wait().await.ok();
            return;
        };
        if publisher.send_replace(None).is_some() {
            tracing::error!(
                "the sandbox host exited ({}); restarting it",
                status.map_or_else(|e| e.to_string(), |s| s.to_string())
            );
        }
        tokio::time::sleep(RESTART_AT_MOST_EVERY.saturating_sub(began.elapsed())).await;
        match host_command.launch().await {
            Ok((restarted, endpoint)) => {
                child = restarted;
                publisher.send_replace(Some(endpoint));
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    }
}
