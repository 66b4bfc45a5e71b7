//! What changes a session. Each is done by the server that holds the session, and is safe to repeat.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::live::Live;
use super::{Result, SessionError};
use crate::auth::Actor;
use crate::event::{Body, Entry, Event, Removal, Share};
use crate::workspace::Choice;

#[derive(Clone, Serialize, Deserialize)]
pub enum Operation {
    Send {
        text: String,
        key: Option<String>,
    },
    Stop {
        turn_id: Option<String>,
    },
    StopJob {
        job_id: String,
    },
    Decide {
        approval_id: String,
        allow: bool,
    },
    Undo {
        call_id: String,
    },
    Attach(NewAttachment),
    /// Puts the latest attachments in the sandbox, for looking at.
    Furnish,
    Share(Share),
    Unshare {
        share_id: String,
    },
    NoteCopy {
        session_id: String,
    },
    /// For a copy.
    KeepChanges {
        changes: Option<Choice>,
    },
    Archive {
        changes: Option<Choice>,
    },
    Revive,
    Delete,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewAttachment {
    pub name: String,
    pub key: String,
    pub size: i64,
    pub image: Option<String>,
    pub masked: bool,
}

impl Live {
    pub(super) async fn perform(self: &Arc<Self>, actor: &Actor, operation: Operation) -> Result<Value> {
        let _alone = match operation {
            // These concern work under way, so they must not queue behind an operation that waits for it.
            Operation::Stop { .. } | Operation::StopJob { .. } | Operation::Decide { .. } => None,
            // These only look, and may wait long for the sandbox.
            Operation::Furnish | Operation::KeepChanges { .. } => None,
            _ => Some(self.operating.lock().await),
        };
        let (session, name) = (self.reread().await?, actor.name.as_str());
        if session.has_open_undo() && matches!(operation, Operation::Send { .. } | Operation::Undo { .. }) {
            self.finish_undo().await?;
        }
        Ok(match operation {
            Operation::Send { text, key } => json!(self.send(&session, actor, &text, key.as_deref()).await?),
            Operation::Stop { turn_id: None } => json!(self.stop().await?),
            Operation::Stop { turn_id: Some(turn_id) } => json!(self.stop_turn(&turn_id).await),
            Operation::StopJob { job_id } => {
                json!(self.jobs.stop(&job_id).await.then_some(()).ok_or(SessionError::NoSuchJob)?)
            }
            Operation::Decide { approval_id, allow } => {
                let was_open = self.workspace.approvals.decide(&approval_id, allow, name).await;
                json!(was_open.then_some(()).ok_or(SessionError::NotAwaited)?)
            }
            Operation::Undo { call_id } => json!(self.undo(name, call_id).await?),
            Operation::Attach(attachment) => json!(self.attach(name, attachment).await?),
            Operation::Furnish => json!(self.workspace.furnish().await?),
            Operation::Share(share) => json!(self.share(name, share).await?),
            Operation::Unshare { share_id } => json!(self.unshare(name, &share_id).await?),
            Operation::NoteCopy { session_id } => {
                json!(self.record(name, Body::CopiedTo { session_id }).await.map(drop)?)
            }
            Operation::KeepChanges { changes } => json!(self.workspace.keep_changes(changes).await?),
            Operation::Archive { changes } => json!(self.archive(&session, name, changes).await?),
            Operation::Revive if session.is_archived() => {
                self.workspace.remove(Removal::Archived).await?;
                json!(self.record(name, Body::Revived).await.map(drop)?)
            }
            Operation::Revive => Value::Null,
            Operation::Delete => json!(self.delete(&session, name).await?),
        })
    }

    pub(super) async fn record(&self, actor: &str, body: Body) -> Result<Event> {
        Ok(self.log.append(Entry::new(body).by(actor), None).await?)
    }
}
