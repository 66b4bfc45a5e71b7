//! What has changed under `/workspace` since a sandbox began, but for what is stored already.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sandbox_client::{Command, FileIndex, FileVersion, quoted_path};
use tokio_util::sync::CancellationToken;

use crate::id::sha256_of_stream;
use crate::projects::baseline::{self, WORKSPACE};
use crate::sandbox::{ATTACHMENTS_FOLDER, Result, SandboxHandle};
use crate::store::BlobError;

/// What an entry takes in a tar file besides its content.
const ENTRY_BYTES: u64 = 1024;
/// A larger file that came with a folder is a dump or a log, which an edit beside it must not pay for.
const LARGEST_UNCOMMITTED: u64 = 1 << 20;
const LONGEST_LIST: usize = 64 << 20;

pub struct Difference {
    /// Added ones too.
    pub changed: BTreeMap<PathBuf, FileVersion>,
    /// Of a folder that is gone, only the folder.
    pub deleted: Vec<PathBuf>,
}

impl Difference {
    fn between(FileIndex(before): &FileIndex, FileIndex(now): &FileIndex) -> Self {
        let is_inside = |(path, _): &(&PathBuf, &FileVersion)| *path != Path::new(WORKSPACE);
        let mut deleted = Vec::<PathBuf>::new();
        for (path, old) in before.iter().filter(is_inside) {
            let is_gone = now.get(path).is_none_or(|new| new.is_folder() != old.is_folder());
            if is_gone && deleted.last().is_none_or(|last| !path.starts_with(last)) {
                deleted.push(path.clone());
            }
        }
        // Git touches an object that it would have written again, and never changes one.
        let is_same = |path: &Path, new: &FileVersion| {
            let is_object = || path.ancestors().any(|above| above.ends_with(".git/objects"));
            before.get(path).is_some_and(|old| old == new || old.size() == new.size() && is_object())
        };
        let changed = now.iter().filter(is_inside).filter(|(path, new)| !is_same(path, new));
        let mut difference =
            Self { changed: changed.map(|(path, new)| (path.clone(), new.clone())).collect(), deleted };
        // Even `git status` rewrites the index, so it is no change by itself.
        let indexes =
            difference.changed.extract_if(.., |path, _| path.ends_with("index") && baseline::is_gits_own(path));
        for (index, file_version) in Vec::from_iter(indexes) {
            if difference.touches(&index.iter().take_while(|name| *name != ".git").collect::<PathBuf>()) {
                difference.changed.insert(index, file_version);
            }
        }
        difference
    }

    fn touches(&self, sandbox_path: &Path) -> bool {
        let first = self.changed.range(sandbox_path.to_owned()..).next().map(|(path, _)| path);
        first.into_iter().chain(&self.deleted).any(|path| path.starts_with(sandbox_path))
    }

    /// Leaves out those files and the folders that they bring with them, unless a mode is special.
    fn leave_out(&mut self, stored: &HashSet<PathBuf>) {
        let folders: HashSet<_> = stored.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        self.changed.retain(|path, file_version| {
            !(file_version.is_ordinary_file() && stored.contains(path)
                || file_version.is_ordinary_folder() && folders.contains(path.as_path()))
        });
    }

    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.deleted.is_empty()
    }

    fn sizes(&self) -> impl Iterator<Item = (&PathBuf, u64)> {
        self.changed.iter().map(|(path, file_version)| (path, file_version.size().saturating_add(ENTRY_BYTES)))
    }

    pub fn size(&self) -> u64 {
        self.sizes().fold(0, |sum, (_, size)| sum.saturating_add(size))
    }

    /// The deepest path that holds most of the size.
    pub fn largest_part(&self) -> &Path {
        let mut sums = BTreeMap::<&Path, u64>::new();
        for (above, size) in self.sizes().flat_map(|(path, size)| path.ancestors().map(move |above| (above, size))) {
            sums.entry(above).and_modify(|sum| *sum = sum.saturating_add(size)).or_insert(size);
        }
        let half = self.size() / 2;
        sums.into_iter().rfind(|(_, sum)| *sum > half).map_or(Path::new(WORKSPACE), |(path, _)| path)
    }
}

impl SandboxHandle<'_> {
    /// `saved` holds the files of `/workspace/out` that are stored as they are.
    pub(super) async fn difference(&self, saved: &HashSet<PathBuf>) -> Result<Difference> {
        let (before, now) = tokio::try_join!(baseline::files(self.sandbox()?), self.sandbox()?.index_files(WORKSPACE))?;
        let mut difference = Difference::between(&before, &now);
        let deps = &self.session.deps;
        let project = self.session.project();
        let sources = project.as_ref().map_or(&[][..], |project| &project.config.sources);
        for source in sources {
            let sandbox_path = Path::new(WORKSPACE).join(&source.name);
            if source.path.is_some() && !self.is_isolated() {
                // It is a link to the real folder.
                difference.changed.remove(&sandbox_path);
            } else if before.0.is_empty() {
                // Without a baseline, deletions are known only by replacing the whole.
                difference.deleted.extend(now.0.contains_key(&sandbox_path).then_some(sandbox_path));
            } else if source.path.is_some() && difference.touches(&sandbox_path) {
                for path in self.uncommitted_in(&sandbox_path).await? {
                    match now.0.get(&path) {
                        Some(file_version) if file_version.size() > LARGEST_UNCOMMITTED => {}
                        Some(file_version) => drop(difference.changed.insert(path, file_version.clone())),
                        None => difference.deleted.push(path),
                    }
                }
            }
        }
        let mut stored = saved.clone();
        for attachment in deps.store.attachments(&self.session.session_id, 0).await? {
            let path = format!("{ATTACHMENTS_FOLDER}/{}", attachment.name);
            let may_be_same = |file_version: &FileVersion| {
                file_version.is_ordinary_file() && file_version.size() == attachment.size.unsigned_abs()
            };
            if !difference.changed.get(Path::new(&path)).is_some_and(may_be_same) {
                continue;
            }
            let original = match deps.blobs.get(&attachment.blob_key).await {
                Err(BlobError::Missing) => continue,
                other => other?,
            };
            let (original, own) =
                tokio::try_join!(sha256_of_stream(original), sha256_of_stream(self.sandbox()?.read(&path).await?))?;
            stored.extend((original == own).then(|| path.into()));
        }
        difference.leave_out(&stored);
        Ok(difference)
    }

    /// A folder source may have come with uncommitted work, which going back to its commit would take away.
    async fn uncommitted_in(&self, sandbox_path: &Path) -> Result<Vec<PathBuf>> {
        let commits = baseline::commits(self.sandbox()?).await?;
        let Some((base, _)) = baseline::commits_in(&commits).find(|(_, own)| Path::new(own) == sandbox_path) else {
            return Ok(Vec::new());
        };
        let stop = CancellationToken::new();
        let mut listed = Vec::new();
        self.fetch_history(&stop, &|_| {}).await?;
        let script = format!(
            "cd {} && git diff -z --name-only --no-renames {base} && git ls-files -z --others --exclude-standard",
            quoted_path(sandbox_path)
        );
        let mut collect = |bytes: &[u8]| match listed.len() < LONGEST_LIST {
            true => listed.extend_from_slice(bytes),
            false => stop.cancel(),
        };
        let exit =
            self.sandbox()?.run(Command::new(format!("{{ {script}; }} 2>/dev/null")), &mut collect, &stop).await?;
        // Without git there is no going back either.
        let names = listed.split(|byte| *byte == 0).filter(|name| exit.code == Some(0) && !name.is_empty());
        Ok(names.map(|name| sandbox_path.join(OsStr::from_bytes(name)).components().collect()).collect())
    }
}
