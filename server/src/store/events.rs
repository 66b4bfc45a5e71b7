//! The event log.

use serde::Deserialize;
use sqlx::AnyConnection;

use super::follow::follow;
use super::index::{mark, words};
use super::{Result, Store, StoreError};
use crate::clock;
use crate::event::{Body, Entry, Event, Memo, ReplyMemo};

/// The most writes to the outside, with their answers, that a session's standing lists.
const MOST_OUTSIDE: i64 = 1000;

async fn insert(connection: &mut AnyConnection, session_id: &str, entry: &Entry) -> Result<()> {
    let memo = Some(serde_json::to_string(&entry.memo)?).filter(|memo| memo != "{}");
    let sql = "INSERT INTO events (session_id, seq, body, memo, words, mark) VALUES ($1, $2, $3, $4, $5, $6)";
    let query = sqlx::query(sql).bind(session_id).bind(entry.seq()).bind(serde_json::to_string(&entry.event)?);
    query.bind(memo).bind(words(&entry.event.searchable())).bind(mark(&entry.event)).execute(connection).await?;
    Ok(())
}

/// What can still be read of an event that cannot be read whole.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    r#type: String,
    at: String,
    turn_id: Option<String>,
    parent_call_id: Option<String>,
    call_id: String,
    tool: String,
}

/// One bad record must not take its session down, so it never fails.
pub(super) fn parse((seq, body): (i64, String)) -> Event {
    serde_json::from_str(&body).unwrap_or_else(|error| {
        tracing::warn!(seq, "a stored event cannot be read: {:?}", error.classify());
        let Outline { r#type, at, turn_id, parent_call_id, call_id, tool } =
            serde_json::from_str(&body).unwrap_or_default();
        // Its result is there, and needs its call.
        let call = Body::ToolStarted { call_id, tool, input: serde_json::json!({}) };
        let body = if r#type == "tool_started" { call } else { Body::Unreadable };
        let at = if at.is_empty() { clock::rfc3339(0) } else { at };
        Event { seq: Some(seq), at, body, turn_id, actor: None, parent_call_id }
    })
}

/// A reply keeps its place even if the rest of its memo is lost.
fn parse_entry((seq, body, memo): (i64, String, String)) -> Entry {
    let event = parse((seq, body));
    let reply = Some(ReplyMemo { saw_seq: seq - 1, ..ReplyMemo::default() });
    let memo = match event.body {
        Body::Unreadable => Memo::default(),
        Body::AssistantMessage { .. } | Body::ToolStarted { .. } => {
            serde_json::from_str(&memo).unwrap_or(Memo { reply, ..Memo::default() })
        }
        _ => serde_json::from_str(&memo).unwrap_or_default(),
    };
    Entry { event, memo }
}

impl Store {
    /// Gives the entry its sequence number.
    pub async fn append(
        &self,
        session_id: &str,
        fence: i64,
        entry: &mut Entry,
        idempotency_key: Option<&str>,
    ) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        let sql = "UPDATE sessions SET last_seq = last_seq + 1, updated_at = $2 WHERE id = $1 AND fence = $3 RETURNING last_seq";
        let query = sqlx::query_scalar(sql).bind(session_id).bind(clock::now()).bind(fence);
        let seq: i64 = query.fetch_optional(&mut *transaction).await?.ok_or(StoreError::Fenced)?;
        entry.event.seq = Some(seq);
        insert(&mut transaction, session_id, entry).await?;
        if let Some(key) = idempotency_key {
            let sql = "INSERT INTO idempotency_keys (session_id, name, seq) VALUES ($1, $2, $3)";
            sqlx::query(sql).bind(session_id).bind(key).bind(seq).execute(&mut *transaction).await?;
        }
        follow(&mut transaction, session_id, &entry.event).await?;
        Ok(transaction.commit().await?)
    }

    /// Adds what happened in another session, under the same numbers. Nothing follows from it here.
    pub async fn append_copies(&self, session_id: &str, entries: &[Entry]) -> Result<()> {
        let Some(last) = entries.last() else { return Ok(()) };
        let mut transaction = self.writer.begin().await?;
        let query = sqlx::query("UPDATE sessions SET last_seq = $2 WHERE id = $1").bind(session_id).bind(last.seq());
        query.execute(&mut *transaction).await?;
        for entry in entries {
            insert(&mut transaction, session_id, entry).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn events(&self, session_id: &str, after: i64, limit: i64) -> Result<Vec<Event>> {
        let sql = "SELECT seq, body FROM events WHERE session_id = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        let rows = sqlx::query_as(sql).bind(session_id).bind(after).bind(limit).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(parse).collect())
    }

    /// What still matters, oldest first: the latest plan and report, writes to the outside, and the start of each
    /// turn, job and approval that is open.
    pub async fn standing(&self, session_id: &str) -> Result<Vec<Event>> {
        let sql = "SELECT seq, body FROM events WHERE session_id = $1 AND seq IN (
                SELECT first_seq FROM open_turns WHERE session_id = $1
                UNION SELECT first_seq FROM open_jobs WHERE session_id = $1
                UNION SELECT first_seq FROM open_approvals WHERE session_id = $1
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'todo'
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'report'
                UNION SELECT seq FROM (SELECT seq FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'outside'
                    ORDER BY seq DESC LIMIT $2) AS outside
            ) ORDER BY seq";
        let rows = sqlx::query_as(sql).bind(session_id).bind(MOST_OUTSIDE).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(parse).collect())
    }

    pub async fn entries(&self, session_id: &str, after: i64) -> Result<Vec<Entry>> {
        self.entries_between(session_id, after, i64::MAX).await
    }

    /// The last event that the latest summary has made needless to the model, or 0.
    pub async fn summed_up_to(&self, session_id: &str) -> Result<i64> {
        let sql = "SELECT COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'summary'
                   ORDER BY seq DESC LIMIT 1";
        let memo: Option<String> = sqlx::query_scalar(sql).bind(session_id).fetch_optional(&self.reader).await?;
        Ok(memo.and_then(|memo| serde_json::from_str::<Memo>(&memo).ok()?.needed_after).unwrap_or(0))
    }

    pub async fn entries_between(&self, session_id: &str, after: i64, through: i64) -> Result<Vec<Entry>> {
        let sql = "SELECT seq, body, COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq";
        let query = sqlx::query_as(sql).bind(session_id).bind(after).bind(through);
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(parse_entry).collect())
    }

    pub async fn event_with_key(&self, session_id: &str, key: &str) -> Result<Option<Event>> {
        let sql = "SELECT seq, body FROM idempotency_keys JOIN events USING (session_id, seq) WHERE session_id = $1 AND name = $2";
        Ok(sqlx::query_as(sql).bind(session_id).bind(key).fetch_optional(&self.reader).await?.map(parse))
    }

    pub async fn sessions_with_open_work(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs")
            .fetch_all(&self.reader)
            .await?)
    }

    pub async fn open_jobs(&self, session_id: &str) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT job_id, first_seq FROM open_jobs WHERE session_id = $1 ORDER BY first_seq";
        Ok(sqlx::query_as(sql).bind(session_id).fetch_all(&self.reader).await?)
    }

    /// The id and first sequence number of each turn that has not finished, oldest first.
    pub async fn open_turns(&self, session_id: &str) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT turn_id, first_seq FROM open_turns WHERE session_id = $1 ORDER BY first_seq";
        Ok(sqlx::query_as(sql).bind(session_id).fetch_all(&self.reader).await?)
    }
}
