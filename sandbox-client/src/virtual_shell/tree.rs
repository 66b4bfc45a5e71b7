//! A sandbox's files. A clone shares them all, and a change copies only the folders above it, so a checkpoint costs
//! next to nothing. bashkit's own filesystem copies every file for that, forgets their times, and counts no names.
//!
//! Paths are absolute, and no link in them is followed.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bashkit::{FileType, Metadata};
use serde::{Deserialize, Serialize};

/// What a name in a folder takes in memory besides its letters, roughly.
const ENTRY_WEIGHT: usize = 256;
const LONGEST_NAME: usize = 255;
/// This bounds each recursion over a tree, its dropping included.
const DEEPEST: usize = 100;

/// The interpreter knows some of these texts, and prints the usual ones for them.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("file not found")]
    NotFound,
    #[error("File exists")]
    Exists,
    #[error("is a directory")]
    IsFolder,
    #[error("not a directory")]
    NotFolder,
    #[error("directory not empty")]
    NotEmpty,
    #[error("not a symlink")]
    NotLink,
    #[error("cannot move a directory into itself")]
    IntoItself,
    #[error("File name too long, or more than {DEEPEST} folders deep")]
    TooLong,
    #[error("No space left on device (setting `disk`)")]
    Full,
}

impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::NotFound => ErrorKind::NotFound,
            Refusal::Exists => ErrorKind::AlreadyExists,
            Refusal::IsFolder => ErrorKind::IsADirectory,
            Refusal::NotFolder => ErrorKind::NotADirectory,
            Refusal::NotEmpty => ErrorKind::DirectoryNotEmpty,
            Refusal::NotLink | Refusal::IntoItself | Refusal::TooLong => ErrorKind::InvalidInput,
            Refusal::Full => ErrorKind::StorageFull,
        };
        Self::new(kind, refusal)
    }
}

type Result<T> = std::result::Result<T, Refusal>;
pub type Entries = BTreeMap<String, Node>;

#[derive(Clone)]
pub struct Node {
    pub body: Body,
    pub mode: u32,
    pub modified: SystemTime,
}

#[derive(Clone)]
pub enum Body {
    Folder(Arc<Entries>),
    /// A file's or a pipe's content, or a link's target.
    Bytes(FileType, Arc<Vec<u8>>),
}

impl Node {
    pub fn new(kind: FileType, mut bytes: Vec<u8>) -> Self {
        // Only its length is counted.
        bytes.shrink_to_fit();
        let (body, mode) = match kind {
            FileType::Directory => (Body::Folder(Arc::default()), 0o755),
            FileType::Symlink => (Body::Bytes(kind, Arc::new(bytes)), 0o777),
            FileType::File | FileType::Fifo => (Body::Bytes(kind, Arc::new(bytes)), 0o644),
        };
        Self { body, mode, modified: SystemTime::now() }
    }

    pub fn entries(&self) -> Option<&Arc<Entries>> {
        if let Body::Folder(entries) = &self.body { Some(entries) } else { None }
    }

    pub fn bytes(&self) -> Option<&Arc<Vec<u8>>> {
        if let Body::Bytes(_, bytes) = &self.body { Some(bytes) } else { None }
    }

    pub fn kind(&self) -> FileType {
        if let Body::Bytes(kind, _) = self.body { kind } else { FileType::Directory }
    }

    pub fn metadata(&self) -> Metadata {
        let size = self.bytes().map_or(0, |bytes| bytes.len() as u64);
        Metadata { file_type: self.kind(), size, mode: self.mode, modified: self.modified, created: self.modified }
    }

    /// The memory that it takes. A part, known by its address, is left out unless it `counts`.
    pub fn weight(&self, counts: &mut impl FnMut(*const ()) -> bool) -> usize {
        match &self.body {
            Body::Bytes(_, bytes) if counts(Arc::as_ptr(bytes).cast()) => bytes.len(),
            Body::Folder(entries) if counts(Arc::as_ptr(entries).cast()) => {
                entries.iter().map(|(name, node)| ENTRY_WEIGHT + name.len() + node.weight(counts)).sum()
            }
            _ => 0,
        }
    }

    /// How many folders it is and holds, or how many of all else.
    pub fn count(&self, folders: bool) -> usize {
        let inside = self.entries().into_iter().flat_map(|entries| entries.values());
        usize::from(self.entries().is_some() == folders) + inside.map(|node| node.count(folders)).sum::<usize>()
    }

    fn height(&self) -> usize {
        self.entries().and_then(|entries| entries.values().map(|node| node.height() + 1).max()).unwrap_or(0)
    }
}

#[derive(Clone)]
pub struct Tree {
    root: Node,
    used: usize,
    room: usize,
}

fn names(path: &Path) -> Vec<String> {
    let name = |part| if let Component::Normal(name) = part { Some(name.to_string_lossy().into_owned()) } else { None };
    bashkit::normalize_path(path).components().filter_map(name).collect()
}

impl Tree {
    pub fn new(room: u64) -> Self {
        Self { root: Node::new(FileType::Directory, Vec::new()), used: 0, room: room.try_into().unwrap_or(usize::MAX) }
    }

    pub fn root(&self) -> &Node {
        &self.root
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn get(&self, path: &Path) -> Result<&Node> {
        self.find(&names(path))
    }

    fn find(&self, names: &[String]) -> Result<&Node> {
        names.iter().try_fold(&self.root, |node, name| {
            node.entries().ok_or(Refusal::NotFolder)?.get(name).ok_or(Refusal::NotFound)
        })
    }

    fn find_to_change(&mut self, names: &[String]) -> Result<&mut Node> {
        self.find(names)?;
        names.iter().try_fold(&mut self.root, |node, name| match &mut node.body {
            Body::Folder(entries) => Arc::make_mut(entries).get_mut(name).ok_or(Refusal::NotFound),
            Body::Bytes(..) => Err(Refusal::NotFolder),
        })
    }

    /// What would be used after that change, if it fits.
    fn used_after(&self, freed: usize, taken: usize) -> Result<usize> {
        Some(self.used - freed + taken).filter(|used| *used <= self.room).ok_or(Refusal::Full)
    }

    /// Puts `new`, or nothing, in the place of whatever is there.
    fn replace(&mut self, names: &[String], new: Option<Node>) -> Result<()> {
        let (name, above) = names.split_last().ok_or(Refusal::IsFolder)?;
        if name.len() > LONGEST_NAME || names.len() + new.as_ref().map_or(0, Node::height) > DEEPEST {
            return Err(Refusal::TooLong);
        }
        let weigh = |node: Option<&Node>| node.map_or(0, |node| ENTRY_WEIGHT + name.len() + node.weight(&mut |_| true));
        let used = self.used_after(weigh(self.find(names).ok()), weigh(new.as_ref()))?;
        let Node { body: Body::Folder(entries), modified, .. } = self.find_to_change(above)? else {
            return Err(Refusal::NotFolder);
        };
        let names_changed = match new {
            Some(node) => Arc::make_mut(entries).insert(name.clone(), node).is_none(),
            None => Arc::make_mut(entries).remove(name).is_some(),
        };
        if names_changed {
            *modified = SystemTime::now();
        }
        self.used = used;
        Ok(())
    }

    /// It replaces anything but a folder.
    pub fn put(&mut self, path: &Path, node: Node) -> Result<()> {
        let names = names(path);
        match self.find(&names).map(Node::kind) {
            Ok(FileType::Directory) => Err(Refusal::IsFolder),
            _ => self.replace(&names, Some(node)),
        }
    }

    /// It replaces nothing.
    pub fn create(&mut self, path: &Path, node: Node) -> Result<()> {
        if self.get(path).is_ok() { Err(Refusal::Exists) } else { self.put(path, node) }
    }

    pub fn create_folders(&mut self, path: &Path) -> Result<()> {
        let names = names(path);
        if self.find(&names).is_ok_and(|found| found.entries().is_some()) {
            return Ok(());
        }
        (1..=names.len()).try_for_each(|depth| match self.find(&names[..depth]) {
            Ok(found) => found.entries().map(drop).ok_or(Refusal::Exists),
            Err(_) => self.replace(&names[..depth], Some(Node::new(FileType::Directory, Vec::new()))),
        })
    }

    pub fn read(&self, path: &Path) -> Result<Arc<Vec<u8>>> {
        match &self.get(path)?.body {
            Body::Folder(_) => Err(Refusal::IsFolder),
            Body::Bytes(FileType::Symlink, _) => Err(Refusal::NotFound),
            Body::Bytes(_, bytes) => Ok(bytes.clone()),
        }
    }

    pub fn read_link(&self, path: &Path) -> Result<String> {
        match &self.get(path)?.body {
            Body::Bytes(FileType::Symlink, target) => Ok(String::from_utf8_lossy(target).into_owned()),
            _ => Err(Refusal::NotLink),
        }
    }

    /// A file that exists keeps its mode, and a pipe stays one.
    pub fn write(&mut self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        let new = match self.get(path) {
            Ok(old) if matches!(old.kind(), FileType::File | FileType::Fifo) => {
                Node { mode: old.mode, ..Node::new(old.kind(), bytes) }
            }
            _ => Node::new(FileType::File, bytes),
        };
        self.put(path, new)
    }

    pub fn append(&mut self, path: &Path, more: Vec<u8>) -> Result<()> {
        if self.read(path).is_err() {
            return self.write(path, more);
        }
        let used = self.used_after(0, more.len())?;
        let Node { body: Body::Bytes(_, bytes), modified, .. } = self.find_to_change(&names(path))? else {
            return Err(Refusal::IsFolder);
        };
        let bytes = Arc::make_mut(bytes);
        if bytes.capacity() - bytes.len() < more.len() {
            // Doubling would hold far more than is counted.
            bytes.reserve_exact(more.len().max(bytes.len() / 8));
        }
        bytes.extend(more);
        *modified = SystemTime::now();
        self.used = used;
        Ok(())
    }

    pub fn remove(&mut self, path: &Path, recursive: bool) -> Result<()> {
        match self.get(path)?.entries() {
            Some(entries) if !entries.is_empty() && !recursive => Err(Refusal::NotEmpty),
            _ => self.replace(&names(path), None),
        }
    }

    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        let original = Some(self.get(from)?).filter(|node| node.entries().is_none()).ok_or(Refusal::IsFolder)?;
        let mode = self.get(to).ok().filter(|old| old.kind() == original.kind()).unwrap_or(original).mode;
        self.put(to, Node { body: original.body.clone(), mode, modified: SystemTime::now() })
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        let moved = self.get(from)?.clone();
        let from = names(from);
        let to = names(to);
        match (moved.entries(), self.find(&to).map(Node::entries)) {
            _ if from == to => return Ok(()),
            (Some(_), _) if to.starts_with(&from) => return Err(Refusal::IntoItself),
            (Some(_), Ok(Some(entries))) if !entries.is_empty() => return Err(Refusal::NotEmpty),
            (Some(_), Ok(None)) => return Err(Refusal::NotFolder),
            (None, Ok(Some(_))) => return Err(Refusal::IsFolder),
            _ => {}
        }
        self.replace(&from, None)?;
        // What stood there a moment ago fits there again.
        self.replace(&to, Some(moved.clone())).or_else(|refusal| self.replace(&from, Some(moved)).and(Err(refusal)))
    }

    pub fn set_mode(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.find_to_change(&names(path)).map(|node| node.mode = mode)
    }

    pub fn set_modified(&mut self, path: &Path, time: SystemTime) -> Result<()> {
        // An earlier time could not be sent to the interpreter.
        self.find_to_change(&names(path)).map(|node| node.modified = time.max(UNIX_EPOCH))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn outline(node: &Node) -> String {
        let inside = node.entries().into_iter().flat_map(|entries| entries.iter());
        format!("{:?}{:?}", node.bytes(), Vec::from_iter(inside.map(|(name, node)| name.clone() + &outline(node))))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_count_stays_true_and_neither_a_refusal_nor_a_clone_is_changed(
            steps in prop::collection::vec((0..6, "(/[ab]){0,3}", "(/[ab]){0,3}", 0..400usize), 1..40),
        ) {
            let mut tree = Tree::new(1500);
            for (operation, path, other, size) in steps {
                let path = Path::new(&path);
                let other = Path::new(&other);
                let clone = tree.clone();
                let before = outline(&tree.root);
                let outcome = match operation {
                    0 => tree.write(path, vec![1; size]),
                    1 => tree.append(path, vec![2; size]),
                    2 => tree.create(path, Node::new(FileType::Directory, Vec::new())),
                    3 => tree.remove(path, size % 2 == 0),
                    4 => tree.copy(path, other),
                    _ => tree.rename(path, other),
                };
                prop_assert!(tree.used == tree.root.weight(&mut |_| true) && tree.used <= 1500);
                prop_assert!(outcome.is_ok() || outline(&tree.root) == before);
                prop_assert_eq!(outline(&clone.root), before);
            }
        }
    }
}
