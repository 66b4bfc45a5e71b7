//! Choosing a project's files, and packing them into a tar file.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::Stream;
use ignore::WalkBuilder;
use rustix::fs::{Access, Mode, OFlags};
use sha2::{Digest, Sha256};

use super::StagingError;
use crate::event::Revision;

const LARGEST_BUNDLE: u64 = 8 << 30;
const CHUNK: usize = 256 << 10;

/// What is to go into sandboxes.
pub struct Plan {
    private_paths: Vec<PathBuf>,
    trees: Vec<Tree>,
    /// Target, source, and a mode that overrides the source's.
    files: Vec<(PathBuf, PathBuf, Option<u32>)>,
    generated: Vec<(PathBuf, Generated)>,
}

#[derive(Debug)]
pub enum Generated {
    Folder,
    Text(String),
    Link(String),
}

struct Tree {
    name: String,
    root: PathBuf,
    /// A checkout goes in whole. A folder may hold what its owner never meant to share.
    is_checkout: bool,
    commit: Option<String>,
    /// Files that go in although they are ignored.
    tracked: Vec<PathBuf>,
}

struct Item {
    target: PathBuf,
    source: PathBuf,
    metadata: Metadata,
    mode: u32,
}

pub struct Listing {
    pub fingerprint: String,
    trees: Vec<(Tree, Vec<Item>)>,
    files: Vec<Item>,
    generated: Vec<(PathBuf, Generated)>,
}

pub struct Bundle {
    /// Of paths, modes and contents.
    pub digest: String,
    pub sources: Vec<Revision>,
    pub warning: Option<String>,
    /// It has no name, so a crash leaves nothing behind.
    tar: Arc<File>,
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> StagingError {
    move |cause| StagingError::Read { path: path.to_owned(), cause }
}

impl Plan {
    pub fn new(private_paths: Vec<PathBuf>) -> Self {
        Self { private_paths, trees: Vec::new(), files: Vec::new(), generated: Vec::new() }
    }

    pub fn add_folder(&mut self, name: &str, root: &Path, head: Option<String>, tracked: Vec<PathBuf>) {
        self.trees.push(Tree {
            name: name.to_owned(),
            root: root.to_owned(),
            is_checkout: false,
            commit: head,
            tracked,
        });
    }

    pub fn add_checkout(&mut self, name: &str, root: &Path, commit: String) {
        self.trees.push(Tree {
            name: name.to_owned(),
            root: root.to_owned(),
            is_checkout: true,
            commit: Some(commit),
            tracked: Vec::new(),
        });
    }

    pub fn add_program(&mut self, target: &str, source: PathBuf) {
        self.files.push((target.into(), source, Some(0o755)));
    }

    pub fn add_file(&mut self, target: &str, source: PathBuf) {
        self.files.push((target.into(), source, None));
    }

    pub fn add_generated(&mut self, target: &str, content: Generated) {
        self.generated.push((target.trim_start_matches('/').into(), content));
    }

    pub fn list(self) -> Result<Listing, StagingError> {
        // By inode, so that no other path to a private file gets it in.
        let private =
            Arc::new(self.private_paths.iter().flat_map(fs::metadata).map(|found| identity(&found)).collect());
        let mut listing =
            Listing { fingerprint: String::new(), trees: Vec::new(), files: Vec::new(), generated: self.generated };
        for tree in self.trees {
            let items = tree.list(&private)?;
            listing.trees.push((tree, items));
        }
        for (target, source, mode) in self.files {
            let source = source.canonicalize().map_err(unreadable(&source))?;
            let metadata = fs::metadata(&source).map_err(unreadable(&source))?;
            if private.contains(&identity(&metadata)) {
                return Err(unreadable(&source)(io::Error::other("it is one of Glovebox's own private files")));
            }
            listing.files.push(Item { mode: mode.unwrap_or(metadata.mode()), target, source, metadata });
        }
        let mut hasher = Sha256::new();
        listing.trees.iter().for_each(|(tree, _)| hasher.update(tree.commit.as_deref().unwrap_or_default()));
        for Item { target, metadata, .. } in listing.items() {
            hasher.update(target.as_os_str().as_bytes());
            let changed = if metadata.is_dir() {
                [0; 3]
            } else {
                [metadata.len() as i64, metadata.ctime(), metadata.ctime_nsec()]
            };
            hasher.update([0]);
            hasher.update(metadata.mode().to_le_bytes());
            changed.iter().for_each(|number| hasher.update(number.to_le_bytes()));
        }
        Ok(Listing { fingerprint: HEXLOWER.encode(&hasher.finalize()), ..listing })
    }
}

impl Tree {
    fn list(&self, private: &Arc<HashSet<(u64, u64)>>) -> Result<Vec<Item>, StagingError> {
        let root = self.root.canonicalize().map_err(unreadable(&self.root))?;
        let (secret, is_checkout) = (private.clone(), self.is_checkout);
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(&root);
        walk.standard_filters(false).git_ignore(!is_checkout).git_exclude(!is_checkout).git_global(!is_checkout);
        // Siblings differ only in their names, and comparing bytes saves finding those.
        walk.parents(in_repository)
            .require_git(in_repository)
            .sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()));
        walk.filter_entry(move |entry| {
            // A working copy's `.git` can hold tokens in remote URLs, stashes, and private files' history.
            let unshared = !is_checkout && entry.file_name() == ".git";
            // A file is checked below, where it is looked at anyway.
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            !unshared && (is_file || entry.metadata().is_ok_and(|found| !secret.contains(&identity(&found))))
        });
        let is_public =
            |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| !private.contains(&identity(&found)));
        let tracked = self.tracked.iter().map(|path| root.join(path)).filter(|path| {
            let direct = path.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
            direct && path.ancestors().take_while(|above| *above != root).all(is_public)
        });
        let (mut items, place) = (Vec::new(), Path::new("/workspace").join(&self.name));
        // The walk's errors are folders that it cannot read, which `leave_out_unreadable` reports.
        for source in walk.build().flatten().map(ignore::DirEntry::into_path).chain(tracked) {
            let Ok(metadata) = fs::symlink_metadata(&source) else { continue };
            let is_ordinary = metadata.is_file() || metadata.is_dir() || metadata.is_symlink();
            if is_ordinary && !private.contains(&identity(&metadata)) {
                let target = place.join(source.strip_prefix(&root).unwrap_or(&source));
                items.push(Item { mode: metadata.mode(), target, source, metadata });
            }
        }
        Ok(items)
    }
}

impl Listing {
    fn items(&self) -> impl Iterator<Item = &Item> {
        self.trees.iter().flat_map(|(_, items)| items).chain(&self.files)
    }

    /// Returns a warning if there were any.
    fn leave_out_unreadable(&mut self) -> Option<String> {
        let is_closed =
            |item: &mut Item| !item.metadata.is_symlink() && rustix::fs::access(&item.source, Access::READ_OK).is_err();
        let closed: Vec<_> = self.trees.iter_mut().flat_map(|(_, items)| items.extract_if(.., is_closed)).collect();
        let (first, count) = (closed.first()?.source.display(), closed.len());
        Some(format!("{count} path(s) that Glovebox may not read are left out, such as {first}."))
    }

    pub fn pack(mut self, folder: &Path) -> Result<Bundle, StagingError> {
        let warning = self.leave_out_unreadable();
        if self.items().map(|item| item.metadata.len()).sum::<u64>() > LARGEST_BUNDLE {
            return Err(StagingError::TooLarge(LARGEST_BUNDLE));
        }
        let mut tar = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(folder)?));
        let mut pack = |items: &[Item]| {
            let mut hasher = Sha256::new();
            items.iter().try_for_each(|item| item.append(&mut tar, &mut hasher).map_err(unreadable(&item.source)))?;
            Ok::<_, StagingError>(HEXLOWER.encode(&hasher.finalize()))
        };
        let (mut digests, mut sources) = (pack(&self.files)?, Vec::new());
        for (tree, items) in self.trees {
            let content = pack(&items)?;
            let short = |digest: &str| digest.chars().take(12).collect::<String>();
            let (digest, revision) = match tree.commit {
                // Two fetches of one commit differ inside `.git`.
                Some(commit) if tree.is_checkout => (format!("{}:{commit}", tree.name), short(&commit)),
                Some(commit) => (content, format!("working copy at {}", short(&commit))),
                None => (content.clone(), format!("folder {}", short(&content))),
            };
            digests.push_str(&digest);
            sources.push(Revision { name: tree.name, revision });
        }
        digests.push_str(&format!("{:?}", self.generated));
        for (target, content) in self.generated {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_size(0);
            match content {
                Generated::Folder => {
                    header.set_entry_type(tar::EntryType::Directory);
                    header.set_mode(0o755);
                    tar.append_data(&mut header, target, io::empty())?;
                }
                Generated::Text(text) => {
                    header.set_size(text.len() as u64);
                    tar.append_data(&mut header, target, text.as_bytes())?;
                }
                Generated::Link(destination) => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    tar.append_link(&mut header, target, destination)?;
                }
            }
        }
        let tar = tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Bundle { digest: crate::id::sha256(digests), sources, warning, tar: Arc::new(tar) })
    }
}

impl Item {
    fn append(&self, tar: &mut tar::Builder<impl Write>, hasher: &mut Sha256) -> io::Result<()> {
        let target = self.target.strip_prefix("/").unwrap_or(&self.target);
        let mut header = tar::Header::new_gnu();
        header.set_metadata(&self.metadata);
        header.set_mode(self.mode & 0o777);
        header.set_uid(0);
        header.set_gid(0);
        hasher.update(target.as_os_str().as_bytes());
        hasher.update(format!("\0{}\0", self.mode));
        if self.metadata.is_dir() {
            return tar.append_data(&mut header, target, io::empty());
        }
        if self.metadata.is_symlink() {
            let destination = fs::read_link(&self.source)?;
            hasher.update(destination.as_os_str().as_bytes());
            return tar.append_link(&mut header, target, destination);
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&self.source, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(()),
            other => File::from(other?),
        };
        // It was swapped for another after it was checked. The next refresh picks that one up.
        if identity(&file.metadata()?) != identity(&self.metadata) {
            return Ok(());
        }
        // A log may grow or shrink meanwhile, and the entry must have the size in its header.
        hasher.update(self.metadata.len().to_be_bytes());
        tar.append_data(&mut header, target, Hashing(file.chain(io::repeat(0)).take(self.metadata.len()), hasher))
    }
}

struct Hashing<'a, R>(R, &'a mut Sha256);

impl<R: Read> Read for Hashing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        Ok(length)
    }
}

impl Bundle {
    /// Any number of these can be read at once.
    pub fn content(&self) -> impl Stream<Item = io::Result<Bytes>> + use<> {
        futures_util::stream::try_unfold((self.tar.clone(), 0), |(tar, offset)| async move {
            let read = move || {
                let mut chunk = vec![0; CHUNK];
                let length = tar.read_at(&mut chunk, offset)?;
                chunk.truncate(length);
                Ok((length > 0).then(|| (chunk.into(), (tar, offset + length as u64))))
            };
            tokio::task::spawn_blocking(read).await?
        })
    }
}
