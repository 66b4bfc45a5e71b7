//! A session's sandbox: created at its first need, used through [`Open`], and removed.

mod approvals;
mod backends;
mod caution;
mod consent;
mod denial;
mod error;
mod files;
mod fit;
mod fleet;
mod history;
mod judge;
mod near_name;
mod notice;
mod open;
mod pipelines;
mod pool;
mod project;
mod reads;
mod saved;
mod steps;
mod system;
mod tasks;
mod text;
mod tree;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use glovebox_redact::Redactor;
use tokio_util::sync::CancellationToken;

use self::approvals::Approvals;
pub use self::backends::connect;
pub use self::consent::Asker;
pub use self::error::WorkspaceError;
pub use self::fit::check_fit;
pub use self::fleet::Fleet;
pub use self::judge::Origin;
pub use self::notice::explain;
pub use self::open::{Open, Ran, with_deadline};
pub use self::pool::Pool;
pub use self::project::{Program, Project, Runbook, Runbooks};
pub use self::steps::Effect;
pub use self::system::{HostOptions, become_helper_if_asked, serve_host};
pub use self::text::TextStream;
pub use self::tree::{EntryKind, Tree, TreeEntry};
use crate::config::Credential;
use crate::credentials::Standing;
use crate::event::{Body, Entry, Removal, SandboxState, Sink};
use crate::store::{Admission, SandboxRow, SessionRow};

pub const ATTACHMENTS_FOLDER: &str = "/workspace/attachments";
pub const OUT_FOLDER: &str = "/workspace/out";
const LONGEST_ENDING: Duration = Duration::from_secs(10);
const OPEN_ATTEMPTS: usize = 5;
const LONGEST_LAST_SAVE: Duration = Duration::from_secs(600);

pub struct Workspace {
    fleet: Arc<Fleet>,
    sink: Arc<dyn Sink>,
    session_id: String,
    /// Commands only ever run as this user.
    owner_id: String,
    project: String,
    /// The name of the persistent sandbox that it shares with the owner's other sessions.
    task: Option<String>,
    /// Held while the sandbox is created or removed, so that racing calls get the same one.
    changing: tokio::sync::Mutex<()>,
    users: AtomicUsize,
    /// Held while `/workspace/out` is stored. It holds the files whose failure has been reported.
    saving: tokio::sync::Mutex<HashSet<String>>,
    pub approvals: Approvals,
}

/// Gives up on `work` at a deadline, or when the user stops the turn.
pub async fn within<T>(
    limit: Duration,
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, WorkspaceError>>,
) -> Result<T, WorkspaceError> {
    let outcome = stop.run_until_cancelled(tokio::time::timeout(limit, work)).await;
    outcome.ok_or(WorkspaceError::Stopped)?.map_err(|_| WorkspaceError::TimedOut(limit))?
}

impl Workspace {
    pub fn new(fleet: Arc<Fleet>, sink: Arc<dyn Sink>, session: &SessionRow) -> Self {
        Self {
            fleet,
            sink,
            session_id: session.id.clone(),
            owner_id: session.owner_id.clone(),
            project: session.project.clone(),
            task: session.task().map(str::to_owned),
            changing: tokio::sync::Mutex::default(),
            users: AtomicUsize::new(0),
            saving: tokio::sync::Mutex::default(),
            approvals: Approvals::default(),
        }
    }

    pub fn project(&self) -> Result<&Arc<Project>, WorkspaceError> {
        self.fleet.projects.get(&self.project).ok_or_else(|| WorkspaceError::NoProject(self.project.clone()))
    }

    /// Masks all that the owner's commands have been given.
    pub async fn redactor(&self) -> Result<Redactor, WorkspaceError> {
        Ok(self.fleet.credentials.redactor(&self.owner_id, &self.project()?.config.credentials).await?)
    }

    /// Each of the project's credentials, and whether the owner has it.
    pub async fn credentials(&self) -> Result<Vec<(Credential, Standing)>, WorkspaceError> {
        let mut all = Vec::new();
        for credential in &self.project()?.config.credentials {
            all.push((credential.clone(), self.fleet.credentials.standing(&self.owner_id, credential).await?));
        }
        Ok(all)
    }

    pub fn is_in_use(&self) -> bool {
        self.users.load(Ordering::Relaxed) > 0
    }

    /// Creates the sandbox if there is none.
    pub async fn open(&self, stop: &CancellationToken) -> Result<Open<'_>, WorkspaceError> {
        let _changing = self.changing.lock().await;
        for _ in 0..OPEN_ATTEMPTS {
            self.wait_for_task(stop).await?;
            let (row, is_new) = match self.row().await? {
                Some(row) => (row, false),
                None => match self.create(stop).await? {
                    Some(row) => (row, true),
                    None => continue,
                },
            };
            match stop.run_until_cancelled(self.attach(row)).await.ok_or(WorkspaceError::Stopped)? {
                Err(error) if error.is_sandbox_gone() && !is_new => self.remove_locked(Removal::Lost).await?,
                other => return other,
            }
        }
        Err(WorkspaceError::TaskBusy)
    }

    /// The sandbox as it is, for work on its checkpoints.
    pub async fn open_existing(&self) -> Result<Option<Open<'_>>, WorkspaceError> {
        self.row().await?.map(|row| Open::new(self, row)).transpose()
    }

    async fn row(&self) -> Result<Option<SandboxRow>, WorkspaceError> {
        let row = self.fleet.store.sandbox_of(&self.session_id).await?;
        Ok(row.filter(|row| row.state() != SandboxState::Starting))
    }

    /// A project may have moved to another pool, against which alone its settings were checked. So an older sandbox
    /// serves only if its backend can do the same. Otherwise a session's is given up, and a task's kept for later.
    fn pool_of(&self, row: &SandboxRow) -> Result<&Arc<Pool>, WorkspaceError> {
        let fits =
            |pool: &Pool| self.project().map_or(true, |project| project.can().are_like(pool.backend.capabilities()));
        let left_behind = || WorkspaceError::TaskLeftBehind(row.pool.clone());
        match self.fleet.pool_of(row) {
            Some(pool) if fits(pool) => Ok(pool),
            Some(_) if self.task.is_some() => Err(left_behind()),
            None if self.may_be_left_behind(row) => Err(left_behind()),
            _ => Err(sandbox_client::Error::Gone.into()),
        }
    }

    /// A task's sandbox that is missed may still be where its table used to point, and so is not given up.
    fn may_be_left_behind(&self, row: &SandboxRow) -> bool {
        self.task.is_some() && self.fleet.has_moved_since(&row.pool, &row.name)
    }

    async fn attach(&self, row: SandboxRow) -> Result<Open<'_>, WorkspaceError> {
        let open = Open::new(self, row)?;
        // A new address may well lead to the same place.
        if self.may_be_left_behind(&open.row) && !open.pool.holds(&open.row.name).await? {
            return Err(WorkspaceError::TaskLeftBehind(open.row.pool.clone()));
        }
        open.bring_up_to_date().await?;
        Ok(open)
    }

    /// `None` if another session has just begun to create the sandbox of this one's task.
    async fn create(&self, stop: &CancellationToken) -> Result<Option<SandboxRow>, WorkspaceError> {
        let (project, store) = (self.project()?, &self.fleet.store);
        let (pool, limits) = (&project.pool, (project.pool.config.max_per_user, project.pool.config.max_total));
        // Clears a start that was cut short.
        self.remove_locked(Removal::Lost).await?;
        let name = pool.new_name();
        match store.admit_sandbox(&name, &self.session_id, &pool.name, limits).await? {
            Admission::Admitted => self.sink.sandbox_state(SandboxState::Starting, None),
            Admission::TaskHasOne => return Ok(None),
            Admission::UserAtLimit => return Err(WorkspaceError::UserAtLimit(limits.0)),
            Admission::PoolAtLimit => return Err(WorkspaceError::PoolAtLimit(limits.1)),
        }
        match stop.run_until_cancelled(self.provision(project, name)).await.unwrap_or(Err(WorkspaceError::Stopped)) {
            Ok(created) => self.sink.record(Entry::new(created)).await?,
            Err(error) => return self.remove_locked(Removal::Lost).await.and(Err(error)),
        }
        Ok(Some(self.row().await?.ok_or(sandbox_client::Error::Gone)?))
    }

    async fn provision(&self, project: &Arc<Project>, name: String) -> Result<Body, WorkspaceError> {
        let progress = |text: &str| self.sink.sandbox_state(SandboxState::Starting, Some(text.to_owned()));
        let attempt = async || -> Result<_, WorkspaceError> {
            let version = project.latest_version(&progress).await?;
            Ok((project.pool.create(&project.spec(&name, version.layer())).await?, version))
        };
        let (sandbox, version) = match attempt().await {
            // The host has lost the layer, or a server that had moved on has removed it.
            Err(WorkspaceError::Sandbox(sandbox_client::Error::Refused { status: 400, .. })) => {
                project.doubt_version();
                attempt().await?
            }
            other => other?,
        };
        project.furnish(&*sandbox, &version, &progress).await?;
        Ok(Body::SandboxCreated {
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
            self.sink.check_hold()?;
            Ok(open.sandbox.end_commands().await?)
        };
        if let Err(error) = within(LONGEST_ENDING, &CancellationToken::new(), ended).await {
            tracing::warn!(session_id = self.session_id, "the last holder's commands may still run: {error}");
        }
    }

    /// Destroys the sandbox, if there is one, and tells the user and the model. A task's is only let go, unless it is lost.
    pub async fn remove(&self, cause: Removal) -> Result<(), WorkspaceError> {
        let _changing = self.changing.lock().await;
        self.remove_locked(cause).await
    }

    /// Removes a sandbox that still works, once `/workspace/out` is stored.
    pub async fn retire(&self, cause: Removal) -> Result<(), WorkspaceError> {
        let _changing = self.changing.lock().await;
        if let Ok(Some(sandbox)) = self.open_existing().await {
            match within(LONGEST_LAST_SAVE, &CancellationToken::new(), sandbox.save_out(|_| true)).await {
                // The sandbox keeps the only copy until storage is back.
                Err(error @ (WorkspaceError::Blob(_) | WorkspaceError::Store(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!(session_id = self.session_id, "/workspace/out stays as last stored: {error}")
                }
                Ok(()) => {}
            }
        }
        self.remove_locked(cause).await
    }

    async fn remove_locked(&self, cause: Removal) -> Result<(), WorkspaceError> {
        let Some(row) = self.fleet.store.sandbox_of(&self.session_id).await? else { return Ok(()) };
        self.sink.check_hold()?;
        let is_lost = cause == Removal::Lost && !self.may_be_left_behind(&row);
        if self.task.is_some() && !is_lost && row.state() != SandboxState::Starting {
            self.fleet.store.park_sandbox(&row).await?;
            self.sink.sandbox_state(SandboxState::None, None);
            return Ok(());
        }
        match row.state() {
            SandboxState::Starting => self.fleet.store.forget_sandbox(&row.name).await?,
            _ => self.sink.record(Entry::new(Body::SandboxRemoved { cause })).await?,
        }
        self.sink.sandbox_state(SandboxState::None, None);
        if let Some(pool) = self.fleet.pool_of(&row) {
            pool.destroy(&row.name).await;
        }
        Ok(())
    }
}
