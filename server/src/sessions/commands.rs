//! What changes a session. Each is done by the server that holds the session, and is safe to repeat.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::active::ActiveSession;
use super::{Result, SessionError};
use crate::auth::Requester;
use crate::event::{AlertUpdate, Event, EventKind, Mark, Removal, Share, StoredEvent, Via};
use crate::gate::Answer;
use crate::id::{ApprovalId, CallId, JobId, SessionId, ShareId, TurnId};
use crate::principal::Actor;
use crate::sandbox::ChangesChoice;
use crate::store::{KeptChanges, SessionRow, StoreError};

#[derive(Clone, Serialize, Deserialize)]
pub enum SessionCommand {
    Send(NewMessage),
    Mark(Mark),
    OpenSandbox,
    Stop {
        turn_id: Option<TurnId>,
    },
    StopJob {
        job_id: JobId,
    },
    Decide {
        approval_id: ApprovalId,
        answer: Answer,
    },
    Undo {
        call_id: CallId,
    },
    Attach(NewAttachment),
    /// Puts the latest attachments in the sandbox, for looking at.
    // Servers are upgraded one at a time, so the name on the wire cannot change.
    #[serde(rename = "Furnish")]
    SyncFiles,
    Share(Share),
    Unshare {
        share_id: ShareId,
    },
    NoteCopy {
        session_id: SessionId,
    },
    /// For a copy.
    KeepChanges {
        changes: Option<ChangesChoice>,
    },
    Archive {
        changes: Option<ChangesChoice>,
    },
    Revive,
    Delete,
    NoteAlert {
        key: String,
        update: Box<AlertUpdate>,
    },
    NoteQueued {
        cause: String,
    },
    Investigate,
    Claim,
    Post {
        seq: i64,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NewMessage {
    pub text: String,
    /// With it, sending again has no effect.
    pub key: Option<String>,
    /// The user's, such as `Europe/Berlin`.
    pub zone: Option<String>,
    pub via: Option<Via>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewAttachment {
    pub name: String,
    pub key: String,
    pub size: i64,
    pub image: Option<String>,
    pub masked: bool,
}

/// What a command gives back. As JSON for another server, it is told apart by its fields.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reply {
    Event(Box<Event>),
    Share(Share),
    Changes(KeptChanges),
    Nothing,
}

impl Reply {
    pub fn into_event(self) -> Result<Event> {
        if let Self::Event(event) = self { Ok(*event) } else { Err(SessionError::WrongReply) }
    }
}

impl ActiveSession {
    pub(super) async fn perform(self: &Arc<Self>, user: &Requester, command: SessionCommand) -> Result<Reply> {
        let _alone = match command {
            // These concern work under way, so they must not queue behind a command that waits for it.
            SessionCommand::Stop { .. } | SessionCommand::StopJob { .. } | SessionCommand::Decide { .. } => None,
            // These only look, and may wait long for the sandbox.
            SessionCommand::SyncFiles | SessionCommand::KeepChanges { .. } => None,
            _ => Some(self.performing.lock().await),
        };
        let session = self.reread().await?;
        if session.owner != self.sandbox.owner {
            // It has been claimed while this command waited, which is then routed again.
            self.log.lease.lose();
            return Err(StoreError::Fenced.into());
        }
        let actor = &user.actor();
        if session.has_open_undo && matches!(command, SessionCommand::Send(_) | SessionCommand::Undo { .. }) {
            self.finish_undo().await?;
        }
        let event = |event| Ok(Reply::Event(Box::new(event)));
        match command {
            SessionCommand::Send(message) => return event(self.send(&session, user, &message).await?),
            SessionCommand::Mark(mark) => return event(self.mark(&session, actor, mark).await?),
            SessionCommand::Undo { call_id } => return event(self.undo(actor, call_id).await?),
            SessionCommand::Attach(attachment) => return event(self.attach(actor, attachment).await?),
            SessionCommand::Post { seq } => return event(self.post(actor, seq).await?),
            SessionCommand::Share(share) => return self.share(actor, share).await.map(Reply::Share),
            SessionCommand::KeepChanges { changes } => {
                return Ok(self.sandbox.keep_changes(changes).await?.map_or(Reply::Nothing, Reply::Changes));
            }
            SessionCommand::Stop { turn_id: None } => self.stop().await?,
            SessionCommand::Stop { turn_id: Some(turn_id) } => self.stop_turn(&turn_id).await,
            SessionCommand::StopJob { job_id } => {
                self.jobs.stop(&job_id).await.then_some(()).ok_or(SessionError::NoSuchJob)?
            }
            SessionCommand::Decide { approval_id, answer } => {
                self.sandbox.approvals.decide(&approval_id, answer, user).await?
            }
            SessionCommand::OpenSandbox => self.sandbox.open(&self.access_ended(user)).await?.close().await,
            SessionCommand::SyncFiles => self.sandbox.sync_files().await?,
            SessionCommand::Unshare { share_id } => self.unshare(actor, &share_id).await?,
            SessionCommand::NoteCopy { session_id } => {
                drop(self.record(actor, EventKind::CopiedTo { session_id }).await?)
            }
            SessionCommand::Archive { changes } => self.archive(&session, actor, changes).await?,
            SessionCommand::Revive => self.revive(&session, actor).await?,
            SessionCommand::Delete => self.delete(actor).await?,
            SessionCommand::NoteAlert { key, update } => self.note_alert(&session, actor, &key, *update).await?,
            SessionCommand::NoteQueued { cause } => self.note_queued(actor, cause).await?,
            SessionCommand::Investigate => self.investigate(&session, user).await?,
            SessionCommand::Claim => self.claim(&session, user).await?,
        }
        Ok(Reply::Nothing)
    }

    pub(super) async fn revive(&self, session: &SessionRow, actor: &Actor) -> Result<()> {
        if session.is_archived {
            self.sandbox.remove(Removal::Archived).await?;
            self.record(actor, EventKind::Revived).await?;
        }
        Ok(())
    }

    pub(super) async fn record(&self, actor: &Actor, kind: EventKind) -> Result<Event> {
        Ok(self.log.append(StoredEvent::new(kind).by(actor), None).await?)
    }
}
