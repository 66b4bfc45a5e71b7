//! The user's undo.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::live::Live;
use super::operation::Operation;
use super::{Result, SessionError, Sessions};
use crate::auth::Owned;
use crate::event::{Body, Event};
use crate::id;
use crate::tools::Jobs;
use crate::workspace::Open;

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
        let sandbox = self.workspace.open_existing().await?.ok_or(SessionError::NotUndoable)?;
        let outcome = go_back(&sandbox, &self.jobs, &call_id).await;
        if outcome.is_ok() {
            sandbox.try_to_save_out(None, &CancellationToken::new()).await;
        }
        sandbox.close().await;
        let undo_id = outcome.map_err(|error| match error {
            SessionError::Workspace(error) if error.is_sandbox_gone() => SessionError::NotUndoable,
            other => other,
        })?;
        self.record(actor, Body::Undone { call_id, undo_id }).await
    }
}

/// Returns the id by which this undo can be undone, unless the present state could not be saved.
async fn go_back(sandbox: &Open<'_>, jobs: &Jobs, call_id: &str) -> Result<Option<String>> {
    sandbox.reserve().await?;
    let step =
        sandbox.steps().await?.into_iter().find(|step| step.call_id == call_id).ok_or(SessionError::NotUndoable)?;
    jobs.stop_all().await;
    let undo_id = id::prefixed("undo");
    let saved = sandbox.checkpoint(&undo_id, None).await;
    sandbox.restore(&step).await?;
    Ok(saved.inspect_err(|error| tracing::warn!("an undo cannot be undone: {error}")).ok().map(|_| undo_id))
}
