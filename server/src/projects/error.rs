use std::path::PathBuf;

use super::git::GitError;

pub type Result<T, E = ProjectError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("the project's files are larger than {}; leave some out with .gitignore", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    #[error("cannot fetch the source `{name}`: {cause}")]
    Git { name: String, cause: GitError },
    #[error("the project's sources are no longer git repositories")]
    NoHistory,
    #[error("cannot download the CLI `{name}`: {cause}")]
    Download { name: String, cause: String },
    #[error("the download for `{name}` has the sha256 {found}, not the configured one")]
    Checksum { name: String, found: String },
    #[error("{what} {ending}. Its last output:\n{output}")]
    Script { what: &'static str, ending: String, output: String },
    #[error("the project's `setup` was ended, because what it may reach has just changed; try again")]
    Reloaded,
    #[error(transparent)]
    Sandbox(#[from] sandbox_client::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
