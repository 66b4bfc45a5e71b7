//! An alert source's sessions: what the source does in them, and how a person claims one.

use std::sync::Arc;

use super::active::ActiveSession;
use super::budget::DailyCaps;
use super::commands::SessionCommand;
use super::{NewMessage, Result, SessionError, Sessions};
use crate::auth::{ReadableSession, Requester};
use crate::config::AlertSource;
use crate::event::{AlertChange, AlertUpdate, EventKind, Reason, Removal, StoredEvent, TurnSummary, Via};
use crate::id::SessionId;
use crate::principal::{Actor, Principal};
use crate::sandbox::ChangesChoice;
use crate::store::{SessionRow, StoreError};

/// The alert's own text is never a message, so it can neither pass for the user's words nor be a `!` command.
const INVESTIGATE: &str = "Investigate this alert, and report its cause.";
const GO_ON: &str = "Go on with the investigation. Take any news into account, and report where things stand.";

impl Sessions {
    async fn perform_as_source(&self, source: &AlertSource, id: &SessionId, command: SessionCommand) -> Result<()> {
        self.router.perform_as(Requester::of_source(source), id, command).await.map(drop)
    }

    /// Builds the project's first version in the background. A failure is logged there.
    pub fn prepare_project(&self, name: &str) {
        if let Some(project) = self.project(name) {
            tokio::spawn(async move { project.latest_version(&|_| {}).await.map(drop) });
        }
    }

    /// With the same `key`, it has no effect the second time.
    pub async fn note_alert(
        &self,
        source: &AlertSource,
        id: &SessionId,
        key: String,
        update: AlertUpdate,
    ) -> Result<()> {
        self.perform_as_source(source, id, SessionCommand::NoteAlert { key, update: Box::new(update) }).await
    }

    pub async fn note_queued(&self, source: &AlertSource, id: &SessionId, cause: String) -> Result<()> {
        self.perform_as_source(source, id, SessionCommand::NoteQueued { cause }).await
    }

    /// Starts a queued investigation, or steers the one that is running.
    pub async fn investigate(&self, source: &AlertSource, id: &SessionId) -> Result<()> {
        self.perform_as_source(source, id, SessionCommand::Investigate).await
    }

    /// Says which of its daily caps the source has reached.
    pub async fn reached_cap(&self, source: &AlertSource) -> std::result::Result<Option<String>, StoreError> {
        let owner = Principal::of_source(&source.name);
        DailyCaps::of(&owner, &self.deps).reached(&self.deps.store, &owner).await
    }

    /// Anyone who may watch an alert's session may claim it.
    pub async fn claim(&self, readable: &ReadableSession) -> Result<SessionRow> {
        let project = &readable.session().project;
        if !readable.user().may_use(project) {
            return Err(SessionError::NotInGroup(project.clone()));
        }
        self.router.perform(readable, SessionCommand::Claim).await?;
        self.deps.session(&readable.session().id).await
    }
}

impl ActiveSession {
    pub(super) async fn note_alert(
        &self,
        session: &SessionRow,
        actor: &Actor,
        key: &str,
        update: AlertUpdate,
    ) -> Result<()> {
        if self.deps.store.event_with_key(&self.id, key).await?.is_none() {
            // Archiving must not hide an alert that gets worse, or comes back.
            if matches!(update.change, AlertChange::News | AlertChange::FiredAgain) {
                self.revive(session, actor).await?;
            }
            let update = Box::new(AlertUpdate { claimed: !session.owner.is_unattended(), ..update });
            self.log.append(StoredEvent::new(EventKind::Alert(update)).by(actor), Some(key)).await?;
        }
        Ok(())
    }

    pub(super) async fn note_queued(&self, actor: &Actor, cause: String) -> Result<()> {
        let alert = self.deps.store.alert(&self.id).await?;
        if alert.is_some_and(|alert| alert.wants_investigation() && alert.queue_cause != cause) {
            self.record(actor, EventKind::AlertQueued { cause }).await?;
        }
        Ok(())
    }

    pub(super) async fn investigate(self: &Arc<Self>, session: &SessionRow, source: &Requester) -> Result<()> {
        let alert = self.deps.store.alert(&self.id).await?;
        let Some(alert) = alert.filter(|alert| alert.wants_investigation() && *session.owner.id() == source.id) else {
            return Ok(());
        };
        self.revive(session, &source.actor()).await?;
        let text = if alert.was_asked { GO_ON } else { INVESTIGATE }.to_owned();
        let message = NewMessage { text, via: Some(Via::Alert), ..NewMessage::default() };
        self.send(&self.reread().await?, source, &message).await.map(drop)
    }

    /// Nobody would stop its jobs or archive it, so nothing is left running. `events` end with the turn.
    pub(super) async fn end_investigation(&self, events: &[Arc<StoredEvent>]) -> Result<()> {
        let summary = TurnSummary::of(events.iter().map(|stored| &stored.event));
        let said = summary.answer.filter(|_| summary.reason == Some(Reason::Done));
        if let Some(text) = summary.detail.or(said) {
            self.deps.store.set_finding(&self.id, &text).await?;
        }
        self.destroy_unattended_sandbox().await
    }

    /// It has run what untrusted text suggested, so only `/workspace/out` is kept of it.
    async fn destroy_unattended_sandbox(&self) -> Result<()> {
        self.jobs.stop_all().await;
        self.sandbox.prepare_removal(Some(ChangesChoice::Discard)).await?;
        Ok(self.sandbox.remove(Removal::Unattended).await?)
    }

    pub(super) async fn claim(&self, session: &SessionRow, user: &Requester) -> Result<()> {
        if self.deps.store.alert(&self.id).await?.is_none() {
            return Err(SessionError::NotAnAlert);
        }
        if !session.owner.is_unattended() {
            let is_own = *session.owner.id() == user.id;
            return if is_own { Ok(()) } else { Err(SessionError::Claimed(session.owner_name())) };
        }
        self.stop().await?;
        self.close_abandoned_turns().await?;
        self.destroy_unattended_sandbox().await?;
        self.revive(session, &user.actor()).await?;
        let claimed = self.record(&user.actor(), EventKind::Claimed).await;
        // All that is in memory was made for the source. The next command loads the session anew.
        self.log.lease.lose();
        self.deps.loaded.take(&self.id);
        claimed.map(drop)
    }
}
