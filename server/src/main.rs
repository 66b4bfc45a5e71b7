use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Check the configuration, database, model, identity provider and isolation
    Doctor(glovebox::InstallOptions),
    /// Copy the key, the blobs and a SQLite database to a folder, while the server runs
    Backup(glovebox::BackupOptions),
    /// Say that the database was moved, or that it is a copy; stop the server first
    Declare(glovebox::DeclareOptions),
    /// Encrypt all stored tokens under a new key; stop the server first
    RotateKey(glovebox::InstallOptions),
    /// Run a sandbox host; its bearer token comes from GLOVEBOX_SANDBOX_TOKEN
    SandboxHost(glovebox::HostOptions),
}

fn main() -> ExitCode {
    // A helper runs once per command, so it skips the set-up below.
    glovebox::become_helper_if_asked();
    let command = Cli::parse().command;
    glovebox::start_logging();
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
        Command::Ask(options) => return block_on(glovebox::ask(options)),
        Command::Doctor(install) => return block_on(glovebox::doctor(install)),
        Command::Backup(options) => block_on(glovebox::backup(options))?,
        Command::Declare(options) => block_on(glovebox::declare(options))?,
        Command::Serve(options) => block_on(glovebox::serve(options))?,
        Command::RotateKey(install) => block_on(glovebox::rotate_key(install))?,
        Command::SandboxHost(options) => return glovebox::serve_host(options),
    }
    Ok(ExitCode::SUCCESS)
}
