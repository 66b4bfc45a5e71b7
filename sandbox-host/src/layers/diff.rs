//! What differs between two states of a sandbox. It reads only the layers that they do not share.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{FileType, Stat};
use sandbox_protocol::{ChangeKind, ChangeList, Changes, LARGEST_DIFFED_FILE};

use super::folder::{Folder, kind};
use super::view::{Merged, Node, View};
use super::{OverlayMount, Stack};

const MOST_LOOK_UPS: usize = 50_000;

pub fn changes(before: &Stack, after: &Stack) -> io::Result<Changes> {
    let mut found = Found { list: ChangeList::default(), look_ups: 0 };
    for half in OverlayMount::BOTH {
        let open = |stack: &Stack| View::open(&stack.home, stack.folders(half), stack.privilege);
        let views = [open(before)?, open(after)?];
        let root = Path::new("/");
        let folders = [views[0].folder_at(root)?, views[1].folder_at(root)?];
        found.compare_folders(&views, &folders, &root.join(half.mount_point()))?;
    }
    Ok(found.list.changes)
}

struct Found {
    list: ChangeList,
    look_ups: usize,
}

struct Leaf<'a> {
    parent: &'a Folder,
    name: &'a OsStr,
    stat: &'a Stat,
}

impl Found {
    fn compare_folders(&mut self, views: &[View; 2], folders: &[Merged; 2], path: &Path) -> io::Result<()> {
        let shared = shared_parts(folders)?;
        let mut names = BTreeSet::new();
        for folder in folders {
            for (_, part) in &folder.parts[..folder.parts.len() - shared] {
                names.extend(part.names()?);
            }
        }
        for name in names {
            self.look_ups += 1;
            self.list.changes.truncated |= self.look_ups > MOST_LOOK_UPS;
            if self.list.changes.truncated {
                break;
            }
            let nodes = [views[0].look_up(&folders[0], &name)?, views[1].look_up(&folders[1], &name)?];
            let path = path.join(&name);
            let [before, after] = nodes.each_ref().map(|node| match node {
                Node::Leaf { parent, stat } => Some(Leaf { parent, name: &name, stat }),
                _ => None,
            });
            self.compare_leaves(before, after, &path)?;
            let children = nodes.map(|node| if let Node::Folder(folder) = node { folder } else { Merged::default() });
            let kind = match [permissions(&children[0])?, permissions(&children[1])?] {
                [None, None] => continue,
                [None, Some(_)] => Some(ChangeKind::Added),
                [Some(_), None] => Some(ChangeKind::Deleted),
                [before, after] => (before != after).then_some(ChangeKind::Changed),
            };
            if let Some(kind) = kind {
                self.list.add(format!("{}/", path.display()), kind, None);
            }
            self.compare_folders(views, &children, &path)?;
        }
        Ok(())
    }

    fn compare_leaves(&mut self, before: Option<Leaf<'_>>, after: Option<Leaf<'_>>, path: &Path) -> io::Result<()> {
        let kind = match (&before, &after) {
            (None, None) => return Ok(()),
            (None, Some(_)) => ChangeKind::Added,
            (Some(_), None) => ChangeKind::Deleted,
            (Some(before), Some(after)) if before.is_same_as(after)? => return Ok(()),
            (Some(_), Some(_)) => ChangeKind::Changed,
        };
        let content = |leaf: Option<Leaf<'_>>| leaf.map_or(Ok(Some(Vec::new())), |leaf| leaf.content());
        let contents = content(before)?.zip(content(after)?);
        self.list.add(path.display().to_string(), kind, contents.as_ref().map(|(before, after)| [&before[..], after]));
        Ok(())
    }
}

/// How many of the lowest parts the two folders have in common.
fn shared_parts([before, after]: &[Merged; 2]) -> io::Result<usize> {
    let identity = |part: &Folder| rustix::fs::fstat(part).map(|stat| (stat.st_dev, stat.st_ino));
    let mut shared = 0;
    for ((_, before), (_, after)) in before.parts.iter().rev().zip(after.parts.iter().rev()) {
        if identity(before)? != identity(after)? {
            break;
        }
        shared += 1;
    }
    Ok(shared)
}

fn permissions(folder: &Merged) -> io::Result<Option<u32>> {
    folder.parts.first().map(|(_, top)| Ok(rustix::fs::fstat(&**top)?.st_mode)).transpose()
}

impl Leaf<'_> {
    fn is_same_as(&self, other: &Self) -> io::Result<bool> {
        let outline = |stat: &Stat| (stat.st_mode, stat.st_uid, stat.st_gid, stat.st_size);
        let time = |stat: &Stat| (stat.st_mtime, stat.st_mtime_nsec);
        if outline(self.stat) != outline(other.stat) {
            return Ok(false);
        }
        if (self.stat.st_dev, self.stat.st_ino) == (other.stat.st_dev, other.stat.st_ino) {
            return Ok(true);
        }
        Ok(match (self.content()?, other.content()?) {
            (Some(own), Some(others)) => own == others,
            _ => time(self.stat) == time(other.stat),
        })
    }

    /// Larger files have none, and are compared by size and time alone.
    fn content(&self) -> io::Result<Option<Vec<u8>>> {
        match kind(self.stat) {
            FileType::Symlink => {
                let target = self.parent.link_target(self.name)?;
                Ok(target.map(|target| format!("-> {}\n", target.display()).into_bytes()))
            }
            FileType::RegularFile if self.stat.st_size as u64 <= LARGEST_DIFFED_FILE => {
                let Some(file) = self.parent.file(self.name)? else { return Ok(None) };
                let mut content = Vec::new();
                file.take(LARGEST_DIFFED_FILE).read_to_end(&mut content)?;
                Ok(Some(content))
            }
            _ => Ok(None),
        }
    }
}
