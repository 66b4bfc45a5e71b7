//! Packing a project's files into a tar file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::Stream;
use rustix::fs::{Access, Mode, OFlags};
use sandbox_protocol::authorities::Authorities;
use sha2::{Digest, Sha256};

use super::install::HOME_TEMPLATE;
use super::listing::{Generated, Item, Listing, PrivateFiles, Tree, identity, unreadable};
use super::repositories::named;
use super::{ProjectError, Result};
use crate::event::Revision;

const LARGEST_BUNDLE: u64 = 8 << 30;
const CHUNK: usize = 256 << 10;

pub struct Bundle {
    /// Of paths, modes and contents.
    pub digest: String,
    pub sources: Vec<Revision>,
    pub warning: Option<String>,
    /// For each folder that lacks some of its files, sentences that name them.
    pub left_out: Vec<String>,
    /// Whether any of it is meant for the home folder.
    pub has_home_files: bool,
    /// It has no name, so a crash leaves nothing behind.
    tar: Arc<File>,
}

impl Listing {
    /// Returns a warning if there were any.
    fn leave_out_unreadable(&mut self) -> Option<String> {
        let is_closed =
            |item: &mut Item| !item.metadata.is_symlink() && rustix::fs::access(&item.source, Access::READ_OK).is_err();
        let closed: Vec<_> = self.trees.iter_mut().flat_map(|(_, items)| items.extract_if(.., is_closed)).collect();
        let first = closed.first()?.source.display();
        let count = closed.len();
        Some(format!("{count} path(s) that Glovebox may not read are left out, such as {first}."))
    }

    pub fn pack(mut self, folder: &Path) -> Result<Bundle> {
        let warning = self.leave_out_unreadable();
        let left_out = self.trees.iter().flat_map(|(tree, items)| left_out_of(tree, items, &self.private)).collect();
        if self.items().map(|item| item.metadata.len()).sum::<u64>() > LARGEST_BUNDLE {
            return Err(ProjectError::TooLarge(LARGEST_BUNDLE));
        }
        let is_for_home = |target: &Path| Path::new("/").join(target).starts_with(HOME_TEMPLATE);
        let has_home_files = self.items().any(|item| is_for_home(&item.target))
            || self.generated.iter().any(|(target, _)| is_for_home(target));
        let mut tar = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(folder)?));
        let mut alike = LookalikeCounts::new();
        let mut pack = |items: &[Item]| {
            let mut hasher = Sha256::new();
            items.iter().try_for_each(|item| {
                item.append(&mut tar, &mut hasher, &mut alike).map_err(unreadable(&item.source))
            })?;
            Ok::<_, ProjectError>(HEXLOWER.encode(&hasher.finalize()))
        };
        let mut digests = pack(&self.files)?;
        let mut sources = Vec::new();
        for (tree, items) in self.trees {
            let content = pack(&items)?;
            let short = |digest: &str| digest.chars().take(12).collect::<String>();
            let (digest, revision) = match tree.commit {
                // Two fetches of one commit differ inside `.git`.
                Some(commit) if tree.is_checkout => {
                    (format!("{}:{commit}", tree.sandbox_path.display()), short(&commit))
                }
                Some(commit) => (content, format!("working copy at {}", short(&commit))),
                None => (content.clone(), format!("folder {}", short(&content))),
            };
            digests.push_str(&digest);
            sources.extend(tree.name.map(|name| Revision { name, revision }));
        }
        digests.push_str(&format!("{:?}", self.generated));
        for (target, content) in self.generated {
            let (kind, mode, bytes) = match content {
                Generated::Folder => (tar::EntryType::Directory, 0o755, Vec::new()),
                Generated::Text(text) => (tar::EntryType::Regular, 0o644, text.into()),
                Generated::Script(text) => (tar::EntryType::Regular, 0o755, text.into()),
                Generated::Triage(bytes) => (tar::EntryType::Regular, 0o755, bytes.into()),
                Generated::TrustStore(file) => {
                    (tar::EntryType::Regular, 0o644, Authorities::load(Some(&file), None).for_java()?)
                }
                Generated::Link(destination) => {
                    tar.append_link(&mut tar_header(tar::EntryType::Symlink, 0o644, 0, 0), target, destination)?;
                    continue;
                }
            };
            tar.append_data(&mut tar_header(kind, mode, 0, bytes.len() as u64), target, &bytes[..])?;
        }
        let tar = tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Bundle {
            digest: crate::id::sha256(digests),
            sources,
            warning,
            left_out,
            has_home_files,
            tar: Arc::new(tar),
        })
    }
}

pub fn tar_header(kind: tar::EntryType, mode: u32, modified: u64, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & if kind.is_dir() { 0o3777 } else { 0o777 });
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(modified);
    header.set_size(size);
    header
}

fn left_out_of(tree: &Tree, items: &[Item], private: &PrivateFiles) -> Vec<String> {
    let Some(Item { source: root, .. }) = items.first().filter(|_| !tree.is_checkout) else { return Vec::new() };
    let present: HashSet<_> = items.iter().flat_map(|item| item.source.ancestors()).collect();
    let folders = present.iter().filter(|path| path.starts_with(root) && path.is_dir() && !path.is_symlink());
    let entries = folders.flat_map(fs::read_dir).flatten().flatten().filter(|entry| entry.file_name() != ".git");
    let absent: BTreeSet<_> =
        entries.map(|entry| entry.path()).filter(|path| !present.contains(path.as_path())).collect();
    // One of each name comes first, so that a hundred `__pycache__` cannot hide a log.
    let mut names = HashSet::new();
    let (first, repeats): (Vec<_>, Vec<_>) = absent.iter().partition(|path| names.insert(path.file_name()));
    let mut ignored = Vec::new();
    let mut own = Vec::new();
    let mut secret = Vec::new();
    for path in first.into_iter().chain(repeats) {
        let is_own = fs::metadata(path).is_ok_and(|found| private.contains(&found));
        let name = path.strip_prefix(root).unwrap_or(path).display();
        let end = if path.is_dir() { "/" } else { "" };
        let others = if tree.secrets.contains(path) { &mut secret } else { &mut ignored };
        if is_own { &mut own } else { others }.push(format!("{name}{end}"));
    }
    let reasons = [
        (ignored, "git ignores them or they cannot be copied, but the user can attach them"),
        (secret, "they look like secrets, or only their owner may read them"),
        (own, "they are Glovebox's own private files, so nobody should attach them"),
    ];
    let reasons = reasons.into_iter().filter(|(paths, _)| !paths.is_empty());
    reasons
        .map(|(paths, why)| {
            format!("These are not in {}, since {why}: {}.", tree.sandbox_path.display(), named(&paths))
        })
        .collect()
}

/// How many files have had each size and time.
type LookalikeCounts = HashMap<(u64, u64), u32>;

impl Item {
    fn append(
        &self,
        tar: &mut tar::Builder<impl Write>,
        hasher: &mut Sha256,
        alike: &mut LookalikeCounts,
    ) -> io::Result<()> {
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
        // Changes are found by size and time, so a file that is moved over another must differ from it in one.
        let seconds = header.mtime()?;
        if let nanos @ 1.. = *alike.entry((self.metadata.len(), seconds)).and_modify(|count| *count += 1).or_default() {
            tar.append_pax_extensions([("mtime", format!("{seconds}.{nanos:09}").as_bytes())])?;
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
