//! Tasks, and the passing of a task's sandbox from one session to the next.
//! A sandbox's steps go with its row, so no undo reaches past another session's work.

use sqlx::FromRow;

use super::sandboxes::LOCK;
use super::saved_files::{LastSeen, set_all_last_seen};
use super::statements::Statement;
use super::{Result, SandboxRow, Store};
use crate::clock;
use crate::id::{SandboxName, SessionId};
use crate::principal::Principal;

/// With `$1` as a session whose sandbox has just been created.
pub(super) const ADD: &str = "INSERT INTO tasks (owner_id, project, name, sandbox, pool, created_at, last_used_at)
    SELECT owner_id, project, task, name, pool, last_used_at, last_used_at
    FROM sandboxes JOIN sessions ON id = session_id WHERE id = $1 AND task <> ''";
pub(super) const FORGET: &str = "DELETE FROM tasks WHERE sandbox IN (SELECT name FROM sandboxes WHERE session_id = $1)";

#[derive(Clone, Copy)]
pub struct TaskKey<'a> {
    pub owner: &'a Principal,
    pub project: &'a str,
    pub name: &'a str,
}

pub struct TaskRow {
    pub project: String,
    pub name: String,
    pub created_at: i64,
    pub last_used_at: i64,
    /// The one that has the sandbox now.
    pub session_id: Option<SessionId>,
}

from_row!(TaskRow: project, name, created_at, last_used_at, session_id);

pub enum Handover {
    /// The task has no sandbox.
    Vacant,
    Busy,
    Done {
        sandbox: SandboxName,
        pool: String,
    },
}

/// The sessions on the task that `$1`, `$2` and `$3` name.
const ON_TASK: &str = "(SELECT id FROM sessions WHERE owner_id = $1 AND project = $2 AND task = $3)";

fn record_task_use(sessions: &str) -> String {
    format!(
        "INSERT INTO task_visits (sandbox, session_id, attachments_version)
         SELECT sandbox, session_id, attachments_version FROM sandboxes JOIN tasks ON sandbox = sandboxes.name
         WHERE session_id IN {sessions}
         ON CONFLICT (session_id, sandbox) DO UPDATE SET attachments_version = excluded.attachments_version"
    )
}

/// Chooses the task's row, unless a session still has its sandbox.
fn free_task_condition() -> String {
    format!(
        "(owner_id, project, name) = ($1, $2, $3) AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE session_id IN {ON_TASK})"
    )
}

impl Store {
    /// The latest used first.
    pub async fn tasks(&self, owner: &Principal) -> Result<Vec<TaskRow>> {
        let text = "SELECT project, tasks.name, created_at, session_id,
                           COALESCE(sandboxes.last_used_at, tasks.last_used_at) AS last_used_at
                    FROM tasks LEFT JOIN sandboxes ON sandboxes.name = sandbox WHERE owner_id = $1 ORDER BY 5 DESC";
        self.rows(sql!(text, owner)).await
    }

    pub async fn task_sandboxes(&self) -> Result<Vec<SandboxName>> {
        self.values(sql!("SELECT sandbox FROM tasks")).await
    }

    /// Takes the task's sandbox from the session that has it, unless that one is at work. The first of the statements
    /// that come `next` returns the sandbox and its pool, if it was free.
    async fn release(&self, key: TaskKey<'_>, next: Vec<Statement>) -> Result<Handover> {
        // Storing a message locks this row too. So a turn either is seen below, or begins without the sandbox.
        let lock_holder = format!(
            "UPDATE sessions SET task = task WHERE id IN {ON_TASK} AND id IN (SELECT session_id FROM sandboxes)"
        );
        let take = format!(
            "DELETE FROM sandboxes WHERE session_id IN {ON_TASK} AND state <> 'starting' AND session_id NOT IN (
             SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs UNION SELECT session_id FROM open_undos)"
        );
        let is_busy = format!("SELECT '', '' FROM sandboxes WHERE session_id IN {ON_TASK}");
        let with_key = |text: String| sql!(text, key.owner, key.project, key.name);
        let first = [sql!(LOCK), with_key(lock_holder), with_key(record_task_use(ON_TASK)), with_key(take)];
        let rows = self.transaction(first.into_iter().chain(next).chain([with_key(is_busy)])).await?;
        Ok(match rows.first().map(<(SandboxName, String)>::from_row).transpose()? {
            None => Handover::Vacant,
            Some((sandbox, _)) if sandbox.is_empty() => Handover::Busy,
            Some((sandbox, pool)) => Handover::Done { sandbox, pool },
        })
    }

    /// For a session that has no sandbox.
    pub async fn take_task(&self, key: TaskKey<'_>, session_id: &SessionId) -> Result<Handover> {
        let take = format!(
            "INSERT INTO sandboxes (name, session_id, pool, state, last_used_at, attachments_version)
             SELECT sandbox, $4, pool, 'warm', $5, (SELECT COALESCE(MAX(attachments_version), 0) FROM task_visits
                                                    WHERE session_id = $4 AND sandbox = tasks.sandbox)
             FROM tasks WHERE {} RETURNING name, pool",
            free_task_condition()
        );
        let take = sql!(take, key.owner, key.project, key.name, session_id, clock::now());
        // What this session has stored stays stored, whatever others have done with the folder since.
        self.release(key, vec![take, set_all_last_seen(session_id, LastSeen::ABSENT)]).await
    }

    pub async fn remove_task(&self, key: TaskKey<'_>) -> Result<Handover> {
        let remove = format!("DELETE FROM tasks WHERE {} RETURNING sandbox, pool", free_task_condition());
        self.release(key, vec![sql!(remove, key.owner, key.project, key.name)]).await
    }

    /// Leaves the sandbox to its task alone.
    pub async fn detach_from_session(&self, row: &SandboxRow) -> Result<()> {
        let touch = sql!("UPDATE tasks SET last_used_at = $2 WHERE sandbox = $1", row.name, row.last_used_at);
        let let_go = sql!("DELETE FROM sandboxes WHERE name = $1 AND session_id = $2", row.name, row.session_id);
        self.transaction([sql!(record_task_use("($1)"), row.session_id), touch, let_go]).await.map(drop)
    }
}
