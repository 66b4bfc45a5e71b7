//! What the server, the sandbox client and the sandbox host share. It makes no connection and starts no process.

pub mod authorities;
mod changes;
mod file_search;
pub mod gate;
mod network;
pub mod pod;
pub mod postgres;
mod progress;
pub mod secrets;
pub mod wire;

pub use changes::{ChangeList, LARGEST_DIFFED_FILE};
pub use file_search::FileSearch;
pub use network::{Destination, HostPattern, InvalidDestination, Network, WEB_PORTS};
pub use progress::Progress;
pub use wire::{Change, ChangeKind, Changes, Limit, Notice, Status};
