//! What any server may read of a session's sandbox, also while another holds the session.

use std::path::PathBuf;
use std::sync::Arc;

use glovebox_redact::Redactor;

use super::{Result, SandboxError};
use crate::auth::Auth;
use crate::config::{Config, Credential};
use crate::credentials::{CredentialStatus, Credentials};
use crate::current::Current;
use crate::event::SandboxState;
use crate::id::SessionId;
use crate::pools::{Pool, Pools};
use crate::principal::{Actor, Principal};
use crate::projects::{Project, Projects};
use crate::store::{Blobs, SandboxRow, SessionRow, Store};

/// What the sandboxes of all sessions share.
pub struct SandboxDeps {
    pub pools: Pools,
    pub config: Current<Config>,
    pub projects: Current<Projects>,
    pub store: Store,
    pub blobs: Blobs,
    pub credentials: Arc<Credentials>,
    pub auth: Arc<Auth>,
    /// For nameless files that are too large for memory.
    pub scratch: PathBuf,
}

pub struct SandboxView {
    pub(super) deps: Arc<SandboxDeps>,
    pub session_id: SessionId,
    /// Commands only ever run as this principal.
    pub owner: Principal,
    pub(super) actor: Actor,
    pub(super) owner_email: Option<String>,
    pub project_name: String,
    /// The name of the persistent sandbox that it shares with the owner's other sessions.
    pub(super) task: Option<String>,
}

impl SandboxView {
    pub fn new(deps: Arc<SandboxDeps>, session: &SessionRow) -> Self {
        let task = session.task().map(str::to_owned);
        let SessionRow { id: session_id, owner, project: project_name, .. } = session.clone();
        let actor = Actor::person(owner.id(), &session.owner_name());
        let owner_email = session.owner_email();
        Self { actor, owner_email, deps, session_id, owner, project_name, task }
    }

    /// As it is configured now.
    pub fn project(&self) -> Result<Arc<Project>> {
        let project = self.deps.projects.get().by_name.get(&self.project_name).cloned();
        project.ok_or_else(|| SandboxError::NoProject(self.project_name.clone()))
    }

    /// This session's project, and those that no `groups` limit. Text from any other must not reach its watchers.
    pub fn projects_in_view(&self) -> Vec<String> {
        let config = self.deps.config.get();
        let in_view =
            config.projects.iter().filter(|(name, other)| **name == self.project_name || other.groups.is_none());
        in_view.map(|(name, _)| name.clone()).collect()
    }

    /// Masks the owner's tokens and the project's secrets.
    pub async fn redactor(&self) -> Result<Redactor> {
        let projects = self.deps.projects.get();
        Ok(self.deps.credentials.redactor(&self.owner, projects.credentials_of(&self.project_name)).await?)
    }

    pub(super) async fn file_redactor(&self) -> Result<Redactor> {
        let projects = self.deps.projects.get();
        Ok(self.deps.credentials.file_redactor(&self.owner, projects.credentials_of(&self.project_name)).await?)
    }

    /// Each of the project's credentials, and whether the owner has it.
    pub async fn credentials(&self) -> Result<Vec<(Credential, CredentialStatus)>> {
        let mut all = Vec::new();
        for credential in &self.project()?.config.credentials {
            all.push((credential.clone(), self.deps.credentials.status(&self.owner, credential).await?));
        }
        Ok(all)
    }

    pub(super) async fn row(&self) -> Result<Option<SandboxRow>> {
        let row = self.deps.store.sandbox_of(&self.session_id).await?;
        Ok(row.filter(|row| row.state() != SandboxState::Starting))
    }

    /// A project may have moved to another pool, against which alone its settings were checked. So an older sandbox
    /// serves only if its backend can do the same. Otherwise a session's is given up, and a task's kept for later.
    pub(super) fn pool_of(&self, row: &SandboxRow) -> Result<&Arc<Pool>> {
        let fits = |pool: &Pool| {
            self.project().map_or(true, |project| project.capabilities().are_like(pool.backend.capabilities()))
        };
        let left_behind = || SandboxError::TaskLeftBehind(row.pool.clone());
        match self.deps.pools.pool_of(row) {
            Some(pool) if fits(pool) => Ok(pool),
            Some(_) if self.task.is_some() => Err(left_behind()),
            None if self.may_be_left_behind(row) => Err(left_behind()),
            _ => Err(sandbox_client::Error::Gone.into()),
        }
    }

    /// A task's sandbox that is missed may still be where its table used to point, and so is not given up.
    pub(super) fn may_be_left_behind(&self, row: &SandboxRow) -> bool {
        self.task.is_some() && self.deps.pools.has_moved_since(&row.pool, &row.name)
    }
}
