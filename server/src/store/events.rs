//! The event log.

use serde::Deserialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use sqlx::error::ErrorKind;

use super::index::{lookup_key, words};
use super::statements::Statement;
use super::{Result, Spent, Store, StoreError, alerts, audit, derived, outbox, spending};
use crate::clock;
use crate::event::{Event, EventKind, ModelState, ReplyState, StoredEvent};
use crate::id::{CallId, JobId, SessionId, TurnId};

/// The most writes to the outside, with their answers, that a session's overview lists.
const MOST_OUTSIDE: i64 = 1000;
const MOST_PROPOSED: i64 = 20;
const MOST_OPEN_APPROVALS: i64 = 1000;

/// Numbers the event, in its body too. If the session has another `fence`, the number is NULL, and the statement fails.
fn insert(session_id: &SessionId, fence: i64, stored: &StoredEvent) -> Result<[Statement; 2]> {
    let count =
        "UPDATE sessions SET last_seq = last_seq + 1, updated_at = $3 WHERE id = $1 AND fence = $2 RETURNING last_seq";
    let add = r#"INSERT INTO events (session_id, seq, body, memo, words, mark)
                 SELECT $1, seq, '{"seq":' || seq || ',' || substr($3, 2), $4, $5, $6
                 FROM (SELECT MAX(last_seq) AS seq FROM sessions WHERE id = $1 AND fence = $2) AS counted"#;
    let body = serde_json::to_string(&Event { seq: None, ..stored.event.clone() })?;
    let model_state = Some(serde_json::to_string(&stored.model_state)?).filter(|text| text != "{}");
    let words = if stored.tool.is_private { String::new() } else { words(&stored.event.searchable()) };
    let add = sql!(add, session_id, fence, body, model_state.as_deref(), words, lookup_key(&stored.event));
    Ok([sql!(count, session_id, fence, clock::now()), add])
}

/// What can still be read of an event that cannot be read whole.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialEvent {
    r#type: String,
    at: String,
    turn_id: Option<TurnId>,
    parent_call_id: Option<CallId>,
    call_id: CallId,
    tool: String,
}

/// One bad record must not take its session down, so it never fails.
pub(super) fn parse((seq, body): (i64, String)) -> Event {
    serde_json::from_str(&body).unwrap_or_else(|error| {
        tracing::warn!(seq, "a stored event cannot be read: {:?}", error.classify());
        let PartialEvent { r#type, at, turn_id, parent_call_id, call_id, tool } =
            serde_json::from_str(&body).unwrap_or_default();
        // Its result is there, and needs its call.
        let call = EventKind::ToolStarted { call_id, tool, input: serde_json::json!({}) };
        let kind = if r#type == "tool_started" { call } else { EventKind::Unreadable };
        let at = if at.is_empty() { clock::rfc3339(0) } else { at };
        Event { seq: Some(seq), at, kind, turn_id, actor: None, parent_call_id, via: None }
    })
}

/// A reply keeps its place even if the rest of its model state is lost.
fn parse_event((seq, body, model_state): (i64, String, String)) -> StoredEvent {
    let event = parse((seq, body));
    let reply = Some(ReplyState { saw_seq: seq - 1, ..ReplyState::default() });
    let model_state = match event.kind {
        EventKind::Unreadable => ModelState::default(),
        EventKind::AssistantMessage { .. } | EventKind::ToolStarted { .. } => {
            serde_json::from_str(&model_state).unwrap_or(ModelState { reply, ..ModelState::default() })
        }
        _ => serde_json::from_str(&model_state).unwrap_or_default(),
    };
    StoredEvent { event, model_state, actor_id: None, tool: Default::default() }
}

impl Store {
    /// Returns the event's number. What has been `spent` since the last event is stored with it.
    pub async fn append(
        &self,
        session_id: &SessionId,
        fence: i64,
        stored: &StoredEvent,
        idempotency_key: Option<&str>,
        spent: Option<Spent>,
    ) -> Result<i64> {
        let note_key =
            "INSERT INTO idempotency_keys (session_id, name, seq) SELECT id, $2, last_seq FROM sessions WHERE id = $1";
        let mut statements = Vec::from(insert(session_id, fence, stored)?);
        statements.extend(idempotency_key.map(|key| sql!(note_key, session_id, key)));
        statements.extend(spent.map(|spent| spending::add(session_id, spent)));
        statements.extend(audit::of_event(session_id, stored));
        statements.extend(alerts::updates(session_id, stored));
        statements.extend(outbox::updates(session_id, &stored.event));
        statements.extend(derived::updates(session_id, &stored.event));
        let rows = self.insert_events(statements).await?;
        Ok(rows.first().ok_or(StoreError::Fenced)?.try_get(0)?)
    }

    async fn insert_events(&self, statements: Vec<Statement>) -> Result<Vec<AnyRow>> {
        self.transaction(statements).await.map_err(|error| match error {
            StoreError::Database(sqlx::Error::Database(cause)) if cause.kind() == ErrorKind::NotNullViolation => {
                StoreError::Fenced
            }
            other => other,
        })
    }

    /// Adds what happened in another session. Nothing is derived from it here.
    pub async fn append_copies(&self, session_id: &SessionId, fence: i64, stored_events: &[StoredEvent]) -> Result<()> {
        let statements: Result<Vec<_>> = stored_events.iter().map(|stored| insert(session_id, fence, stored)).collect();
        self.insert_events(statements?.into_iter().flatten().collect()).await.map(drop)
    }

    pub async fn events(&self, session_id: &SessionId, after: i64, limit: i64) -> Result<Vec<Event>> {
        let statement = "SELECT seq, body FROM events WHERE session_id = $1 AND seq > $2 ORDER BY seq LIMIT $3 + 0";
        let rows = self.rows(sql!(statement, session_id, after, limit)).await?;
        Ok(rows.into_iter().map(parse).collect())
    }

    pub async fn event(&self, session_id: &SessionId, seq: i64) -> Result<Option<Event>> {
        Ok(self
            .row(sql!("SELECT seq, body FROM events WHERE session_id = $1 AND seq = $2", session_id, seq))
            .await?
            .map(parse))
    }

    /// What still matters, oldest first: the latest plan, report and mark, writes to the outside, proposals, and the start
    /// of each turn, job and approval that is open.
    pub async fn open_events(&self, session_id: &SessionId) -> Result<Vec<Event>> {
        let statement = "SELECT seq, body FROM events WHERE session_id = $1 AND seq IN (
                SELECT first_seq FROM open_turns WHERE session_id = $1
                UNION SELECT first_seq FROM open_jobs WHERE session_id = $1
                UNION SELECT first_seq FROM open_approvals WHERE session_id = $1
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'todo'
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'report'
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'marked'
                UNION SELECT seq FROM (SELECT seq FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'outside'
                    ORDER BY seq DESC LIMIT $2 + 0) AS outside
                UNION SELECT seq FROM (SELECT seq FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'proposed'
                    ORDER BY seq DESC LIMIT $3 + 0) AS proposed
            ) ORDER BY seq";
        let rows = self.rows(sql!(statement, session_id, MOST_OUTSIDE, MOST_PROPOSED)).await?;
        Ok(rows.into_iter().map(parse).collect())
    }

    pub async fn is_approval_open(&self, session_id: &SessionId, seq: i64) -> Result<bool> {
        let statement = "SELECT COUNT(*) FROM open_approvals WHERE session_id = $1 AND first_seq = $2";
        Ok(self.value(sql!(statement, session_id, seq)).await? > Some(0i64))
    }

    /// The open approvals of all sessions that may be waiting for a second person.
    pub async fn open_second_approvals(&self) -> Result<Vec<(SessionId, Event)>> {
        let statement = "SELECT events.session_id, seq, body FROM open_approvals
                         JOIN events ON events.session_id = open_approvals.session_id AND seq = first_seq
                         WHERE body LIKE '%\"second\":true%' LIMIT $1 + 0";
        let rows: Vec<(SessionId, i64, String)> = self.rows(sql!(statement, MOST_OPEN_APPROVALS)).await?;
        Ok(rows.into_iter().map(|(session_id, seq, body)| (session_id, parse((seq, body)))).collect())
    }

    pub async fn stored_events(&self, session_id: &SessionId, after: i64) -> Result<Vec<StoredEvent>> {
        self.stored_between(session_id, after, i64::MAX).await
    }

    /// The last event that the latest summary has made needless to the model, or 0.
    pub async fn last_summarised_seq(&self, session_id: &SessionId) -> Result<i64> {
        let statement =
            "SELECT COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'summary'
                   ORDER BY seq DESC LIMIT 1";
        let model_state: Option<String> = self.value(sql!(statement, session_id)).await?;
        Ok(model_state
            .and_then(|model_state| serde_json::from_str::<ModelState>(&model_state).ok()?.needed_after)
            .unwrap_or(0))
    }

    pub async fn stored_between(&self, session_id: &SessionId, after: i64, through: i64) -> Result<Vec<StoredEvent>> {
        let statement = "SELECT seq, body, COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq";

        Ok(self.rows(sql!(statement, session_id, after, through)).await?.into_iter().map(parse_event).collect())
    }

    /// Glovebox's own keys begin with a line break, which a client's header cannot hold.
    pub async fn event_with_key(&self, session_id: &SessionId, key: &str) -> Result<Option<Event>> {
        let statement = "SELECT seq, body FROM idempotency_keys JOIN events USING (session_id, seq) WHERE session_id = $1 AND name = $2";
        Ok(self.row(sql!(statement, session_id, key)).await?.map(parse))
    }

    pub async fn sessions_with_open_work(&self) -> Result<Vec<SessionId>> {
        self.values(sql!("SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs")).await
    }

    pub async fn open_jobs(&self, session_id: &SessionId) -> Result<Vec<(JobId, i64)>> {
        let statement = "SELECT job_id, first_seq FROM open_jobs WHERE session_id = $1 ORDER BY first_seq";
        self.rows(sql!(statement, session_id)).await
    }

    /// The id and first sequence number of each turn that has not finished, oldest first.
    pub async fn open_turns(&self, session_id: &SessionId) -> Result<Vec<(TurnId, i64)>> {
        let statement = "SELECT turn_id, first_seq FROM open_turns WHERE session_id = $1 ORDER BY first_seq";
        self.rows(sql!(statement, session_id)).await
    }
}
