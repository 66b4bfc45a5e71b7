//! Sessions: what a user can do with one, and the parts below wired together.
//!
//! A session is in memory only while it works or is watched. Each operation runs in a task of its
//! own, so a client that hangs up cannot leave one half done.

mod budget;
mod copy;
mod error;
mod files;
mod live;
mod log;
mod loose_ends;
mod masked;
mod notes;
mod reading;
mod sharing;
mod sweeper;
mod turn;
mod undo;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

pub use self::error::SessionError;
pub use self::files::LARGEST_ATTACHMENT;
use self::live::Live;
pub use self::reading::Watch;
use crate::auth::{Owned, User};
use crate::config;
use crate::credentials::Standing;
use crate::event::{Body, Entry, Event, Removal, direct_command};
use crate::model::Model;
use crate::store::{Blobs, SessionRow, Store};
use crate::sync::lock;
use crate::workspace::Fleet;

const LONGEST_MESSAGE: usize = 256 << 10;
const LONGEST_TITLE: usize = 200;

type Result<T> = std::result::Result<T, SessionError>;

/// What all sessions share.
pub struct Services {
    pub store: Store,
    pub blobs: Blobs,
    pub fleet: Arc<Fleet>,
    pub models: BTreeMap<String, Arc<dyn Model>>,
    pub limits: config::Limits,
    pub retention: config::Retention,
}

pub struct Sessions {
    services: Arc<Services>,
    live: Mutex<HashMap<String, Weak<Live>>>,
}

/// Someone who has left a project's groups can still read, stop and remove their sessions in it.
fn check_project(owned: &Owned) -> Result<()> {
    let project = &owned.session().project;
    if owned.user().is_shut_out_of(project) { Err(SessionError::NotInGroup(project.clone())) } else { Ok(()) }
}

fn check_title(title: &str) -> Result<&str> {
    match title.chars().count() > LONGEST_TITLE || title.contains(char::is_control) {
        true => Err(SessionError::Invalid(format!("`title` must be one line of at most {LONGEST_TITLE} characters"))),
        false => Ok(title.trim()),
    }
}

impl Sessions {
    pub fn new(services: Services) -> Arc<Self> {
        Arc::new(Self { services: Arc::new(services), live: Mutex::default() })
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
            store.set_title(id, title).await?;
        }
        self.reread(id).await
    }

    pub async fn check_database(&self) -> Result<()> {
        Ok(self.services.store.ping().await?)
    }

    fn table(&self) -> MutexGuard<'_, HashMap<String, Weak<Live>>> {
        lock(&self.live)
    }

    fn in_memory(&self, session: &SessionRow) -> Option<Arc<Live>> {
        self.table().get(&session.id).and_then(Weak::upgrade)
    }

    fn live(&self, session: &SessionRow) -> Arc<Live> {
        let mut table = self.table();
        table.get(&session.id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let live = Live::new(session, self.services.clone());
            table.insert(session.id.clone(), Arc::downgrade(&live));
            live
        })
    }

    /// Runs `operation` to its end, alone among the session's operations, on the session as it then is.
    async fn operate<T, F>(
        &self,
        session: &SessionRow,
        operation: impl FnOnce(Arc<Live>, SessionRow) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (live, store, id) = (self.live(session), self.services.store.clone(), session.id.clone());
        let task = tokio::spawn(async move {
            let _alone = live.operating.lock().await;
            let session = store.session(&id).await?.ok_or(SessionError::Deleted)?;
            operation(live.clone(), session).await
        });
        task.await?
    }

    pub async fn create(&self, user: &User, project: Option<&str>, title: &str, model: &str) -> Result<SessionRow> {
        self.check_model(model)?;
        let (all, own) = (&self.services.fleet.projects, user.projects());
        let name = project.or(own.first().filter(|_| own.len() == 1).map(String::as_str)).or(config::default_name(all));
        let project = match name.and_then(|name| all.get(name)) {
            Some(project) if user.may_use(&project.name) => project,
            Some(project) => return Err(SessionError::NotInGroup(project.name.clone())),
            None => return Err(SessionError::Invalid(format!("`project` must be one of: {}", own.join(", ")))),
        };
        project.refresh_soon();
        self.reread(&self.services.store.create_session(user.id(), &project.name, check_title(title)?, model).await?)
            .await
    }

    async fn reread(&self, id: &str) -> Result<SessionRow> {
        self.services.store.session(id).await?.ok_or(SessionError::Deleted)
    }

    pub async fn decide(&self, owned: &Owned, approval_id: &str, allow: bool) -> Result<()> {
        if allow {
            check_project(owned)?;
        }
        let open = self.live(owned.session()).workspace.approvals.decide(approval_id, allow, owned.user().name()).await;
        open.then_some(()).ok_or(SessionError::NotAwaited)
    }

    /// The project's credentials with the owner's standing, and its network list.
    pub async fn access(&self, owned: &Owned) -> Result<(Vec<(config::Credential, Standing)>, Vec<String>)> {
        let workspace = &self.live(owned.session()).workspace;
        let network = workspace.project()?.config.network.iter().map(ToString::to_string).collect();
        Ok((workspace.credentials().await?, network))
    }

    /// Returns the stored message. With a key that was used before, that is the earlier one.
    pub async fn send(&self, owned: &Owned, text: String, idempotency_key: Option<String>) -> Result<Event> {
        check_project(owned)?;
        let command = direct_command(&text);
        if command.unwrap_or(&text).trim().is_empty() {
            return Err(SessionError::Invalid("`text` is empty; write a message, or `!` and a command".into()));
        }
        if text.len() > LONGEST_MESSAGE {
            return Err(SessionError::TooLarge("a message", LONGEST_MESSAGE as u64));
        }
        let (store, user) = (self.services.store.clone(), owned.user().clone());
        self.operate(owned.session(), |live, session| async move {
            let redactor = live.workspace.redactor().await?;
            if let Some(key) = &idempotency_key
                && let Some(earlier) = store.event_with_key(&session.id, key).await?
            {
                let same = matches!(&earlier.body, Body::UserMessage { text: sent } if *sent == redactor.text(&text));
                return if same { Ok(earlier) } else { Err(SessionError::KeyReused) };
            }
            if session.is_archived() {
                return Err(SessionError::Archived);
            }
            if session.is_working() {
                live.close_abandoned_turns().await?;
            }
            live.accept(&user, &text, redactor, idempotency_key.as_deref()).await
        })
        .await
    }

    pub async fn stop(&self, owned: &Owned) -> Result<SessionRow> {
        self.operate(owned.session(), |live, _| async move { live.stop().await }).await?;
        self.reread(&owned.session().id).await
    }

    pub async fn stop_job(&self, owned: &Owned, job_id: &str) -> Result<()> {
        self.live(owned.session()).jobs.stop(job_id).await.then_some(()).ok_or(SessionError::NoSuchJob)
    }

    pub async fn archive(&self, owned: &Owned) -> Result<SessionRow> {
        let archived = Entry::new(Body::Archived).by(owned.user().name());
        self.operate(owned.session(), |live, session| async move { live.archive(&session, archived).await }).await?;
        self.reread(&owned.session().id).await
    }

    pub async fn revive(&self, owned: &Owned) -> Result<SessionRow> {
        let revived = Entry::new(Body::Revived).by(owned.user().name());
        self.operate(owned.session(), |live, session| async move {
            if session.is_archived() {
                live.workspace.retire(Removal::Archived).await?;
                live.log.append(revived, None).await?;
            }
            Ok(())
        })
        .await?;
        self.reread(&owned.session().id).await
    }

    pub async fn delete(&self, owned: &Owned) -> Result<()> {
        let actor = owned.user().name().to_owned();
        self.operate(owned.session(), |live, session| async move { live.delete(&session, &actor).await }).await
    }
}
