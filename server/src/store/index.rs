//! The columns by which events are found.

use std::collections::HashSet;

use super::{Result, Store};
use crate::event::{Body, Event, SEARCH_SESSIONS};

const BATCH: i64 = 500;

/// SQLite folds the case of ASCII alone, and PostgreSQL stores no NUL.
pub fn words(text: &str) -> String {
    text.to_lowercase().replace('\0', " ")
}

/// For `words LIKE … ESCAPE '!'`.
pub fn containing(text: &str) -> String {
    format!("%{}%", words(text).replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

/// Of the event that ends a call or a job.
pub fn output_mark(id: &str) -> String {
    format!("output:{id}")
}

pub fn mark(event: &Event) -> String {
    let mark = match &event.body {
        Body::ToolFinished { call_id: id, .. } | Body::JobFinished { job_id: id, .. } => return output_mark(id),
        // A copy of a session has no text in its summaries.
        Body::Compacted { summary, .. } if !summary.is_empty() && event.parent_call_id.is_none() => "summary",
        Body::Todo { .. } => "todo",
        Body::Report(_) => "report",
        Body::Request { write: true, sent: true, .. } | Body::RequestAnswered { .. } => "outside",
        _ => "",
    };
    mark.to_owned()
}

impl Store {
    /// Completes the sessions that were stored before these columns and the `private` flag. It is safe to repeat.
    pub(super) async fn index_older_sessions(&self) -> Result<()> {
        let sql = "SELECT id, title, last_seq FROM sessions WHERE is_indexed = 0";
        let sessions: Vec<(String, String, i64)> = sqlx::query_as(sql).fetch_all(&self.reader).await?;
        for (id, title, last_seq) in sessions {
            let mut searches = HashSet::new();
            for after in (0..last_seq).step_by(BATCH as usize) {
                self.index_batch(&id, after, &mut searches).await?;
            }
            let query = sqlx::query("UPDATE sessions SET is_indexed = 1, words = $2 WHERE id = $1");
            query.bind(&id).bind(words(&title)).execute(&self.writer).await?;
        }
        Ok(())
    }

    async fn index_batch(&self, session_id: &str, after: i64, searches: &mut HashSet<String>) -> Result<()> {
        let events = self.events(session_id, after, BATCH).await?;
        let mut transaction = self.writer.begin().await?;
        for mut event in events {
            match &mut event.body {
                Body::Unreadable => continue,
                Body::ToolStarted { call_id, tool, .. } if tool == SEARCH_SESSIONS => {
                    searches.extend([call_id.clone()])
                }
                Body::ToolFinished { call_id, outcome, .. } => outcome.private |= searches.contains(call_id),
                _ => {}
            }
            let sql = "UPDATE events SET body = $3, words = $4, mark = $5 WHERE session_id = $1 AND seq = $2";
            let query = sqlx::query(sql).bind(session_id).bind(event.seq).bind(serde_json::to_string(&event)?);
            query.bind(words(&event.searchable())).bind(mark(&event)).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
