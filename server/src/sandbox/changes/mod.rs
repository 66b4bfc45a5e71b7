//! The changes under `/workspace` are kept before a sandbox goes, and come back in the next one.

mod archive;
mod difference;
mod restore;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use glovebox_redact::Redactor;
use sandbox_client::Error;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use self::archive::Unpacked;
use self::difference::Difference;
use super::masking::{read_from_start, spool};
use super::time_limits::with_short_timeout;
use super::{Result, SandboxError, SandboxHandle, SandboxView, SessionSandbox, with_timeout};
use crate::clock;
use crate::id::SessionId;
use crate::projects::baseline::{self, WORKSPACE};
use crate::store::{Blobs, KeptChanges, SavedFile};

/// No more is kept, even on request.
const LARGEST: u64 = 8 << 30;
const LONGEST_KEEPING: Duration = Duration::from_secs(600);
/// A running command may delete a file between the index and the packing.
const ATTEMPTS: usize = 3;

/// What the user has said about changes. Without their word, those up to `max_kept` are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Choice)]
pub enum ChangesChoice {
    Keep,
    Discard,
}

/// Git runs what these name, and would do so with the new owner's credentials.
pub(super) fn is_git_hook_or_config(path: &Path) -> bool {
    let inside: Vec<_> = path.iter().skip_while(|name| *name != ".git").collect();
    let is_ref = inside.iter().any(|name| *name == "refs");
    let is_of_worktree = matches!(inside[..], [_, folder, _, name] if folder == "worktrees" && name == "commondir");
    !is_ref
        && !is_of_worktree
        && inside.iter().any(|name| ["hooks", "config", "config.worktree", "commondir"].iter().any(|own| own == name))
}

impl SessionSandbox {
    /// Stores `/workspace/out` and the changes, if there is a sandbox. Returns the changes that are stored then.
    pub async fn keep_changes(&self, choice: Option<ChangesChoice>) -> Result<Option<KeptChanges>> {
        let _keeping = self.kept_changes_lock.lock().await;
        if let Some(open) = self.open_for_keeping().await? {
            match open.ping_then_run(open.keep(choice)).await {
                Err(error) if error.is_sandbox_gone() => {}
                Err(cause @ (SandboxError::Backend(_) | SandboxError::TimedOut(_))) => {
                    return Err(SandboxError::ChangesNotKept(cause.into()));
                }
                other => other?,
            }
        }
        Ok(self.deps.store.kept_changes(&self.session_id).await?)
    }

    /// Fails if the user would have to be asked about the changes, so that no turn or job is stopped in vain.
    pub async fn check_size_of_changes(&self) -> Result<()> {
        let Some(open) = self.open_for_keeping().await?.filter(|_| self.task.is_none()) else { return Ok(()) };
        let measure = async { open.measure(&open.save_out(&|_| false).await?, None).await };
        match open.ping_then_run(measure).await {
            Err(error @ (SandboxError::ChangesLarge { .. } | SandboxError::ChangesTooLarge { .. })) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whatever the project has become since the sandbox was made.
    pub(super) async fn open_for_keeping(&self) -> Result<Option<SandboxHandle<'_>>> {
        Ok(self.row().await?.and_then(|row| Some(SandboxHandle::in_pool(self, self.deps.pools.pool_of(&row)?, row))))
    }
}

impl SandboxView {
    /// Gives a copy of this session its changes. Another person's copy gets no secret and nothing that steers git.
    pub async fn copy_changes_to(
        &self,
        kept: KeptChanges,
        copy_id: &SessionId,
        is_own: bool,
    ) -> Result<Option<KeptChanges>> {
        let (unpacked, _) = self.load(&kept).await?;
        let redactor = self.file_redactor().await?;
        let redactor = if is_own { redactor } else { redactor.with_shapes() };
        self.store_changes(copy_id, unpacked, (kept.attachments_version, kept.kept_at), redactor, move |path| {
            is_own || !is_git_hook_or_config(path)
        })
        .await?;
        Ok(self.deps.store.kept_changes(copy_id).await?)
    }

    /// The same for a file of `/workspace/out` that another person's copy has been given. `None` if it may not keep it.
    pub async fn hand_over_saved(&self, file: SavedFile, copy_id: &SessionId) -> Result<Option<SavedFile>> {
        let blobs = &self.deps.blobs;
        let key = Blobs::key(copy_id, &file.id);
        match self.mask_for_others(blobs.get(&key).await?).await {
            Ok(masked) if !is_git_hook_or_config(Path::new(&file.path)) => {
                let blob = blobs.put_as(copy_id, file.id.clone(), masked.content, u64::MAX).await?;
                Ok(Some(SavedFile { size: blob.size, digest: blob.digest, ..file }))
            }
            Ok(_) | Err(SandboxError::Unsearchable(_)) => Ok(blobs.delete(&key).await.map(|()| None)?),
            Err(error) => Err(error),
        }
    }

    async fn load(&self, kept: &KeptChanges) -> Result<(Unpacked, Vec<PathBuf>)> {
        let content = self.deps.blobs.get(&Blobs::key(&self.session_id, &kept.id)).await?;
        let scratch = self.deps.scratch.clone();
        let file = spool(content, &scratch).await?;
        let read = tokio::task::spawn_blocking(move || archive::read(file, &scratch)).await.map_err(io::Error::from)?;
        read.map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull => error.into(),
            _ => SandboxError::DamagedChanges(error),
        })
    }

    async fn store_changes(
        &self,
        session_id: &SessionId,
        unpacked: Unpacked,
        (attachments_version, kept_at): (i64, i64),
        redactor: Redactor,
        is_wanted: impl Fn(&Path) -> bool + Send + 'static,
    ) -> Result<()> {
        let scratch = self.deps.scratch.clone();
        let write = move || archive::write(unpacked, is_wanted, &redactor, &scratch);
        let (file, count) = tokio::task::spawn_blocking(write).await.map_err(io::Error::from)??;
        let blob = self.deps.blobs.put_changes(session_id, read_from_start(file)?).await?;
        let kept = KeptChanges { id: blob.id, count: count as i64, size: blob.size, attachments_version, kept_at };
        Ok(self.deps.store.replace_kept_changes(session_id, Some(&kept)).await?)
    }
}

impl SandboxHandle<'_> {
    /// A backend that is not durable loses its files with the server, so there they are kept after each step.
    pub async fn keep_if_not_durable(&self) {
        if self.pool.backend.capabilities().durable {
            return;
        }
        let _keeping = self.session.kept_changes_lock.lock().await;
        if let Err(error) = self.keep(Some(ChangesChoice::Keep)).await {
            tracing::warn!(sandbox = %self.row.name, "cannot keep a step's changes: {error}");
        }
    }

    /// The work may take long, so a sandbox that is frozen is found out first.
    pub(super) async fn ping_then_run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.sandbox()?.wake().await?;
        with_short_timeout(async { Ok::<_, SandboxError>(self.sandbox()?.list(baseline::FILES).await.is_ok()) })
            .await?;
        with_timeout(LONGEST_KEEPING, &CancellationToken::new(), work).await
    }

    async fn measure(&self, saved: &HashSet<PathBuf>, choice: Option<ChangesChoice>) -> Result<Difference> {
        let difference = self.difference(saved).await?;
        let size = difference.size();
        let unasked = self.pool.config.max_kept.as_u64();
        if size <= LARGEST && (size <= unasked || choice.is_some()) {
            return Ok(difference);
        }
        let largest = self.redactor().await?.text(&difference.largest_part().to_string_lossy());
        Err(match size > LARGEST {
            true => SandboxError::ChangesTooLarge { size, limit: LARGEST, largest },
            false => SandboxError::ChangesLarge { size, limit: unasked, largest },
        })
    }

    async fn keep(&self, choice: Option<ChangesChoice>) -> Result<()> {
        let SandboxView { session_id, .. } = &self.session.view;
        let saved = self.save_out(&|_| true).await?;
        for attempts_left in (0..ATTEMPTS).rev() {
            let kept_at = clock::now();
            let difference = self.measure(&saved, choice).await?;
            if difference.is_empty() {
                return Ok(self.session.store()?.replace_kept_changes(session_id, None).await?);
            }
            let tar = match self.pack(difference.changed.into_keys().collect()).await {
                Err(SandboxError::Backend(Error::Failed(_))) if attempts_left > 0 => continue,
                other => other?,
            };
            let unpacked =
                Unpacked { deleted: difference.deleted, commits: baseline::commits(self.sandbox()?).await?, tar };
            let version = self.session.row().await?.map_or(self.row.attachments_version, |row| row.attachments_version);
            let redactor = self.session.file_redactor().await?;
            return self.session.store_changes(session_id, unpacked, (version, kept_at), redactor, |_| true).await;
        }
        Ok(())
    }

    /// The sandbox is destroyed on the strength of this file, so it is checked to be whole.
    async fn pack(&self, paths: Vec<PathBuf>) -> Result<File> {
        let tar = tempfile::tempfile_in(&self.session.deps.scratch)?;
        if !paths.is_empty() {
            self.sandbox()?.pack(WORKSPACE, paths.clone(), tar.try_clone()?, 2 * LARGEST).await?;
        }
        let check = move || {
            let packed = HashSet::<_>::from_iter(archive::paths_in(&tar).unwrap_or_default());
            paths.iter().all(|path| packed.contains(path)).then_some(tar)
        };
        let whole = tokio::task::spawn_blocking(check).await.map_err(io::Error::from)?;
        Ok(whole.ok_or_else(|| Error::Failed("it has packed only some of the changed files".into()))?)
    }
}
