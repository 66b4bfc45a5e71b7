//! `/workspace/out` is mirrored in the store, so that it outlives the sandbox.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use sandbox_client::{Error, FileInfo, FileKind};
use sandbox_protocol::Changes;
use tokio_util::sync::CancellationToken;

use super::changes::is_git_hook_or_config;
use super::{Result, SandboxError, SandboxHandle, SandboxView, with_grace_after_stop};
use crate::clock;
use crate::event::{EventKind, StoredEvent};
use crate::projects::OUT_FOLDER;
use crate::store::{BlobError, Blobs, LastSeen, SavedFile};

const MOST_FILES: usize = 2000;
/// How far the folder is searched.
const MOST_FOLDERS: usize = 500;
const MOST_LISTED: usize = 20_000;
const MOST_BYTES: u64 = 2 << 30;
/// Of pictures that have been replaced, which the transcript still shows.
const MOST_EARLIER: usize = 200;
const MOST_EARLIER_BYTES: i64 = 100 << 20;
const MOST_REPORTED: usize = 20;

/// Without a full list of changes, anything may have.
pub fn may_touch_out(changes: Option<&Changes>) -> bool {
    let touches = |path: &str| path.starts_with(OUT_FOLDER) || OUT_FOLDER.starts_with(path);
    changes.is_none_or(|changes| changes.truncated || changes.files.iter().any(|change| touches(&change.path)))
}

fn size_and_time(file: &FileInfo) -> String {
    format!("{} {}", file.size, file.modified_at)
}

impl SandboxHandle<'_> {
    /// After a step. What it cannot store now is tried again before the sandbox is destroyed.
    pub async fn try_to_save_out(&self, changes: Option<&Changes>, stop: &CancellationToken) {
        let changed = |path: &str| {
            changes.is_some_and(|changes| changes.truncated || changes.files.iter().any(|change| change.path == path))
        };
        if let Err(error) = with_grace_after_stop(stop, self.save_out(&changed)).await {
            tracing::warn!(sandbox = %self.row.name, "cannot store {OUT_FOLDER}: {error}");
        }
    }

    /// A file is read if its size or time is new, or it `may_differ` all the same. Returns those that are stored as they are.
    pub(super) async fn save_out(&self, may_differ: &(dyn Fn(&str) -> bool + Sync)) -> Result<HashSet<PathBuf>> {
        let SandboxView { deps, session_id, .. } = &self.session.view;
        let mut reported = self.session.out_folder_lock.lock().await;
        let (mut found, is_whole) = self.list_out_folder().await?;
        let stored = deps.store.saved_files(session_id).await?;
        let mut known: HashMap<_, _> =
            stored.iter().filter(|file| file.is_current).map(|file| (&file.path, file)).collect();
        // What is kept already stays up to date, however much else comes.
        found.sort_by_key(|(path, _)| !known.contains_key(path));
        let found: Vec<_> = found.iter().map(|(path, file)| (path, file, known.remove(path))).collect();
        let is_deleted =
            |file: &&SavedFile| is_whole && ![LastSeen::WANTED, LastSeen::ABSENT].contains(&file.last_seen.as_str());
        let (deleted, unseen): (Vec<_>, Vec<_>) = known.into_values().partition(is_deleted);
        let mut places = MOST_FILES.saturating_sub(unseen.len());
        let mut room = MOST_BYTES.saturating_sub(unseen.iter().map(|file| file.size.unsigned_abs()).sum());

        let redactor = self.redactor().await?;
        let mut failures = Vec::new();
        let mut saved = HashSet::new();
        failures.extend(
            (!is_whole).then(|| ("…".to_owned(), "it has too many files or folders to search them all".to_owned())),
        );
        for (path, file, old) in found {
            let cause = if places == 0 || file.size > room {
                Some(format!("at most {MOST_FILES} files and {} are saved", ByteSize(MOST_BYTES)))
            } else if redactor.text(path) != *path || path.contains(char::is_control) {
                Some("its name cannot be stored".to_owned())
            } else if self.session.owner.is_unattended() && is_git_hook_or_config(Path::new(path)) {
                Some("git would run it as whoever claims the session".to_owned())
            } else if old.is_some_and(|old| old.last_seen == size_and_time(file))
                && !may_differ(&format!("{OUT_FOLDER}/{path}"))
            {
                None
            } else {
                self.save(path, file, old, room).await?
            };
            saved.extend(cause.is_none().then(|| Path::new(OUT_FOLDER).join(path)));
            let size = if cause.is_none() { Some(file.size) } else { old.map(|old| old.size.unsigned_abs()) };
            (places, room) = (places.saturating_sub(size.iter().len()), room.saturating_sub(size.unwrap_or(0)));
            failures.extend(
                cause
                    .filter(|_| failures.len() < MOST_REPORTED)
                    .map(|cause| (redactor.text(path), redactor.text(&cause))),
            );
        }
        for deleted in deleted {
            deps.store.retire_saved_file(session_id, &deleted.id).await?;
        }
        for (path, cause) in failures {
            if reported.len() < MOST_REPORTED && reported.insert(path.clone()) {
                self.session.log.record(StoredEvent::new(EventKind::FileNotSaved { path, cause })).await?;
            }
        }
        self.prune().await.map(|()| saved)
    }

    /// The regular files with their paths, and whether those are all.
    async fn list_out_folder(&self) -> Result<(Vec<(String, FileInfo)>, bool)> {
        let mut folders = vec![String::new()];
        let mut files = Vec::new();
        let mut seen = 0;
        while let Some(folder) = folders.pop() {
            seen += 1;
            if seen > MOST_FOLDERS || files.len() > MOST_LISTED {
                return Ok((files, false));
            }
            let entries = match self.sandbox()?.list(format!("{OUT_FOLDER}/{folder}").trim_end_matches('/')).await {
                Err(Error::NoSuchFile { .. }) => continue,
                Err(Error::Invalid(_)) => return Ok((files, false)),
                other => other?,
            };
            for entry in entries {
                match entry.kind {
                    FileKind::Folder => folders.push(format!("{folder}{}/", entry.name)),
                    FileKind::File => files.push((format!("{folder}{}", entry.name), entry)),
                    FileKind::Link => {}
                }
            }
        }
        Ok((files, true))
    }

    /// Returns why not, if the file itself is the cause.
    async fn save(&self, path: &str, file: &FileInfo, old: Option<&SavedFile>, room: u64) -> Result<Option<String>> {
        let SandboxView { deps, session_id, .. } = &self.session.view;
        let last_seen = size_and_time(file);
        let content = match self.session.read_masked(self.sandbox()?, &format!("{OUT_FOLDER}/{path}")).await {
            Err(SandboxError::Backend(error @ (Error::NoSuchFile { .. } | Error::Invalid(_)))) => {
                return Ok(Some(error.to_string()));
            }
            Err(SandboxError::Unsearchable(cause)) => return Ok(Some(cause.to_string())),
            other => other?,
        };
        let blob = match deps.blobs.put(session_id, content, room).await {
            Err(error @ (BlobError::TooLarge(_) | BlobError::Incomplete(_))) => return Ok(Some(error.to_string())),
            other => other?,
        };
        if let Some(same) = old.filter(|old| old.digest == blob.digest) {
            deps.blobs.delete(&blob.key).await?;
            deps.store.set_last_seen(session_id, &same.id, &last_seen).await?;
            return Ok(None);
        }
        let path = path.to_owned();
        let image = blob.image.map(str::to_owned);
        let saved = SavedFile {
            id: blob.id.clone(),
            path: path.clone(),
            size: blob.size,
            digest: blob.digest,
            image: image.clone().unwrap_or_default(),
            last_seen,
            is_current: true,
            saved_at: clock::now(),
        };
        deps.store.add_saved_file(session_id, &saved).await?;
        let announcement = EventKind::FileSaved { file_id: blob.id, path, size: blob.size, image };
        self.session.log.record(StoredEvent::new(announcement)).await?;
        Ok(None)
    }

    /// Of what the folder no longer holds, only the latest pictures stay.
    async fn prune(&self) -> Result<()> {
        let SandboxView { deps, session_id, .. } = &self.session.view;
        let mut count = 0;
        let mut bytes = 0;
        for file in deps.store.saved_files(session_id).await?.iter().filter(|file| !file.is_current) {
            if !file.image.is_empty() && count < MOST_EARLIER && bytes + file.size <= MOST_EARLIER_BYTES {
                (count, bytes) = (count + 1, bytes + file.size);
                continue;
            }
            deps.store.forget_saved_file(session_id, &file.id).await?;
            deps.blobs.delete(&Blobs::key(session_id, &file.id)).await?;
        }
        Ok(())
    }

    /// Fills the folder of a sandbox that is new, or that a crash has set back.
    pub(super) async fn restore_out_folder(&self) -> Result<()> {
        let SandboxView { deps, session_id, .. } = &self.session.view;
        for file in deps.store.files_to_put_back(session_id).await? {
            let key = Blobs::key(session_id, &file.id);
            let refusal = self.write_blob(&format!("{OUT_FOLDER}/{}", file.path), &key, file.size).await?;
            let last_seen = if refusal.is_some() { LastSeen::ABSENT } else { LastSeen::PLACED };
            deps.store.set_last_seen(session_id, &file.id, last_seen).await?;
        }
        Ok(())
    }
}
