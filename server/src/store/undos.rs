//! Undos that have begun. One is noted before the files change, and closed with its event.

use super::sandboxes::lock_admissions;
use super::{Result, Store};

pub(super) const CLOSE: &str = "DELETE FROM open_undos WHERE session_id = $1";

#[derive(sqlx::FromRow)]
pub struct OpenUndo {
    pub sandbox: String,
    pub call_id: String,
    pub undo_id: String,
    pub actor: String,
}

impl Store {
    /// `None` if the session's sandbox has no such step, as when another session has just taken it.
    pub async fn begin_undo(&self, session_id: &str, call_id: &str, actor: &str) -> Result<Option<OpenUndo>> {
        let mut transaction = self.writer.begin().await?;
        lock_admissions(&mut transaction).await?;
        let sql = "INSERT INTO open_undos (sandbox, session_id, call_id, undo_id, actor)
                   SELECT name, session_id, call_id, $3, $4 FROM sandboxes JOIN steps ON sandbox = name
                   WHERE session_id = $1 AND call_id = $2 RETURNING sandbox, call_id, undo_id, actor";
        let query = sqlx::query_as(sql).bind(session_id).bind(call_id).bind(crate::id::prefixed("undo")).bind(actor);
        let undo = query.fetch_optional(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(undo)
    }

    pub async fn open_undo(&self, session_id: &str) -> Result<Option<OpenUndo>> {
        let sql = "SELECT sandbox, call_id, undo_id, actor FROM open_undos WHERE session_id = $1";
        Ok(sqlx::query_as(sql).bind(session_id).fetch_optional(&self.reader).await?)
    }

    pub async fn sessions_with_open_undos(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT session_id FROM open_undos").fetch_all(&self.reader).await?)
    }

    /// For one that has changed nothing, and cannot.
    pub async fn cancel_undo(&self, session_id: &str) -> Result<()> {
        sqlx::query(CLOSE).bind(session_id).execute(&self.writer).await?;
        Ok(())
    }
}
