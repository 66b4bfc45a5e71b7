//! Which server does a session's work. Any server takes a request, and the one that holds the session performs it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::active::ActiveSession;
use super::commands::{NewMessage, Reply, SessionCommand};
use super::error::Kind;
use super::subscribers::Subscribers;
use super::{Result, SessionDeps, SessionError};
use crate::auth::{ReadableSession, Requester};
use crate::cluster::{LeaseOutcome, SessionUpdate};
use crate::id::{self, ServerId, SessionId};
use crate::store::{SessionRow, StoreError};

const RETRY_WAIT: Duration = Duration::from_millis(50);
const RETRY_FOR: Duration = Duration::from_secs(60);
/// Longer than any operation takes.
const LONGEST_CALL: Duration = Duration::from_secs(15 * 60);
const DRAIN_POLL: Duration = Duration::from_millis(50);

/// What is in memory of each session, for as long as anything uses it.
#[derive(smart_default::SmartDefault)]
struct WeakSessionMap<T>(Mutex<HashMap<SessionId, Weak<T>>>);

impl<T> WeakSessionMap<T> {
    fn get(&self, id: &SessionId) -> Option<Arc<T>> {
        self.0.lock().get(id).and_then(Weak::upgrade)
    }

    fn prune(&self) {
        self.0.lock().retain(|_, value| value.strong_count() > 0);
    }

    fn all(&self) -> Vec<(SessionId, Arc<T>)> {
        self.0.lock().iter().filter_map(|(id, value)| Some((id.clone(), value.upgrade()?))).collect()
    }
}

pub enum Holder {
    Here(Arc<ActiveSession>),
    Elsewhere(ServerId),
    NotYet,
}

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    session_id: SessionId,
    actor: Requester,
    // Servers are upgraded one at a time, so the name on the wire cannot change.
    #[serde(rename = "operation")]
    command: SessionCommand,
    request_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum PeerReply {
    Done(Reply),
    Failed {
        kind: Kind,
        message: String,
    },
    /// The session is not there after all.
    Moved,
}

pub struct Router {
    pub(super) deps: Arc<SessionDeps>,
    /// The sessions that this server holds.
    active: WeakSessionMap<ActiveSession>,
    watched: WeakSessionMap<Subscribers>,
}

impl Router {
    pub(super) fn new(deps: Arc<SessionDeps>) -> Arc<Self> {
        Arc::new(Self { deps, active: WeakSessionMap::default(), watched: WeakSessionMap::default() })
    }

    pub(super) fn forget_unused(&self) {
        self.deps.loaded.drop_expired();
        self.active.prune();
        self.watched.prune();
    }

    pub(super) fn subscribers(&self, session_id: &SessionId) -> Arc<Subscribers> {
        let mut watched = self.watched.0.lock();
        watched.get(session_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let subscribers = Subscribers::new(self.deps.cluster.clone(), session_id);
            watched.insert(session_id.to_owned(), Arc::downgrade(&subscribers));
            subscribers
        })
    }

    pub(super) fn active_here(&self, session_id: &SessionId) -> Option<Arc<ActiveSession>> {
        self.active.get(session_id).filter(|active| active.log.lease.holds())
    }

    pub(super) async fn find_holder(&self, session_id: &SessionId) -> Result<Holder> {
        let subscribers = self.subscribers(session_id);
        let _taking_lease = subscribers.taking_lease.lock().await;
        if let Some(active) = self.active_here(session_id) {
            return Ok(Holder::Here(active));
        }
        let outcome = self.deps.cluster.take_lease(session_id).await?;
        let session = self.deps.session(session_id).await?;
        match outcome {
            LeaseOutcome::Here(lease) => {
                let active = ActiveSession::new(&session, self.deps.clone(), subscribers.clone(), lease);
                active.take_over(&session).await?;
                self.active.0.lock().insert(session.id, Arc::downgrade(&active));
                Ok(Holder::Here(active))
            }
            LeaseOutcome::Elsewhere(server_id) => Ok(Holder::Elsewhere(server_id)),
            LeaseOutcome::NotYet => Ok(Holder::NotYet),
            LeaseOutcome::Draining => Err(SessionError::Draining),
        }
    }

    /// For work that can wait. It does nothing while another server holds the session.
    pub(super) async fn run_if_held(
        &self,
        session_id: &SessionId,
        work: impl AsyncFnOnce(&ActiveSession, SessionRow) -> Result<()>,
    ) -> Result<()> {
        let Holder::Here(active) = self.find_holder(session_id).await? else { return Ok(()) };
        let _alone = active.performing.lock().await;
        work(&active, active.reread().await?).await
    }

    /// In a task of its own, so that a client that hangs up cannot leave it half done.
    pub(super) async fn perform(
        self: &Arc<Self>,
        readable: &ReadableSession,
        command: SessionCommand,
    ) -> Result<Reply> {
        self.perform_as(readable.user().requester(), &readable.session().id, command).await
    }

    pub(super) async fn perform_as(
        self: &Arc<Self>,
        actor: Requester,
        session_id: &SessionId,
        command: SessionCommand,
    ) -> Result<Reply> {
        let request_id = crate::logging::request_id();
        let request = Request { session_id: session_id.clone(), actor, command, request_id };
        tokio::spawn(self.clone().route(request).in_current_span()).await?
    }

    async fn route(self: Arc<Self>, mut request: Request) -> Result<Reply> {
        let cluster = &self.deps.cluster;
        let began = Instant::now();
        if let (SessionCommand::Send(NewMessage { key, .. }), Some(_)) = (&mut request.command, cluster.poll_interval())
        {
            key.get_or_insert_with(id::random);
        }
        while began.elapsed() < RETRY_FOR + 5 * cluster.poll_interval().unwrap_or_default() {
            let answer = match self.find_holder(&request.session_id).await? {
                Holder::Here(active) => match active.perform(&request.actor, request.command.clone()).await {
                    Err(SessionError::Store(StoreError::Fenced)) => PeerReply::Moved,
                    outcome => return outcome,
                },
                Holder::Elsewhere(server_id) => self.call(&server_id, &request).await?,
                Holder::NotYet => PeerReply::Moved,
            };
            match answer {
                PeerReply::Done(value) => return Ok(value),
                PeerReply::Failed { kind, message } => return Err(SessionError::Elsewhere(kind, message)),
                PeerReply::Moved => tokio::time::sleep(RETRY_WAIT).await,
            }
        }
        Err(SessionError::NoLease)
    }

    async fn call(&self, server_id: &ServerId, request: &Request) -> Result<PeerReply> {
        // It goes through the database, and a message may hold a secret.
        let request = serde_json::to_vec(request).map_err(StoreError::from)?;
        let request = self.deps.credentials.seal_for_peer(&request).ok_or(SessionError::NoLease)?;
        let answer = tokio::time::timeout(LONGEST_CALL, self.deps.cluster.call(server_id, &request)).await;
        let answer = answer.map_err(|_| SessionError::NoLease)??;
        Ok(answer.map_or(Ok(PeerReply::Moved), |text| serde_json::from_str(&text)).map_err(StoreError::from)?)
    }

    /// Performs what other servers have asked of this one.
    pub async fn take_calls(self: &Arc<Self>) -> Result<()> {
        for (call_id, request) in self.deps.cluster.take_calls().await? {
            let sessions = self.clone();
            tokio::spawn(async move {
                let answer = sessions.answer(&request).await.unwrap_or_else(|error| match error {
                    SessionError::Draining | SessionError::Store(StoreError::Fenced) => PeerReply::Moved,
                    error => PeerReply::Failed { kind: error.kind(), message: error.to_string() },
                });
                sessions.deps.cluster.answer(call_id, &serde_json::json!(answer).to_string()).await;
            });
        }
        Ok(())
    }

    async fn answer(&self, request: &str) -> Result<PeerReply> {
        let request = self.deps.credentials.unseal_from_peer(request).ok_or(SessionError::NoLease)?;
        let Request { session_id, actor, command, request_id } =
            serde_json::from_slice(&request).map_err(StoreError::from)?;
        let Holder::Here(active) = self.find_holder(&session_id).await? else { return Ok(PeerReply::Moved) };
        let span = tracing::info_span!("request", request_id, %session_id);
        active.perform(&actor, command).instrument(span).await.map(PeerReply::Done)
    }

    pub fn apply_update(&self, session_id: &SessionId, update: SessionUpdate) {
        let Some(subscribers) = self.watched.get(session_id) else { return };
        if matches!(update, SessionUpdate::Watching) && self.active_here(session_id).is_some() {
            subscribers.repeat_sandbox_state();
        }
        subscribers.apply_update(update);
    }

    /// Shows watchers what a lost message would have told them.
    pub async fn catch_up(&self) -> Result<()> {
        let Some(servers) = self.deps.store.servers() else { return Ok(()) };
        let mut watched = self.watched.all();
        for (_, subscribers) in watched.iter().filter(|(id, _)| self.active_here(id).is_some()) {
            subscribers.repeat_output();
        }
        watched.retain(|(_, subscribers)| subscribers.followed_to().is_some());
        let ids: Vec<_> = watched.iter().map(|(id, _)| &**id).collect();
        let last_seqs: HashMap<_, _> = servers.last_seqs(&ids).await?.into_iter().collect();
        for (id, subscribers) in watched {
            let Some(last_seq) = last_seqs.get(&id) else {
                subscribers.apply_update(SessionUpdate::Deleted);
                continue;
            };
            let _writing = subscribers.writing.lock().await;
            if subscribers.followed_to().is_some_and(|shown| shown < *last_seq) {
                for event in self.deps.store.events(&id, last_seq - 1, 1).await? {
                    subscribers.apply_update(SessionUpdate::Event(event.into()));
                }
            }
        }
        Ok(())
    }

    /// The sessions with a turn or a job under way.
    pub(super) fn at_work(&self) -> Vec<Arc<ActiveSession>> {
        let all = self.active.all().into_iter().map(|(_, active)| active);
        all.filter(|active| active.is_working() || active.jobs.any_is_running()).collect()
    }

    pub fn count_working(&self) -> usize {
        self.active.all().iter().filter(|(_, active)| active.is_working()).count()
    }

    /// Returns when no turn is running here.
    pub async fn drained(&self) {
        while self.count_working() > 0 {
            tokio::time::sleep(DRAIN_POLL).await;
        }
    }
}
