//! What the host tells a command's init: first a plan, and later the program to run.

use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::machine::Privilege;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub root: PathBuf,
    pub privilege: Privilege,
    pub largest_file: u64,
    /// Set where no cgroup enforces the limit.
    pub polled_memory: Option<u64>,
    pub polled_processes: Option<u64>,
}

/// A message, with its length in front.
pub fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

/// It reads nothing past the message, since signals follow it.
pub fn read_framed(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut message).map(|()| message)
}
