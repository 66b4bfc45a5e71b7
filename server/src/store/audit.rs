//! The audit trail: who did what, without any output. It outlives sessions.

use serde::Serialize;
use serde_json::{Value, json};
use sqlx::AnyConnection;

use super::{Result, Store};
use crate::clock;
use crate::event::{Body, Event, Subject};

/// What is audited besides a session's events.
#[derive(Serialize)]
#[serde(tag = "action", content = "detail", rename_all = "snake_case")]
pub enum Action<'a> {
    SignIn { login: &'a str },
    SignInRefused { login: &'a str, cause: &'a str },
    SignOut {},
    AccessEnded { login: &'a str, cause: &'a str },
    TokenCreated { token_id: &'a str, name: &'a str },
    TokenRevoked { token_id: &'a str },
    UserChanged { user_id: &'a str, disabled: bool },
    Export {},
    Delete {},
    TaskDestroyed { project: &'a str, task: &'a str },
}

#[derive(sqlx::FromRow)]
pub struct AuditRow {
    pub id: i64,
    pub at: i64,
    pub user_id: String,
    pub actor: String,
    pub session_id: String,
    pub action: String,
    pub detail: String,
}

/// An empty field matches everything.
#[derive(Clone, Default)]
pub struct AuditFilter {
    pub user_id: String,
    pub session_id: String,
    pub action: String,
}

pub(super) async fn follow(connection: &mut AnyConnection, session_id: &str, event: &Event) -> Result<()> {
    let (action, detail) = match &event.body {
        Body::ToolStarted { call_id, tool, input } if tool == "bash" || tool == "execute_code" => (
            "command",
            json!({ "call_id": call_id, "tool": tool, "command": input.get(if tool == "bash" { "command" } else { "code" }) }),
        ),
        Body::ApprovalRequested { approval_id, subject: Subject::Request { method, url, identity, .. }, .. } => (
            "approval_requested",
            json!({ "approval_id": approval_id, "method": method, "url": url, "identity": identity }),
        ),
        Body::ApprovalRequested { approval_id, subject: Subject::Command { command, .. }, .. } => {
            ("approval_requested", json!({ "approval_id": approval_id, "command": command }))
        }
        Body::ApprovalRequested { approval_id, subject: Subject::Connection { destination, .. }, .. } => {
            ("approval_requested", json!({ "approval_id": approval_id, "destination": destination }))
        }
        Body::ApprovalResolved { approval_id, allow, cause, .. } => {
            ("approval", json!({ "approval_id": approval_id, "allow": allow, "cause": cause }))
        }
        Body::Request { call_id, method, url, identity, write, sensitive, sent, .. } if *write || *sensitive => (
            if *write { "write" } else { "sensitive_read" },
            json!({ "call_id": call_id, "method": method, "url": url, "identity": identity, "sent": sent }),
        ),
        Body::Shared(share) => ("share", json!({ "audience": share.audience, "name": share.name })),
        Body::Unshared(share) => ("unshare", json!({ "audience": share.audience, "name": share.name })),
        Body::CopiedFrom { session_id, owner, .. } => ("copy", json!({ "from": session_id, "owner": owner })),
        _ => return Ok(()),
    };
    let sql = "INSERT INTO audit (at, user_id, actor, session_id, action, detail)
               SELECT $2, owner_id, $3, id, $4, $5 FROM sessions WHERE id = $1";
    let query = sqlx::query(sql).bind(session_id).bind(clock::now()).bind(event.actor.as_deref().unwrap_or_default());
    query.bind(action).bind(detail.to_string()).execute(connection).await?;
    Ok(())
}

macro_rules! select_audit {
    ($rest:literal) => {
        concat!(
            "SELECT * FROM audit WHERE ($1 = '' OR user_id = $1) AND ($2 = '' OR session_id = $2) AND ($3 = '' OR action = $3) AND ",
            $rest
        )
    };
}

impl Store {
    /// `who` is a user's id and name. Either, and the session's id, may be empty.
    pub async fn audit(&self, who: (&str, &str), session_id: &str, action: Action<'_>) -> Result<()> {
        let action: Value = serde_json::to_value(action)?;
        let sql = "INSERT INTO audit (at, user_id, actor, session_id, action, detail) VALUES ($1, $2, $3, $4, $5, $6)";
        let query = sqlx::query(sql).bind(clock::now()).bind(who.0).bind(who.1.replace('\0', "")).bind(session_id);
        query.bind(action["action"].as_str()).bind(action["detail"].to_string()).execute(&self.writer).await?;
        Ok(())
    }

    /// Newest first.
    pub async fn audit_before(&self, filter: &AuditFilter, id: i64, limit: i64) -> Result<Vec<AuditRow>> {
        self.read_audit(select_audit!("id < $4 ORDER BY id DESC LIMIT $5"), filter, id, limit).await
    }

    /// Oldest first.
    pub async fn audit_after(&self, filter: &AuditFilter, id: i64, limit: i64) -> Result<Vec<AuditRow>> {
        self.read_audit(select_audit!("id > $4 ORDER BY id LIMIT $5"), filter, id, limit).await
    }

    async fn read_audit(&self, sql: &'static str, filter: &AuditFilter, id: i64, limit: i64) -> Result<Vec<AuditRow>> {
        let query = sqlx::query_as(sql).bind(&filter.user_id).bind(&filter.session_id).bind(&filter.action);
        Ok(query.bind(id).bind(limit).fetch_all(&self.reader).await?)
    }

    pub async fn forget_audit_before(&self, time: i64) -> Result<()> {
        sqlx::query("DELETE FROM audit WHERE at < $1").bind(time).execute(&self.writer).await?;
        Ok(())
    }
}
