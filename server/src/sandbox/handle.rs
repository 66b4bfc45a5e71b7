//! A sandbox in use: commands and files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_redact::Redactor;
use parking_lot::Mutex;
use sandbox_client::{ByteStream, Command, Error, Exit, ROOT, Sandbox};
use sandbox_protocol::{Notice, Progress};
use tokio_util::sync::CancellationToken;

use super::pipelines::name_failed_stages;
use super::{ATTACHMENTS_FOLDER, Result, SandboxError, SandboxView, SessionSandbox, TextStream, with_timeout};
use crate::clock::with_deadline;
use crate::config::{Credential, ServiceKind};
use crate::credentials::Grant;
use crate::event::{EventKind, Removal, SandboxState, StoredEvent};
use crate::gate::{CallContext, gateway_channel};
use crate::pools::Pool;
use crate::projects::HISTORY_FOLDER;
use crate::services::name_the_service;
use crate::store::{BlobError, SandboxRow};

const LARGEST_WHOLE_FILE: usize = 8 << 20;
const LARGEST_UNANNOUNCED: i64 = 8 << 20;
const PAUSE: Duration = Duration::from_millis(150);

/// While one exists, the sandbox counts as running.
pub struct SandboxHandle<'a> {
    pub(super) session: &'a SessionSandbox,
    pub(super) pool: &'a Pool,
    pub(super) row: SandboxRow,
    sandbox: Arc<dyn Sandbox>,
    /// The event that ends a step starts the idle timer, which saves a commit.
    pub(super) has_ended_step: AtomicBool,
}

type OnText<'a> = dyn FnMut(&str) + Send + 'a;

/// A command of the user's or the model's.
pub struct Script<'a> {
    pub call: CallContext<'a>,
    pub with_credentials: bool,
    pub timeout: Duration,
    pub stop: &'a CancellationToken,
}

/// A command that has ended.
pub struct CommandResult {
    pub exit: Result<Exit, Error>,
    /// On credentials that were missing, and requests that were not sent.
    pub notes: Vec<String>,
    pub redactor: Redactor,
}

impl<'a> SandboxHandle<'a> {
    pub(super) fn new(session: &'a SessionSandbox, row: SandboxRow) -> Result<Self> {
        Ok(Self::in_pool(session, session.pool_of(&row)?, row))
    }

    pub(super) fn in_pool(session: &'a SessionSandbox, pool: &'a Pool, row: SandboxRow) -> Self {
        session.users.fetch_add(1, Ordering::Relaxed);
        Self { sandbox: pool.backend.open(&row.name), session, pool, row, has_ended_step: false.into() }
    }

    /// The one way to the backend. It fails once another server may have taken the session over.
    pub(super) fn sandbox(&self) -> Result<&dyn Sandbox> {
        self.session.store().map(|_| &*self.sandbox)
    }

    pub(super) async fn apply_network(&self) -> Result<()> {
        let _alone = self.session.network_lock.lock().await;
        let project = self.session.project()?;
        Ok(self
            .pool
            .apply_network(&project.spec(project.config_for(&self.session.owner), &self.row.name, None))
            .await?)
    }

    /// The network list may have changed since the last call, and so may the attachments.
    pub(super) async fn bring_up_to_date(&self) -> Result<()> {
        if self.sandbox()?.is_asleep().await? {
            self.session.log.sandbox_state(SandboxState::Starting, Some("Waking the sandbox".to_owned()));
            self.sandbox()?.wake().await?;
        }
        self.apply_network().await?;
        tokio::try_join!(self.write_attachments(i64::MAX), self.restore_out_folder())?;
        self.session.log.sandbox_state(SandboxState::Running, None);
        Ok(())
    }

    pub(super) async fn write_attachments(&self, last_version: i64) -> Result<()> {
        let SandboxView { deps, session_id, .. } = &self.session.view;
        let new = deps.store.attachments(session_id, self.row.attachments_version).await?;
        for attachment in new.into_iter().take_while(|attachment| attachment.version <= last_version) {
            let path = format!("{ATTACHMENTS_FOLDER}/{}", attachment.name);
            if let Some(cause) = self.write_blob(&path, &attachment.blob_key, attachment.size).await? {
                let failed = EventKind::AttachmentFailed { name: attachment.name, cause };
                self.session.log.record(StoredEvent::new(failed)).await?;
            }
            deps.store.set_attachments_version(&self.row.name, attachment.version).await?;
        }
        Ok(())
    }

    /// Writes a blob to a file. A refusal is returned as text: a full disk must not block the command that would free it.
    pub(super) async fn write_blob(&self, path: &str, key: &str, size: i64) -> Result<Option<String>> {
        let content = match self.session.deps.blobs.get(key).await {
            Err(error @ BlobError::Missing) => return Ok(Some(error.to_string())),
            other => other?,
        };
        let what = format!("Copying {path} into the sandbox");
        let content = if size > LARGEST_UNANNOUNCED { self.with_progress(what, size as u64, content) } else { content };
        match self.sandbox()?.write(path, size as u64, content).await {
            Err(Error::Invalid(message)) => Ok(Some(message)),
            other => Ok(other.map(|()| None)?),
        }
    }

    /// Shows how much of `content` has been read.
    pub(super) fn with_progress(&self, what: String, size: u64, content: ByteStream) -> ByteStream {
        let state =
            if self.row.state() == SandboxState::Starting { SandboxState::Starting } else { SandboxState::Running };
        let log = self.session.log.clone();
        let mut progress = Progress::new(what, size, move |line| log.sandbox_state(state, Some(line.to_owned())));
        content.inspect_ok(move |chunk| progress.advance(chunk.len())).boxed()
    }

    /// Starts the idle timer.
    pub async fn close(self) {
        let session = self.session;
        let is_ours = match self.has_ended_step.load(Ordering::Relaxed) {
            true => self.is_still_ours().await,
            false => session.deps.store.touch_sandbox(&self.row).await.unwrap_or(false),
        };
        drop(self);
        if is_ours && !session.is_in_use() {
            session.log.sandbox_state(SandboxState::Warm, None);
        }
    }

    async fn is_still_ours(&self) -> bool {
        self.session.row().await.is_ok_and(|row| row.is_some_and(|row| row.name == self.row.name))
    }

    pub async fn mark_lost(&self) {
        let _lifecycle_lock = self.session.lifecycle_lock.lock().await;
        if self.is_still_ours().await
            && let Err(error) = self.session.remove_locked(Removal::Lost).await
        {
            tracing::error!("{error}");
        }
    }

    pub fn is_isolated(&self) -> bool {
        self.pool.backend.capabilities().isolated
    }

    pub async fn redactor(&self) -> Result<Redactor> {
        self.session.redactor().await
    }

    /// Runs a script with the owner's credentials. `on_text` gets its output, already masked.
    pub async fn run(&self, script: Script<'_>, on_text: &mut OnText<'_>) -> Result<CommandResult> {
        let Script { call, with_credentials, timeout, stop } = script;
        let project = self.session.project()?;
        // The server itself calls an MCP service.
        let is_for_commands = |credential: &Credential| {
            project.config.service_of(credential).is_none_or(|service| service.kind != ServiceKind::Mcp)
        };
        let Grant { granted, secrets, redactor, missing } = match with_credentials {
            true => self.session.grant(&project, is_for_commands, stop).await?,
            false => Grant::nothing(self.redactor().await?),
        };
        let (gateway_end, channel) = gateway_channel();
        let mut command = Command { secrets, gate: Some(gateway_end), ..project.command(call.command) };
        if project.may_have_history() {
            command.prelude.push_str(&format!("\nPATH={ROOT}{HISTORY_FOLDER}:$PATH"));
        }
        project.add_author(&mut command, &self.session.actor.name, self.session.owner_email.as_deref());
        project.add_credentials(&mut command, project.config_for(&self.session.owner), &granted);
        name_failed_stages(&mut command, project.capabilities().programs);

        let output = Mutex::new((TextStream::new(&redactor), on_text, None::<Instant>));
        let stop = stop.child_token();
        let gate = self.session.gate(&project, call, &granted, &redactor);
        let mut on_bytes = |bytes: &[u8]| {
            let (text, on_text, last_at) = &mut *output.lock();
            *last_at = Some(Instant::now());
            on_text(&text.push(bytes));
        };
        // A prompt or a row of dots ends no word, and must still show.
        let show_after_pauses = async {
            loop {
                tokio::time::sleep(PAUSE).await;
                let (text, on_text, last_at) = &mut *output.lock();
                let word = last_at.take_if(|at| at.elapsed() >= PAUSE).map(|_| text.release_word());
                word.iter().filter(|word| !word.is_empty()).for_each(|word| on_text(word));
            }
        };
        let stop_in_time = async {
            gate.must_end.run_until_cancelled(gate.until_time_is_up(timeout)).await;
            stop.cancel();
            std::future::pending().await
        };
        let serve = async { gate.serve_requests(channel).await.map_err(|_| stop.cancel()) };
        let run = self.sandbox()?.run(command, &mut on_bytes, &stop);
        let mut exit = tokio::select! { (exit, _) = async { tokio::join!(run, serve) } => exit,
            never = show_after_pauses => never,
            never = stop_in_time => never,
        };
        let (text, on_text, _) = output.into_inner();
        on_text(&text.finish());
        exit.iter_mut().flat_map(|exit| &mut exit.notices).for_each(|notice| name_the_service(notice, &project.config));
        match &exit {
            Err(Error::Gone) => return Err(Error::Gone.into()),
            Ok(exit) if exit.notices.contains(&Notice::SandboxDestroyed) => self.mark_lost().await,
            _ => {}
        }
        Ok(CommandResult { exit, notes: [missing, gate.into_notes()].concat(), redactor })
    }

    /// Raw bytes, which must pass the redactor before anyone sees them.
    pub async fn read(&self, path: &str) -> Result<ByteStream> {
        Ok(self.sandbox()?.read(&self.absolute(path).await?).await?)
    }

    pub async fn read_masked(&self, path: &str) -> Result<ByteStream> {
        self.session.read_masked(self.sandbox()?, &self.absolute(path).await?).await
    }

    pub async fn read_whole(&self, path: &str) -> Result<Vec<u8>> {
        let mut content = self.read(path).await?;
        let mut whole = Vec::new();
        while let Some(chunk) = content.try_next().await? {
            whole.extend_from_slice(&chunk);
            if whole.len() > LARGEST_WHOLE_FILE {
                return Err(SandboxError::FileTooLarge(path.to_owned()));
            }
        }
        Ok(whole)
    }

    /// A stop does not cut this short, which would leave half a file.
    pub async fn write(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let path = self.absolute(path).await?;
        let write = async {
            Ok(self.sandbox()?.write(&path, content.len() as u64, stream::iter([Ok(content.into())]).boxed()).await?)
        };
        with_timeout(Duration::from_secs(60), &CancellationToken::new(), write).await
    }

    pub(super) async fn absolute(&self, path: &str) -> Result<String> {
        let Some(in_home) = path.strip_prefix("~/") else {
            let project = self.session.project()?;
            let start = project.config.case.as_ref().map_or("/workspace", |case| &case.work_dir);
            return Ok(std::path::Path::new(start).join(path).display().to_string());
        };
        // Backends differ in who the user is.
        let mut home = Vec::new();
        let mut collect = |bytes: &[u8]| home.extend(bytes.iter().take(4096usize.saturating_sub(home.len())));
        let (stop, _deadline) = with_deadline(&CancellationToken::new(), Duration::from_secs(10));
        if self.sandbox()?.run(Command::new("printf %s ~"), &mut collect, &stop).await?.code != Some(0) {
            return Err(Error::Failed("the home folder cannot be found; give a full path".into()).into());
        }
        Ok(format!("{}/{in_home}", String::from_utf8_lossy(&home)))
    }
}

impl Drop for SandboxHandle<'_> {
    fn drop(&mut self) {
        self.session.users.fetch_sub(1, Ordering::Relaxed);
    }
}
