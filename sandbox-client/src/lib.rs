//! How Glovebox reaches its sandboxes. This crate knows nothing of users, sessions or models.

mod backend;
mod command;
mod error;
mod network;
pub mod secrets;
pub mod sprites;
pub mod wire;

pub use backend::{Backend, ByteStream, Capabilities, FileInfo, FileKind, Listed, Sandbox, Spec};
pub use command::{Command, EnvName, Exit, InvalidEnvName, OutputSink};
pub use error::Error;
pub use network::{Destination, HostPattern, InvalidDestination};
pub use wire::{Change, ChangeKind, Changes, Limit, Notice, Status};
