//! The audit trail: who did what, without any output. It outlives sessions.

use serde::Serialize;
use serde_json::{Value, json};

use super::statements::Statement;
use super::{Result, Store};
use crate::clock;
use crate::event::{ApprovalSubject, EventKind, StoredEvent};
use crate::id::{SessionId, TokenId, UserId};
use crate::principal::Actor;

/// What is audited besides a session's events.
#[derive(Serialize)]
#[serde(tag = "action", content = "detail", rename_all = "snake_case")]
pub enum AuditEntry<'a> {
    SignIn { login: &'a str },
    SignInRefused { login: &'a str, cause: &'a str },
    SignOut {},
    AccessEnded { login: &'a str, cause: &'a str },
    TokenCreated { token_id: &'a TokenId, name: &'a str },
    TokenRevoked { token_id: &'a TokenId },
    UserChanged { user_id: &'a UserId, disabled: bool },
    Export {},
    Delete {},
    SlackLinked { account: &'a str },
    SlackUnlinked {},
    TaskDestroyed { project: &'a str, task: &'a str },
}

pub struct AuditRow {
    pub id: i64,
    pub at: i64,
    pub user_id: UserId,
    pub actor: String,
    pub session_id: SessionId,
    pub action: String,
    pub detail: String,
}

from_row!(AuditRow: id, at, user_id, actor, session_id, action, detail);

/// An empty field matches everything.
#[derive(Clone, Default)]
pub struct AuditQuery {
    pub user_id: UserId,
    pub session_id: SessionId,
    pub action: String,
    pub is_oldest_first: bool,
    /// The id of the last record of the page before.
    pub after: Option<i64>,
    pub limit: i64,
}

/// An actor who is no user acts for the session's owner, if there is a session.
fn insert(actor: &Actor, session_id: Option<&SessionId>, action: &str, detail: &Value) -> Statement {
    let text = "INSERT INTO audit (at, user_id, actor, session_id, action, detail)
                VALUES ($1, COALESCE($2, (SELECT owner_id FROM sessions WHERE id = $4), ''), $3, $4, $5, $6)";
    let session_id = session_id.map_or("", |id| id);
    let name = actor.name.replace('\0', "");
    sql!(text, clock::now(), actor.user_id.as_deref(), name, session_id, action, detail.to_string())
}

/// The record of an event, if it is one that is audited.
pub(super) fn of_event(session_id: &SessionId, stored: &StoredEvent) -> Option<Statement> {
    let (action, mut detail) = match &stored.event.kind {
        EventKind::ToolStarted { call_id, tool, input } => (
            "command",
            json!({ "call_id": call_id, "tool": tool, "command": input.get(stored.tool.code_argument.as_ref()?) }),
        ),
        EventKind::ApprovalRequested {
            approval_id,
            subject: ApprovalSubject::Request { method, url, identity, .. },
            ..
        } => (
            "approval_requested",
            json!({ "approval_id": approval_id, "method": method, "url": url, "identity": identity }),
        ),
        EventKind::ApprovalRequested { approval_id, subject: ApprovalSubject::Command { command, .. }, .. } => {
            ("approval_requested", json!({ "approval_id": approval_id, "command": command }))
        }
        EventKind::ApprovalRequested {
            approval_id, subject: ApprovalSubject::Connection { destination, .. }, ..
        } => ("approval_requested", json!({ "approval_id": approval_id, "destination": destination })),
        EventKind::ApprovalResolved { approval_id, allow, cause, .. } => {
            ("approval", json!({ "approval_id": approval_id, "allow": allow, "cause": cause }))
        }
        EventKind::Request { call_id, method, url, identity, write, sensitive, sent, .. } if *write || *sensitive => (
            if *write { "write" } else { "sensitive_read" },
            json!({ "call_id": call_id, "method": method, "url": url, "identity": identity, "sent": sent }),
        ),
        EventKind::Alert(update) => ("alert", json!({ "change": update.change, "title": update.title })),
        EventKind::Claimed => ("claim", json!({})),
        EventKind::Posted { posted_seq } => ("post", json!({ "seq": posted_seq })),
        EventKind::Shared(share) => ("share", json!({ "audience": share.audience, "name": share.name })),
        EventKind::Unshared(share) => ("unshare", json!({ "audience": share.audience, "name": share.name })),
        EventKind::CopiedFrom { session_id, owner, .. } => ("copy", json!({ "from": session_id, "owner": owner })),
        _ => return None,
    };
    let further = match &stored.event.kind {
        EventKind::ApprovalRequested { explanation, .. } => {
            json!({ "service": explanation.service, "summary": explanation.summary, "scope": explanation.scope })
        }
        EventKind::ApprovalResolved { reason, for_turn, .. } => {
            json!({ "reason": reason, "for_turn": for_turn.then_some(true) })
        }
        EventKind::Request { service, summary, body, .. } => {
            json!({ "service": service, "summary": summary, "body": body })
        }
        _ => json!({}),
    };
    // A merge leaves out what is null.
    json_patch::merge(&mut detail, &further);
    let actor = Actor { user_id: stored.actor_id.clone(), name: stored.event.actor.clone().unwrap_or_default() };
    Some(insert(&actor, Some(session_id), action, &detail))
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
    pub async fn audit(&self, actor: &Actor, session_id: Option<&SessionId>, entry: AuditEntry<'_>) -> Result<()> {
        let entry = serde_json::to_value(entry)?;
        self.write(insert(actor, session_id, entry["action"].as_str().unwrap_or_default(), &entry["detail"])).await
    }

    pub async fn audit_trail(&self, query: &AuditQuery) -> Result<Vec<AuditRow>> {
        let select = match query.is_oldest_first {
            true => select_audit!("id > $4 ORDER BY id LIMIT $5 + 0"),
            false => select_audit!("id < $4 ORDER BY id DESC LIMIT $5 + 0"),
        };
        let after = query.after.unwrap_or(if query.is_oldest_first { 0 } else { i64::MAX });
        self.rows(sql!(select, query.user_id, query.session_id, query.action, after, query.limit)).await
    }

    pub async fn forget_audit_before(&self, time: i64) -> Result<()> {
        self.write(sql!("DELETE FROM audit WHERE at < $1", time)).await
    }
}
