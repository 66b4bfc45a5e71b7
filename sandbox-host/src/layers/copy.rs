//! Making a new layer out of others.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Stat, Timespec, Timestamps, Uid, XattrFlags};

use super::folder::{Folder, is_whiteout, kind};
use super::measure::changed_at;
use super::view::{Merged, Node, REDIRECT_ATTRIBUTE, View, opaque_attribute};
use super::{OverlayMount, Stack};
use crate::machine::Privilege;

/// Fills the empty layer `target` with hard links so that it alone does the work of the stack's own
/// layers. The kernel limits a mount's depth; the originals stay, for undo.
pub fn flatten(stack: &Stack, target: &Path) -> io::Result<()> {
    for half in OverlayMount::BOTH {
        let flattener = Flattener {
            own: View::open(&stack.home, stack.own_folders(half), stack.privilege)?,
            beneath: View::open(&stack.home, stack.beneath[half as usize].iter().cloned(), stack.privilege)?,
            privilege: stack.privilege,
        };
        flattener.merge(&flattener.own.folder_at(Path::new("/"))?, &Folder::open(&target.join(half.folder()))?)?;
    }
    Ok(())
}

struct Flattener {
    own: View,
    beneath: View,
    privilege: Privilege,
}

impl Flattener {
    fn merge(&self, source: &Merged, target: &Folder) -> io::Result<()> {
        let beneath = source.continues_at.as_deref().map(|path| self.beneath.folder_at(path)).transpose()?;
        let beneath = beneath.unwrap_or_default();
        for name in source.names()? {
            match self.own.look_up(source, &name)? {
                Node::Leaf { parent, .. } => rustix::fs::linkat(&*parent, &name, target, &name, AtFlags::empty())?,
                // A whiteout that hides nothing would show up in listings.
                Node::Whiteout if self.beneath.look_up(&beneath, &name)?.exists() => create_whiteout(target, &name)?,
                Node::Whiteout => {}
                Node::Folder(child) => {
                    let folder = target.create_child(&name)?;
                    let mark = |key, value| rustix::fs::fsetxattr(&folder, key, value, XattrFlags::empty());
                    let natural = source.continues_at.as_ref().map(|path| path.join(&name));
                    match &child.continues_at {
                        same if *same == natural => {}
                        None => mark(opaque_attribute(self.privilege), b"y")?,
                        Some(old) => mark(REDIRECT_ATTRIBUTE, old.as_os_str().as_bytes())?,
                    }
                    self.merge(&child, &folder)?;
                }
            }
        }
        let Some((_, top)) = source.parts.first() else { return Ok(()) };
        copy_metadata(top.as_fd(), target.as_fd(), |attribute| {
            !attribute.starts_with(b"trusted.overlay.") && !attribute.starts_with(b"user.overlay.")
        })
    }
}

/// Copies a mounted top layer, which cannot be frozen while a command runs on it. Files that have not
/// changed since an `earlier` copy began are linked from that one.
pub fn snapshot(top: &Path, target: &Path, earlier: Option<(&Path, SystemTime)>, room: u64) -> io::Result<()> {
    let mut copier = Copier { unchanged_before: earlier.map_or(SystemTime::UNIX_EPOCH, |(_, began)| began), room };
    for half in OverlayMount::BOTH {
        let open = |layer: &Path| Folder::open(&layer.join(half.folder()));
        copier.copy(&open(top)?, earlier.map(|(layer, _)| open(layer)).transpose()?.as_ref(), &open(target)?)?;
    }
    Ok(())
}

struct Copier {
    unchanged_before: SystemTime,
    room: u64,
}

impl Copier {
    fn copy(&mut self, source: &Folder, earlier: Option<&Folder>, target: &Folder) -> io::Result<()> {
        for name in source.names()? {
            let Some(stat) = source.stat(&name)? else { continue };
            match kind(&stat) {
                FileType::Directory => {
                    let Some(child) = source.child(&name)? else { continue };
                    let earlier = earlier.map(|earlier| earlier.child(&name)).transpose()?.flatten();
                    self.copy(&child, earlier.as_ref(), &target.create_child(&name)?)?;
                }
                FileType::RegularFile => match earlier {
                    Some(earlier) if self.is_unchanged(&stat, earlier.stat(&name)?) => {
                        rustix::fs::linkat(earlier, &name, target, &name, AtFlags::empty())?;
                    }
                    _ => self.copy_file(source, &name, target)?,
                },
                _ if is_whiteout(&stat) => create_whiteout(target, &name)?,
                _ => copy_special(source, &name, &stat, target)?,
            }
        }
        copy_metadata(source.as_fd(), target.as_fd(), |_| true)
    }

    fn is_unchanged(&self, now: &Stat, earlier: Option<Stat>) -> bool {
        // Renaming a folder can put another old file under the same path.
        let identity = |stat: &Stat| (stat.st_size, stat.st_mode, stat.st_mtime, stat.st_mtime_nsec);
        changed_at(now) < self.unchanged_before && earlier.is_some_and(|earlier| identity(&earlier) == identity(now))
    }

    fn copy_file(&mut self, source: &Folder, name: &OsStr, target: &Folder) -> io::Result<()> {
        let Some(original) = source.file(name)? else { return Ok(()) };
        let size = original.metadata()?.len();
        self.room = self.room.checked_sub(size).ok_or(io::ErrorKind::QuotaExceeded)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy = File::from(rustix::fs::openat(target, name, flags, Mode::RUSR)?);
        io::copy(&mut (&original).take(size), &mut copy)?;
        copy_metadata(original.as_fd(), copy.as_fd(), |_| true)
    }
}

fn create_whiteout(folder: &Folder, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::mknodat(folder, name, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// A symlink, a FIFO or a socket.
fn copy_special(source: &Folder, name: &OsStr, stat: &Stat, target: &Folder) -> io::Result<()> {
    if kind(stat) == FileType::Symlink {
        let Some(destination) = source.link_target(name)? else { return Ok(()) };
        rustix::fs::symlinkat(destination, target, name)?;
    } else {
        rustix::fs::mknodat(target, name, kind(stat), Mode::from_raw_mode(stat.st_mode), 0)?;
    }
    let (user, group) = owners(stat);
    rustix::fs::chownat(target, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(rustix::fs::utimensat(target, name, &times(stat), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn copy_metadata(source: BorrowedFd<'_>, target: BorrowedFd<'_>, wanted: impl Fn(&[u8]) -> bool) -> io::Result<()> {
    let stat = rustix::fs::fstat(source)?;
    let (user, group) = owners(&stat);
    rustix::fs::fchown(target, user, group)?;
    rustix::fs::fchmod(target, Mode::from_raw_mode(stat.st_mode))?;
    let mut names = vec![0; rustix::fs::flistxattr_query(source)?];
    let length = rustix::fs::flistxattr(source, &mut names[..])?;
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty() && wanted(name)) {
        let mut value = vec![0; rustix::fs::fgetxattr_query(source, name)?];
        let length = rustix::fs::fgetxattr(source, name, &mut value[..])?;
        rustix::fs::fsetxattr(target, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(rustix::fs::futimens(target, &times(&stat))?)
}

fn owners(stat: &Stat) -> (Option<Uid>, Option<Gid>) {
    (Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)))
}

fn times(stat: &Stat) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    }
}
