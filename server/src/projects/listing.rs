//! Choosing a project's files.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use data_encoding::HEXLOWER;
use ignore::WalkBuilder;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::git::Git;
use super::secret_files::is_secret;
use super::{ProjectError, Result};

const LEAST_FOR_A_THREAD: usize = 500;

/// What is to go into sandboxes.
pub struct Plan {
    private_paths: Vec<PathBuf>,
    trees: Vec<Tree>,
    /// Target, source, and a mode that overrides the source's.
    files: Vec<(PathBuf, PathBuf, Option<u32>)>,
    generated: Vec<(PathBuf, Generated)>,
}

#[derive(derive_more::Debug)]
pub enum Generated {
    Folder,
    Text(String),
    Script(&'static str),
    /// Its digest stands for it where layers are named.
    #[debug("{}", *super::triage::DIGEST)]
    Triage(&'static [u8]),
    /// For Java, with the authorities in this file.
    TrustStore(PathBuf),
    Link(String),
}

#[derive(Default)]
pub struct Tree {
    /// Of the source, if it is one.
    pub name: Option<String>,
    /// In a sandbox.
    pub sandbox_path: PathBuf,
    root: PathBuf,
    /// A checkout goes in whole. A folder may hold what its owner never meant to share.
    pub is_checkout: bool,
    pub commit: Option<String>,
    /// Files and folders that go in although they are ignored.
    unignored: Vec<PathBuf>,
    /// What is left out because it looks secret. Listing fills it in.
    pub secrets: HashSet<PathBuf>,
}

pub struct Item {
    pub target: PathBuf,
    pub source: PathBuf,
    pub metadata: Metadata,
    pub mode: u32,
}

pub struct Listing {
    pub fingerprint: String,
    pub private: PrivateFiles,
    pub trees: Vec<(Tree, Vec<Item>)>,
    pub files: Vec<Item>,
    pub generated: Vec<(PathBuf, Generated)>,
}

/// Glovebox's private files. They are known by their inodes, so that no other path to one gets it in.
#[derive(Clone)]
pub struct PrivateFiles(Arc<HashSet<(u64, u64)>>);

impl PrivateFiles {
    pub fn contains(&self, file: &Metadata) -> bool {
        self.0.contains(&identity(file))
    }
}

pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

pub fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> ProjectError {
    move |cause| ProjectError::Read { path: path.to_owned(), cause }
}

/// With `heeds_git`, it passes over what git ignores.
pub fn walker(folder: &Path, heeds_git: bool) -> WalkBuilder {
    let in_repository = folder.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(heeds_git).git_exclude(heeds_git).git_global(heeds_git);
    // Siblings differ only in their names, and comparing bytes saves finding those.
    walk.parents(in_repository).require_git(in_repository).sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()));
    walk
}

/// It keeps the order. A new sandbox waits for the scan, most of which is one system call for each file.
fn on_all_cores<T: Sync, U: Send>(all: &[T], work: impl Fn(&T) -> Option<U> + Sync) -> Vec<U> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = all.chunks(all.len().div_ceil(cores).max(LEAST_FOR_A_THREAD));
        let threads =
            Vec::from_iter(shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().filter_map(&work)))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

impl Plan {
    pub fn new(private_paths: Vec<PathBuf>) -> Self {
        Self { private_paths, trees: Vec::new(), files: Vec::new(), generated: Vec::new() }
    }

    pub fn add_tree(&mut self, sandbox_path: &str, root: &Path) {
        self.trees.push(Tree::new(sandbox_path, root));
    }

    pub fn add_folder(&mut self, name: &str, root: &Path, head: Option<String>, unignored: Vec<PathBuf>) {
        self.trees.push(Tree { commit: head, unignored, ..Tree::of_source(name, root) });
    }

    pub fn add_checkout(&mut self, name: &str, root: &Path, commit: String) {
        self.trees.push(Tree { is_checkout: true, commit: Some(commit), ..Tree::of_source(name, root) });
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

    pub fn list(self) -> Result<Listing> {
        let private = PrivateFiles(Arc::new(
            self.private_paths.iter().flat_map(fs::metadata).map(|found| identity(&found)).collect(),
        ));
        let fingerprint = String::new();
        let generated = self.generated;
        let mut listing = Listing { fingerprint, private, trees: Vec::new(), files: Vec::new(), generated };
        for mut tree in self.trees {
            let mut items = tree.list(&listing.private)?;
            tree.leave_out_secrets(&mut items);
            listing.trees.push((tree, items));
        }
        for (target, source, mode) in self.files {
            let source = source.canonicalize().map_err(unreadable(&source))?;
            let metadata = fs::metadata(&source).map_err(unreadable(&source))?;
            if listing.private.contains(&metadata) {
                return Err(unreadable(&source)(io::Error::other("it is one of Glovebox's own private files")));
            }
            listing.files.push(Item { mode: mode.unwrap_or(metadata.mode()), target, source, metadata });
        }
        let mut hasher = Sha256::new();
        listing.trees.iter().for_each(|(tree, _)| hasher.update(tree.commit.as_deref().unwrap_or_default()));
        hasher.update(listing.trees.iter().map(|(tree, _)| tree.secrets.len()).sum::<usize>().to_le_bytes());
        for Item { target, metadata, .. } in listing.items() {
            hasher.update(target.as_os_str().as_bytes());
            let version = [metadata.len() as i64, metadata.ctime(), metadata.ctime_nsec()];
            let changed = if metadata.is_dir() { [0; 3] } else { version };
            hasher.update([0]);
            hasher.update(metadata.mode().to_le_bytes());
            changed.iter().for_each(|number| hasher.update(number.to_le_bytes()));
        }
        Ok(Listing { fingerprint: HEXLOWER.encode(&hasher.finalize()), ..listing })
    }
}

impl Tree {
    fn new(sandbox_path: &str, root: &Path) -> Self {
        Self { sandbox_path: sandbox_path.into(), root: root.to_owned(), ..Self::default() }
    }

    fn of_source(name: &str, root: &Path) -> Self {
        Self { name: Some(name.to_owned()), ..Self::new(&format!("/workspace/{name}"), root) }
    }

    fn list(&self, private: &PrivateFiles) -> Result<Vec<Item>> {
        let root = self.root.canonicalize().map_err(unreadable(&self.root))?;
        let mut sources = self.walk(&root, private);
        let is_public = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| !private.contains(&found));
        let unignored = self.unignored.iter().map(|path| root.join(path)).filter(|path| {
            let direct = path.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
            direct && path.ancestors().take_while(|above| *above != root).all(is_public)
        });
        for path in unignored {
            match path.is_dir() && !path.is_symlink() {
                true if sources.contains(&path) => {}
                true => sources.extend(self.walk(&path, private)),
                false => sources.push(path),
            }
        }
        Ok(on_all_cores(&sources, |source| {
            let metadata = fs::symlink_metadata(source).ok()?;
            let is_ordinary = metadata.is_file() || metadata.is_dir() || metadata.is_symlink();
            let target = self.sandbox_path.join(source.strip_prefix(&root).unwrap_or(source));
            (is_ordinary && !private.contains(&metadata)).then(|| Item {
                mode: metadata.mode(),
                target,
                source: source.clone(),
                metadata,
            })
        }))
    }

    /// A file that is just as it was committed stays, since the history has it anyway.
    fn leave_out_secrets(&mut self, items: &mut Vec<Item>) {
        let Some(root) = items.first().map(|root| root.source.clone()).filter(|_| !self.is_checkout) else { return };
        let found =
            on_all_cores(&items[1..], |item| is_secret(&item.source, &item.metadata).then(|| item.source.clone()));
        let found = HashSet::<_>::from_iter(found);
        if found.is_empty() {
            return;
        }
        let committed =
            self.commit.as_ref().map(|_| Handle::current().block_on(Git::local(&root).files_as_committed()));
        let committed: Vec<_> = committed.into_iter().flatten().map(|path| root.join(path)).collect();
        let public: HashSet<_> = committed.iter().flat_map(|path| path.ancestors()).collect();
        let has_folder = found.iter().any(|path| path.is_dir());
        let is_left_out = |item: &mut Item| {
            let mut concerned = item.source.ancestors().take(if has_folder { usize::MAX } else { 1 });
            concerned.any(|above| found.contains(above)) && !public.contains(&*item.source)
        };
        self.secrets = items.extract_if(.., is_left_out).map(|item| item.source).collect();
    }

    fn walk(&self, folder: &Path, private: &PrivateFiles) -> Vec<PathBuf> {
        let secret = private.clone();
        let is_checkout = self.is_checkout;
        let mut walk = walker(folder, !is_checkout);
        walk.filter_entry(move |entry| {
            // A working copy's `.git` can hold tokens, stashes and hooks. Its history is packed by itself.
            let unshared = !is_checkout && entry.file_name() == ".git";
            // A file is checked later, where it is looked at anyway.
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            !unshared && (is_file || entry.metadata().is_ok_and(|found| !secret.contains(&found)))
        });
        // The walk's errors are folders that it cannot read, which packing reports.
        walk.build().flatten().map(ignore::DirEntry::into_path).collect()
    }
}

impl Listing {
    /// The places of the sources' folders that have lost their `.git`.
    pub fn checkouts(&self) -> Vec<String> {
        let copied = self.trees.iter().filter(|(tree, _)| tree.name.is_some() && !tree.is_checkout);
        let items = copied.flat_map(|(_, items)| items.iter().skip(1));
        let checkouts = items.filter(|item| item.metadata.is_dir() && item.source.join(".git").exists());
        checkouts.map(|item| item.target.display().to_string()).collect()
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.trees.iter().flat_map(|(_, items)| items).chain(&self.files)
    }
}
