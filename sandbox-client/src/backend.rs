//! The two traits that every backend implements.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use sandbox_protocol::secrets::WireSecret;
use sandbox_protocol::{Changes, Network, Status};
use tokio_util::sync::CancellationToken;

use crate::{Command, Error, Exit, FileIndex, OutputSink, Result};

/// Shell code for the folder that stands for the sandbox's root. Where it is isolated, that is empty.
pub const ROOT: &str = r#""${GLOVEBOX_ROOT-}""#;

pub type ByteStream = BoxStream<'static, std::io::Result<Bytes>>;

/// What a backend's commands can connect to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NetworkAccess {
    /// Whatever the machine can.
    #[default]
    Anything,
    /// What the sandbox's network list names.
    Listed,
    /// Nothing, or all on the named network that the sandbox has joined.
    Named,
    Nothing,
}

/// What a backend can do beyond running shell code. Callers go by this, never by which backend it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Commands cannot touch the machine. Otherwise they run on it: a path into `/workspace` or
    /// `/opt/glovebox` then needs [`ROOT`] in front, except in a file call.
    pub isolated: bool,
    pub reach: NetworkAccess,
    /// It runs executables. Otherwise there are only its shell's own commands.
    pub programs: bool,
    /// Sandboxes outlive the server's process.
    pub durable: bool,
    pub checkpoints: bool,
    /// Changes whenever a published layer would have to be built again. It may be empty.
    pub base: String,
    /// Sandboxes can start from a published layer.
    pub layers: bool,
    /// The network list can name ports and IP addresses.
    pub port_rules: bool,
    /// A checkpoint is cheap enough to take before every step, and its changes can be listed.
    pub step_checkpoints: bool,
    /// Nothing that a command starts can outlive it, and its `/dev/shm` is its own.
    pub contained_commands: bool,
    /// Secrets are masked in the files that a command wrote.
    pub masks_files: bool,
    /// A gateway asks the gate about all that leaves, and can keep a token sealed.
    pub gate: bool,
}

impl Capabilities {
    /// Whatever their base systems.
    pub fn are_like(&self, other: &Self) -> bool {
        *self == Self { base: self.base.clone(), ..other.clone() }
    }
}

/// A sandbox to create.
#[derive(Clone, Debug, Default)]
pub struct SandboxSpec {
    pub name: String,
    pub layer: Option<String>,
    pub network: Network,
    /// For [`NetworkAccess::Named`].
    pub named_network: Option<String>,
    /// Nobody waits for it, so it leaves what has been prepared in advance to others.
    pub can_wait: bool,
}

#[derive(Clone, Debug)]
pub struct SandboxInfo {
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

impl FileInfo {
    pub(crate) fn new(name: String, kind: FileKind, size: u64, modified: Option<SystemTime>) -> Self {
        // Formatting fails outside these years.
        let first = UNIX_EPOCH;
        let last = UNIX_EPOCH + Duration::from_secs(8000 * 365 * 86_400);
        let modified_at = humantime::format_rfc3339_nanos(modified.unwrap_or(first).clamp(first, last)).to_string();
        Self { name, kind, size, modified_at }
    }
}

#[async_trait]
pub trait Backend: Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// The same for all who reach the same sandboxes, at whatever address. Empty for a backend that is never shared.
    fn service_id(&self) -> &str {
        ""
    }

    /// Where its sandboxes are, if the settings do not tell. It may change although they stay.
    fn location(&self) -> Option<&str> {
        None
    }

    /// Creates the sandbox with its network list in force. The name must never have been used:
    /// that makes it safe to adopt what an earlier attempt with an unknown outcome left.
    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>>;

    /// A handle that makes no request. Its calls give [`Error::Gone`] if there is no such sandbox.
    fn open(&self, name: &str) -> Arc<dyn Sandbox>;

    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>>;

    /// Succeeds if the sandbox is already gone.
    async fn destroy(&self, name: &str) -> Result<()>;

    /// Turns a sandbox's files into a layer that others can start from, and destroys the sandbox.
    async fn publish_layer(&self, _sandbox: &str, _layer: &str) -> Result<()> {
        Err(Error::Unsupported("shared layers"))
    }

    async fn layers(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Leaves the layer alone while any sandbox stands on it.
    async fn remove_layer_if_unused(&self, _layer: &str) -> Result<()> {
        Err(Error::Unsupported("shared layers"))
    }

    /// Called regularly, for a backend that has no process of its own to put idle sandboxes to rest.
    async fn maintain(&self, _prefix: &str) -> Result<()> {
        Ok(())
    }

    /// Fails unless sandboxes can join this network.
    async fn check_named_network(&self, _name: &str) -> Result<()> {
        Err(Error::Unsupported("named networks"))
    }
}

#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Whether the next call would first have to wait for the sandbox to start, which can take minutes.
    async fn is_asleep(&self) -> Result<bool> {
        Ok(false)
    }

    /// Starts a sandbox that is asleep, so that the next call can be given a short time.
    async fn wake(&self) -> Result<()> {
        Ok(())
    }

    /// Runs a command to its end, or kills it once `stop` is cancelled.
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit>;

    /// Kills every running command, whoever started it.
    async fn end_commands(&self) -> Result<()>;

    async fn read(&self, path: &str) -> Result<ByteStream>;

    /// What a folder holds, by name; or a file alone. Links inside a folder are not followed.
    async fn list(&self, path: &str) -> Result<Vec<FileInfo>>;

    /// Creates missing folders, and keeps the mode of a file that exists.
    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<()>;

    /// Extracts a tar stream at the root.
    async fn unpack(&self, tar: ByteStream) -> Result<()>;

    /// The files, folders and links at and under `root`, which need not exist. Links are not followed.
    async fn index_files(&self, root: &str) -> Result<FileIndex>;

    /// Writes a tar file of these entries of an index of `root`, for [`Self::unpack`]. A folder goes in without what it
    /// holds. It may fail past `limit` bytes.
    async fn pack(&self, root: &str, paths: Vec<PathBuf>, tar: File, limit: u64) -> Result<()>;

    async fn set_network(&self, network: &Network) -> Result<()> {
        network.allowed.first().map_or(Ok(()), |_| Err(Error::Unsupported("a network list")))
    }

    /// Leaves any other named network.
    async fn join_network(&self, name: Option<&str>) -> Result<()> {
        name.map_or(Ok(()), |_| Err(Error::Unsupported("named networks")))
    }

    /// Saves the filesystem's state and returns the checkpoint's id. With `masks_files`, it keeps none
    /// of the given secrets that a running or interrupted command has written.
    async fn checkpoint(&self, _to_mask: &[WireSecret]) -> Result<String> {
        Err(Error::Unsupported("checkpoints"))
    }

    /// The ids of the checkpoints that have not expired, newest first.
    async fn checkpoints(&self) -> Result<Vec<String>>;

    /// Ends every running command and puts the filesystem back.
    async fn restore(&self, _checkpoint: &str) -> Result<()> {
        Err(Error::Unsupported("checkpoints"))
    }

    /// How the filesystem differs now from a checkpoint.
    async fn changes_since(&self, _checkpoint: &str) -> Result<Changes> {
        Err(Error::Unsupported("listing changes"))
    }
}

/// For the `create` of a backend that can honour nothing in a spec but its name.
pub(crate) fn require_plain(spec: &SandboxSpec) -> Result<()> {
    let is_plain = spec.layer.is_none() && spec.network.allowed.is_empty() && spec.named_network.is_none();
    is_plain.then_some(()).ok_or(Error::Unsupported("layers or a network setting"))
}
