//! What passes between the server and an interpreter: a line of JSON, and then as many bytes as it says.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use bashkit::{FileType, Metadata};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tree::Refusal;

#[derive(Serialize, Deserialize)]
pub struct Head<T> {
    pub message: T,
    pub length: u64,
}

pub fn head(message: impl Serialize, bytes: &[u8]) -> io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(&Head { message, length: bytes.len() as u64 })?, vec![b'\n']].concat())
}

#[derive(Serialize, Deserialize)]
pub struct ScriptToRun {
    pub prelude: String,
    pub script: String,
    pub env: Vec<(String, String)>,
    pub memory: u64,
    pub disk: u64,
}

/// All but the first two get an [`FileResult`].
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
    Usage,
    Rename(PathBuf, PathBuf),
    Copy(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
    ReadLink(PathBuf),
    SetMode(PathBuf, u32),
    SetTime(PathBuf, SystemTime),
}

pub type FileResult = Result<serde_json::Value, Refusal>;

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
pub struct FileFacts(#[serde(with = "Fields")] pub Metadata);

/// From the interpreter.
pub fn send(call: Call, bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&head(call, bytes)?)?;
    output.write_all(bytes)?;
    output.flush()
}

/// In the interpreter.
pub fn receive<T: DeserializeOwned>() -> io::Result<(T, Vec<u8>)> {
    let mut input = io::stdin().lock();
    let mut line = String::new();
    let mut bytes = Vec::new();
    input.read_line(&mut line)?;
    let Head { message, length } = serde_json::from_str(&line)?;
    input.take(length).read_to_end(&mut bytes)?;
    Ok((message, bytes))
}
