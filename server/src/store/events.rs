//! The event log, and the tables that follow from it in the same transaction.

use sqlx::AnyConnection;

use super::{Result, Store};
use crate::clock;
use crate::event::{Body, Entry, Event};

const LONGEST_AUTOMATIC_TITLE: usize = 80;

impl Store {
    /// Gives the entry its sequence number.
    pub async fn append(&self, session_id: &str, entry: &mut Entry, idempotency_key: Option<&str>) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        let sql = "UPDATE sessions SET last_seq = last_seq + 1, updated_at = $2 WHERE id = $1 RETURNING last_seq";
        let seq: i64 = sqlx::query_scalar(sql).bind(session_id).bind(clock::now()).fetch_one(&mut *transaction).await?;
        entry.event.seq = Some(seq);
        let body = serde_json::to_string(&entry.event)?;
        let memo = Some(serde_json::to_string(&entry.memo)?).filter(|memo| memo != "{}");
        let sql = "INSERT INTO events (session_id, seq, body, memo) VALUES ($1, $2, $3, $4)";
        sqlx::query(sql).bind(session_id).bind(seq).bind(&body).bind(memo).execute(&mut *transaction).await?;
        if let Some(key) = idempotency_key {
            let sql = "INSERT INTO idempotency_keys (session_id, name, seq) VALUES ($1, $2, $3)";
            sqlx::query(sql).bind(session_id).bind(key).bind(seq).execute(&mut *transaction).await?;
        }
        follow(&mut transaction, session_id, &entry.event).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn last_seq(&self, session_id: &str) -> Result<i64> {
        let sql = "SELECT COALESCE(MAX(seq), 0) FROM events WHERE session_id = $1";
        Ok(sqlx::query_scalar(sql).bind(session_id).fetch_one(&self.reader).await?)
    }

    pub async fn events(&self, session_id: &str, after: i64, limit: i64) -> Result<Vec<Event>> {
        let sql = "SELECT body FROM events WHERE session_id = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        let rows: Vec<String> =
            sqlx::query_scalar(sql).bind(session_id).bind(after).bind(limit).fetch_all(&self.reader).await?;
        rows.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
    }

    pub async fn entries(&self, session_id: &str, after: i64) -> Result<Vec<Entry>> {
        let sql = "SELECT body, COALESCE(memo, '{}') FROM events WHERE session_id = $1 AND seq > $2 ORDER BY seq";
        let rows: Vec<(String, String)> =
            sqlx::query_as(sql).bind(session_id).bind(after).fetch_all(&self.reader).await?;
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

async fn follow(connection: &mut AnyConnection, session_id: &str, event: &Event) -> Result<()> {
    let query = |sql: &'static str| sqlx::query(sql).bind(session_id);
    let query = match &event.body {
        Body::UserMessage { text } => {
            let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
            let title: String =
                words.flat_map(|word| word.chars().chain([' '])).take(LONGEST_AUTOMATIC_TITLE).collect();
            query("UPDATE sessions SET title = $2 WHERE id = $1 AND title = ''")
                .bind(title.trim_end())
                .execute(&mut *connection)
                .await?;
            query("INSERT INTO open_turns (session_id, turn_id, first_seq) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                .bind(&event.turn_id)
                .bind(event.seq)
        }
        Body::TurnFinished { .. } => {
            query("DELETE FROM open_turns WHERE session_id = $1 AND turn_id = $2").bind(&event.turn_id)
        }
        Body::SandboxCreated { .. } => query("UPDATE sandboxes SET state = 'warm' WHERE session_id = $1"),
        Body::SandboxRemoved { .. } => query("DELETE FROM sandboxes WHERE session_id = $1"),
        Body::JobStarted { job_id, .. } => {
            query("INSERT INTO open_jobs (session_id, job_id, first_seq) VALUES ($1, $2, $3)")
                .bind(job_id)
                .bind(event.seq)
        }
        Body::JobFinished { job_id, .. } => {
            query("DELETE FROM open_jobs WHERE session_id = $1 AND job_id = $2").bind(job_id)
        }
        Body::Archived => query("UPDATE sessions SET archived = 1 WHERE id = $1"),
        Body::Revived => query("UPDATE sessions SET archived = 0 WHERE id = $1"),
        _ => return Ok(()),
    };
    query.execute(connection).await?;
    Ok(())
}
