//! How Glovebox reaches its sandboxes. This crate knows nothing of users, sessions or models.

mod backend;
mod command;
pub mod docker;
mod error;
mod file_index;
pub mod kubernetes;
pub mod local;
mod shell;
pub mod sprites;
mod supervised;
pub mod virtual_shell;
pub mod websocket;

pub use backend::{
    Backend, ByteStream, Capabilities, FileInfo, FileKind, NetworkAccess, ROOT, Sandbox, SandboxInfo, SandboxSpec,
};
pub use command::{Command, EnvName, Exit, GatewayEnd, InvalidEnvName, OutputSink};
pub use error::{Error, Result};
pub use file_index::{FileIndex, FileVersion};
pub use shell::{quoted, quoted_path};
