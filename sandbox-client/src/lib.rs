//! How Glovebox reaches its sandboxes. This crate knows nothing of users, sessions or models.

pub mod authorities;
mod backend;
mod changes;
mod command;
pub mod docker;
mod error;
pub mod in_memory;
pub mod local;
mod network;
pub mod secrets;
mod shell;
pub mod sprites;
mod supervised;
mod survey;
pub mod wire;

pub use backend::{Backend, ByteStream, Capabilities, FileInfo, FileKind, Listed, ROOT, Reach, Sandbox, Spec};
pub use changes::{ChangeList, LARGEST_DIFFED_FILE};
pub use command::{Command, EnvName, Exit, InvalidEnvName, OutputSink};
pub use error::Error;
pub use network::{Destination, HostPattern, InvalidDestination, Network, WEB_PORTS};
pub use shell::{quoted, quoted_path};
pub use survey::{Stamp, Survey};
pub use wire::{Change, ChangeKind, Changes, Limit, Notice, Status};

/// Every value behind these locks is whole between statements, so a panic elsewhere leaves it usable.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
