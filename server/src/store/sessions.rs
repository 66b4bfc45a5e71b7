//! Sessions.

use super::{Result, Store};
use crate::event::SandboxState;
use crate::{clock, id};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct SessionRow {
    pub id: String,
    pub owner_id: String,
    pub project: String,
    pub title: String,
    /// Empty for the default.
    pub model: String,
    archived: i64,
    open_turns: i64,
    sandbox_state: Option<String>,
    pub created_at: i64,
    pub updated_at: i64,
}

impl SessionRow {
    pub fn is_archived(&self) -> bool {
        self.archived != 0
    }

    pub fn sandbox_state(&self) -> SandboxState {
        super::sandboxes::parse_state(self.sandbox_state.as_deref())
    }

    pub fn is_working(&self) -> bool {
        self.open_turns > 0
    }
}

macro_rules! select_sessions {
    ($rest:literal) => {
        concat!(
            "SELECT id, owner_id, project, title, model, archived, created_at, updated_at,
                (SELECT COUNT(*) FROM open_turns WHERE session_id = sessions.id) AS open_turns,
                (SELECT state FROM sandboxes WHERE session_id = sessions.id) AS sandbox_state
             FROM sessions ",
            $rest
        )
    };
}

impl Store {
    pub async fn create_session(&self, owner_id: &str, project: &str, title: &str, model: &str) -> Result<String> {
        let sql = "INSERT INTO sessions (id, owner_id, project, title, model, created_at, updated_at) VALUES ($1, $2, $3, $4, $5, $6, $6)";
        let id = id::random();
        sqlx::query(sql)
            .bind(&id)
            .bind(owner_id)
            .bind(project)
            .bind(title)
            .bind(model)
            .bind(clock::now())
            .execute(&self.writer)
            .await?;
        Ok(id)
    }

    pub async fn session(&self, id: &str) -> Result<Option<SessionRow>> {
        Ok(sqlx::query_as(select_sessions!("WHERE id = $1")).bind(id).fetch_optional(&self.reader).await?)
    }

    /// Most recently active first, starting after the session with the time and id in `before`.
    pub async fn sessions_of(&self, owner_id: &str, before: (i64, &str), limit: i64) -> Result<Vec<SessionRow>> {
        let sql = select_sessions!(
            "WHERE owner_id = $1 AND (updated_at, id) < ($2, $3) ORDER BY updated_at DESC, id DESC LIMIT $4"
        );
        Ok(sqlx::query_as(sql).bind(owner_id).bind(before.0).bind(before.1).bind(limit).fetch_all(&self.reader).await?)
    }

    pub async fn set_model(&self, id: &str, model: &str) -> Result<()> {
        sqlx::query("UPDATE sessions SET model = $2 WHERE id = $1").bind(id).bind(model).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_session(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM sessions WHERE id = $1").bind(id).execute(&self.writer).await?;
        Ok(())
    }
}
