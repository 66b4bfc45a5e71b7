//! A session that this server holds: its inbox, and the task that works through it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use glovebox_redact::Redactor;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::log::EventLog;
use super::redacting_log::RedactingLog;
use super::subscribers::Subscribers;
use super::unfinished::SERVER_STOPPED;
use super::{NewMessage, Result, SessionDeps, SessionError};
use crate::agent::{Ending, Turn, prompt};
use crate::auth::Requester;
use crate::cluster::SessionLease;
use crate::event::{Event, EventKind, EventSink, Outcome, Reason, Removal, StoredEvent, direct_command};
use crate::id::{Id, SessionId, TurnId};
use crate::principal::Actor;
use crate::sandbox::{ChangesChoice, SessionSandbox};
use crate::store::{AuditEntry, SessionRow};
use crate::tools::Jobs;

const MOST_WAITING: usize = 32;
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct ActiveSession {
    pub log: Arc<EventLog>,
    pub sandbox: Arc<SessionSandbox>,
    pub jobs: Arc<Jobs>,
    pub deps: Arc<SessionDeps>,
    /// Held by each command that a user or housekeeping asks for. The worker never takes it.
    pub performing: Mutex<()>,
    /// The turns that have not finished. The first is running.
    pub inbox: Mutex<VecDeque<QueuedTurn>>,
    working: watch::Sender<bool>,
    access_ended: parking_lot::Mutex<Option<(i64, CancellationToken)>>,
    pub id: SessionId,
}

#[derive(Clone)]
pub struct QueuedTurn {
    pub turn: Arc<Turn>,
    pub log: Arc<RedactingLog>,
    pub user: Requester,
    /// What to run in place of asking the model.
    pub command: Option<String>,
    /// The sequence numbers of its messages.
    pub messages: Vec<i64>,
}

impl ActiveSession {
    pub fn new(
        session: &SessionRow,
        deps: Arc<SessionDeps>,
        subscribers: Arc<Subscribers>,
        lease: SessionLease,
    ) -> Arc<Self> {
        let log = EventLog::new(deps.clone(), &session.id, subscribers, lease);
        Arc::new(Self {
            sandbox: Arc::new(SessionSandbox::new(deps.view(session), log.clone(), log.lease.clone())),
            performing: Mutex::default(),
            inbox: Mutex::default(),
            working: watch::Sender::default(),
            access_ended: Default::default(),
            id: session.id.clone(),
            log,
            jobs: Arc::default(),
            deps,
        })
    }

    pub fn is_working(&self) -> bool {
        *self.working.borrow()
    }

    pub async fn reread(&self) -> Result<SessionRow> {
        self.deps.session(&self.id).await
    }

    /// Ends what the last holder left open. If that one is only frozen, its commands are still running.
    pub async fn take_over(&self, session: &SessionRow) -> Result<()> {
        if session.is_working || session.has_jobs {
            if self.deps.store.servers().is_some() {
                self.sandbox.end_commands().await;
            }
            self.close_abandoned_turns().await?;
            self.log.sandbox_state(session.sandbox_state(), None);
        }
        Ok(())
    }

    /// Cancelled when the owner's access ends, or this server's hold on the session. Turns and jobs end with it.
    pub fn access_ended(&self, owner: &Requester) -> CancellationToken {
        let mut latest = self.access_ended.lock();
        if let Some((_, token)) = latest.as_ref().filter(|(epoch, _)| *epoch == owner.epoch) {
            return token.clone();
        }
        let token = self.deps.credentials.access_ended(&owner.id, owner.epoch).child_token();
        let held = self.log.lease.ended();
        *latest = Some((owner.epoch, token.clone()));
        let ends = token.clone().drop_guard();
        tokio::spawn(async move {
            held.cancelled().await;
            drop(ends);
        });
        token
    }

    /// Cancels all turns and jobs, without waiting for them.
    pub fn end_work(&self) {
        self.access_ended.lock().take().inspect(|(_, token)| token.cancel());
    }

    pub async fn send(self: &Arc<Self>, session: &SessionRow, user: &Requester, message: &NewMessage) -> Result<Event> {
        let NewMessage { text, key, .. } = message;
        self.sandbox.project()?;
        let redactor = self.deps.redactor(&session.owner, &session.project).await?;
        if let Some(key) = key
            && let Some(earlier) = self.deps.store.event_with_key(&self.id, key).await?
        {
            let same = matches!(&earlier.kind, EventKind::UserMessage { text: sent } if *sent == redactor.text(text));
            return if same { Ok(earlier) } else { Err(SessionError::KeyReused) };
        }
        if session.is_archived {
            return Err(SessionError::Archived);
        }
        if session.is_working {
            self.close_abandoned_turns().await?;
        }
        self.accept(user, message, redactor).await
    }

    /// Stores a message. It steers the last turn if that is a conversation, and otherwise starts one.
    async fn accept(
        self: &Arc<Self>,
        user: &Requester,
        NewMessage { text, key, zone, via }: &NewMessage,
        redactor: Redactor,
    ) -> Result<Event> {
        let mut inbox = self.inbox.lock().await;
        if let Some(running) = inbox.front_mut() {
            running.messages.retain(|seq| *seq > self.log.read_seq());
        }
        if inbox.iter().map(|pending| pending.messages.len()).sum::<usize>() >= MOST_WAITING {
            return Err(SessionError::InboxFull);
        }
        let command = direct_command(text).map(str::to_owned);
        let steered = inbox
            .back_mut()
            .filter(|last| command.is_none() && last.command.is_none() && !last.turn.stop.is_cancelled());
        if steered.is_none() && self.deps.cluster.is_draining() {
            return Err(SessionError::Draining);
        }
        let turn_id = steered.as_ref().map_or_else(TurnId::random, |last| last.turn.id.clone());
        let mut message =
            StoredEvent::new(EventKind::UserMessage { text: redactor.text(text) }).in_turn(&turn_id).by(&user.actor());
        message.event.via = *via;
        message.model_state.sent = command.is_none().then(|| prompt::time_note(zone.as_deref()));
        let event = self.log.append(message, key.as_deref()).await?;
        match steered {
            Some(last) => last.messages.extend(event.seq),
            None => {
                let log = Arc::new(RedactingLog::new(self.log.clone(), self.deps.outputs(&self.id), redactor));
                let stop = self.access_ended(user).child_token();
                let turn = Turn { id: turn_id, actor: user.actor(), stop, log: log.clone(), parent_call_id: None };
                let messages = Vec::from_iter(event.seq);
                inbox.push_back(QueuedTurn { turn: Arc::new(turn), log, user: user.clone(), command, messages });
            }
        }
        if !self.working.send_replace(true) {
            tokio::spawn(
                self.clone().work().instrument(tracing::info_span!(parent: None, "session", session_id = %self.id)),
            );
        }
        Ok(event)
    }

    async fn work(self: Arc<Self>) {
        loop {
            let mut inbox = self.inbox.lock().await;
            if self.deps.cluster.is_draining() && !inbox.is_empty() {
                inbox.clear();
                self.close_turns_except(&inbox, Ending::plain(Reason::Interrupted)).await.ok();
            }
            let Some(next) = inbox.front().cloned() else {
                self.working.send_replace(false);
                return;
            };
            let turn = next.turn.clone();
            drop(inbox);
            self.log.begin_turn(&turn.id);
            // A task of its own, so that a panic ends the turn and not the session.
            let task = tokio::spawn(self.clone().run_turn(next).in_current_span());
            if !matches!(task.await, Ok(Ok(()))) {
                tracing::warn!(turn_id = %turn.id, "a turn was cut short");
                let mut inbox = self.inbox.lock().await;
                inbox.retain(|pending| pending.turn.id != turn.id);
                // If the database is down, housekeeping or the next start does this.
                self.close_turns_except(&inbox, Ending::error("the server failed; see its log")).await.ok();
            }
        }
    }

    /// Stops the running turn and those that wait, and returns when all have ended.
    pub async fn stop(&self) -> Result<()> {
        self.inbox.lock().await.iter().for_each(|pending| pending.turn.stop.cancel());
        let mut working = self.working.subscribe();
        let idle = tokio::time::timeout(STOP_TIMEOUT, working.wait_for(|working| !working)).await.is_ok();
        idle.then_some(()).ok_or(SessionError::SlowToStop)
    }

    /// It does not wait, because a turn that is queued ends only when its time comes.
    pub async fn stop_turn(&self, turn_id: &TurnId) {
        for queued in self.inbox.lock().await.iter().filter(|queued| queued.turn.id == *turn_id) {
            queued.turn.stop.cancel();
        }
    }

    pub async fn archive(&self, session: &SessionRow, actor: &Actor, changes: Option<ChangesChoice>) -> Result<()> {
        if changes.is_none() && self.sandbox.is_in_use() {
            self.sandbox.check_size_of_changes().await?;
        }
        self.stop().await?;
        self.jobs.stop_all().await;
        self.finish_undo().await?;
        if !session.is_archived {
            self.sandbox.prepare_removal(changes).await?;
            self.record(actor, EventKind::Archived).await?;
        }
        Ok(self.sandbox.remove(Removal::Archived).await?)
    }

    pub async fn delete(&self, actor: &Actor) -> Result<()> {
        let SessionDeps { store, blobs, .. } = &*self.deps;
        self.stop().await?;
        self.jobs.stop_all().await;
        self.sandbox.remove(Removal::Archived).await?;
        store.audit(actor, Some(&self.id), AuditEntry::Delete {}).await?;
        store.say_thread_is_deleted(&self.id).await?;
        store.delete_session(&self.id).await?;
        self.deps.loaded.take(&self.id);
        self.log.subscribers.close();
        if let Err(error) = blobs.delete_all_of(&self.id).await {
            tracing::warn!("a deleted session's blobs will go later: {error}");
        }
        Ok(())
    }

    /// Ends the turns and jobs that the log has as open and that nothing is working on.
    pub async fn close_abandoned_turns(&self) -> Result<()> {
        self.close_abandoned_jobs().await?;
        self.close_turns_except(&*self.inbox.lock().await, Ending::plain(Reason::Interrupted)).await
    }

    async fn close_abandoned_jobs(&self) -> Result<()> {
        let store = &self.deps.store;
        let _alone = self.inbox.lock().await;
        for (job_id, _) in store.open_jobs(&self.id).await? {
            // It may have ended between the two looks.
            if self.jobs.is_running(&job_id) || store.open_jobs(&self.id).await?.iter().all(|(open, _)| *open != job_id)
            {
                continue;
            }
            let outcome = Outcome::failure("[The server stopped, and that ended the job.]");
            let ended = EventKind::JobFinished { job_id, outcome };
            self.log.append_after_unfinished(StoredEvent::new(ended), &SERVER_STOPPED).await?;
        }
        Ok(())
    }

    async fn close_turns_except(&self, inbox: &VecDeque<QueuedTurn>, ending: Ending) -> Result<()> {
        for (turn_id, _) in self.deps.store.open_turns(&self.id).await? {
            if inbox.iter().any(|pending| pending.turn.id == turn_id) {
                continue;
            }
            let finished =
                EventKind::TurnFinished { reason: ending.reason, detail: ending.detail.clone(), usage: None };
            self.log.append_after_unfinished(StoredEvent::new(finished).in_turn(&turn_id), &SERVER_STOPPED).await?;
        }
        Ok(())
    }
}
