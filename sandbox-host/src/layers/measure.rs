//! How much disk layers take, and when they last changed.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Stat};

use super::folder::{Folder, kind};

/// Empty files use up inodes, so they count too.
const LEAST_PER_ENTRY: u64 = 512;

pub struct Measure {
    pub bytes: u64,
    pub last_change: SystemTime,
    linked: HashSet<u64>,
}

pub fn changed_at(stat: &Stat) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32)
}

impl Measure {
    /// Counts a file that is hard-linked once.
    pub fn of(layers: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let mut measure = Self { bytes: 0, last_change: SystemTime::UNIX_EPOCH, linked: HashSet::new() };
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
            if is_folder || stat.st_nlink == 1 || self.linked.insert(stat.st_ino) {
                self.bytes += (stat.st_blocks as u64 * 512).max(LEAST_PER_ENTRY);
            }
            if is_folder && let Some(child) = folder.child(&name)? {
                self.add(&child)?;
            }
        }
        Ok(())
    }
}
