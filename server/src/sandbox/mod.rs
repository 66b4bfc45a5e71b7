//! A session's sandbox: created at its first need, used through a [`SandboxHandle`], and removed.

mod changes;
mod error;
mod files;
mod git_history;
mod handle;
mod masked_text;
mod masking;
mod near_name;
mod permission;
mod pipelines;
mod saved_files;
mod steps;
mod tasks;
mod time_limits;
mod tree;
mod view;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use self::changes::ChangesChoice;
pub use self::error::{Result, SandboxError};
pub use self::handle::{CommandResult, SandboxHandle, Script};
pub use self::masked_text::TextStream;
pub use self::masking::MaskedFile;
pub use self::saved_files::may_touch_out;
pub use self::steps::Effect;
use self::time_limits::with_grace_after_stop;
pub use self::time_limits::with_timeout;
pub use self::tree::{EntryKind, Tree, TreeEntry};
pub use self::view::{SandboxDeps, SandboxView};
use crate::cluster::SessionLease;
use crate::event::{EventKind, EventSink, LogUnavailable, Removal, SandboxState, StoredEvent};
use crate::gate::Approvals;
use crate::id::SandboxName;
use crate::pools::Pool;
use crate::projects::Project;
use crate::store::{Admission, AdmissionRequest, SandboxRow, Store};

const ATTACHMENTS_FOLDER: &str = "/workspace/attachments";
const LONGEST_ENDING: Duration = Duration::from_secs(10);
const OPEN_ATTEMPTS: usize = 5;

/// It exists only on the server that holds the session.
#[derive(derive_more::Deref)]
pub struct SessionSandbox {
    #[deref]
    view: SandboxView,
    log: Arc<dyn EventSink>,
    lease: Arc<SessionLease>,
    /// Held while the sandbox is created or removed, so that racing calls get the same one.
    lifecycle_lock: tokio::sync::Mutex<()>,
    users: AtomicUsize,
    /// Held while `/workspace/out` is stored. It holds the files whose failure has been reported.
    out_folder_lock: tokio::sync::Mutex<HashSet<String>>,
    /// Held while the changes are kept, so that older ones never replace newer.
    kept_changes_lock: tokio::sync::Mutex<()>,
    /// Held while the network is set, so that an older list never replaces a newer.
    network_lock: tokio::sync::Mutex<()>,
    pub approvals: Approvals,
}

/// Returns whether it was admitted, unless a limit is the reason.
fn is_admitted(admission: Admission) -> Result<bool> {
    match admission {
        Admission::UserAtLimit(limit) => Err(SandboxError::UserAtLimit(limit)),
        Admission::PoolAtLimit(limit) => Err(SandboxError::PoolAtLimit(limit)),
        other => Ok(other == Admission::Admitted),
    }
}

impl SessionSandbox {
    pub fn new(view: SandboxView, log: Arc<dyn EventSink>, lease: Arc<SessionLease>) -> Self {
        Self {
            approvals: Approvals::new(view.deps.store.clone(), view.session_id.clone(), view.owner.id().clone()),
            view,
            log,
            lease,
            lifecycle_lock: Default::default(),
            users: AtomicUsize::new(0),
            out_folder_lock: Default::default(),
            kept_changes_lock: Default::default(),
            network_lock: Default::default(),
        }
    }

    /// The log is fenced, but the other tables are not. So this fails once another server may have taken the session over.
    pub fn store(&self) -> Result<&Store> {
        if self.lease.holds() { Ok(&self.deps.store) } else { Err(LogUnavailable.into()) }
    }

    pub fn is_in_use(&self) -> bool {
        self.users.load(Ordering::Relaxed) > 0
    }

    /// Creates the sandbox if there is none.
    pub async fn open(&self, stop: &CancellationToken) -> Result<SandboxHandle<'_>> {
        let _lifecycle_lock =
            stop.run_until_cancelled(self.lifecycle_lock.lock()).await.ok_or(SandboxError::Stopped)?;
        for _ in 0..OPEN_ATTEMPTS {
            self.wait_for_task(stop).await?;
            let (row, is_new) = match self.row().await? {
                Some(row) => (row, false),
                None => match self.create(stop).await? {
                    Some(row) => (row, true),
                    None => continue,
                },
            };
            if let Some(pool) = self.deps.pools.pool_of(&row).filter(|_| row.state() == SandboxState::Cold) {
                is_admitted(self.store()?.wake_sandbox(self.admission_request(pool, &row.name)).await?)?;
            }
            let state = row.state();
            let attached = stop.run_until_cancelled(self.attach(row)).await.unwrap_or(Err(SandboxError::Stopped));
            // It may have been shown as starting.
            match attached.inspect_err(|_| self.log.sandbox_state(state, None)) {
                Err(error) if error.is_sandbox_gone() && !is_new => self.abandon(stop).await?,
                other => return other,
            }
        }
        Err(SandboxError::TaskBusy)
    }

    fn admission_request<'a>(&'a self, pool: &'a Pool, name: &'a SandboxName) -> AdmissionRequest<'a> {
        AdmissionRequest { name, session_id: &self.session_id, pool: &pool.name, limits: &pool.config }
    }

    /// It may still exist, on a backend that its project has left.
    async fn abandon(&self, stop: &CancellationToken) -> Result<()> {
        if self.task.is_none() {
            stop.run_until_cancelled(self.keep_changes(Some(ChangesChoice::Keep)))
                .await
                .ok_or(SandboxError::Stopped)??;
        }
        self.remove_locked(Removal::Lost).await
    }

    /// The sandbox as it is, for work on its checkpoints.
    pub async fn open_existing(&self) -> Result<Option<SandboxHandle<'_>>> {
        self.row().await?.map(|row| SandboxHandle::new(self, row)).transpose()
    }

    async fn attach(&self, row: SandboxRow) -> Result<SandboxHandle<'_>> {
        let open = SandboxHandle::new(self, row)?;
        // A new address may well lead to the same place.
        if self.may_be_left_behind(&open.row) && !open.pool.holds(&open.row.name).await? {
            return Err(SandboxError::TaskLeftBehind(open.row.pool.clone()));
        }
        open.bring_up_to_date().await?;
        Ok(open)
    }

    /// `None` if another session has just begun to create the sandbox of this one's task.
    async fn create(&self, stop: &CancellationToken) -> Result<Option<SandboxRow>> {
        let project = self.project()?;
        let pool = &project.pool;
        // Clears a start that was cut short.
        with_grace_after_stop(stop, self.remove_locked(Removal::Lost)).await?;
        let name = pool.new_name();
        if !is_admitted(self.store()?.admit_sandbox(self.admission_request(pool, &name)).await?)? {
            return Ok(None);
        }
        self.log.sandbox_state(SandboxState::Starting, None);
        match stop.run_until_cancelled(self.provision(&project, name)).await.unwrap_or(Err(SandboxError::Stopped)) {
            Ok(created) => self.log.record(StoredEvent::new(created)).await?,
            Err(error) => return with_grace_after_stop(stop, self.remove_locked(Removal::Lost)).await.and(Err(error)),
        }
        Ok(Some(self.row().await?.ok_or(sandbox_client::Error::Gone)?))
    }

    async fn provision(&self, project: &Arc<Project>, name: SandboxName) -> Result<EventKind> {
        let progress = |text: &str| self.log.sandbox_state(SandboxState::Starting, Some(text.to_owned()));
        let attempt = async || -> Result<_> {
            let version = project.latest_version(&progress).await?;
            Ok((
                project.pool.create(&project.spec(project.config_for(&self.owner), &name, version.layer())).await?,
                version,
            ))
        };
        let (sandbox, version) = match attempt().await {
            // The host has lost the layer, or a server that had moved on has removed it.
            Err(SandboxError::Backend(sandbox_client::Error::Invalid(_))) => {
                project.forget_version();
                attempt().await?
            }
            other => other?,
        };
        project.install_unless_layered(&*sandbox, &version, &progress).await?;
        // Before the sandbox counts as made, so that a crash cannot leave it with half of them.
        let restored = match self.store()?.kept_changes(&self.session_id).await?.filter(|_| self.task.is_none()) {
            Some(kept) => {
                let row = self.store()?.sandbox_of(&self.session_id).await?.ok_or(sandbox_client::Error::Gone)?;
                Some(SandboxHandle::new(self, row)?.restore_changes(kept).await?)
            }
            None => None,
        };
        Ok(EventKind::SandboxCreated {
            restored,
            sources: version.sources.clone(),
            warnings: project.warnings(),
            left_out: project.left_out(&version),
            task: self.task.clone(),
        })
    }

    /// Kills the commands that another server started.
    pub async fn end_commands(&self) {
        let ended = async {
            let Some(open) = self.open_existing().await? else { return Ok(()) };
            Ok(open.sandbox()?.end_commands().await?)
        };
        if let Err(error) = with_timeout(LONGEST_ENDING, &CancellationToken::new(), ended).await {
            tracing::warn!(session_id = %self.session_id, "the last holder's commands may still run: {error}");
        }
    }

    /// Destroys the sandbox, if there is one, and tells the user and the model. A task's is only let go, unless it is lost.
    pub async fn remove(&self, cause: Removal) -> Result<()> {
        let _lifecycle_lock = self.lifecycle_lock.lock().await;
        self.remove_locked(cause).await
    }

    /// Stores what must outlive the sandbox. If it fails, the sandbox has the only copy, and must stay.
    pub async fn prepare_removal(&self, choice: Option<ChangesChoice>) -> Result<()> {
        if choice != Some(ChangesChoice::Discard) && self.task.is_none() {
            return self.keep_changes(choice).await.map(drop);
        }
        if let Some(sandbox) = self.open_for_keeping().await? {
            match sandbox.ping_then_run(sandbox.save_out(&|_| true)).await {
                Err(error @ (SandboxError::Blob(_) | SandboxError::Store(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!(session_id = %self.session_id, "/workspace/out stays as last stored: {error}")
                }
                Ok(_) => {}
            }
        }
        Ok(self.store()?.replace_kept_changes(&self.session_id, None).await?)
    }

    async fn remove_locked(&self, cause: Removal) -> Result<()> {
        let Some(row) = self.store()?.sandbox_of(&self.session_id).await? else { return Ok(()) };
        let is_lost = cause == Removal::Lost && !self.may_be_left_behind(&row);
        if self.task.is_some() && !is_lost && row.state() != SandboxState::Starting {
            self.store()?.detach_from_session(&row).await?;
            self.log.sandbox_state(SandboxState::None, None);
            return Ok(());
        }
        match row.state() {
            SandboxState::Starting => self.store()?.forget_sandbox(&row.name).await?,
            _ => {
                let kept = self.store()?.kept_changes(&self.session_id).await?.filter(|_| self.task.is_none());
                let removed = EventKind::SandboxRemoved { cause, kept_changes: kept.map(|kept| kept.count) };
                self.log.record(StoredEvent::new(removed)).await?
            }
        }
        self.log.sandbox_state(SandboxState::None, None);
        if let Some(pool) = self.deps.pools.pool_of(&row) {
            pool.destroy(&row.name).await;
        }
        Ok(())
    }
}
