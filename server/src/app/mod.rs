//! The command line. Each subcommand builds the parts that it needs.

mod doctor;
mod eval;
mod install;
mod parts;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{InstallOptions, ServeOptions};
use crate::eval::EvalOptions;
use crate::{ask, logging, pools};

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
    Serve(ServeOptions),
    /// Ask a running server, and follow the work; standard input is attached
    Ask(ask::AskOptions),
    /// Score a model on cases in Harbor's format
    Eval(EvalOptions),
    /// Check the configuration, database, model, identity provider and isolation
    Doctor(InstallOptions),
    /// Copy the key, the blobs and a SQLite database to a folder, while the server runs
    Backup(install::BackupOptions),
    /// Say that the database was moved, or that it is a copy; stop the server first
    Declare(install::DeclareOptions),
    /// Encrypt all stored tokens under a new key; stop the server first
    RotateKey(InstallOptions),
    /// Run a sandbox host; its bearer token comes from GLOVEBOX_SANDBOX_TOKEN
    SandboxHost(pools::HostOptions),
}

pub fn main() -> ExitCode {
    // A helper runs once per command, so it skips the set-up below.
    pools::become_helper_if_asked();
    let command = Cli::parse().command;
    // Its progress bar has the terminal.
    logging::start_logging(if matches!(command, Command::Eval(_)) { "warn" } else { "info,sqlx=warn" });
    match run(command) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("glovebox: {error:#}");
            ExitCode::FAILURE
        }
    }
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
        Command::Ask(options) => return block_on(ask::ask(options)),
        Command::Eval(options) => return block_on(eval::eval(options)),
        Command::Doctor(options) => return block_on(doctor::doctor(options)),
        Command::Backup(options) => block_on(install::backup(options))?,
        Command::Declare(options) => block_on(install::declare(options))?,
        Command::Serve(options) => block_on(serve::serve(options))?,
        Command::RotateKey(options) => block_on(install::rotate_key(options))?,
        Command::SandboxHost(options) => return pools::serve_host(options),
    }
    Ok(ExitCode::SUCCESS)
}
