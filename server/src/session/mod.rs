//! Sessions: what a user can do with one, and the parts below wired together.
//!
//! A session is in memory only while it works or is watched.

mod budget;
mod copy;
mod error;
mod feed;
mod files;
mod holding;
mod live;
mod log;
mod loose_ends;
mod masked;
mod notes;
mod operation;
mod reading;
mod sharing;
mod sweeper;
mod tasks;
mod turn;
mod undo;

use std::collections::BTreeMap;
use std::sync::Arc;

use glovebox_redact::Redactor;

pub use self::error::{Kind, SessionError};
use self::feed::Feed;
pub use self::files::LARGEST_ATTACHMENT;
use self::holding::Table;
use self::live::Live;
use self::log::Onlooker;
use self::operation::Operation;
pub use self::reading::Watch;
pub use self::tasks::Task;
use crate::auth::{Own, Owned, User};
use crate::cluster::Cluster;
use crate::config;
use crate::credentials::{Credentials, Standing};
use crate::event::{Event, direct_command};
use crate::metrics::Metrics;
use crate::model::Model;
use crate::store::{Blobs, Outputs, SessionRow, Store};
use crate::workspace::{Choice, Fleet, Project, Workspace};

const LONGEST_MESSAGE: usize = 256 << 10;
const LONGEST_TITLE: usize = 200;

type Result<T> = std::result::Result<T, SessionError>;

/// What all sessions share.
pub struct Services {
    pub store: Store,
    pub blobs: Blobs,
    pub fleet: Arc<Fleet>,
    pub cluster: Arc<Cluster>,
    pub credentials: Arc<Credentials>,
    pub metrics: Arc<Metrics>,
    pub models: BTreeMap<String, Arc<dyn Model>>,
    pub limits: config::Limits,
    pub retention: config::Retention,
}

impl Services {
    /// For all that a user writes.
    async fn redactor(&self, user_id: &str, project: &str) -> Result<Redactor> {
        let redactor = self.credentials.redactor(user_id, self.fleet.credentials_of(project)).await;
        Ok(redactor.map_err(crate::workspace::WorkspaceError::from)?)
    }

    fn outputs(&self, session_id: &str) -> Outputs {
        Outputs { store: self.store.clone(), blobs: self.blobs.clone(), session_id: session_id.to_owned() }
    }
}

/// A session to create.
pub struct Wish<'a> {
    pub project: Option<&'a str>,
    pub title: &'a str,
    pub model: &'a str,
    pub task: Task<'a>,
}

pub struct Sessions {
    services: Arc<Services>,
    /// The sessions that this server holds.
    lives: Table<Live>,
    feeds: Table<Feed>,
}

fn check_title(title: &str) -> Result<&str> {
    match title.chars().count() > LONGEST_TITLE || title.contains(char::is_control) {
        true => Err(SessionError::Invalid(format!("`title` must be one line of at most {LONGEST_TITLE} characters"))),
        false => Ok(title.trim()),
    }
}

impl Sessions {
    pub fn new(services: Services) -> Arc<Self> {
        Arc::new(Self { services: Arc::new(services), lives: Table::default(), feeds: Table::default() })
    }

    pub fn model_names(&self) -> Vec<String> {
        self.services.models.keys().cloned().collect()
    }

    fn check_model(&self, model: &str) -> Result<()> {
        let known = model.is_empty() || self.services.models.contains_key(model);
        known
            .then_some(())
            .ok_or_else(|| SessionError::Invalid(format!("`model` must be one of: {}", self.model_names().join(", "))))
    }

    /// The model holds from the next turn on. An empty title is replaced by the next message's start.
    pub async fn change(&self, owned: &Owned, title: Option<&str>, model: Option<&str>) -> Result<SessionRow> {
        let (store, id, title) = (&self.services.store, &owned.session().id, title.map(check_title).transpose()?);
        if let Some(model) = model {
            self.check_model(model)?;
            store.set_model(id, model).await?;
        }
        if let Some(title) = title {
            let redactor = self.services.redactor(owned.user().id(), &owned.session().project).await?;
            store.set_title(id, &redactor.text(title)).await?;
        }
        self.reread(id).await
    }

    pub async fn check_database(&self) -> Result<()> {
        Ok(self.services.store.ping().await?)
    }

    /// For reading alone, whichever server holds the session.
    fn look_at(&self, session: &SessionRow) -> Workspace {
        Workspace::new(self.services.fleet.clone(), Arc::new(Onlooker), session)
    }

    pub async fn create(&self, user: &User, wish: Wish<'_>) -> Result<SessionRow> {
        self.check_model(wish.model)?;
        self.insert(user, wish, "").await
    }

    /// With a `copying_server`, it stays hidden until the copy is whole.
    async fn insert(&self, user: &User, wish: Wish<'_>, copying_server: &str) -> Result<SessionRow> {
        let Wish { project, title, model, task } = wish;
        let (all, own) = (&self.services.fleet.projects, user.projects());
        let name = project.or(own.first().filter(|_| own.len() == 1).map(String::as_str)).or(config::default_name(all));
        let project = match name.and_then(|name| all.get(name)) {
            Some(project) if user.may_use(&project.name) => project,
            Some(project) => return Err(SessionError::NotInGroup(project.name.clone())),
            None => return Err(SessionError::Invalid(format!("`project` must be one of: {}", own.join(", ")))),
        };
        let task = task.name_in(&project.name, project.config.lifetime)?;
        project.refresh_soon();
        let title = match check_title(title)? {
            "" => String::new(),
            title => self.services.redactor(user.id(), &project.name).await?.text(title),
        };
        self.reread(
            &self.services.store.create_session(user.id(), &project.name, &title, model, task, copying_server).await?,
        )
        .await
    }

    async fn reread(&self, id: &str) -> Result<SessionRow> {
        self.services.store.session(id).await?.ok_or(SessionError::Deleted)
    }

    pub async fn allow(self: &Arc<Self>, owned: &Owned, approval_id: &str) -> Result<()> {
        self.operate(owned, Operation::Decide { approval_id: approval_id.to_owned(), allow: true }).await
    }

    pub async fn deny(self: &Arc<Self>, own: &Own, approval_id: &str) -> Result<()> {
        self.operate(own, Operation::Decide { approval_id: approval_id.to_owned(), allow: false }).await
    }

    pub fn project(&self, name: &str) -> Option<&Project> {
        self.services.fleet.projects.get(name).map(Arc::as_ref)
    }

    /// The project's credentials with the owner's standing, and its network list.
    pub async fn access(&self, owned: &Owned) -> Result<(Vec<(config::Credential, Standing)>, Vec<String>)> {
        let workspace = self.look_at(owned.session());
        let network = workspace.project()?.network().iter().map(ToString::to_string).collect();
        Ok((workspace.credentials().await?, network))
    }

    pub async fn allowed_connections(&self, owned: &Owned) -> Result<Vec<String>> {
        Ok(self.services.store.allowed_connections(&owned.session().id).await?)
    }

    /// Returns the stored message. With a key that was used before, that is the earlier one.
    pub async fn send(self: &Arc<Self>, owned: &Owned, text: String, key: Option<String>) -> Result<Event> {
        if direct_command(&text).unwrap_or(&text).trim().is_empty() {
            return Err(SessionError::Invalid("`text` is empty; write a message, or `!` and a command".into()));
        }
        if text.len() > LONGEST_MESSAGE {
            return Err(SessionError::TooLarge("a message", LONGEST_MESSAGE as u64));
        }

        self.operate(owned, Operation::Send { text, key }).await
    }

    async fn operate_and_reread(self: &Arc<Self>, own: &Own, operation: Operation) -> Result<SessionRow> {
        self.operate::<()>(own, operation).await?;
        self.reread(&own.session().id).await
    }

    pub async fn stop(self: &Arc<Self>, own: &Own, turn_id: Option<String>) -> Result<SessionRow> {
        self.operate_and_reread(own, Operation::Stop { turn_id }).await
    }

    pub async fn stop_job(self: &Arc<Self>, own: &Own, job_id: &str) -> Result<()> {
        self.operate(own, Operation::StopJob { job_id: job_id.to_owned() }).await
    }

    pub async fn archive(self: &Arc<Self>, own: &Own, changes: Option<Choice>) -> Result<SessionRow> {
        self.operate_and_reread(own, Operation::Archive { changes }).await
    }

    pub async fn revive(self: &Arc<Self>, owned: &Owned) -> Result<SessionRow> {
        self.operate_and_reread(owned, Operation::Revive).await
    }

    pub async fn delete(self: &Arc<Self>, own: &Own) -> Result<()> {
        self.operate(own, Operation::Delete).await
    }
}
