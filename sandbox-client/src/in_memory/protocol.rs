//! What passes between the server and an interpreter: a line of JSON, and then as many bytes as it says.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::SystemTime;

use bashkit::{FileType, Metadata};
use serde::{Deserialize, Serialize};

/// The kinds that the interpreter's commands tell apart.
const ERROR_KINDS: [ErrorKind; 7] = [
    ErrorKind::Other,
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::PermissionDenied,
    ErrorKind::IsADirectory,
    ErrorKind::NotADirectory,
    ErrorKind::DirectoryNotEmpty,
];

#[derive(Serialize, Deserialize)]
pub struct Head<T> {
    pub message: T,
    pub length: u64,
}

pub fn head(message: impl Serialize, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(&Head { message, length: bytes.len() as u64 })?, vec![b'\n']].concat())
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub prelude: String,
    pub script: String,
    pub env: Vec<(String, String)>,
    pub memory: u64,
    pub disk: u64,
}

/// All but the first two get an [`Answer`].
#[derive(Serialize, Deserialize)]
pub enum Call {
    Output,
    Exit(u8),
    Read(PathBuf),
    Write(PathBuf),
    Append(PathBuf),
    MakeFolder(PathBuf, bool),
    MakePipe(PathBuf, u32),
    Remove(PathBuf, bool),
    Stat(PathBuf),
    List(PathBuf),
    Exists(PathBuf),
    Usage,
    Rename(PathBuf, PathBuf),
    Copy(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
    ReadLink(PathBuf),
    SetMode(PathBuf, u32),
    SetTime(PathBuf, SystemTime),
}

pub type Answer = Result<serde_json::Value, Failure>;

#[derive(Serialize, Deserialize)]
pub struct Failure(usize, String);

impl From<bashkit::Error> for Failure {
    fn from(error: bashkit::Error) -> Self {
        match error {
            bashkit::Error::Io(error) => {
                Self(ERROR_KINDS.iter().position(|kind| *kind == error.kind()).unwrap_or(0), error.to_string())
            }
            other => Self(0, other.to_string()),
        }
    }
}

impl From<Failure> for bashkit::Error {
    fn from(Failure(kind, message): Failure) -> Self {
        std::io::Error::new(*ERROR_KINDS.get(kind).unwrap_or(&ErrorKind::Other), message).into()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FileType")]
enum Kind {
    File,
    Directory,
    Symlink,
    Fifo,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Metadata")]
struct Fields {
    #[serde(with = "Kind")]
    file_type: FileType,
    size: u64,
    mode: u32,
    modified: SystemTime,
    created: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub struct Facts(#[serde(with = "Fields")] pub Metadata);
