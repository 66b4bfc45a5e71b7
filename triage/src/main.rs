use std::io;
use std::process::ExitCode;

use clap::Parser;
use triage::{Cli, Error};

fn main() -> ExitCode {
    match triage::run(Cli::parse(), &mut io::stdout()) {
        Ok(remark) => remark.iter().for_each(|remark| eprintln!("{remark}")),
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => {
            eprintln!("triage: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
