use std::fmt::Display;
use std::io;

/// A failed system operation, with what it was for.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct SystemError {
    pub action: String,
    pub cause: io::Error,
}

pub trait Context<T> {
    fn context(self, action: impl Display) -> Result<T, SystemError>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T, SystemError> {
        self.map_err(|cause| SystemError { action: action.to_string(), cause: cause.into() })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("set GLOVEBOX_SANDBOX_TOKEN to the secret that clients must send")]
    NoToken,
    #[error("this machine cannot isolate commands, so none will run: {reason}\nTo mend it: {remedy}")]
    CannotIsolate { reason: String, remedy: String },
    #[error("the base system cannot be used: {0}")]
    Base(String),
    #[error("another sandbox host is using {0}; stop it, or choose another data folder")]
    InUse(String),
    #[error(transparent)]
    System(#[from] SystemError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("sprite not found")]
    NoSuchSprite,
    #[error("checkpoint not found; it may have expired")]
    NoSuchCheckpoint,
    #[error("layer not found")]
    NoSuchLayer,
    #[error("exec session not found")]
    NoSuchSession,
    #[error("this host does not serve that route")]
    NoSuchRoute,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Conflict(String),
    #[error("this host allows {0} sandboxes, and all are in use")]
    TooManySandboxes(usize),
    #[error(transparent)]
    Policy(#[from] sandbox_network::InvalidPolicy),
    #[error("{path}: {cause}")]
    File { path: String, cause: io::Error },
    #[error(transparent)]
    System(#[from] SystemError),
}
