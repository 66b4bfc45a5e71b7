//! The stored output of a session's calls and jobs.

use std::collections::HashMap;

use super::index::{containing, output_key};
use super::{BlobError, Blobs, Store, StoreError};
use crate::event::{Event, EventKind, ModelState, Outcome};
use crate::id::{ItemId, SessionId, TurnId};

/// Some providers give many calls the same name.
const MOST_WITH_ONE_ALIAS: i64 = 20;

#[derive(Clone)]
pub struct Outputs {
    pub store: Store,
    pub blobs: Blobs,
    pub session_id: SessionId,
}

pub struct FinishedCall {
    /// Of the call or the job.
    pub id: ItemId,
    /// What the model's provider called it.
    pub alias: Option<String>,
    /// Absent for a job.
    pub tool: Option<String>,
    /// Of the job that it is, or that its argument `id` names.
    pub job_command: Option<String>,
    pub turn_id: Option<TurnId>,
    pub input: serde_json::Value,
    pub outcome: Outcome,
}

impl Outputs {
    /// Newest first.
    pub async fn list(&self) -> Result<Vec<FinishedCall>, StoreError> {
        let mut started = HashMap::new();
        let mut commands = HashMap::new();
        let mut finished = Vec::new();
        for stored in self.store.stored_events(&self.session_id, 0).await? {
            match stored.event.kind {
                EventKind::ToolStarted { call_id, tool, input } => drop(
                    started.insert(ItemId::from(&call_id), (Some(tool), input, stored.model_state.provider_call_id)),
                ),
                EventKind::JobStarted { job_id, command, .. } => {
                    started.insert(ItemId::from(&job_id), Default::default());
                    commands.insert(job_id.to_string(), command);
                }
                other => {
                    let Some((id, outcome)) = other.into_outcome() else { continue };
                    let (tool, input, alias) =
                        started.remove(&id).unwrap_or((Some(String::new()), Default::default(), None));
                    let job_command = commands.get(input["id"].as_str().unwrap_or(&id)).cloned();
                    finished.push(FinishedCall {
                        id,
                        alias,
                        tool,
                        job_command,
                        turn_id: stored.event.turn_id,
                        input,
                        outcome,
                    });
                }
            }
        }
        finished.reverse();
        Ok(finished)
    }

    /// The id and outcome of the latest finished call or job that is called `name`, without reading the rest of the log.
    pub async fn find(&self, name: &str, with_private: bool) -> Result<Option<(ItemId, Outcome)>, StoreError> {
        if name.is_empty() || name.contains('\0') {
            return Ok(None);
        }
        let is_shown = |outcome: &Outcome| with_private || !outcome.private;
        if let Some(outcome) = self.marked(name).await? {
            return Ok(is_shown(&outcome).then(|| (name.to_owned().into(), outcome)));
        }
        for id in self.calls_with_alias(name).await? {
            if let Some(outcome) = self.marked(&id).await?.filter(is_shown) {
                return Ok(Some((id, outcome)));
            }
        }
        Ok(self.unmarked(name).await?.filter(is_shown).map(|outcome| (name.to_owned().into(), outcome)))
    }

    async fn marked(&self, id: &str) -> Result<Option<Outcome>, StoreError> {
        let statement = "SELECT body FROM events WHERE session_id = $1 AND mark <> '' AND mark = $2 LIMIT 1";
        self.outcome_of(id, statement, output_key(id)).await
    }

    /// While servers are upgraded one at a time, those that are left mark nothing.
    async fn unmarked(&self, id: &str) -> Result<Option<Outcome>, StoreError> {
        let statement = "SELECT body FROM events WHERE session_id = $1 AND mark = ''
                   AND substr(body, 1, 200) LIKE '%_finished%' AND substr(body, 1, 200) LIKE $2 ESCAPE '!' LIMIT 1";
        self.outcome_of(id, statement, containing(&format!("_id\":\"{id}\""))).await
    }

    async fn outcome_of(&self, id: &str, statement: &'static str, key: String) -> Result<Option<Outcome>, StoreError> {
        let Some(body) = self.store.value(sql!(statement, self.session_id, key)).await? else { return Ok(None) };
        Ok(super::events::parse((0, body))
            .kind
            .into_outcome()
            .filter(|(own, _)| **own == *id)
            .map(|(_, outcome)| outcome))
    }

    /// Newest first.
    async fn calls_with_alias(&self, alias: &str) -> Result<Vec<ItemId>, StoreError> {
        let statement = "SELECT body, memo FROM events WHERE session_id = $1 AND LOWER(memo) LIKE $2 ESCAPE '!' ORDER BY seq DESC LIMIT $3 + 0";
        let pattern = containing(&format!("\"provider_call_id\":{}", serde_json::to_string(alias)?));
        let rows = self.store.rows(sql!(statement, self.session_id, pattern, MOST_WITH_ONE_ALIAS)).await?;
        let called = |(body, model_state): (String, String)| {
            let is_meant = serde_json::from_str::<ModelState>(&model_state).ok()?.provider_call_id? == alias;
            let EventKind::ToolStarted { call_id, .. } = serde_json::from_str::<Event>(&body).ok()?.kind else {
                return None;
            };
            is_meant.then(|| ItemId::from(&call_id))
        };
        Ok(rows.into_iter().filter_map(called).collect())
    }

    /// All that was kept of it.
    pub async fn text(&self, id: &ItemId, outcome: &Outcome) -> Result<String, BlobError> {
        match outcome.has_full_output {
            true => self.blobs.output(&self.session_id, id).await,
            false => Ok(outcome.output.clone()),
        }
    }

    /// Never a private one, which would otherwise come back under a call that is not.
    pub async fn text_of(&self, name: &str) -> Result<Option<String>, BlobError> {
        match self.find(name, false).await? {
            Some((id, outcome)) => Ok(Some(self.text(&id, &outcome).await?)),
            None => Ok(None),
        }
    }
}

impl FinishedCall {
    pub fn is_called(&self, id: &str) -> bool {
        *self.id == *id || self.alias.as_deref() == Some(id)
    }
}
