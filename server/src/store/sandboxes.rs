//! Which session has which sandbox, and the checkpoints of its steps.

use sqlx::Row;

use super::saved_files::{LastSeen, set_all_last_seen};
use super::statements::Statement;
use super::{Result, Store};
use crate::event::SandboxState;
use crate::id::{CallId, SandboxName, SessionId};
use crate::{clock, config};

#[derive(Clone, Debug, PartialEq)]
pub struct SandboxRow {
    pub name: SandboxName,
    pub session_id: SessionId,
    pub pool: String,
    state: String,
    pub attachments_version: i64,
    pub rolled_back_at: Option<String>,
    pub last_used_at: i64,
}

from_row!(SandboxRow: name, session_id, pool, state, attachments_version, rolled_back_at, last_used_at);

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

#[derive(Clone, Debug)]
pub struct Step {
    pub call_id: CallId,
    pub checkpoint: String,
    pub label: Option<String>,
    pub changed: bool,
    pub attachments_version: i64,
}

from_row!(Step: call_id, checkpoint, label, attachments_version; changed);

#[derive(PartialEq)]
pub enum Admission {
    Admitted,
    /// Another session has just given the task a sandbox, or room has just come free.
    TryAgain,
    UserAtLimit(u32),
    PoolAtLimit(u32),
}

/// Makes admissions and handovers take turns on PostgreSQL.
pub(super) const LOCK: &str = "UPDATE settings SET value = value WHERE name = 'install'";

/// Which limit keeps the session `$1` out of the pool `$2`: `$3` for a user, `$4` in all, or none. Only the sandboxes
/// that are at work count, so an idle one never blocks another.
const REACHED_LIMIT: &str = "(
    SELECT CASE WHEN COUNT(CASE WHEN owner_id = (SELECT owner_id FROM sessions WHERE id = $1) THEN 1 END) >= $3 THEN 'user'
                WHEN COUNT(*) >= $4 THEN 'pool' ELSE 'none' END
    FROM sandboxes JOIN sessions ON id = session_id WHERE pool = $2 AND id <> $1 AND state <> 'cold'
    AND id IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs))";

/// Whether the session `$1` is on a task that has a sandbox.
const TASK_HAS_ONE: &str = "EXISTS (SELECT 1 FROM sessions own WHERE id = $1 AND task <> '' AND (
    EXISTS (SELECT 1 FROM tasks WHERE (owner_id, project, name) = (own.owner_id, own.project, own.task))
    OR EXISTS (SELECT 1 FROM sandboxes JOIN sessions ON id = session_id
               WHERE (owner_id, project, task) = (own.owner_id, own.project, own.task))))";

/// A request for room in a pool.
pub struct AdmissionRequest<'a> {
    pub name: &'a SandboxName,
    pub session_id: &'a SessionId,
    pub pool: &'a str,
    pub limits: &'a config::Pool,
}

impl Store {
    /// Notes that a cold sandbox is about to work again, if the limits leave room for that.
    pub async fn wake_sandbox(&self, sandbox: AdmissionRequest<'_>) -> Result<Admission> {
        let wake = format!(
            "UPDATE sandboxes SET state = 'warm', last_used_at = $6 WHERE name = $5 AND {REACHED_LIMIT} = 'none'"
        );
        self.admit(sandbox, wake, None, REACHED_LIMIT).await
    }

    /// Notes a sandbox that is about to be created, if the limits leave room for it.
    pub async fn admit_sandbox(&self, sandbox: AdmissionRequest<'_>) -> Result<Admission> {
        let add = format!(
            "INSERT INTO sandboxes (name, session_id, pool, state, last_used_at)
             SELECT $5, $1, $2, 'starting', $6 WHERE NOT {TASK_HAS_ONE} AND {REACHED_LIMIT} = 'none'"
        );
        let why_not = format!("CASE WHEN {TASK_HAS_ONE} THEN 'task' ELSE NULLIF({REACHED_LIMIT}, 'none') END");
        let want_files = set_all_last_seen(sandbox.session_id, LastSeen::WANTED);
        self.admit(sandbox, add, Some(want_files), &why_not).await
    }

    /// The first row is that of the `change` if it was made, and otherwise says why it was not.
    async fn admit(
        &self,
        sandbox: AdmissionRequest<'_>,
        change: String,
        then: Option<Statement>,
        why_not: &str,
    ) -> Result<Admission> {
        let AdmissionRequest { name, session_id, pool, limits } = sandbox;
        let per_user = i64::from(limits.max_per_user);
        let total = i64::from(limits.max_total);
        let with_values = |text: String| sql!(text, session_id, pool, per_user, total, name, clock::now());
        let statements =
            [sql!(LOCK), with_values(change + " RETURNING 'none'"), with_values(format!("SELECT {why_not}"))];
        let rows = self.transaction(statements.into_iter().chain(then)).await?;
        Ok(match rows.first().and_then(|row| row.try_get::<String, _>(0).ok()).as_deref() {
            Some("none") => Admission::Admitted,
            Some("user") => Admission::UserAtLimit(limits.max_per_user),
            Some("pool") => Admission::PoolAtLimit(limits.max_total),
            _ => Admission::TryAgain,
        })
    }

    pub async fn sandbox_of(&self, session_id: &SessionId) -> Result<Option<SandboxRow>> {
        self.row(sql!("SELECT * FROM sandboxes WHERE session_id = $1", session_id)).await
    }

    pub async fn sandboxes(&self) -> Result<Vec<SandboxRow>> {
        self.rows(sql!("SELECT * FROM sandboxes")).await
    }

    /// Sessions whose archiving was cut short.
    pub async fn archived_sessions_with_sandboxes(&self) -> Result<Vec<SessionId>> {
        let statement = "SELECT session_id FROM sandboxes JOIN sessions ON sessions.id = session_id WHERE archived = 1";
        self.values(sql!(statement)).await
    }

    pub async fn forget_sandbox(&self, name: &SandboxName) -> Result<()> {
        self.write(sql!("DELETE FROM sandboxes WHERE name = $1", name)).await
    }

    /// Returns whether the sandbox is still known.
    pub async fn touch_sandbox(&self, row: &SandboxRow) -> Result<bool> {
        let statement = "UPDATE sandboxes SET state = 'warm', last_used_at = $2 WHERE name = $1 AND session_id = $3";
        self.changes_a_row(sql!(statement, row.name, clock::now(), row.session_id)).await
    }

    /// Notes what the backend reported, unless the sandbox has been used since `row` was read.
    pub async fn observe_sandbox(&self, row: &SandboxRow, cold: bool) -> Result<bool> {
        let statement = "UPDATE sandboxes SET state = $2 WHERE name = $1 AND last_used_at = $3";

        self.changes_a_row(sql!(statement, row.name, if cold { "cold" } else { "warm" }, row.last_used_at)).await
    }

    pub async fn note_rollback(&self, name: &SandboxName, at: &str) -> Result<()> {
        let statement = "UPDATE sandboxes SET rolled_back_at = $2, attachments_version = 0 WHERE name = $1";
        self.write(sql!(statement, name, at)).await
    }

    pub async fn set_attachments_version(&self, name: &SandboxName, version: i64) -> Result<()> {
        let statement = "UPDATE sandboxes SET attachments_version = $2 WHERE name = $1 AND attachments_version <> $2";
        self.write(sql!(statement, name, version)).await
    }

    pub async fn add_step(
        &self,
        sandbox: &SandboxName,
        call_id: &CallId,
        checkpoint: &str,
        label: Option<&str>,
    ) -> Result<()> {
        let statement = "INSERT INTO steps (sandbox, call_id, checkpoint, label, position, attachments_version)
                   SELECT name, $2, $3, $4, (SELECT COALESCE(MAX(position), 0) + 1 FROM steps WHERE sandbox = $1),
                          attachments_version
                   FROM sandboxes WHERE name = $1";
        self.write(sql!(statement, sandbox, call_id, checkpoint, label)).await
    }

    pub async fn mark_step_changed(&self, sandbox: &SandboxName, call_id: &CallId) -> Result<()> {
        self.write(sql!("UPDATE steps SET changed = 1 WHERE sandbox = $1 AND call_id = $2", sandbox, call_id)).await
    }

    /// Newest first.
    pub async fn steps(&self, sandbox: &SandboxName) -> Result<Vec<Step>> {
        self.rows(sql!("SELECT * FROM steps WHERE sandbox = $1 ORDER BY position DESC", sandbox)).await
    }
}
