//! How much disk layers take, and when they last changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Stat};

use super::folder::{Folder, kind};
use super::view::{Merged, Node, REDIRECT_ATTRIBUTE, View, opaque_attribute};
use super::{OverlayMount, Stack};
use crate::machine::Privilege;

/// Empty files use up inodes, so they count too.
const LEAST_PER_ENTRY: u64 = 512;

pub struct DiskUsage {
    pub bytes: u64,
    /// Of what has no hard link outside these layers.
    pub unshared_bytes: u64,
    pub last_change: SystemTime,
    /// How many links to each inode have been met.
    links: HashMap<u64, u64>,
}

/// A time that no later change to a file will be stamped before. That clock lags by up to a tick.
pub fn file_clock_now() -> SystemTime {
    SystemTime::now() - Duration::from_millis(20)
}

pub fn changed_at(stat: &Stat) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32)
}

fn cost(stat: &Stat) -> u64 {
    (stat.st_blocks as u64 * 512).max(LEAST_PER_ENTRY)
}

/// Without what it holds.
fn cost_of_folder(folder: &Merged) -> io::Result<u64> {
    folder.parts.first().map_or(Ok(0), |(_, part)| Ok(cost(&rustix::fs::fstat(&**part)?)))
}

impl DiskUsage {
    /// Counts a file that is hard-linked once.
    pub fn of(layers: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let mut measure =
            Self { bytes: 0, unshared_bytes: 0, last_change: SystemTime::UNIX_EPOCH, links: HashMap::new() };
        for layer in layers {
            measure.add(&Folder::open(&layer)?)?;
        }
        Ok(measure)
    }

    fn add(&mut self, folder: &Folder) -> io::Result<()> {
        for name in folder.names()? {
            let Some(stat) = folder.stat(&name)? else { continue };
            self.last_change = self.last_change.max(changed_at(&stat));
            let is_folder = kind(&stat) == FileType::Directory;
            let links = if is_folder { 1 } else { stat.st_nlink as _ };
            let met =
                if links > 1 { *self.links.entry(stat.st_ino).and_modify(|met| *met += 1).or_insert(1) } else { 1 };
            self.bytes += if met == 1 { cost(&stat) } else { 0 };
            self.unshared_bytes += if met == links { cost(&stat) } else { 0 };
            if is_folder && let Some(child) = folder.child(&name)? {
                self.add(&child)?;
            }
        }
        Ok(())
    }
}

/// It stops soon after `enough`.
pub fn count_entries(layer: &Path, enough: u64) -> io::Result<u64> {
    fn add(folder: &Folder, count: &mut u64, enough: u64) -> io::Result<()> {
        let names = folder.first_names((enough + 1).saturating_sub(*count) as usize)?;
        *count += names.len() as u64;
        for name in names {
            if *count <= enough
                && let Some(child) = folder.child(&name)?
            {
                add(&child, count, enough)?;
            }
        }
        Ok(())
    }
    let mut count = 0;
    add(&Folder::open(layer)?, &mut count, enough).map(|()| count)
}

fn size_of(view: &View, node: Node) -> io::Result<u64> {
    match node {
        Node::Leaf { stat, .. } => Ok(cost(&stat)),
        Node::Folder(folder) => {
            let names = folder.names()?;
            let inside = names.iter().map(|name| size_of(view, view.look_up(&folder, name)?));
            inside.chain([cost_of_folder(&folder)]).sum()
        }
        Node::Whiteout => Ok(0),
    }
}

/// The size of the files that a stack's own layers still show.
pub fn visible_bytes(stack: &Stack) -> io::Result<u64> {
    let half_size = |half| {
        let view = View::open(&stack.home, stack.own_folders(half), stack.privilege)?;
        size_of(&view, Node::Folder(view.folder_at("/".as_ref())?))
    };
    OverlayMount::BOTH.into_iter().map(half_size).sum()
}

/// No less than what a stack's first layer hides of its other own ones. It reads only where that layer has entries.
pub fn hidden_by_first(stack: &Stack) -> io::Result<u64> {
    fn hidden(first: &Folder, view: &View, beneath: &Merged, privilege: Privilege) -> io::Result<u64> {
        let hidden_by = |name: &OsString| {
            let node = view.look_up(beneath, name)?;
            if let Node::Folder(beneath) = &node
                && node.exists()
                && let Some(child) = first.child(name)?
                && child.attribute(opaque_attribute(privilege))?.or(child.attribute(REDIRECT_ATTRIBUTE)?).is_none()
            {
                return Ok(cost_of_folder(beneath)? + hidden(&child, view, beneath, privilege)?);
            }
            size_of(view, node)
        };
        first.names()?.iter().map(hidden_by).sum()
    }
    let half_size = |half| {
        let mut folders = stack.own_folders(half);
        let Some(first) = folders.next() else { return Ok(0) };
        let view = View::open(&stack.home, folders, stack.privilege)?;
        hidden(&Folder::open(&stack.home.join(first))?, &view, &view.folder_at("/".as_ref())?, stack.privilege)
    };
    OverlayMount::BOTH.into_iter().map(half_size).sum()
}
