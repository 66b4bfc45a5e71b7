//! What the host tells the launcher.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Program;
use crate::machine::Privilege;

/// The three standard streams, the mount and network namespaces, then a file for joining each cgroup.
pub const MOST_DESCRIPTORS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub program: Program,
    pub root: PathBuf,
    pub privilege: Privilege,
    pub largest_file: u64,
    /// Set where no cgroup enforces the limit.
    pub polled_memory: Option<u64>,
    pub polled_processes: Option<u64>,
}
