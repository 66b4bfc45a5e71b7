//! The side of any other system, which has no sandbox host.

use std::alloc::System;
pub use std::env::current_exe as own_program;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use cap::Cap;
use sandbox_client::sprites::Endpoint;
use tokio::sync::watch;

use crate::config::{self, Config};

const NEEDS_LINUX: &str = "the sandbox host needs Linux";

/// macOS refuses or ignores limits on memory, so the interpreter has to count its own.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

pub fn confine_interpreter(memory: u64) -> io::Result<()> {
    ALLOCATOR.set_limit(memory.try_into().unwrap_or(usize::MAX)).map_err(|()| io::ErrorKind::OutOfMemory.into())
}

#[derive(clap::Args)]
pub struct HostOptions {
    /// Taken as they come, so that the answer is the real reason.
    #[arg(hide = true, allow_hyphen_values = true)]
    ignored: Vec<String>,
}

pub fn become_launcher_if_asked() {}

pub fn serve_host(_: HostOptions) -> anyhow::Result<ExitCode> {
    bail!(NEEDS_LINUX)
}

pub enum EmbeddedHost {}

impl EmbeddedHost {
    pub async fn start(_: &Path, _: &config::Pool, _: &Config) -> anyhow::Result<Self> {
        bail!(r#"{NEEDS_LINUX}; set backend = "virtual", "docker", "sprites" or "local""#)
    }

    pub fn endpoint(&self) -> watch::Receiver<Option<Endpoint>> {
        match *self {}
    }

    pub async fn stop(&self) {
        match *self {}
    }
}
