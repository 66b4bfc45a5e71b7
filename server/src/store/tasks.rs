//! Tasks, and the passing of a task's sandbox from one session to the next.
//! A sandbox's steps go with its row, so no undo reaches past another session's work.

use sqlx::AnyConnection;

use super::sandboxes::lock_admissions;
use super::{Result, SandboxRow, Store};
use crate::clock;

/// With `$1` as a session whose sandbox has just been created.
pub(super) const ADD: &str = "INSERT INTO tasks (owner_id, project, name, sandbox, pool, created_at, last_used_at)
    SELECT owner_id, project, task, name, pool, last_used_at, last_used_at
    FROM sandboxes JOIN sessions ON id = session_id WHERE id = $1 AND task <> ''";
pub(super) const FORGET: &str = "DELETE FROM tasks WHERE sandbox IN (SELECT name FROM sandboxes WHERE session_id = $1)";

const NOTE_VISIT: &str = "INSERT INTO task_visits (sandbox, session_id, attachments_version)
    SELECT sandbox, session_id, attachments_version FROM sandboxes JOIN tasks ON sandbox = sandboxes.name WHERE session_id = $1
    ON CONFLICT (session_id, sandbox) DO UPDATE SET attachments_version = excluded.attachments_version";

#[derive(Clone, Copy)]
pub struct TaskKey<'a> {
    pub owner_id: &'a str,
    pub project: &'a str,
    pub name: &'a str,
}

#[derive(sqlx::FromRow)]
pub struct TaskRow {
    pub project: String,
    pub name: String,
    pub sandbox: String,
    pub pool: String,
    pub created_at: i64,
    pub last_used_at: i64,
    /// The one that has the sandbox now.
    pub session_id: Option<String>,
}

pub enum Handover {
    /// The task has no sandbox.
    Vacant,
    Busy,
    Done(TaskRow),
}

macro_rules! select_tasks {
    ($rest:literal) => {
        concat!(
            "SELECT project, tasks.name, sandbox, tasks.pool, created_at, session_id,
                COALESCE(sandboxes.last_used_at, tasks.last_used_at) AS last_used_at
             FROM tasks LEFT JOIN sandboxes ON sandboxes.name = sandbox WHERE owner_id = $1 ",
            $rest
        )
    };
}

/// Takes the task's sandbox from the session that has it, unless that one is at work.
async fn release(connection: &mut AnyConnection, key: TaskKey<'_>) -> Result<Handover> {
    lock_admissions(connection).await?;
    // Storing a message locks this row too. So a turn either is seen below, or begins without the sandbox.
    let sql = "UPDATE sessions SET task = task WHERE owner_id = $1 AND project = $2 AND task = $3
               AND id IN (SELECT session_id FROM sandboxes) RETURNING id";
    let query = sqlx::query_scalar(sql).bind(key.owner_id).bind(key.project).bind(key.name);
    let holder: Option<String> = query.fetch_optional(&mut *connection).await?;
    if let Some(holder) = holder {
        sqlx::query(NOTE_VISIT).bind(&holder).execute(&mut *connection).await?;
        let sql = "DELETE FROM sandboxes WHERE session_id = $1 AND state <> 'starting' AND session_id NOT IN (
                SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs
                UNION SELECT session_id FROM open_undos)";
        if sqlx::query(sql).bind(holder).execute(&mut *connection).await?.rows_affected() == 0 {
            return Ok(Handover::Busy);
        }
    }
    let query = sqlx::query_as(select_tasks!("AND project = $2 AND tasks.name = $3"));
    let task = query.bind(key.owner_id).bind(key.project).bind(key.name).fetch_optional(connection).await?;
    Ok(task.map_or(Handover::Vacant, Handover::Done))
}

impl Store {
    /// The latest used first.
    pub async fn tasks(&self, owner_id: &str) -> Result<Vec<TaskRow>> {
        Ok(sqlx::query_as(select_tasks!("ORDER BY 7 DESC")).bind(owner_id).fetch_all(&self.reader).await?)
    }

    pub async fn task_sandboxes(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT sandbox FROM tasks").fetch_all(&self.reader).await?)
    }

    /// For a session that has no sandbox.
    pub async fn take_task(&self, key: TaskKey<'_>, session_id: &str) -> Result<Handover> {
        let mut transaction = self.writer.begin().await?;
        let handover = release(&mut transaction, key).await?;
        if let Handover::Done(task) = &handover {
            let sql = "INSERT INTO sandboxes (name, session_id, pool, state, last_used_at, attachments_version)
                       SELECT $1, $2, $3, 'warm', $4, COALESCE(MAX(attachments_version), 0)
                       FROM task_visits WHERE session_id = $2 AND sandbox = $1";
            let query = sqlx::query(sql).bind(&task.sandbox).bind(session_id).bind(&task.pool).bind(clock::now());
            query.execute(&mut *transaction).await?;
            // What this session has stored stays stored, whatever others have done with the folder since.
            sqlx::query(super::saved_files::MARK_ALL_ABSENT).bind(session_id).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(handover)
    }

    pub async fn remove_task(&self, key: TaskKey<'_>) -> Result<Handover> {
        let mut transaction = self.writer.begin().await?;
        let handover = release(&mut transaction, key).await?;
        if let Handover::Done(task) = &handover {
            sqlx::query("DELETE FROM tasks WHERE sandbox = $1").bind(&task.sandbox).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(handover)
    }

    /// Leaves the sandbox to its task alone.
    pub async fn park_sandbox(&self, row: &SandboxRow) -> Result<()> {
        sqlx::query(NOTE_VISIT).bind(&row.session_id).execute(&self.writer).await?;
        let query = sqlx::query("UPDATE tasks SET last_used_at = $2 WHERE sandbox = $1");
        query.bind(&row.name).bind(row.last_used_at).execute(&self.writer).await?;
        let query = sqlx::query("DELETE FROM sandboxes WHERE name = $1 AND session_id = $2");
        query.bind(&row.name).bind(&row.session_id).execute(&self.writer).await?;
        Ok(())
    }
}
