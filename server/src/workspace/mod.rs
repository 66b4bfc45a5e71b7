//! A session's sandbox: created at its first need, used through [`Open`], and removed.

mod approvals;
mod backends;
mod caution;
mod changes;
mod consent;
mod denial;
mod error;
mod files;
mod fit;
mod fleet;
mod gate;
mod history;
mod masking;
mod near_name;
mod notice;
mod open;
mod pipelines;
mod pool;
mod project;
mod renames;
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
pub use self::changes::Choice;
pub use self::consent::Asker;
pub use self::error::WorkspaceError;
pub use self::fit::check_fit;
pub use self::fleet::Fleet;
pub use self::gate::Origin;
pub use self::masking::MaskedFile;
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
const GRACE_AFTER_STOP: Duration = Duration::from_secs(5);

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
    /// Held while the changes are kept, so that older ones never replace newer.
    keeping: tokio::sync::Mutex<()>,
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

/// For work that should finish even after a stop, but must not keep the turn going on a sandbox that is frozen.
async fn despite_a_stop<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, WorkspaceError>>,
) -> Result<T, WorkspaceError> {
    tokio::select! {
        outcome = work => outcome,
        () = async { stop.cancelled().await; tokio::time::sleep(GRACE_AFTER_STOP).await } => Err(WorkspaceError::Stopped),
    }
}

fn admitted(admission: Admission, (per_user, total): (u32, u32)) -> Result<bool, WorkspaceError> {
    match admission {
        Admission::UserAtLimit => Err(WorkspaceError::UserAtLimit(per_user)),
        Admission::PoolAtLimit => Err(WorkspaceError::PoolAtLimit(total)),
        other => Ok(other == Admission::Admitted),
    }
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
            keeping: tokio::sync::Mutex::default(),
            approvals: Approvals::default(),
        }
    }

    pub fn project(&self) -> Result<&Arc<Project>, WorkspaceError> {
        self.fleet.projects.get(&self.project).ok_or_else(|| WorkspaceError::NoProject(self.project.clone()))
    }

    pub fn owner_and_project(&self) -> (&str, &str) {
        (&self.owner_id, &self.project)
    }

    /// This session's project, and those that no `groups` limit. Text from any other must not reach its watchers.
    pub fn projects_in_view(&self) -> Vec<&str> {
        let in_view =
            self.fleet.projects.values().filter(|other| other.name == self.project || other.config.groups.is_none());
        in_view.map(|project| project.name.as_str()).collect()
    }

    /// Masks the owner's tokens and the project's secrets.
    pub async fn redactor(&self) -> Result<Redactor, WorkspaceError> {
        Ok(self.fleet.credentials.redactor(&self.owner_id, self.fleet.credentials_of(&self.project)).await?)
    }

    async fn file_redactor(&self) -> Result<Redactor, WorkspaceError> {
        Ok(self.fleet.credentials.file_redactor(&self.owner_id, self.fleet.credentials_of(&self.project)).await?)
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
        let _changing = stop.run_until_cancelled(self.changing.lock()).await.ok_or(WorkspaceError::Stopped)?;
        for _ in 0..OPEN_ATTEMPTS {
            self.wait_for_task(stop).await?;
            let (row, is_new) = match self.row().await? {
                Some(row) => (row, false),
                None => match self.create(stop).await? {
                    Some(row) => (row, true),
                    None => continue,
                },
            };
            if let Some(pool) = self.fleet.pool_of(&row).filter(|_| row.state() == SandboxState::Cold) {
                admitted(self.fleet.store.wake_sandbox(&row, pool.limits()).await?, pool.limits())?;
            }
            match stop.run_until_cancelled(self.attach(row)).await.ok_or(WorkspaceError::Stopped)? {
                Err(error) if error.is_sandbox_gone() && !is_new => self.give_up(stop).await?,
                other => return other,
            }
        }
        Err(WorkspaceError::TaskBusy)
    }

    /// It may still exist, on a backend that its project has left.
    async fn give_up(&self, stop: &CancellationToken) -> Result<(), WorkspaceError> {
        if self.task.is_none() {
            stop.run_until_cancelled(self.keep_changes(Some(Choice::Keep))).await.ok_or(WorkspaceError::Stopped)??;
        }
        self.remove_locked(Removal::Lost).await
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
        let pool = &project.pool;
        // Clears a start that was cut short.
        despite_a_stop(stop, self.remove_locked(Removal::Lost)).await?;
        let name = pool.new_name();
        if !admitted(store.admit_sandbox(&name, &self.session_id, &pool.name, pool.limits()).await?, pool.limits())? {
            return Ok(None);
        }
        self.sink.sandbox_state(SandboxState::Starting, None);
        match stop.run_until_cancelled(self.provision(project, name)).await.unwrap_or(Err(WorkspaceError::Stopped)) {
            Ok(created) => self.sink.record(Entry::new(created)).await?,
            Err(error) => return despite_a_stop(stop, self.remove_locked(Removal::Lost)).await.and(Err(error)),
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
        // Before the sandbox counts as made, so that a crash cannot leave it with half of them.
        let restored = match self.fleet.store.kept_changes(&self.session_id).await?.filter(|_| self.task.is_none()) {
            Some(kept) => {
                let row = self.fleet.store.sandbox_of(&self.session_id).await?.ok_or(sandbox_client::Error::Gone)?;
                Some(Open::new(self, row)?.restore_changes(kept).await?)
            }
            None => None,
        };
        Ok(Body::SandboxCreated {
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

    /// Stores what must outlive the sandbox. If it fails, the sandbox has the only copy, and must stay.
    pub async fn prepare_removal(&self, choice: Option<Choice>) -> Result<(), WorkspaceError> {
        if choice != Some(Choice::Discard) && self.task.is_none() {
            return self.keep_changes(choice).await.map(drop);
        }
        if let Some(sandbox) = self.open_for_keeping().await? {
            match sandbox.if_it_answers(sandbox.save_out(|_| true)).await {
                Err(error @ (WorkspaceError::Blob(_) | WorkspaceError::Store(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!(session_id = self.session_id, "/workspace/out stays as last stored: {error}")
                }
                Ok(_) => {}
            }
        }
        Ok(self.fleet.store.replace_kept_changes(&self.session_id, None).await?)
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
            _ => {
                let kept = self.fleet.store.kept_changes(&self.session_id).await?.filter(|_| self.task.is_none());
                self.sink
                    .record(Entry::new(Body::SandboxRemoved { cause, kept_changes: kept.map(|kept| kept.count) }))
                    .await?
            }
        }
        self.sink.sandbox_state(SandboxState::None, None);
        if let Some(pool) = self.fleet.pool_of(&row) {
            pool.destroy(&row.name).await;
        }
        Ok(())
    }
}
