use glovebox_redact::FileError;
use serde::{Deserialize, Serialize};

use crate::gate::AnswerError;
use crate::sandbox::SandboxError;
use crate::store::{BlobError, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} may have at most {size}", size = bytesize::ByteSize(*.1))]
    TooLarge(&'static str, u64),
    #[error("there is no such session")]
    Deleted,
    #[error("there is no such {0}")]
    NoSuch(&'static str),
    #[error("the project `{0}` is limited to groups that you are not in")]
    NotInGroup(String),
    #[error("the session's files kept changing while they were copied; try again")]
    Changing,
    #[error("the session is archived; revive it first")]
    Archived,
    #[error("a turn is running; stop it, or wait for it to finish")]
    Working,
    #[error("too many messages are waiting; let the agent catch up, or stop it")]
    InboxFull,
    #[error("this Idempotency-Key was used for a different message")]
    KeyReused,
    #[error("that step cannot be undone: it has no checkpoint, the checkpoint expired, or its sandbox is gone")]
    NotUndoable,
    #[error(transparent)]
    Answer(#[from] AnswerError),
    #[error("{0} has claimed this session already")]
    Claimed(String),
    #[error("only a session that an alert has started can be claimed; continue in a copy")]
    NotAnAlert,
    #[error("this session has no thread in a chat, and no webhook")]
    NoThread,
    #[error("it is not known yet which session this thread belongs to")]
    ThreadInDoubt,
    #[error("no such job is running")]
    NoSuchJob,
    #[error("the turn is slow to stop; try again in a moment")]
    SlowToStop,
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the server is restarting; try again in a moment")]
    Draining,
    #[error("no server could take up the session; try again in a moment")]
    NoLease,
    #[error("the server that holds the session gave a reply of the wrong kind")]
    WrongReply,
    /// It happened on the server that holds the session.
    #[error("{1}")]
    Elsewhere(Kind, String),
    #[error("an operation was cut short: {0}")]
    Task(#[from] tokio::task::JoinError),
}

/// Whose fault it is, and what would help.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Kind {
    Invalid,
    Incomplete,
    TooLarge,
    NotFound,
    Forbidden,
    Conflict,
    TooMany,
    TryAgain,
    Backend,
    Internal,
}

impl SessionError {
    pub fn kind(&self) -> Kind {
        use SessionError::*;
        use sandbox_client::Error as BackendError;
        match self {
            Sandbox(SandboxError::Unsearchable(FileError::TooLarge | FileError::Damaged)) => Kind::Invalid,
            Invalid(_) | KeyReused | Sandbox(SandboxError::Backend(BackendError::Invalid(_))) => Kind::Invalid,
            Blob(BlobError::Incomplete(_)) => Kind::Incomplete,
            TooLarge(..) | Blob(BlobError::TooLarge(_)) => Kind::TooLarge,
            Deleted
            | NoSuch(_)
            | Blob(BlobError::Missing)
            | Sandbox(SandboxError::Backend(BackendError::NoSuchFile { .. })) => Kind::NotFound,
            NotInGroup(_) | Answer(AnswerError::NotYours) => Kind::Forbidden,
            Answer(AnswerError::NoScope) => Kind::Invalid,
            Archived | Working | Changing | Answer(AnswerError::NotOpen) | NoSuchJob | NotUndoable => Kind::Conflict,
            Sandbox(
                SandboxError::TaskBusy
                | SandboxError::ChangesLarge { .. }
                | SandboxError::ChangesTooLarge { .. }
                | SandboxError::UnsearchableChange { .. }
                | SandboxError::DamagedChanges(_)
                | SandboxError::TaskLeftBehind(_)
                | SandboxError::NoProject(_)
                | SandboxError::NoSandbox
                | SandboxError::Backend(BackendError::Gone),
            ) => Kind::Conflict,
            Claimed(_) | NotAnAlert | NoThread => Kind::Conflict,
            InboxFull => Kind::TooMany,
            SlowToStop | ThreadInDoubt | Draining | NoLease | Sandbox(SandboxError::Log(_)) => Kind::TryAgain,
            Store(error) if error.is_outage() => Kind::TryAgain,
            Sandbox(SandboxError::Backend(_) | SandboxError::TimedOut(_) | SandboxError::ChangesNotKept(_)) => {
                Kind::Backend
            }
            Sandbox(_) | Blob(_) | Store(_) | Task(_) | WrongReply => Kind::Internal,
            Elsewhere(kind, _) => *kind,
        }
    }
}
