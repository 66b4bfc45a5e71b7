//! The stored output of a session's calls and jobs.

use std::collections::HashMap;

use super::index::{containing, output_mark};
use super::{BlobError, Blobs, Store, StoreError};
use crate::event::{Body, Event, Memo, Outcome};

/// Some providers give many calls the same name.
const MOST_NAMESAKES: i64 = 20;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Blob(#[from] BlobError),
}

#[derive(Clone)]
pub struct Outputs {
    pub store: Store,
    pub blobs: Blobs,
    pub session_id: String,
}

pub struct Finished {
    /// Of the call or the job.
    pub id: String,
    /// What the model's provider called it.
    pub alias: Option<String>,
    pub tool: String,
    pub input: serde_json::Value,
    pub outcome: Outcome,
}

impl Outputs {
    /// Newest first.
    pub async fn list(&self) -> Result<Vec<Finished>, StoreError> {
        let (mut started, mut finished) = (HashMap::new(), Vec::new());
        for entry in self.store.entries(&self.session_id, 0).await? {
            match entry.event.body {
                Body::ToolStarted { call_id, tool, input } => {
                    drop(started.insert(call_id, (tool, input, entry.memo.provider_call_id)))
                }
                Body::JobStarted { job_id, command, .. } => {
                    started.insert(job_id, ("job".to_owned(), command.into(), None));
                }
                Body::ToolFinished { call_id: id, outcome, .. } | Body::JobFinished { job_id: id, outcome } => {
                    let (tool, input, alias) = started.remove(&id).unwrap_or_default();
                    finished.push(Finished { id, alias, tool, input, outcome });
                }
                _ => {}
            }
        }
        finished.reverse();
        Ok(finished)
    }

    /// The id and outcome of the latest finished call or job that is called `name`, without reading the rest of the log.
    pub async fn find(&self, name: &str, with_private: bool) -> Result<Option<(String, Outcome)>, StoreError> {
        if name.is_empty() || name.contains('\0') {
            return Ok(None);
        }
        let is_shown = |outcome: &Outcome| with_private || !outcome.private;
        if let Some(outcome) = self.marked(name).await? {
            return Ok(is_shown(&outcome).then(|| (name.to_owned(), outcome)));
        }
        for id in self.calls_with_alias(name).await? {
            if let Some(outcome) = self.marked(&id).await?.filter(is_shown) {
                return Ok(Some((id, outcome)));
            }
        }
        Ok(self.unmarked(name).await?.filter(is_shown).map(|outcome| (name.to_owned(), outcome)))
    }

    async fn marked(&self, id: &str) -> Result<Option<Outcome>, StoreError> {
        let sql = "SELECT body FROM events WHERE session_id = $1 AND mark <> '' AND mark = $2 LIMIT 1";
        self.outcome_of(id, sql, output_mark(id)).await
    }

    /// While servers are upgraded one at a time, those that are left mark nothing.
    async fn unmarked(&self, id: &str) -> Result<Option<Outcome>, StoreError> {
        let sql = "SELECT body FROM events WHERE session_id = $1 AND mark = ''
                   AND substr(body, 1, 200) LIKE '%_finished%' AND substr(body, 1, 200) LIKE $2 ESCAPE '!' LIMIT 1";
        self.outcome_of(id, sql, containing(&format!("_id\":\"{id}\""))).await
    }

    async fn outcome_of(&self, id: &str, sql: &'static str, key: String) -> Result<Option<Outcome>, StoreError> {
        let query = sqlx::query_scalar::<_, String>(sql).bind(&self.session_id).bind(key);
        let Some(body) = query.fetch_optional(&self.store.reader).await? else { return Ok(None) };
        Ok(match super::events::parse((0, body)).body {
            Body::ToolFinished { call_id: own, outcome, .. } | Body::JobFinished { job_id: own, outcome } => {
                (own == id).then_some(outcome)
            }
            _ => None,
        })
    }

    /// Newest first.
    async fn calls_with_alias(&self, alias: &str) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT body, memo FROM events WHERE session_id = $1 AND LOWER(memo) LIKE $2 ESCAPE '!' ORDER BY seq DESC LIMIT $3";
        let pattern = containing(&format!("\"provider_call_id\":{}", serde_json::to_string(alias)?));
        let query =
            sqlx::query_as::<_, (String, String)>(sql).bind(&self.session_id).bind(pattern).bind(MOST_NAMESAKES);
        let called = |(body, memo): (String, String)| {
            let is_meant = serde_json::from_str::<Memo>(&memo).ok()?.provider_call_id? == alias;
            let Body::ToolStarted { call_id, .. } = serde_json::from_str::<Event>(&body).ok()?.body else {
                return None;
            };
            is_meant.then_some(call_id)
        };
        Ok(query.fetch_all(&self.store.reader).await?.into_iter().filter_map(called).collect())
    }

    /// All that was kept of it.
    pub async fn text(&self, id: &str, outcome: &Outcome) -> Result<String, BlobError> {
        match outcome.has_full_output {
            true => self.blobs.output(&self.session_id, id).await,
            false => Ok(outcome.output.clone()),
        }
    }

    /// Never a private one, which would otherwise come back under a call that is not.
    pub async fn text_of(&self, name: &str) -> Result<Option<String>, OutputError> {
        match self.find(name, false).await? {
            Some((id, outcome)) => Ok(Some(self.text(&id, &outcome).await?)),
            None => Ok(None),
        }
    }
}

impl Finished {
    pub fn is_called(&self, id: &str) -> bool {
        self.id == id || self.alias.as_deref() == Some(id)
    }
}
