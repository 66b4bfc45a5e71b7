//! A session that this server holds: its inbox, and the task that works through it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use glovebox_redact::Redactor;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::feed::Feed;
use super::log::Log;
use super::loose_ends::{LooseEnds, SERVER_STOPPED};
use super::masked::Masked;
use super::{Result, Services, SessionError};
use crate::agent::{Ending, Turn};
use crate::auth::Actor;
use crate::cluster::Claim;
use crate::event::{Body, Entry, Event, Outcome, Reason, Removal, Sink, direct_command};
use crate::id;
use crate::store::{Action, SessionRow};
use crate::sync::lock;
use crate::tools::Jobs;
use crate::workspace::{Choice, Workspace};

const MOST_WAITING: usize = 32;
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Live {
    pub log: Arc<Log>,
    pub workspace: Arc<Workspace>,
    pub jobs: Arc<Jobs>,
    pub services: Arc<Services>,
    /// Held by each operation that a user or the sweeper asks for. The worker never takes it.
    pub operating: Mutex<()>,
    /// The turns that have not finished. The first is running.
    pub inbox: Mutex<VecDeque<Pending>>,
    working: watch::Sender<bool>,
    allowed: std::sync::Mutex<Option<(i64, CancellationToken)>>,
    pub id: String,
}

pub struct Pending {
    pub turn: Arc<Turn>,
    pub user: Actor,
    /// What to run in place of asking the model.
    pub command: Option<String>,
    /// The sequence numbers of its messages.
    pub messages: Vec<i64>,
}

impl Live {
    pub fn new(session: &SessionRow, services: Arc<Services>, feed: Arc<Feed>, claim: Claim) -> Arc<Self> {
        let log = Log::new(services.clone(), &session.id, feed, claim);
        Arc::new(Self {
            workspace: Arc::new(Workspace::new(services.fleet.clone(), log.clone(), session)),
            operating: Mutex::default(),
            inbox: Mutex::default(),
            working: watch::Sender::default(),
            allowed: Default::default(),
            id: session.id.clone(),
            log,
            jobs: Arc::default(),
            services,
        })
    }

    pub fn is_working(&self) -> bool {
        *self.working.borrow()
    }

    pub async fn reread(&self) -> Result<SessionRow> {
        self.services.store.session(&self.id).await?.ok_or(SessionError::Deleted)
    }

    /// Ends what the last holder left open. If that one is only frozen, its commands are still running.
    pub async fn take_over(&self, session: &SessionRow) -> Result<()> {
        if session.is_working() || session.has_jobs() {
            if self.services.store.servers().is_some() {
                self.workspace.end_commands().await;
            }
            self.close_abandoned_turns().await?;
            self.log.sandbox_state(session.sandbox_state(), None);
        }
        Ok(())
    }

    /// Cancelled when the owner's access ends, or this server's hold on the session. Turns and jobs hang from it.
    pub fn allowed(&self, owner: &Actor) -> CancellationToken {
        let mut latest = lock(&self.allowed);
        if let Some((_, token)) = latest.as_ref().filter(|(epoch, _)| *epoch == owner.epoch) {
            return token.clone();
        }
        let (token, held) =
            (self.services.credentials.presence(&owner.id, owner.epoch).child_token(), self.log.claim.until_over());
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
        lock(&self.allowed).take().inspect(|(_, token)| token.cancel());
    }

    pub async fn send(
        self: &Arc<Self>,
        session: &SessionRow,
        user: &Actor,
        text: &str,
        key: Option<&str>,
    ) -> Result<Event> {
        self.workspace.project()?;
        let redactor = self.services.redactor(&session.owner_id, &session.project).await?;
        if let Some(key) = key
            && let Some(earlier) = self.services.store.event_with_key(&self.id, key).await?
        {
            let same = matches!(&earlier.body, Body::UserMessage { text: sent } if *sent == redactor.text(text));
            return if same { Ok(earlier) } else { Err(SessionError::KeyReused) };
        }
        if session.is_archived() {
            return Err(SessionError::Archived);
        }
        if session.is_working() {
            self.close_abandoned_turns().await?;
        }
        self.accept(user, text, redactor, key).await
    }

    /// Stores a message. It steers the last turn if that is a conversation, and otherwise starts one.
    async fn accept(
        self: &Arc<Self>,
        user: &Actor,
        text: &str,
        redactor: Redactor,
        idempotency_key: Option<&str>,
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
        if steered.is_none() && self.services.cluster.is_draining() {
            return Err(SessionError::Draining);
        }
        let turn_id = steered.as_ref().map_or_else(|| id::prefixed("turn"), |last| last.turn.id.clone());
        let message = Entry::new(Body::UserMessage { text: redactor.text(text) }).in_turn(&turn_id).by(&user.name);
        let event = self.log.append(message, idempotency_key).await?;
        match steered {
            Some(last) => last.messages.extend(event.seq),
            None => {
                let turn = Turn {
                    id: turn_id,
                    actor: user.name.clone(),
                    stop: self.allowed(user).child_token(),
                    journal: Arc::new(Masked::new(self.log.clone(), self.services.outputs(&self.id), redactor)),
                    parent_call_id: None,
                };
                inbox.push_back(Pending {
                    turn: Arc::new(turn),
                    user: user.clone(),
                    command,
                    messages: Vec::from_iter(event.seq),
                });
            }
        }
        if !self.working.send_replace(true) {
            tokio::spawn(
                self.clone().work().instrument(tracing::info_span!(parent: None, "session", session_id = self.id)),
            );
        }
        Ok(event)
    }

    async fn work(self: Arc<Self>) {
        loop {
            let mut inbox = self.inbox.lock().await;
            if self.services.cluster.is_draining() && !inbox.is_empty() {
                inbox.clear();
                self.close_turns_except(&inbox, Ending::plain(Reason::Interrupted)).await.ok();
            }
            let Some(next) = inbox.front() else {
                self.working.send_replace(false);
                return;
            };
            let (turn, user, command) = (next.turn.clone(), next.user.clone(), next.command.clone());
            drop(inbox);
            self.log.begin_turn(&turn.id);
            // A task of its own, so that a panic ends the turn and not the session.
            let task = tokio::spawn(self.clone().run_turn(turn.clone(), user, command).in_current_span());
            if !matches!(task.await, Ok(Ok(()))) {
                tracing::warn!(turn_id = turn.id, "a turn was cut short");
                let mut inbox = self.inbox.lock().await;
                inbox.retain(|pending| pending.turn.id != turn.id);
                // If the database is down, the sweeper or the next start does this.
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
    pub async fn stop_turn(&self, turn_id: &str) {
        self.inbox
            .lock()
            .await
            .iter()
            .filter(|pending| pending.turn.id == turn_id)
            .for_each(|pending| pending.turn.stop.cancel());
    }

    pub async fn archive(&self, session: &SessionRow, actor: &str, changes: Option<Choice>) -> Result<()> {
        if changes.is_none() && self.workspace.is_in_use() {
            self.workspace.check_size_of_changes().await?;
        }
        self.stop().await?;
        self.jobs.stop_all().await;
        self.finish_undo().await?;
        if !session.is_archived() {
            self.workspace.prepare_removal(changes).await?;
            self.record(actor, Body::Archived).await?;
        }
        Ok(self.workspace.remove(Removal::Archived).await?)
    }

    pub async fn delete(&self, session: &SessionRow, actor: &str) -> Result<()> {
        let Services { store, blobs, .. } = &*self.services;
        self.stop().await?;
        self.jobs.stop_all().await;
        self.workspace.remove(Removal::Archived).await?;
        store.audit((&session.owner_id, actor), &self.id, Action::Delete {}).await?;
        store.delete_session(&self.id).await?;
        self.log.feed.close();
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
        let (store, _alone) = (&self.services.store, self.inbox.lock().await);
        for (job_id, first_seq) in store.open_jobs(&self.id).await? {
            // It may have ended between the two looks.
            if self.jobs.is_running(&job_id) || store.open_jobs(&self.id).await?.iter().all(|(open, _)| *open != job_id)
            {
                continue;
            }
            let outside_turns =
                store.entries(&self.id, first_seq).await?.into_iter().filter(|entry| entry.event.turn_id.is_none());
            let ended = Body::JobFinished {
                job_id,
                outcome: Outcome::failure("[The server stopped, and that ended the job.]"),
            };
            for body in LooseEnds::of(outside_turns, &SERVER_STOPPED).chain([ended]) {
                self.log.append(Entry::new(body), None).await?;
            }
        }
        Ok(())
    }

    async fn close_turns_except(&self, inbox: &VecDeque<Pending>, ending: Ending) -> Result<()> {
        for (turn_id, first_seq) in self.services.store.open_turns(&self.id).await? {
            if inbox.iter().any(|pending| pending.turn.id == turn_id) {
                continue;
            }
            let entries = self.services.store.entries(&self.id, first_seq).await?;
            let own = entries.into_iter().filter(|entry| entry.event.turn_id.as_ref() == Some(&turn_id));
            for body in LooseEnds::of(own, &SERVER_STOPPED).chain([Body::TurnFinished {
                reason: ending.reason,
                detail: ending.detail.clone(),
                usage: None,
            }]) {
                self.log.append(Entry::new(body).in_turn(&turn_id), None).await?;
            }
        }
        Ok(())
    }
}
