//! Undos that have begun. One is noted before the files change, and closed with its event.

use super::sandboxes::LOCK;
use super::{Result, Store};
use crate::id::{CallId, SandboxName, SessionId};
use crate::principal::Actor;

pub(super) const CLOSE: &str = "DELETE FROM open_undos WHERE session_id = $1";

pub struct OpenUndo {
    pub sandbox: SandboxName,
    pub call_id: CallId,
    pub undo_id: CallId,
    pub actor: String,
}

from_row!(OpenUndo: sandbox, call_id, undo_id, actor);

impl Store {
    /// `None` if the session's sandbox has no such step, as when another session has just taken it.
    pub async fn begin_undo(
        &self,
        session_id: &SessionId,
        call_id: &CallId,
        actor: &Actor,
    ) -> Result<Option<OpenUndo>> {
        let add = "INSERT INTO open_undos (sandbox, session_id, call_id, undo_id, actor)
                   SELECT name, session_id, call_id, $3, $4 FROM sandboxes JOIN steps ON sandbox = name
                   WHERE session_id = $1 AND call_id = $2 RETURNING sandbox, call_id, undo_id, actor";
        let add = sql!(add, session_id, call_id, format!("undo_{}", crate::id::random()), actor.name);
        Ok(self.transaction([sql!(LOCK), add]).await?.first().map(sqlx::FromRow::from_row).transpose()?)
    }

    pub async fn open_undo(&self, session_id: &SessionId) -> Result<Option<OpenUndo>> {
        let statement = "SELECT sandbox, call_id, undo_id, actor FROM open_undos WHERE session_id = $1";
        self.row(sql!(statement, session_id)).await
    }

    pub async fn sessions_with_open_undos(&self) -> Result<Vec<SessionId>> {
        self.values(sql!("SELECT session_id FROM open_undos")).await
    }

    /// For one that has changed nothing, and cannot.
    pub async fn cancel_undo(&self, session_id: &SessionId) -> Result<()> {
        self.write(sql!(CLOSE, session_id)).await
    }
}
