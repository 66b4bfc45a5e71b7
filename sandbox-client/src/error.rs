use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// No variant holds a URL: an exec URL is not for logs or models.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Callers give the sandbox up, so only the backend's own word may lead to this.
    #[error("the sandbox no longer exists")]
    Gone,
    #[error("{path}: no such file")]
    NoSuchFile { path: String },
    #[error("the sandbox service is at its limit: {message}")]
    AtLimit { message: String, retry_after: Option<Duration> },
    /// The request was understood, and is wrong: a path that is a folder, say, or a write to a full disk.
    #[error("{0}")]
    Invalid(String),
    #[error("{message}")]
    Refused { status: u16, message: String },
    /// The service accepted the request, then reported a failure.
    #[error("{0}")]
    Failed(String),
    #[error("the sandbox service cannot be reached: {0}")]
    Unreachable(String),
    #[error("the connection to the sandbox broke, so the command's outcome is unknown; it may have run")]
    OutcomeUnknown,
    #[error("a command or a variable cannot hold a NUL character")]
    NulInCommand,
    #[error("this sandbox backend does not support {0}")]
    Unsupported(&'static str),
    #[error("the sandbox service gave an answer that is not understood: {0}")]
    Protocol(String),
    #[error(transparent)]
    Pod(#[from] crate::kubernetes::PodError),
}

pub(crate) fn deepest_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(deepest_cause(&error.without_url()))
    }
}

impl Error {
    /// Whether the backend has answered that the call did not happen. After other errors it may have.
    pub fn is_definite(&self) -> bool {
        use Error::*;
        matches!(self, Gone | Failed(_) | Invalid(_) | Unsupported(_) | Refused { status: 409 | 500, .. })
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::Invalid(message.to_string())
    }

    pub(crate) fn of_status(status: u16, message: String) -> Self {
        if status == 400 { Self::Invalid(message) } else { Self::Refused { status, message } }
    }

    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn of_file(path: &str, error: &std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::NoSuchFile { path: path.to_owned() },
            _ => Self::invalid(format!("{path}: {error}")),
        }
    }

    pub(crate) fn no_checkpoint(id: &str) -> Self {
        Self::Failed(format!("there is no checkpoint {id}"))
    }
}
