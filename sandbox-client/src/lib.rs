//! How Glovebox reaches its sandboxes. This crate knows nothing of users, sessions or models.

mod backend;
mod command;
pub mod docker;
mod error;
pub mod local;
mod shell;
pub mod sprites;
mod supervised;
mod survey;
pub mod virtual_shell;
pub mod websocket;

pub use backend::{Backend, ByteStream, Capabilities, FileInfo, FileKind, Listed, NetworkAccess, ROOT, Sandbox, Spec};
pub use command::{Command, EnvName, Exit, GateChannel, InvalidEnvName, OutputSink};
pub use error::{Error, Result};
pub use shell::{quoted, quoted_path};
pub use survey::{Stamp, Survey};
