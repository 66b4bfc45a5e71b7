//! Overlay layers on disk: reading, comparing, copying and merging them.
//!
//! A sandbox has two overlay mounts, `/` and `/usr`, because the machine's `/usr` can only be a
//! layer of a mount at `/usr`. So each layer is a folder with two halves, `r` and `u`.
//!
//! A sandbox shapes these trees, perhaps while they are read. All access is therefore relative to
//! an open folder, follows no symlink, and has a bounded depth.

mod copy;
mod diff;
mod folder;
mod mask_files;
mod measure;
mod view;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub use self::copy::{flatten, snapshot};
pub use self::diff::changes;
pub use self::folder::DEEPEST;
pub use self::mask_files::mask_files;
pub use self::measure::{DiskUsage, count_entries, file_clock_now, hidden_by_first, visible_bytes};
use crate::machine::Privilege;

#[derive(Clone, Copy)]
pub enum OverlayMount {
    Root,
    Usr,
}

impl OverlayMount {
    pub const BOTH: [Self; 2] = [Self::Root, Self::Usr];

    pub fn folder(self) -> &'static str {
        ["r", "u"][self as usize]
    }

    pub fn mount_point(self) -> &'static str {
        ["", "usr"][self as usize]
    }
}

/// The layers of one state of a sandbox, topmost first.
#[derive(Clone)]
pub struct Stack {
    /// The sandbox's folder. The other paths are relative to it, to keep mount options short.
    pub home: PathBuf,
    pub own: Vec<PathBuf>,
    /// The shared layer's and the base's folders, for each half.
    pub beneath: [Vec<PathBuf>; 2],
    pub privilege: Privilege,
}

impl Stack {
    fn own_folders(&self, half: OverlayMount) -> impl Iterator<Item = PathBuf> {
        self.own.iter().map(move |layer| layer.join(half.folder()))
    }

    /// Its own layers past the first `count` become part of what lies beneath.
    pub fn owning_only(mut self, count: usize) -> Self {
        let kept = self.own.split_off(count.min(self.own.len()));
        for half in OverlayMount::BOTH {
            self.beneath[half as usize].splice(..0, kept.iter().map(|layer| layer.join(half.folder())));
        }
        self
    }

    pub fn folders(&self, half: OverlayMount) -> impl Iterator<Item = PathBuf> {
        self.own_folders(half).chain(self.beneath[half as usize].iter().cloned())
    }
}

pub fn create_empty(layer: &Path, privilege: Privilege) -> io::Result<()> {
    for half in OverlayMount::BOTH {
        let folder = layer.join(half.folder());
        fs::create_dir_all(&folder)?;
        privilege.give_to_sandbox(&folder)?;
    }
    Ok(())
}

pub fn is_empty(layer: &Path) -> io::Result<bool> {
    for half in OverlayMount::BOTH {
        if fs::read_dir(layer.join(half.folder()))?.next().is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
