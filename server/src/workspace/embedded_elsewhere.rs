//! In the place of the sandbox host, on a system that it does not run on.

use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use sandbox_client::sprites::Endpoint;
use tokio::sync::watch;

use crate::config::{self, Config};

const NEEDS_LINUX: &str = "the sandbox host needs Linux";

#[derive(clap::Args)]
pub struct HostOptions {}

pub fn become_init_if_asked() {}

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
