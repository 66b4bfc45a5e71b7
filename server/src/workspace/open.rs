//! A sandbox in use: commands and files.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_redact::Redactor;
use sandbox_client::{ByteStream, Command, Error, Exit, Notice, ROOT, Sandbox};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::denial::denied_by;
use super::gate::{self, Judge, Origin};
use super::pipelines::name_failed_stages;
use super::project::HISTORY_FOLDER;
use super::{ATTACHMENTS_FOLDER, Pool, TextStream, Workspace, WorkspaceError, within};
use crate::credentials::Grant;
use crate::event::{Body, Entry, Removal, SandboxState};
use crate::store::{BlobError, SandboxRow};
use crate::sync::lock;

const LARGEST_WHOLE_FILE: usize = 8 << 20;
const PAUSE: Duration = Duration::from_millis(150);
const GRANT_TIMEOUT: Duration = Duration::from_secs(90);

/// While one exists, the sandbox counts as running.
pub struct Open<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) pool: &'a Pool,
    pub(super) row: SandboxRow,
    pub(super) sandbox: Arc<dyn Sandbox>,
    /// Set once the idle timer has been started, to whether the sandbox was still the session's.
    touched: OnceCell<bool>,
}

/// A command that has ended.
pub struct Ran {
    pub exit: Result<Exit, Error>,
    /// On credentials that were missing, and requests that were not sent.
    pub notes: Vec<String>,
    pub redactor: Redactor,
}

impl<'a> Open<'a> {
    pub(super) fn new(workspace: &'a Workspace, row: SandboxRow) -> Result<Self, WorkspaceError> {
        Ok(Self::in_pool(workspace, workspace.pool_of(&row)?, row))
    }

    pub(super) fn in_pool(workspace: &'a Workspace, pool: &'a Pool, row: SandboxRow) -> Self {
        workspace.users.fetch_add(1, Ordering::Relaxed);
        Self { sandbox: pool.backend.open(&row.name), workspace, pool, row, touched: OnceCell::new() }
    }

    /// The network list may have changed with a restart, and attachments since the last call.
    pub(super) async fn bring_up_to_date(&self) -> Result<(), WorkspaceError> {
        self.pool.apply_network(&self.workspace.project()?.spec(&self.row.name, None)).await?;
        tokio::try_join!(self.place_attachments(i64::MAX), self.put_out_back())?;
        self.workspace.sink.sandbox_state(SandboxState::Running, None);
        Ok(())
    }

    pub(super) async fn place_attachments(&self, last_version: i64) -> Result<(), WorkspaceError> {
        let Workspace { fleet, session_id, sink, .. } = self.workspace;
        let new = fleet.store.attachments(session_id, self.row.attachments_version).await?;
        for attachment in new.into_iter().take_while(|attachment| attachment.version <= last_version) {
            let path = format!("{ATTACHMENTS_FOLDER}/{}", attachment.name);
            if let Some(cause) = self.place(&path, &attachment.blob_key, attachment.size).await? {
                sink.record(Entry::new(Body::AttachmentFailed { name: attachment.name, cause })).await?;
            }
            fleet.store.set_attachments_version(&self.row.name, attachment.version).await?;
        }
        Ok(())
    }

    /// Writes a blob to a file. A refusal is returned as text: a full disk must not block the command that would free it.
    pub(super) async fn place(&self, path: &str, key: &str, size: i64) -> Result<Option<String>, WorkspaceError> {
        let content = match self.workspace.fleet.blobs.get(key).await {
            Err(error @ BlobError::Missing) => return Ok(Some(error.to_string())),
            other => other?,
        };
        match self.sandbox.write(path, size as u64, content).await {
            Err(Error::Refused { status: 400, message }) => Ok(Some(message)),
            other => Ok(other.map(|()| None)?),
        }
    }

    /// Starts the idle timer, once.
    pub(super) async fn touch(&self) -> bool {
        let touch = async || match self.workspace.fleet.store.touch_sandbox(&self.row).await {
            Err(error) if !error.is_shutdown() => {
                tracing::error!("{error}");
                false
            }
            other => other.unwrap_or(false),
        };
        *self.touched.get_or_init(touch).await
    }

    pub async fn close(self) {
        let (workspace, is_ours) = (self.workspace, self.touch().await);
        drop(self);
        if is_ours && !workspace.is_in_use() {
            workspace.sink.sandbox_state(SandboxState::Warm, None);
        }
    }

    pub async fn mark_lost(&self) {
        let _changing = self.workspace.changing.lock().await;
        let still_ours = self.workspace.row().await.is_ok_and(|row| row.is_some_and(|row| row.name == self.row.name));
        if still_ours && let Err(error) = self.workspace.remove_locked(Removal::Lost).await {
            tracing::error!("{error}");
        }
    }

    pub fn is_isolated(&self) -> bool {
        self.pool.backend.capabilities().isolated
    }

    pub async fn redactor(&self) -> Result<Redactor, WorkspaceError> {
        self.workspace.redactor().await
    }

    pub(super) fn refuse_if_denied(&self, script: &str) -> Result<(), WorkspaceError> {
        let pattern = denied_by(&self.workspace.project()?.config.deny_commands, script);
        pattern.map_or(Ok(()), |pattern| Err(WorkspaceError::Denied(pattern.to_owned())))
    }

    /// Runs a script with the owner's credentials. `on_text` gets its output, already masked.
    pub async fn run(
        &self,
        origin: Origin<'_>,
        timeout: Duration,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
        stop: &CancellationToken,
    ) -> Result<Ran, WorkspaceError> {
        let (Workspace { fleet, owner_id, sink, .. }, project) = (self.workspace, self.workspace.project()?);
        let grant = async {
            let wanted = &project.config.credentials;
            Ok(match origin.with_credentials {
                true => fleet.credentials.grant(owner_id, wanted).await?,
                false => Grant::nothing(self.redactor().await?),
            })
        };
        let Grant { granted, secrets, redactor, missing } = within(GRANT_TIMEOUT, stop, grant).await?;
        let (gateway_end, line) = gate::line();
        let mut command = Command { secrets, judge: Some(gateway_end), ..project.command(origin.command) };
        if project.may_have_history() {
            command.prelude.push_str(&format!("\nPATH={ROOT}{HISTORY_FOLDER}:$PATH"));
        }
        project.wire_credentials(&mut command, &granted);
        name_failed_stages(&mut command, project.can().programs);

        let (output, stop) = (Mutex::new((TextStream::new(&redactor), on_text, None::<Instant>)), stop.child_token());
        let judge = Judge {
            workspace: self.workspace,
            project: &project.config,
            origin,
            granted: &granted,
            redactor: &redactor,
        };
        let mut on_bytes = |bytes: &[u8]| {
            let (text, on_text, last_at) = &mut *lock(&output);
            *last_at = Some(Instant::now());
            on_text(&text.push(bytes));
        };
        // A prompt or a row of dots ends no word, and must still show.
        let show_after_pauses = async {
            loop {
                tokio::time::sleep(PAUSE).await;
                let (text, on_text, last_at) = &mut *lock(&output);
                let word = last_at.take_if(|at| at.elapsed() >= PAUSE).map(|_| text.release_word());
                word.iter().filter(|word| !word.is_empty()).for_each(|word| on_text(word));
            }
        };
        sink.check_hold()?;
        let ran =
            async { tokio::join!(self.sandbox.run(command, &mut on_bytes, &stop), judge.watch(line, timeout, &stop)) };
        let (exit, refusals) = tokio::select! {
            ran = ran => ran,
            never = show_after_pauses => never,
        };
        let (text, on_text, _) = output.into_inner().unwrap_or_else(PoisonError::into_inner);
        on_text(&text.finish());
        match &exit {
            Err(Error::Gone) => return Err(Error::Gone.into()),
            Ok(exit) if exit.notices.contains(&Notice::SandboxDestroyed) => self.mark_lost().await,
            _ => {}
        }
        Ok(Ran { exit, notes: [missing, refusals].concat(), redactor })
    }

    /// Raw bytes, which must pass the redactor before anyone sees them.
    pub async fn read(&self, path: &str) -> Result<ByteStream, WorkspaceError> {
        Ok(self.sandbox.read(&self.absolute(path).await?).await?)
    }

    pub async fn read_whole(&self, path: &str) -> Result<Vec<u8>, WorkspaceError> {
        let (mut content, mut whole) = (self.read(path).await?, Vec::new());
        while let Some(chunk) = content.try_next().await? {
            whole.extend_from_slice(&chunk);
            if whole.len() > LARGEST_WHOLE_FILE {
                return Err(WorkspaceError::FileTooLarge(path.to_owned()));
            }
        }
        Ok(whole)
    }

    /// A stop does not cut this short, which would leave half a file.
    pub async fn write(&self, path: &str, content: Vec<u8>) -> Result<(), WorkspaceError> {
        let path = self.absolute(path).await?;
        self.workspace.sink.check_hold()?;
        let write = async {
            Ok(self.sandbox.write(&path, content.len() as u64, stream::iter([Ok(content.into())]).boxed()).await?)
        };
        within(Duration::from_secs(60), &CancellationToken::new(), write).await
    }

    pub(super) async fn absolute(&self, path: &str) -> Result<String, WorkspaceError> {
        let Some(in_home) = path.strip_prefix("~/") else {
            return Ok(std::path::Path::new("/workspace").join(path).display().to_string());
        };
        // Backends differ in who the user is.
        let mut home = Vec::new();
        let mut collect = |bytes: &[u8]| home.extend(bytes.iter().take(4096usize.saturating_sub(home.len())));
        let (stop, _deadline) = with_deadline(&CancellationToken::new(), Duration::from_secs(10));
        if self.sandbox.run(Command::new("printf %s ~"), &mut collect, &stop).await?.code != Some(0) {
            return Err(Error::Failed("the home folder cannot be found; give a full path".into()).into());
        }
        Ok(format!("{}/{in_home}", String::from_utf8_lossy(&home)))
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.workspace.users.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A token that is cancelled with `stop`, or after `timeout` if the handle lives that long.
pub fn with_deadline(stop: &CancellationToken, timeout: Duration) -> (CancellationToken, AbortOnDropHandle<()>) {
    let token = stop.child_token();
    let timer = token.clone();
    let task = tokio::spawn(async move {
        tokio::time::sleep(timeout).await;
        timer.cancel();
    });
    (token, AbortOnDropHandle::new(task))
}
