use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use glovebox_redact::FileError;

use crate::credentials::CredentialError;
use crate::event::LogUnavailable;
use crate::gate::GateError;
use crate::projects::ProjectError;
use crate::store::{BlobError, StoreError};

pub type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// The user and the model both read these.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("The user stopped the turn.")]
    Stopped,
    #[error("No answer came from the sandbox in {} s.", .0.as_secs())]
    TimedOut(Duration),
    #[error("Not run: the project denies commands that match `{0}` (setting `deny_commands`).")]
    Denied(String),
    #[error("Not run: it needs the user's approval, because {reason}, and {cause}.")]
    NotApproved { reason: String, cause: String },
    #[error("Another session is working in this task's sandbox. Stop it, or try again when it has finished.")]
    TaskBusy,
    #[error("This session is on a task, but its project no longer keeps sandboxes. Continue in a copy.")]
    NotPersistent,
    #[error(
        "This task's sandbox was made by [sandboxes.{0}], which has changed, or which its project has left. It is kept: \
         reverse that, or destroy the task on the account page to begin anew. What Glovebox can no longer reach then \
         stays until an administrator removes it."
    )]
    TaskLeftBehind(String),
    #[error("The project `{0}` is no longer configured.")]
    NoProject(String),
    #[error("the session has no sandbox just now; its next command creates one")]
    NoSandbox,
    #[error(
        "You have {0} sandboxes at work, which is the limit (setting `max_per_user`). Stop a turn or a job, or let one end."
    )]
    UserAtLimit(u32),
    #[error("{0} sandboxes are at work, which is the limit (setting `max_total`). Try again when a turn has ended.")]
    PoolAtLimit(u32),
    #[error(
        "the changes under /workspace take {}, mostly in {largest}. That is more than the {} which are kept without \
         asking (setting `max_kept`). Choose whether to keep or discard the `changes`.", ByteSize(*size), ByteSize(*limit)
    )]
    ChangesLarge { size: u64, limit: u64, largest: String },
    #[error(
        "the changes under /workspace take {}, mostly in {largest}, and at most {} can be kept. Delete some, or discard \
         the `changes`.", ByteSize(*size), ByteSize(*limit)
    )]
    ChangesTooLarge { size: u64, limit: u64, largest: String },
    #[error("{path} cannot be kept, because {cause}. Delete it, or discard the `changes`.")]
    UnsearchableChange { path: String, cause: FileError },
    #[error("the changes under /workspace cannot be kept just now. Try again, or discard the `changes`. {0}")]
    ChangesNotKept(Box<Self>),
    #[error("they were made in {sandbox_path} on the commit {commit}, which its source no longer has")]
    ChangesLackCommit { sandbox_path: String, commit: String },
    #[error("the stored changes cannot be read: {0}")]
    DamagedChanges(std::io::Error),
    #[error("they would change the real files of the source `{0}`")]
    ChangesInRealFolder(String),
    #[error("the file is refused, because {0}")]
    Unsearchable(#[from] FileError),
    #[error("The sandbox cannot be prepared: {0}")]
    Project(#[from] Arc<ProjectError>),
    #[error("{0} is too large for this tool. Use `bash`.")]
    FileTooLarge(String),
    #[error("The file's transfer failed: {0}")]
    Transfer(#[from] std::io::Error),
    #[error(transparent)]
    Backend(#[from] sandbox_client::Error),
    #[error(transparent)]
    Credentials(#[from] CredentialError),
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogUnavailable),
}

impl From<GateError> for SandboxError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Log(error) => error.into(),
            GateError::Store(error) => error.into(),
        }
    }
}

impl SandboxError {
    pub fn is_sandbox_gone(&self) -> bool {
        matches!(self, Self::Backend(sandbox_client::Error::Gone))
    }
}
