//! The event log.

use sqlx::AnyConnection;

use super::follow::follow;
use super::index::{mark, words};
use super::{Result, Store, StoreError};
use crate::clock;
use crate::event::{Entry, Event, Memo};

/// The most writes to the outside, with their answers, that a session's standing lists.
const MOST_OUTSIDE: i64 = 1000;

async fn insert(connection: &mut AnyConnection, session_id: &str, entry: &Entry) -> Result<()> {
    let memo = Some(serde_json::to_string(&entry.memo)?).filter(|memo| memo != "{}");
    let sql = "INSERT INTO events (session_id, seq, body, memo, words, mark) VALUES ($1, $2, $3, $4, $5, $6)";
    let query = sqlx::query(sql).bind(session_id).bind(entry.seq()).bind(serde_json::to_string(&entry.event)?);
    query.bind(memo).bind(words(&entry.event.searchable())).bind(mark(&entry.event)).execute(connection).await?;
    Ok(())
}

fn parse(bodies: Vec<String>) -> Result<Vec<Event>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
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
        let sql = "SELECT body FROM events WHERE session_id = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        parse(sqlx::query_scalar(sql).bind(session_id).bind(after).bind(limit).fetch_all(&self.reader).await?)
    }

    /// What still matters, oldest first: the latest plan and report, writes to the outside, and the start of each
    /// turn, job and approval that is open.
    pub async fn standing(&self, session_id: &str) -> Result<Vec<Event>> {
        let sql = "SELECT body FROM events WHERE session_id = $1 AND seq IN (
                SELECT first_seq FROM open_turns WHERE session_id = $1
                UNION SELECT first_seq FROM open_jobs WHERE session_id = $1
                UNION SELECT first_seq FROM open_approvals WHERE session_id = $1
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'todo'
                UNION SELECT MAX(seq) FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'report'
                UNION SELECT seq FROM (SELECT seq FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'outside'
                    ORDER BY seq DESC LIMIT $2) AS outside
            ) ORDER BY seq";
        parse(sqlx::query_scalar(sql).bind(session_id).bind(MOST_OUTSIDE).fetch_all(&self.reader).await?)
    }

    pub async fn entries(&self, session_id: &str, after: i64) -> Result<Vec<Entry>> {
        self.entries_between(session_id, after, i64::MAX).await
    }

    /// The last event that the latest summary has made needless to the model, or 0.
    pub async fn summed_up_to(&self, session_id: &str) -> Result<i64> {
        let sql = "SELECT COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND mark <> '' AND mark = 'summary'
                   ORDER BY seq DESC LIMIT 1";
        let memo: Option<String> = sqlx::query_scalar(sql).bind(session_id).fetch_optional(&self.reader).await?;
        let memo = memo.map(|memo| serde_json::from_str::<Memo>(&memo)).transpose()?;
        Ok(memo.and_then(|memo| memo.needed_after).unwrap_or(0))
    }

    pub async fn entries_between(&self, session_id: &str, after: i64, through: i64) -> Result<Vec<Entry>> {
        let sql = "SELECT body, COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq";
        let query = sqlx::query_as(sql).bind(session_id).bind(after).bind(through);
        let rows: Vec<(String, String)> = query.fetch_all(&self.reader).await?;
        rows.iter()
            .map(|(body, memo)| Ok(Entry { event: serde_json::from_str(body)?, memo: serde_json::from_str(memo)? }))
            .collect()
    }

    pub async fn event_with_key(&self, session_id: &str, key: &str) -> Result<Option<Event>> {
        let sql =
            "SELECT body FROM idempotency_keys JOIN events USING (session_id, seq) WHERE session_id = $1 AND name = $2";
        let body: Option<String> =
            sqlx::query_scalar(sql).bind(session_id).bind(key).fetch_optional(&self.reader).await?;
        Ok(body.map(|body| serde_json::from_str(&body)).transpose()?)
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
