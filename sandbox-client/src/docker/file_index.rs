//! Indexing and packing a container's folder. The engine can only send a folder whole, so both read all of it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tar::EntryType;

use super::container::Container;
use crate::{Error, FileIndex, FileVersion, Result};

pub(super) type Entry<'a> = tar::Entry<'a, Box<dyn Read + Send>>;

impl Container {
    /// Visits each entry at and under `root` with its full path, and returns `state`.
    pub(super) async fn walk<T: Send + 'static>(
        &self,
        root: &str,
        mut state: T,
        visit: impl Fn(&mut T, PathBuf, Entry<'_>) -> io::Result<()> + Send + 'static,
    ) -> Result<T> {
        if self.stat(root).await?.is_none() {
            return Ok(state);
        }
        let content: Box<dyn Read + Send> = Box::new(self.archive_of(root.to_owned()).into_inner());
        let mut archive = tar::Archive::new(content);
        let parent = Path::new(root).with_file_name("");
        let walk = move || -> io::Result<T> {
            for entry in archive.entries()? {
                let entry = entry?;
                visit(&mut state, parent.join(entry.path()?).components().collect(), entry)?;
            }
            Ok(state)
        };
        tokio::task::spawn_blocking(walk).await.map_err(Error::failed)?.map_err(Error::failed)
    }

    /// An archive has times in whole seconds, which would miss a quick edit, so contents are compared.
    pub(super) async fn index_of(&self, root: &str) -> Result<FileIndex> {
        self.walk(root, FileIndex::default(), |index, path, mut entry| {
            let kind = entry.header().entry_type();
            let mode = entry.header().mode()?;
            let size = entry.size();
            let mut digest = Sha256::new_with_prefix(entry.link_name_bytes().unwrap_or_default());
            io::copy(&mut entry, &mut digest)?;
            let file_version = match kind {
                EntryType::Directory => FileVersion::of_folder(mode),
                EntryType::Regular | EntryType::Link | EntryType::Symlink => {
                    FileVersion::of_leaf(kind.is_symlink(), mode, size, format_args!("{:.32x}", digest.finalize()))
                }
                _ => return Ok(()),
            };
            index.0.insert(path, file_version);
            Ok(())
        })
        .await
    }

    pub(super) async fn pack_into(&self, root: &str, paths: Vec<PathBuf>, tar: File) -> Result<()> {
        let (wanted, parent): (HashSet<_>, _) = (paths.into_iter().collect(), Path::new(root).with_file_name(""));
        let written = self.walk(root, tar::Builder::new(tar), move |tar, path, entry| {
            let mut header = entry.header().clone();
            let name = path.strip_prefix("/").unwrap_or(&path);
            match entry.link_name()?.map(|target| target.into_owned()) {
                _ if !wanted.contains(&path) => Ok(()),
                Some(target) if header.entry_type().is_symlink() => tar.append_link(&mut header, name, target),
                Some(twin) => {
                    tar.append_link(&mut header, name, parent.strip_prefix("/").unwrap_or(&parent).join(twin))
                }
                None => tar.append_data(&mut header, name, entry),
            }
        });
        written.await?.finish().map_err(Error::failed)
    }
}
