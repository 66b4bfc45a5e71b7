//! Which server does a session's work. Any server takes a request, and the one that holds the session performs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;

use super::error::Kind;
use super::feed::Feed;
use super::live::Live;
use super::operation::Operation;
use super::{Result, SessionError, Sessions};
use crate::auth::{Actor, Auth, Visible};
use crate::cluster::{Claimed, News};
use crate::id;
use crate::store::{SessionRow, StoreError};
use crate::sync::lock;

const RETRY_WAIT: Duration = Duration::from_millis(50);
const RETRY_FOR: Duration = Duration::from_secs(60);
/// Longer than any operation takes.
const LONGEST_CALL: Duration = Duration::from_secs(15 * 60);
const GROUPS_POLL: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(50);

/// What is in memory of each session, for as long as anything uses it.
pub struct Table<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Table<T> {
    pub fn get(&self, id: &str) -> Option<Arc<T>> {
        lock(&self.0).get(id).and_then(Weak::upgrade)
    }

    pub fn prune(&self) {
        lock(&self.0).retain(|_, value| value.strong_count() > 0);
    }

    fn all(&self) -> Vec<(String, Arc<T>)> {
        lock(&self.0).iter().filter_map(|(id, value)| Some((id.clone(), value.upgrade()?))).collect()
    }
}

pub enum Held {
    Here(Arc<Live>),
    Elsewhere(String),
    NotYet,
}

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    session_id: String,
    actor: Actor,
    operation: Operation,
    request_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Done(Value),
    Failed {
        kind: Kind,
        message: String,
    },
    /// The session is not there after all.
    Moved,
}

impl Sessions {
    pub(super) fn feed(&self, session_id: &str) -> Arc<Feed> {
        let mut feeds = lock(&self.feeds.0);
        feeds.get(session_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let feed = Feed::new(self.services.cluster.clone(), session_id);
            feeds.insert(session_id.to_owned(), Arc::downgrade(&feed));
            feed
        })
    }

    pub(super) fn held(&self, session_id: &str) -> Option<Arc<Live>> {
        self.lives.get(session_id).filter(|live| live.log.claim.holds())
    }

    pub(super) async fn hold(&self, session_id: &str) -> Result<Held> {
        let feed = self.feed(session_id);
        let _claiming = feed.claiming.lock().await;
        if let Some(live) = self.held(session_id) {
            return Ok(Held::Here(live));
        }
        let claimed = self.services.cluster.claim(session_id).await?;
        let session = self.reread(session_id).await?;
        match claimed {
            Claimed::Here(claim) => {
                let live = Live::new(&session, self.services.clone(), feed.clone(), claim);
                live.take_over(&session).await?;
                lock(&self.lives.0).insert(session.id, Arc::downgrade(&live));
                Ok(Held::Here(live))
            }
            Claimed::Elsewhere(server_id) => Ok(Held::Elsewhere(server_id)),
            Claimed::NotYet => Ok(Held::NotYet),
            Claimed::Draining => Err(SessionError::Draining),
        }
    }

    /// For work that can wait. It does nothing while another server holds the session.
    pub(super) async fn tend(
        &self,
        session_id: &str,
        work: impl AsyncFnOnce(&Live, SessionRow) -> Result<()>,
    ) -> Result<()> {
        let Held::Here(live) = self.hold(session_id).await? else { return Ok(()) };
        let _alone = live.operating.lock().await;
        work(&live, live.reread().await?).await
    }

    /// In a task of its own, so that a client that hangs up cannot leave it half done.
    pub(super) async fn operate<T: DeserializeOwned>(
        self: &Arc<Self>,
        visible: &Visible,
        operation: Operation,
    ) -> Result<T> {
        let (session_id, actor) = (visible.session().id.clone(), visible.user().actor());
        let request = Request { session_id, actor, operation, request_id: crate::logging::request_id() };
        let answer = tokio::spawn(self.clone().route(request).in_current_span()).await??;
        Ok(serde_json::from_value(answer).map_err(StoreError::from)?)
    }

    async fn route(self: Arc<Self>, mut request: Request) -> Result<Value> {
        let (cluster, began) = (&self.services.cluster, Instant::now());
        if let (Operation::Send { key, .. }, Some(_)) = (&mut request.operation, cluster.pace()) {
            key.get_or_insert_with(id::random);
        }
        while began.elapsed() < RETRY_FOR + 5 * cluster.pace().unwrap_or_default() {
            let answer = match self.hold(&request.session_id).await? {
                Held::Here(live) => match live.perform(&request.actor, request.operation.clone()).await {
                    Err(SessionError::Store(StoreError::Fenced)) => Answer::Moved,
                    outcome => return outcome,
                },
                Held::Elsewhere(server_id) => self.call(&server_id, &request).await?,
                Held::NotYet => Answer::Moved,
            };
            match answer {
                Answer::Done(value) => return Ok(value),
                Answer::Failed { kind, message } => return Err(SessionError::Elsewhere(kind, message)),
                Answer::Moved => tokio::time::sleep(RETRY_WAIT).await,
            }
        }
        Err(SessionError::Unheld)
    }

    async fn call(&self, server_id: &str, request: &Request) -> Result<Answer> {
        // It goes through the database, and a message may hold a secret.
        let request = serde_json::to_vec(request).map_err(StoreError::from)?;
        let request = self.services.credentials.seal_for_peer(&request).ok_or(SessionError::Unheld)?;
        let answer = tokio::time::timeout(LONGEST_CALL, self.services.cluster.call(server_id, &request)).await;
        let answer = answer.map_err(|_| SessionError::Unheld)??;
        Ok(answer.map_or(Ok(Answer::Moved), |text| serde_json::from_str(&text)).map_err(StoreError::from)?)
    }

    /// Performs what other servers have asked of this one.
    pub async fn take_calls(self: &Arc<Self>) -> Result<()> {
        for (call_id, request) in self.services.cluster.take_calls().await? {
            let sessions = self.clone();
            tokio::spawn(async move {
                let answer = sessions.answer(&request).await.unwrap_or_else(|error| match error {
                    SessionError::Draining | SessionError::Store(StoreError::Fenced) => Answer::Moved,
                    error => Answer::Failed { kind: error.kind(), message: error.to_string() },
                });
                sessions.services.cluster.answer(call_id, &serde_json::json!(answer).to_string()).await;
            });
        }
        Ok(())
    }

    async fn answer(&self, request: &str) -> Result<Answer> {
        let request = self.services.credentials.unseal_from_peer(request).ok_or(SessionError::Unheld)?;
        let Request { session_id, actor, operation, request_id } =
            serde_json::from_slice(&request).map_err(StoreError::from)?;
        let Held::Here(live) = self.hold(&session_id).await? else { return Ok(Answer::Moved) };
        let span = tracing::info_span!("request", request_id, session_id);
        live.perform(&actor, operation).instrument(span).await.map(Answer::Done)
    }

    pub fn hear(&self, session_id: &str, news: News) {
        let Some(feed) = self.feeds.get(session_id) else { return };
        if matches!(news, News::Watching) && self.held(session_id).is_some() {
            feed.repeat_sandbox_state();
        }
        feed.hear(news);
    }

    /// Shows watchers what a lost notice would have told them.
    pub async fn catch_up(&self) -> Result<()> {
        let Some(servers) = self.services.store.servers() else { return Ok(()) };
        let mut feeds = self.feeds.all();
        feeds.iter().filter(|(id, _)| self.held(id).is_some()).for_each(|(_, feed)| feed.repeat_output());
        feeds.retain(|(_, feed)| feed.followed_to().is_some());
        let ids: Vec<_> = feeds.iter().map(|(id, _)| id.clone()).collect();
        let last_seqs: HashMap<_, _> = servers.last_seqs(&ids).await?.into_iter().collect();
        for (id, feed) in feeds {
            let Some(last_seq) = last_seqs.get(&id) else {
                feed.hear(News::Deleted);
                continue;
            };
            let _writing = feed.writing.lock().await;
            if feed.followed_to().is_some_and(|shown| shown < *last_seq) {
                self.services
                    .store
                    .events(&id, last_seq - 1, 1)
                    .await?
                    .into_iter()
                    .for_each(|event| feed.hear(News::Event(event.into())));
            }
        }
        Ok(())
    }

    /// Ends the turns and jobs of owners who have left their project's groups.
    pub async fn enforce_groups_for_ever(&self, auth: &Auth) {
        loop {
            for (_, live) in self.lives.all() {
                let (owner_id, project) = live.workspace.owner_and_project();
                if auth.shuts_out(owner_id, project).await.unwrap_or(false) {
                    live.end_work();
                }
            }
            tokio::time::sleep(GROUPS_POLL).await;
        }
    }

    pub fn count_working(&self) -> usize {
        self.lives.all().iter().filter(|(_, live)| live.is_working()).count()
    }

    /// Returns when no turn is running here.
    pub async fn drained(&self) {
        while self.count_working() > 0 {
            tokio::time::sleep(DRAIN_POLL).await;
        }
    }
}
