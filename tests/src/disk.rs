//! A small disk that can be filled. It takes root.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::run;

const SIZE: u64 = 512 << 20;

pub struct Disk(PathBuf);

impl Disk {
    pub fn at(folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={SIZE},mode=700"), "small"]).arg(folder));
        Self(folder.to_owned())
    }

    /// Until the file is dropped. It writes no more than the disk's size, wherever that goes.
    pub fn fill(&self) -> std::fs::File {
        let mut filler = tempfile::tempfile_in(&self.0).unwrap();
        let failure = std::io::copy(&mut std::io::repeat(0).take(SIZE), &mut filler).unwrap_err();
        assert_eq!(failure.kind(), std::io::ErrorKind::StorageFull);
        filler
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}
