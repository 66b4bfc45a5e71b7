//! The stored output of a session's calls and jobs.

use std::collections::HashMap;

use super::{BlobError, Blobs, Store, StoreError};
use crate::event::{Body, Outcome};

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

    /// All that was kept of it.
    pub async fn text(&self, finished: &Finished) -> Result<String, BlobError> {
        match finished.outcome.has_full_output {
            true => self.blobs.output(&self.session_id, &finished.id).await,
            false => Ok(finished.outcome.output.clone()),
        }
    }

    /// Never a private one, which would otherwise come back under a call that is not.
    pub async fn text_of(&self, id: &str) -> Result<Option<String>, OutputError> {
        match self.list().await?.iter().find(|finished| finished.is_called(id) && !finished.outcome.private) {
            Some(finished) => Ok(Some(self.text(finished).await?)),
            None => Ok(None),
        }
    }
}

impl Finished {
    pub fn is_called(&self, id: &str) -> bool {
        self.id == id || self.alias.as_deref() == Some(id)
    }
}
