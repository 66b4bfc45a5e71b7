use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

/// A self-hosted troubleshooting agent that works as you, in a sandbox.
#[derive(Parser)]
#[command(name = "glovebox", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(glovebox::ServeOptions),
    /// Ask a running server, and follow the work; standard input is attached
    Ask(glovebox::AskOptions),
    /// Encrypt all stored tokens under a new key; stop the server first
    RotateKey(glovebox::InstallOptions),
    /// Run a sandbox host; its bearer token comes from GLOVEBOX_SANDBOX_TOKEN
    SandboxHost(sandbox_host::Options),
}

fn main() -> ExitCode {
    // This runs once per command, so it skips the set-up below.
    if std::env::args_os().nth(1).is_some_and(|first| first == sandbox_host::INIT_SUBCOMMAND) {
        sandbox_host::run_init();
    }
    let command = Cli::parse().command;
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("GLOVEBOX_LOG").unwrap_or_else(|_| EnvFilter::new("info,sqlx=warn")))
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .with_writer(std::io::stderr)
        .finish()
        .with(filter_fn(is_safe_to_log))
        .init();
    match run(command) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("glovebox: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// At their finer levels, libraries print frames and headers, and so tokens. The model client prints
/// providers' answers at any level.
fn is_safe_to_log(metadata: &tracing::Metadata<'_>) -> bool {
    let from = |name: &str| metadata.target().starts_with(name);
    from("glovebox") || from("sandbox_") || (*metadata.level() <= tracing::Level::INFO && !from("genai"))
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A thread may be stuck reading the terminal.
    runtime.shutdown_background();
    outcome
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Ask(options) => return block_on(glovebox::ask(options)),
        Command::Serve(options) => block_on(glovebox::serve(options))?,
        Command::RotateKey(install) => block_on(glovebox::rotate_key(install))?,
        Command::SandboxHost(options) => {
            let token = std::env::var(sandbox_host::TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
            let token = token.context("set GLOVEBOX_SANDBOX_TOKEN to the secret that clients must send")?;
            sandbox_host::serve(options, token.trim().into())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
