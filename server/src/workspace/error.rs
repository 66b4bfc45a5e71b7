use std::sync::Arc;
use std::time::Duration;

use super::project::StagingError;
use crate::credentials::CredentialError;
use crate::event::LogUnavailable;
use crate::store::{BlobError, StoreError};

/// The user and the model both read these.
#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("The user stopped the turn.")]
    Stopped,
    #[error("No answer came from the sandbox in {} s.", .0.as_secs())]
    TimedOut(Duration),
    #[error("Not run: the project denies commands that match `{0}` (setting `deny_commands`).")]
    Denied(String),
    #[error("Not run: it needs the user's approval, because {reason}, and {cause}.")]
    NotApproved { reason: String, cause: &'static str },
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
        "You have {0} sandboxes, which is the limit (setting `max_per_user`). Archive a session, or destroy a task, to free one."
    )]
    UserAtLimit(u32),
    #[error("All {0} sandboxes are in use (setting `max_total`). Try again when a session has been archived.")]
    PoolAtLimit(u32),
    #[error("The sandbox cannot be prepared: {0}")]
    Staging(#[from] Arc<StagingError>),
    #[error("{0} is too large for this tool. Use `bash`.")]
    FileTooLarge(String),
    #[error("The file's transfer failed: {0}")]
    Transfer(#[from] std::io::Error),
    #[error(transparent)]
    Sandbox(#[from] sandbox_client::Error),
    #[error(transparent)]
    Credentials(#[from] CredentialError),
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogUnavailable),
}

impl WorkspaceError {
    pub fn is_sandbox_gone(&self) -> bool {
        matches!(self, Self::Sandbox(sandbox_client::Error::Gone))
    }
}
