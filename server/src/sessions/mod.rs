//! Sessions: their life, their log, and what a user can do with one.
//!
//! A session is in memory only while it works or is watched, and for a minute after a turn.

mod active;
mod budget;
mod cases;
mod commands;
mod copy;
mod deps;
mod error;
mod expiry;
mod files;
mod housekeeping;
mod loaded;
mod log;
mod permissions;
mod reading;
mod redacting_log;
mod routing;
mod sharing;
mod subscribers;
mod tasks;
mod turn;
mod unattended;
mod undo;
mod unfinished;

use std::sync::Arc;

use sandbox_protocol::Changes;

pub use self::commands::NewMessage;
use self::commands::{Reply, SessionCommand};
pub use self::deps::{Models, SessionDeps};
pub use self::error::{Kind, SessionError};
use self::files::Files;
pub use self::files::LARGEST_ATTACHMENT;
pub use self::housekeeping::Housekeeping;
pub use self::loaded::LoadedSessions;
use self::reading::Reader;
pub use self::reading::Watch;
use self::routing::Router;
pub use self::tasks::Task;
use crate::auth::{Audience, OwnSession, ReadableSession, SecondApproval, User, WritableSession};
use crate::config::{self, is_file_name};
use crate::credentials::CredentialStatus;
use crate::event::{Event, Mark, Share, direct_command};
use crate::gate::Answer;
use crate::id::{ApprovalId, CallId, Id, JobId, ServerId, ShareId, TurnId};
use crate::projects::Project;
use crate::sandbox::ChangesChoice;
use crate::store::{AuditEntry, LONGEST_NOTES, NewSessionRow, SessionRow, TaskKey, TaskRow, Thread};

const LONGEST_MESSAGE: usize = 256 << 10;
const LONGEST_TITLE: usize = 200;

type Result<T> = std::result::Result<T, SessionError>;

/// A session to create.
pub struct NewSession<'a> {
    pub project: Option<&'a str>,
    pub title: &'a str,
    pub model: &'a str,
    pub task: Task<'a>,
    /// The Slack thread in which it was asked for.
    pub thread: Option<&'a Thread>,
}

pub struct Sessions {
    deps: Arc<SessionDeps>,
    pub router: Arc<Router>,
    pub reader: Reader,
    pub files: Files,
}

fn check_title(title: &str) -> Result<&str> {
    match title.chars().count() > LONGEST_TITLE || title.contains(char::is_control) {
        true => Err(SessionError::Invalid(format!("`title` must be one line of at most {LONGEST_TITLE} characters"))),
        false => Ok(title.trim()),
    }
}

pub fn check_message(text: &str) -> Result<()> {
    if direct_command(text).unwrap_or(text).trim().is_empty() {
        return Err(SessionError::Invalid("`text` is empty; write a message, or `!` and a command".into()));
    }
    if text.len() > LONGEST_MESSAGE {
        return Err(SessionError::TooLarge("a message", LONGEST_MESSAGE as u64));
    }
    Ok(())
}

impl Sessions {
    pub fn new(deps: SessionDeps) -> Self {
        let deps = Arc::new(deps);
        let router = Router::new(deps.clone());
        let reader = Reader { deps: deps.clone(), router: router.clone() };
        Self { reader, files: Files { deps: deps.clone(), router: router.clone() }, deps, router }
    }

    pub fn model_names(&self) -> Vec<String> {
        self.deps.models.get().keys().cloned().collect()
    }

    fn check_model(&self, model: &str) -> Result<()> {
        let known = model.is_empty() || self.deps.models.get().contains_key(model);
        known
            .then_some(())
            .ok_or_else(|| SessionError::Invalid(format!("`model` must be one of: {}", self.model_names().join(", "))))
    }

    /// The model holds from the next turn on. An empty title is replaced by the next message's start.
    pub async fn change(
        &self,
        writable: &WritableSession,
        title: Option<&str>,
        model: Option<&str>,
    ) -> Result<SessionRow> {
        let store = &self.deps.store;
        let id = &writable.session().id;
        let title = title.map(check_title).transpose()?;
        if let Some(model) = model {
            self.check_model(model)?;
            store.set_model(id, model).await?;
        }
        if let Some(title) = title {
            let redactor = self.deps.redactor(&writable.user().principal(), &writable.session().project).await?;
            store.set_title(id, &redactor.text(title)).await?;
        }
        self.deps.session(id).await
    }

    pub async fn check_database(&self) -> Result<()> {
        Ok(self.deps.store.ping().await?)
    }

    pub async fn create(&self, user: &User, new: NewSession<'_>) -> Result<SessionRow> {
        self.check_model(new.model)?;
        self.insert(user, new, None).await
    }

    /// With a `copying_server`, it stays hidden until the copy is whole.
    async fn insert(&self, user: &User, new: NewSession<'_>, copying_server: Option<&ServerId>) -> Result<SessionRow> {
        let NewSession { project, title, model, task, thread } = new;
        let projects = self.deps.sandboxes.projects.get();
        let all = &projects.by_name;
        let own = user.projects();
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
            title => self.deps.redactor(&user.principal(), &project.name).await?.text(title),
        };
        let owner = &user.principal();
        let project = &project.name;
        let title = &title;
        let id = self
            .deps
            .store
            .create_session(&NewSessionRow { owner, project, title, model, task, copying_server, thread })
            .await?;
        self.deps.session(&id).await
    }

    pub async fn allow(&self, writable: &WritableSession, approval_id: ApprovalId, for_turn: bool) -> Result<()> {
        let answer = Answer { allow: true, reason: None, for_turn };
        self.router.perform(writable, SessionCommand::Decide { approval_id, answer }).await.map(drop)
    }

    pub async fn deny(&self, own: &OwnSession, approval_id: ApprovalId, reason: Option<String>) -> Result<()> {
        let answer = Answer { allow: false, reason, for_turn: false };
        self.router.perform(own, SessionCommand::Decide { approval_id, answer }).await.map(drop)
    }

    pub async fn decide_as_second(&self, approval: &SecondApproval, answer: Answer) -> Result<()> {
        let command = SessionCommand::Decide { approval_id: approval.approval_id().clone(), answer };
        self.router.perform_as(approval.user().requester(), approval.session_id(), command).await.map(drop)
    }

    pub fn project(&self, name: &str) -> Option<Arc<Project>> {
        self.deps.sandboxes.projects.get().by_name.get(name).cloned()
    }

    /// The project's credentials with whether the owner has each, and its network list.
    pub async fn access(
        &self,
        writable: &WritableSession,
    ) -> Result<(Vec<(config::Credential, CredentialStatus)>, Vec<String>)> {
        let view = self.deps.view(writable.session());
        let project = view.project()?;
        let network = project.network(project.config_for(&view.owner)).iter().map(ToString::to_string).collect();
        Ok((view.credentials().await?, network))
    }

    pub async fn allowed_connections(&self, writable: &WritableSession) -> Result<Vec<String>> {
        Ok(self.deps.store.allowed_connections(&writable.session().id).await?)
    }

    /// Returns the stored message. With a key that was used before, that is the earlier one.
    pub async fn send(&self, writable: &WritableSession, message: NewMessage) -> Result<Event> {
        check_message(&message.text)?;
        self.router.perform(writable, SessionCommand::Send(message)).await?.into_event()
    }

    /// `cause` is the true one, if the person knows it.
    pub async fn mark(
        &self,
        writable: &WritableSession,
        report_seq: i64,
        right: bool,
        cause: Option<String>,
    ) -> Result<Event> {
        self.router
            .perform(writable, SessionCommand::Mark(Mark { report_seq, right, cause, model: String::new() }))
            .await?
            .into_event()
    }

    /// Makes the sandbox now, and not at the first need for it.
    pub async fn open_sandbox(&self, writable: &WritableSession) -> Result<()> {
        self.router.perform(writable, SessionCommand::OpenSandbox).await.map(drop)
    }

    async fn perform_and_reread(&self, own: &OwnSession, command: SessionCommand) -> Result<SessionRow> {
        self.router.perform(own, command).await?;
        self.deps.session(&own.session().id).await
    }

    pub async fn stop(&self, own: &OwnSession, turn_id: Option<TurnId>) -> Result<SessionRow> {
        self.perform_and_reread(own, SessionCommand::Stop { turn_id }).await
    }

    pub async fn stop_job(&self, own: &OwnSession, job_id: &JobId) -> Result<()> {
        self.router.perform(own, SessionCommand::StopJob { job_id: job_id.to_owned() }).await.map(drop)
    }

    pub async fn archive(&self, own: &OwnSession, changes: Option<ChangesChoice>) -> Result<SessionRow> {
        self.perform_and_reread(own, SessionCommand::Archive { changes }).await
    }

    pub async fn revive(&self, writable: &WritableSession) -> Result<SessionRow> {
        self.perform_and_reread(writable, SessionCommand::Revive).await
    }

    pub async fn delete(&self, own: &OwnSession) -> Result<()> {
        self.router.perform(own, SessionCommand::Delete).await.map(drop)
    }

    pub async fn notes(&self, user: &User, project: &str) -> Result<String> {
        Ok(self.deps.store.notes(&user.principal(), project).await?)
    }

    pub async fn set_notes(&self, user: &User, project: &str, notes: &str) -> Result<()> {
        if !user.may_use(project) {
            return Err(SessionError::Invalid(format!("the project must be one of: {}", user.projects().join(", "))));
        }
        let notes = self.deps.redactor(&user.principal(), project).await?.text(notes);
        let fitted = self.deps.store.write_notes(&user.principal(), project, &notes, true).await?;
        fitted
            .then_some(())
            .ok_or_else(|| SessionError::Invalid(format!("notes have fewer than {LONGEST_NOTES} characters")))
    }

    pub async fn tasks(&self, user: &User) -> Result<Vec<TaskRow>> {
        Ok(self.deps.store.tasks(&user.principal()).await?)
    }

    pub async fn destroy_task(&self, user: &User, project: &str, name: &str) -> Result<()> {
        let key = TaskKey { owner: &user.principal(), project, name };
        if !(is_file_name(project) && is_file_name(name) && self.deps.sandboxes.destroy_task(key).await?) {
            return Err(SessionError::NoSuch("task"));
        }
        Ok(self.deps.store.audit(&user.actor(), None, AuditEntry::TaskDestroyed { project, task: name }).await?)
    }

    pub async fn shares(&self, own: &OwnSession) -> Result<Vec<Share>> {
        Ok(self.deps.store.shares(&own.session().id).await?)
    }

    /// Sharing again with the same audience changes nothing.
    pub async fn share(&self, writable: &WritableSession, audience: &Audience) -> Result<Share> {
        let name = audience.name().to_owned();
        let share = Share { share_id: ShareId::random(), audience: audience.key().to_owned(), name };
        match self.router.perform(writable, SessionCommand::Share(share)).await? {
            Reply::Share(share) => Ok(share),
            _ => Err(SessionError::WrongReply),
        }
    }

    /// Sends a report or an answer to the session's thread.
    pub async fn post(&self, writable: &WritableSession, seq: i64) -> Result<Event> {
        self.router.perform(writable, SessionCommand::Post { seq }).await?.into_event()
    }

    pub async fn unshare(&self, own: &OwnSession, share_id: ShareId) -> Result<()> {
        self.router.perform(own, SessionCommand::Unshare { share_id }).await.map(drop)
    }

    /// The ids of the calls and undos that can be undone now.
    pub async fn undoable(&self, writable: &WritableSession) -> Result<Vec<CallId>> {
        Ok(self.deps.view(writable.session()).undoable_steps().await?.into_iter().map(|step| step.call_id).collect())
    }

    /// What an undo to before that call would take back, if the backend can tell.
    pub async fn preview_undo(&self, writable: &WritableSession, call_id: &CallId) -> Result<Option<Changes>> {
        let view = self.deps.view(writable.session());
        let step = view.undoable_steps().await?.into_iter().find(|step| step.call_id == *call_id);
        Ok(view.changes_since(&step.ok_or(SessionError::NotUndoable)?).await?)
    }

    pub async fn undo(&self, writable: &WritableSession, call_id: CallId) -> Result<Event> {
        self.router.perform(writable, SessionCommand::Undo { call_id }).await?.into_event()
    }

    pub async fn copy(
        self: &Arc<Self>,
        original: &ReadableSession,
        changes: Option<ChangesChoice>,
    ) -> Result<SessionRow> {
        let sessions = self.clone();
        let original = original.clone();
        // In a task, so that a client that hangs up cannot leave it half done.
        let task = tokio::spawn(async move {
            let from = original.session();
            let new = NewSession {
                project: Some(&from.project),
                title: &from.title,
                model: &from.model,
                task: Task::None,
                thread: None,
            };
            let copy = sessions.insert(original.user(), new, Some(&sessions.deps.cluster.id())).await?;
            copy::fill_or_remove(&sessions.router, &copy.id, &original, changes).await?;
            sessions.deps.session(&copy.id).await
        });
        task.await?
    }
}
