//! The two traits that every backend implements.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use crate::secrets::WireSecret;
use crate::{Changes, Command, Destination, Error, Exit, OutputSink, Status};

pub type ByteStream = BoxStream<'static, std::io::Result<Bytes>>;

/// What a backend can do beyond the minimum.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    /// Sandboxes can start from a published layer.
    pub layers: bool,
    /// The network list can name ports and IP addresses.
    pub port_rules: bool,
    /// A checkpoint is cheap enough to take before every step, and its changes can be listed.
    pub step_checkpoints: bool,
    /// Nothing that a command starts can outlive it, and its `/dev/shm` is its own.
    pub contained_commands: bool,
    /// Secrets are masked in the files that a command wrote.
    pub secret_wiping: bool,
    pub sealed_credentials: bool,
}

/// A sandbox to create.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub name: String,
    pub layer: Option<String>,
    /// All that the sandbox may reach. Empty means nothing.
    pub network: Vec<Destination>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub status: Status,
    /// When a crash of its machine last cost it its most recent changes.
    pub rolled_back_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
}

#[derive(Clone, Debug)]
pub struct FileInfo {
    pub name: String,
    pub kind: FileKind,
    pub size: u64,
    /// In RFC 3339.
    pub modified_at: String,
}

#[async_trait]
pub trait Backend: Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// Creates the sandbox with its network list in force. The name must never have been used:
    /// that makes it safe to adopt what an earlier attempt with an unknown outcome left.
    async fn create(&self, spec: &Spec) -> Result<Arc<dyn Sandbox>, Error>;

    /// A handle that makes no request. Its calls give [`Error::Gone`] if there is no such sandbox.
    fn open(&self, name: &str) -> Arc<dyn Sandbox>;

    async fn list(&self, prefix: &str) -> Result<Vec<Listed>, Error>;

    /// Succeeds if the sandbox is already gone.
    async fn destroy(&self, name: &str) -> Result<(), Error>;

    /// Turns a sandbox's files into a layer that others can start from, and destroys the sandbox.
    async fn publish_layer(&self, sandbox: &str, layer: &str) -> Result<(), Error>;

    async fn layers(&self) -> Result<Vec<String>, Error>;

    /// Leaves the layer alone while any sandbox stands on it.
    async fn remove_layer_if_unused(&self, layer: &str) -> Result<(), Error>;
}

#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Runs a command to its end, or kills it once `stop` is cancelled.
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit, Error>;

    /// Kills every running command, whoever started it.
    async fn end_commands(&self) -> Result<(), Error>;

    async fn read(&self, path: &str) -> Result<ByteStream, Error>;

    /// What a folder holds, by name; or a file alone. Links inside a folder are not followed.
    async fn list(&self, path: &str) -> Result<Vec<FileInfo>, Error>;

    /// Creates missing folders, and keeps the mode of a file that exists.
    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<(), Error>;

    async fn set_network(&self, network: &[Destination]) -> Result<(), Error>;

    /// Saves the filesystem's state and returns the checkpoint's id. With `secret_wiping`, it keeps none
    /// of `wipe` that a running or interrupted command has written.
    async fn checkpoint(&self, wipe: &[WireSecret]) -> Result<String, Error>;

    /// The ids of the checkpoints that have not expired.
    async fn checkpoints(&self) -> Result<Vec<String>, Error>;

    /// Ends every running command and puts the filesystem back.
    async fn restore(&self, checkpoint: &str) -> Result<(), Error>;

    /// How the filesystem differs now from a checkpoint.
    async fn changes_since(&self, checkpoint: &str) -> Result<Changes, Error>;
}
