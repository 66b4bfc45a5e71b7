//! The audit trail: who did what, without any output. It outlives sessions.

use serde::Serialize;
use serde_json::{Value, json};
use strum::{IntoStaticStr, VariantNames};

use super::statements::Statement;
use super::{Result, Store};
use crate::clock;
use crate::event::{ApprovalSubject, EventKind, Explanation, StoredEvent};
use crate::id::{CallId, SessionId, TokenId, UserId};
use crate::principal::Actor;

/// A variant's name is a record's `action`, and its content is the `detail`. The administrators' page lists them in this order.
#[derive(Serialize, IntoStaticStr, VariantNames)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum AuditEntry<'a> {
    SignIn { login: &'a str },
    SignInRefused { login: &'a str, cause: &'a str },
    SignOut {},
    AccessEnded { login: &'a str, cause: &'a str },
    Command { call_id: &'a CallId, tool: &'a str, command: Option<&'a Value> },
    ApprovalRequested(Value),
    Approval(Value),
    Write(Value),
    SensitiveRead(Value),
    Share(Value),
    Unshare(Value),
    Copy { from: &'a SessionId, owner: &'a str },
    Alert(Value),
    Claim {},
    Export {},
    Delete {},
    Post { seq: i64 },
    SlackLinked { account: &'a str },
    SlackUnlinked {},
    TaskDestroyed { project: &'a str, task: &'a str },
    TokenCreated { token_id: &'a TokenId, name: &'a str },
    TokenRevoked { token_id: &'a TokenId },
    UserChanged { user_id: &'a UserId, disabled: bool },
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
fn insert(actor: &Actor, session_id: Option<&SessionId>, entry: &AuditEntry<'_>) -> Statement {
    let text = "INSERT INTO audit (at, user_id, actor, session_id, action, detail)
                VALUES ($1, COALESCE($2, (SELECT owner_id FROM sessions WHERE id = $4), ''), $3, $4, $5, $6)";
    let session_id = session_id.map_or("", |id| id);
    let name = actor.name.replace('\0', "");
    let action: &str = entry.into();
    sql!(text, clock::now(), actor.user_id.as_deref(), name, session_id, action, json!(entry).to_string())
}

/// Adds the fields of `optional` that are not null.
fn with(mut detail: Value, optional: &Value) -> Value {
    json_patch::merge(&mut detail, optional);
    detail
}

/// The record of an event, if it is one that is audited.
pub(super) fn of_event(session_id: &SessionId, stored: &StoredEvent) -> Option<Statement> {
    let entry = match &stored.event.kind {
        EventKind::ToolStarted { call_id, tool, input } => {
            let command = input.get(stored.tool.code_argument.as_ref()?);
            AuditEntry::Command { call_id, tool, command }
        }
        EventKind::ApprovalRequested { approval_id, subject, explanation, .. } => {
            let detail = match subject {
                ApprovalSubject::Request { method, url, identity, .. } => {
                    json!({ "approval_id": approval_id, "method": method, "url": url, "identity": identity })
                }
                ApprovalSubject::Command { command, .. } => json!({ "approval_id": approval_id, "command": command }),
                ApprovalSubject::Connection { destination, .. } => {
                    json!({ "approval_id": approval_id, "destination": destination })
                }
            };
            let Explanation { service, summary, scope, .. } = &**explanation;
            AuditEntry::ApprovalRequested(with(
                detail,
                &json!({ "service": service, "summary": summary, "scope": scope }),
            ))
        }
        EventKind::ApprovalResolved { approval_id, allow, cause, reason, for_turn, .. } => {
            let detail = json!({ "approval_id": approval_id, "allow": allow, "cause": cause });
            AuditEntry::Approval(with(detail, &json!({ "reason": reason, "for_turn": for_turn.then_some(true) })))
        }
        EventKind::Request {
            call_id, method, url, identity, write, sensitive, sent, service, summary, body, ..
        } if *write || *sensitive => {
            let detail =
                json!({ "call_id": call_id, "method": method, "url": url, "identity": identity, "sent": sent });
            let detail = with(detail, &json!({ "service": service, "summary": summary, "body": body }));
            if *write { AuditEntry::Write(detail) } else { AuditEntry::SensitiveRead(detail) }
        }
        EventKind::Alert(update) => AuditEntry::Alert(json!({ "change": update.change, "title": update.title })),
        EventKind::Claimed => AuditEntry::Claim {},
        EventKind::Posted { posted_seq } => AuditEntry::Post { seq: *posted_seq },
        EventKind::Shared(share) => AuditEntry::Share(json!({ "audience": share.audience, "name": share.name })),
        EventKind::Unshared(share) => AuditEntry::Unshare(json!({ "audience": share.audience, "name": share.name })),
        EventKind::CopiedFrom { session_id, owner, .. } => AuditEntry::Copy { from: session_id, owner },
        _ => return None,
    };
    let actor = Actor { user_id: stored.actor_id.clone(), name: stored.event.actor.clone().unwrap_or_default() };
    Some(insert(&actor, Some(session_id), &entry))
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
        self.write(insert(actor, session_id, &entry)).await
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
