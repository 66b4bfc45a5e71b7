//! An open folder of a layer.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

pub const DEEPEST: usize = 256;
const FOLDER_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Folder {
    fd: OwnedFd,
    depth: usize,
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn is_whiteout(stat: &Stat) -> bool {
    kind(stat) == FileType::CharacterDevice && stat.st_rdev == 0
}

/// A running command may remove or replace an entry between two calls.
fn unless_vanished<T>(result: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { fd: rustix::fs::open(path, FOLDER_FLAGS, Mode::empty())?, depth: 0 })
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        self.first_names(usize::MAX)
    }

    pub fn first_names(&self, count: usize) -> io::Result<Vec<OsString>> {
        let entries = rustix::fs::Dir::read_from(&self.fd)?;
        let names = entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
        names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")).take(count).collect()
    }

    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        unless_vanished(rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Option<Self>> {
        if self.depth == DEEPEST {
            return Err(io::Error::new(
                io::ErrorKind::InvalidFilename,
                format!("folders are nested more than {DEEPEST} deep"),
            ));
        }
        let fd = unless_vanished(rustix::fs::openat(&self.fd, name, FOLDER_FLAGS, Mode::empty()))?;
        Ok(fd.map(|fd| Self { fd, depth: self.depth + 1 }))
    }

    pub fn create_child(&self, name: &OsStr) -> io::Result<Self> {
        rustix::fs::mkdirat(&self.fd, name, Mode::RWXU)?;
        self.child(name)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// Opens a regular file, and nothing else.
    pub fn file(&self, name: &OsStr) -> io::Result<Option<File>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = unless_vanished(rustix::fs::openat(&self.fd, name, flags, Mode::empty()))?.map(File::from);
        Ok(file.filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file())))
    }

    pub fn link_target(&self, name: &OsStr) -> io::Result<Option<OsString>> {
        let target = unless_vanished(rustix::fs::readlinkat(&self.fd, name, Vec::new()))?;
        Ok(target.map(|target| OsString::from_vec(target.into_bytes())))
    }

    pub fn attribute(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let mut value = [0; 4096];
        match rustix::fs::fgetxattr(&self.fd, name, &mut value[..]) {
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
            length => Ok(Some(value[..length?].to_vec())),
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
