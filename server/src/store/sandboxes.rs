//! Which session has which sandbox, and the checkpoints of its steps.

use super::{Result, Store};
use crate::clock;
use crate::event::SandboxState;

#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct SandboxRow {
    pub name: String,
    pub session_id: String,
    pub pool: String,
    state: String,
    pub attachments_version: i64,
    pub rolled_back_at: Option<String>,
    pub last_used_at: i64,
}

impl SandboxRow {
    pub fn state(&self) -> SandboxState {
        parse_state(Some(&self.state))
    }
}

pub(super) fn parse_state(state: Option<&str>) -> SandboxState {
    match state {
        None => SandboxState::None,
        Some("starting") => SandboxState::Starting,
        Some("cold") => SandboxState::Cold,
        Some(_) => SandboxState::Warm,
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Step {
    pub call_id: String,
    pub checkpoint: String,
    pub label: Option<String>,
    changed: i64,
    pub attachments_version: i64,
}

impl Step {
    pub fn changed_files(&self) -> bool {
        self.changed != 0
    }
}

#[derive(PartialEq)]
pub enum Admission {
    Admitted,
    TaskHasOne,
    UserAtLimit,
    PoolAtLimit,
}

/// Makes admissions and handovers take turns on PostgreSQL.
pub(super) async fn lock_admissions(connection: &mut sqlx::AnyConnection) -> Result<()> {
    sqlx::query("UPDATE settings SET value = value WHERE name = 'install'").execute(connection).await?;
    Ok(())
}

/// Only the sandboxes that are at work count, so an idle one never blocks another.
async fn room(
    connection: &mut sqlx::AnyConnection,
    session_id: &str,
    pool: &str,
    limits: (u32, u32),
) -> Result<Admission> {
    let sql = "SELECT COUNT(*), COUNT(CASE WHEN owner_id = (SELECT owner_id FROM sessions WHERE id = $2) THEN 1 END)
               FROM sandboxes JOIN sessions ON id = session_id WHERE pool = $1 AND id <> $2 AND state <> 'cold'
               AND id IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs)";
    let (all, own): (i64, i64) = sqlx::query_as(sql).bind(pool).bind(session_id).fetch_one(connection).await?;
    Ok(match limits {
        (per_user, _) if own >= per_user.into() => Admission::UserAtLimit,
        (_, total) if all >= total.into() => Admission::PoolAtLimit,
        _ => Admission::Admitted,
    })
}

impl Store {
    /// Notes that a cold sandbox is about to work again, if the limits leave room for that.
    pub async fn wake_sandbox(&self, row: &SandboxRow, limits: (u32, u32)) -> Result<Admission> {
        let mut transaction = self.writer.begin().await?;
        lock_admissions(&mut transaction).await?;
        let admission = room(&mut transaction, &row.session_id, &row.pool, limits).await?;
        if admission == Admission::Admitted {
            let query = sqlx::query("UPDATE sandboxes SET state = 'warm', last_used_at = $2 WHERE name = $1");
            query.bind(&row.name).bind(clock::now()).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(admission)
    }

    /// Notes a sandbox that is about to be created, if the limits leave room for it.
    pub async fn admit_sandbox(
        &self,
        name: &str,
        session_id: &str,
        pool: &str,
        limits: (u32, u32),
    ) -> Result<Admission> {
        let mut transaction = self.writer.begin().await?;
        lock_admissions(&mut transaction).await?;
        let sql = "SELECT COUNT(*) FROM sessions own WHERE id = $1 AND task <> '' AND (
                EXISTS (SELECT 1 FROM tasks WHERE (owner_id, project, name) = (own.owner_id, own.project, own.task))
                OR EXISTS (SELECT 1 FROM sandboxes JOIN sessions ON id = session_id
                           WHERE (owner_id, project, task) = (own.owner_id, own.project, own.task)))";
        if sqlx::query_scalar::<_, i64>(sql).bind(session_id).fetch_one(&mut *transaction).await? > 0 {
            return Ok(Admission::TaskHasOne);
        }
        let admission = room(&mut transaction, session_id, pool, limits).await?;
        if admission != Admission::Admitted {
            return Ok(admission);
        }
        sqlx::query(super::saved_files::PUT_ALL_BACK).bind(session_id).execute(&mut *transaction).await?;
        let sql =
            "INSERT INTO sandboxes (name, session_id, pool, state, last_used_at) VALUES ($1, $2, $3, 'starting', $4)";
        sqlx::query(sql).bind(name).bind(session_id).bind(pool).bind(clock::now()).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Admission::Admitted)
    }

    pub async fn sandbox_of(&self, session_id: &str) -> Result<Option<SandboxRow>> {
        Ok(sqlx::query_as("SELECT * FROM sandboxes WHERE session_id = $1")
            .bind(session_id)
            .fetch_optional(&self.reader)
            .await?)
    }

    pub async fn sandboxes(&self) -> Result<Vec<SandboxRow>> {
        Ok(sqlx::query_as("SELECT * FROM sandboxes").fetch_all(&self.reader).await?)
    }

    /// Sessions whose archiving was cut short.
    pub async fn archived_sessions_with_sandboxes(&self) -> Result<Vec<String>> {
        let sql = "SELECT session_id FROM sandboxes JOIN sessions ON sessions.id = session_id WHERE archived = 1";
        Ok(sqlx::query_scalar(sql).fetch_all(&self.reader).await?)
    }

    pub async fn forget_sandbox(&self, name: &str) -> Result<()> {
        sqlx::query("DELETE FROM sandboxes WHERE name = $1").bind(name).execute(&self.writer).await?;
        Ok(())
    }

    /// Returns whether the sandbox is still known.
    pub async fn touch_sandbox(&self, row: &SandboxRow) -> Result<bool> {
        let sql = "UPDATE sandboxes SET state = 'warm', last_used_at = $2 WHERE name = $1 AND session_id = $3";
        Ok(sqlx::query(sql)
            .bind(&row.name)
            .bind(clock::now())
            .bind(&row.session_id)
            .execute(&self.writer)
            .await?
            .rows_affected()
            > 0)
    }

    /// Notes what the backend reported, unless the sandbox has been used since `row` was read.
    pub async fn observe_sandbox(&self, row: &SandboxRow, cold: bool) -> Result<bool> {
        let sql = "UPDATE sandboxes SET state = $2 WHERE name = $1 AND last_used_at = $3";
        let query = sqlx::query(sql).bind(&row.name).bind(if cold { "cold" } else { "warm" }).bind(row.last_used_at);
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }

    pub async fn note_rollback(&self, name: &str, at: &str) -> Result<()> {
        let sql = "UPDATE sandboxes SET rolled_back_at = $2, attachments_version = 0 WHERE name = $1";
        sqlx::query(sql).bind(name).bind(at).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn set_attachments_version(&self, name: &str, version: i64) -> Result<()> {
        let sql = "UPDATE sandboxes SET attachments_version = $2 WHERE name = $1 AND attachments_version <> $2";
        sqlx::query(sql).bind(name).bind(version).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn add_step(&self, sandbox: &str, call_id: &str, checkpoint: &str, label: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO steps (sandbox, call_id, checkpoint, label, position, attachments_version)
                   SELECT name, $2, $3, $4, (SELECT COALESCE(MAX(position), 0) + 1 FROM steps WHERE sandbox = $1),
                          attachments_version
                   FROM sandboxes WHERE name = $1";
        sqlx::query(sql).bind(sandbox).bind(call_id).bind(checkpoint).bind(label).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn mark_step_changed(&self, sandbox: &str, call_id: &str) -> Result<()> {
        let sql = "UPDATE steps SET changed = 1 WHERE sandbox = $1 AND call_id = $2";
        sqlx::query(sql).bind(sandbox).bind(call_id).execute(&self.writer).await?;
        Ok(())
    }

    /// Newest first.
    pub async fn steps(&self, sandbox: &str) -> Result<Vec<Step>> {
        let sql = "SELECT * FROM steps WHERE sandbox = $1 ORDER BY position DESC";
        Ok(sqlx::query_as(sql).bind(sandbox).fetch_all(&self.reader).await?)
    }
}
