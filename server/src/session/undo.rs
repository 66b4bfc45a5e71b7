//! The user's undo. One that has begun is finished, even after a crash, so that the log agrees with the files.

use std::sync::Arc;

use sandbox_client::Error;
use tokio_util::sync::CancellationToken;

use super::live::Live;
use super::operation::Operation;
use super::{Result, SessionError, Sessions};
use crate::auth::Owned;
use crate::event::{Body, Event};
use crate::store::OpenUndo;
use crate::workspace::{Open, WorkspaceError};

impl Sessions {
    /// The ids of the calls and undos that can be undone now.
    pub async fn undoable(&self, owned: &Owned) -> Result<Vec<String>> {
        match self.look_at(owned.session()).steps().await {
            Err(error) if error.is_sandbox_gone() => Ok(Vec::new()),
            steps => Ok(steps?.into_iter().map(|step| step.call_id).collect()),
        }
    }

    pub async fn undo(self: &Arc<Self>, owned: &Owned, call_id: String) -> Result<Event> {
        self.operate(owned, Operation::Undo { call_id }).await
    }
}

impl Live {
    pub(super) async fn undo(&self, actor: &str, call_id: String) -> Result<Event> {
        if !self.inbox.lock().await.is_empty() {
            return Err(SessionError::Working);
        }
        let steps = self.workspace.steps().await.or_else(|error| match error.is_sandbox_gone() {
            true => Ok(Vec::new()),
            false => Err(error),
        })?;
        if !steps.iter().any(|step| step.call_id == call_id) {
            return Err(SessionError::NotUndoable);
        }
        let undo = self.services.store.begin_undo(&self.id, &call_id, actor).await?;
        self.carry_out(undo.ok_or(SessionError::NotUndoable)?).await
    }

    /// For an undo that a crash or a broken connection has cut short. It must come before other work on the files.
    pub(super) async fn finish_undo(&self) -> Result<()> {
        let Some(undo) = self.services.store.open_undo(&self.id).await? else { return Ok(()) };
        match self.carry_out(undo).await {
            // Then it has been cancelled.
            Err(_) if self.services.store.open_undo(&self.id).await?.is_none() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn carry_out(&self, undo: OpenUndo) -> Result<Event> {
        let restored = async {
            let sandbox = self.workspace.open_existing().await?.ok_or(SessionError::NotUndoable)?;
            let outcome = self.go_back(&sandbox, &undo).await;
            sandbox.close().await;
            outcome
        };
        match restored.await {
            Ok(is_reversible) => {
                let OpenUndo { call_id, undo_id, actor, .. } = undo;
                self.record(&actor, Body::Undone { call_id, undo_id: is_reversible.then_some(undo_id) }).await
            }
            Err(error) if is_final(&error) => {
                self.services.store.cancel_undo(&self.id).await?;
                let is_gone = matches!(&error, SessionError::Workspace(error) if error.is_sandbox_gone());
                Err(if is_gone { SessionError::NotUndoable } else { error })
            }
            Err(error) => Err(error),
        }
    }

    /// It is safe to repeat. Returns whether the state before it was saved.
    async fn go_back(&self, sandbox: &Open<'_>, undo: &OpenUndo) -> Result<bool> {
        let steps = self.services.store.steps(&undo.sandbox).await?;
        let step = steps.iter().find(|step| step.call_id == undo.call_id).ok_or(SessionError::NotUndoable)?;
        self.jobs.stop_all().await;
        let is_saved = steps.iter().any(|step| step.call_id == undo.undo_id)
            || (sandbox.checkpoint(&undo.undo_id, None).await)
                .inspect_err(|error| tracing::warn!("an undo cannot be undone: {error}"))
                .is_ok();
        sandbox.restore(step).await?;
        sandbox.try_to_save_out(None, &CancellationToken::new()).await;
        sandbox.keep_if_not_durable().await;
        Ok(is_saved)
    }
}

/// Whether the undo is known to have failed. After any other error the files may have gone back.
fn is_final(error: &SessionError) -> bool {
    matches!(
        error,
        SessionError::NotUndoable
            | SessionError::Workspace(
                WorkspaceError::TaskLeftBehind(_)
                    | WorkspaceError::Sandbox(
                        Error::Gone
                            | Error::Failed(_)
                            | Error::Unsupported(_)
                            | Error::Refused { status: 400 | 409 | 500, .. }
                    )
            )
    )
}
