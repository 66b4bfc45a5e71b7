//! The command line. Each subcommand builds the parts that it needs.

mod chat;
mod doctor;
mod eval;
mod install;
mod parts;
mod serve;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::config::{InstallOptions, JSON_SCHEMA, ServeOptions};
use crate::eval::EvalOptions;
use crate::{ask, init, logging, pools};

/// A self-hosted troubleshooting agent that works as you, in a sandbox.
#[derive(Parser)]
#[command(name = "glovebox", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a glovebox.toml for the repository, services and runbooks in a folder
    Init(init::InitOptions),
    /// Run the server; SIGHUP reloads its configuration
    Serve(ServeOptions),
    /// Ask a running server, and follow the work; standard input is attached
    Ask(ask::AskOptions),
    /// Score a model on cases in Harbor's format
    Eval(EvalOptions),
    /// Check the configuration alone, without connecting to anything
    Check(InstallOptions),
    /// Check the configuration, database, model and identity provider, and try each project in a sandbox
    Doctor(InstallOptions),
    /// Copy the key, the blobs and a SQLite database to a folder, while the server runs
    Backup(install::BackupOptions),
    /// Say that the database was moved, or that it is a copy; stop the server first
    Declare(install::DeclareOptions),
    /// Encrypt all stored tokens under a new key; stop the server first
    RotateKey(InstallOptions),
    /// Run a sandbox host; its bearer token comes from GLOVEBOX_SANDBOX_TOKEN
    SandboxHost(pools::HostOptions),
    /// Print the JSON Schema of glovebox.toml, for an editor
    Schema,
    /// Print the completions for a shell
    Completions { shell: Shell },
}

pub fn main() -> ExitCode {
    // A helper must start quickly and with one thread, so it skips the set-up below.
    pools::become_helper_if_asked();
    let command = Cli::parse().command;
    // These two have the terminal for their own reports.
    logging::start_logging(match command {
        Command::Eval(_) => "warn",
        Command::Doctor(_) => "error",
        _ => "info,sqlx=warn",
    });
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
        Command::Check(install) => drop(install::load_config(&ServeOptions { install, ..ServeOptions::default() })?),
        Command::Backup(options) => block_on(install::backup(options))?,
        Command::Declare(options) => block_on(install::declare(options))?,
        Command::Serve(options) => block_on(serve::serve(options))?,
        Command::RotateKey(options) => block_on(install::rotate_key(options))?,
        Command::Init(options) => init::init(&options)?,
        Command::Schema => std::io::stdout().write_all(JSON_SCHEMA.as_bytes())?,
        Command::Completions { shell } => {
            // The library panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "glovebox", &mut script);
            std::io::stdout().write_all(&script)?
        }
        Command::SandboxHost(options) => return pools::serve_host(options),
    }
    Ok(ExitCode::SUCCESS)
}
