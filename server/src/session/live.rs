//! A session in memory: its inbox, and the task that works through it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use glovebox_redact::Redactor;
use tokio::sync::{Mutex, watch};
use tracing::Instrument;

use super::log::Log;
use super::loose_ends::{LooseEnds, SERVER_STOPPED};
use super::masked::Masked;
use super::{Result, Services, SessionError};
use crate::agent::{Ending, Turn};
use crate::auth::User;
use crate::event::{Body, Entry, Event, Outcome, Reason, Removal, direct_command};
use crate::id;
use crate::store::{Action, SessionRow};
use crate::tools::Jobs;
use crate::workspace::Workspace;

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
    pub id: String,
}

pub struct Pending {
    pub turn: Arc<Turn>,
    pub user: User,
    /// What to run in place of asking the model.
    pub command: Option<String>,
    /// The sequence numbers of its messages.
    pub messages: Vec<i64>,
}

impl Live {
    pub fn new(session: &SessionRow, services: Arc<Services>) -> Arc<Self> {
        let log = Log::new(services.store.clone(), &session.id);
        Arc::new(Self {
            workspace: Arc::new(Workspace::new(services.fleet.clone(), log.clone(), session)),
            operating: Mutex::default(),
            inbox: Mutex::default(),
            working: watch::Sender::default(),
            id: session.id.clone(),
            log,
            jobs: Arc::default(),
            services,
        })
    }

    pub fn is_working(&self) -> bool {
        *self.working.borrow()
    }

    /// Stores a message. It steers the last turn if that is a conversation, and otherwise starts one.
    pub async fn accept(
        self: &Arc<Self>,
        user: &User,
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
        let turn_id = steered.as_ref().map_or_else(|| id::prefixed("turn"), |last| last.turn.id.clone());
        let message = Entry::new(Body::UserMessage { text: redactor.text(text) }).in_turn(&turn_id).by(user.name());
        let event = self.log.append(message, idempotency_key).await?;
        match steered {
            Some(last) => last.messages.extend(event.seq),
            None => {
                let turn = Turn {
                    id: turn_id,
                    actor: user.name().to_owned(),
                    stop: user.while_signed_in(),
                    journal: Arc::new(Masked::new(self.log.clone(), self.outputs(), redactor)),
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
            tokio::spawn(self.clone().work().instrument(tracing::info_span!("session", id = self.id)));
        }
        Ok(event)
    }

    async fn work(self: Arc<Self>) {
        loop {
            let inbox = self.inbox.lock().await;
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

    pub async fn archive(&self, session: &SessionRow, archived: Entry) -> Result<()> {
        self.stop().await?;
        self.jobs.stop_all().await;
        if !session.is_archived() {
            self.log.append(archived, None).await?;
        }
        Ok(self.workspace.retire(Removal::Archived).await?)
    }

    pub async fn delete(&self, session: &SessionRow, actor: &str) -> Result<()> {
        let Services { store, blobs, .. } = &*self.services;
        self.stop().await?;
        self.jobs.stop_all().await;
        self.workspace.remove(Removal::Archived).await?;
        store.audit((&session.owner_id, actor), &self.id, Action::Delete {}).await?;
        blobs.delete_all_of(&self.id).await?;
        store.delete_session(&self.id).await?;
        self.log.drop_subscribers();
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
