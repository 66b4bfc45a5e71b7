//! The user's undo. One that has begun is finished, even after a crash, so that the log agrees with the files.

use sandbox_protocol::Changes;
use tokio_util::sync::CancellationToken;

use super::active::ActiveSession;
use super::{Result, SessionError};
use crate::event::{Event, EventKind};
use crate::id::CallId;
use crate::principal::Actor;
use crate::sandbox::{SandboxError, SandboxHandle, may_touch_out};
use crate::store::OpenUndo;

impl ActiveSession {
    pub(super) async fn undo(&self, actor: &Actor, call_id: CallId) -> Result<Event> {
        if !self.inbox.lock().await.is_empty() {
            return Err(SessionError::Working);
        }
        self.sandbox.wake().await?;
        let steps = self.sandbox.undoable_steps().await?;
        if !steps.iter().any(|step| step.call_id == call_id) {
            return Err(SessionError::NotUndoable);
        }
        let undo = self.deps.store.begin_undo(&self.id, &call_id, actor).await?;
        self.carry_out(undo.ok_or(SessionError::NotUndoable)?).await
    }

    /// For an undo that a crash or a broken connection has cut short. It must come before other work on the files.
    pub(super) async fn finish_undo(&self) -> Result<()> {
        let Some(undo) = self.deps.store.open_undo(&self.id).await? else { return Ok(()) };
        match self.carry_out(undo).await {
            // Then it has been cancelled.
            Err(_) if self.deps.store.open_undo(&self.id).await?.is_none() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn carry_out(&self, undo: OpenUndo) -> Result<Event> {
        let restored = async {
            let sandbox = self.sandbox.open_existing().await?.ok_or(SessionError::NotUndoable)?;
            let outcome = self.go_back(&sandbox, &undo).await;
            sandbox.close().await;
            outcome
        };
        match restored.await {
            Ok((is_reversible, reverted)) => {
                let OpenUndo { call_id, undo_id, actor, .. } = undo;
                self.record(
                    &Actor::named(&actor),
                    EventKind::Undone { call_id, undo_id: is_reversible.then_some(undo_id), reverted },
                )
                .await
            }
            Err(error) if is_final(&error) => {
                self.deps.store.cancel_undo(&self.id).await?;
                let is_gone = matches!(&error, SessionError::Sandbox(error) if error.is_sandbox_gone());
                Err(if is_gone { SessionError::NotUndoable } else { error })
            }
            Err(error) => Err(error),
        }
    }

    /// It is safe to repeat. Returns whether the state before it was saved, and what it took back.
    async fn go_back(&self, sandbox: &SandboxHandle<'_>, undo: &OpenUndo) -> Result<(bool, Option<Changes>)> {
        let steps = self.deps.store.steps(&undo.sandbox).await?;
        let step = steps.iter().find(|step| step.call_id == undo.call_id).ok_or(SessionError::NotUndoable)?;
        self.jobs.stop_all().await;
        // The second time, the files may have gone back already.
        let has_begun = steps.iter().any(|step| step.call_id == undo.undo_id);
        let reverted = if has_begun { None } else { sandbox.changes_since(&step.checkpoint).await.ok() };
        let is_saved = has_begun
            || (sandbox.checkpoint(&undo.undo_id, None).await)
                .inspect_err(|error| tracing::warn!("an undo cannot be undone: {error}"))
                .is_ok();
        sandbox.restore(step).await?;
        // With nothing to take back, this may be a second attempt, after a first that could not save the state.
        if may_touch_out(reverted.as_ref().filter(|changes| !changes.files.is_empty())) {
            sandbox.try_to_save_out(None, &CancellationToken::new()).await;
        }
        sandbox.keep_if_not_durable().await;
        Ok((is_saved, reverted))
    }
}

/// Whether the undo is known to have failed. After any other error the files may have gone back.
fn is_final(error: &SessionError) -> bool {
    match error {
        SessionError::Sandbox(SandboxError::Backend(cause)) => cause.is_definite(),
        other => matches!(other, SessionError::NotUndoable | SessionError::Sandbox(SandboxError::TaskLeftBehind(_))),
    }
}
