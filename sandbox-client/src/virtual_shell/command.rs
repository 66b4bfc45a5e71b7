//! One command, from the server's side. The interpreter runs untrusted code, so it has a process of its own. Nor
//! could it be bounded in the server: at its strictest limits, `sort` still allocates without end and `jq` outruns its clock.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bashkit::FileType;
use parking_lot::Mutex;
use rustix::process::Signal;
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin};

use super::protocol::{Call, FileFacts, FileResult, Head, ScriptToRun, head};
use super::tree::{Node, Refusal, Tree};
use super::{INTERPRETER_SUBCOMMAND, Settings};
use crate::{Command, Error, OutputSink, Result};

const LONGEST_HEAD: u64 = 1 << 20;
const WAIT_FOR_ENDING: Duration = Duration::from_secs(5);
/// As for a process that aborts.
const CRASHED: u8 = 134;

/// Returns the exit code. Dropping it ends the command.
pub async fn run(command: &Command, files: &Mutex<Tree>, settings: &Settings, output: OutputSink<'_>) -> Result<u8> {
    if !command.secrets.sealed.is_empty() {
        return Err(Error::Unsupported("sealed credentials"));
    }
    if command.script.contains('\0') {
        return Err(Error::NulInCommand);
    }
    let order = ScriptToRun {
        prelude: command.prelude.clone(),
        script: command.script.clone(),
        env: command.env.iter().map(|(name, value)| (name.to_string(), value.expose_secret().to_owned())).collect(),
        memory: settings.memory,
        disk: settings.disk,
    };
    let mut helper = tokio::process::Command::new(&settings.program);
    helper.arg(INTERPRETER_SUBCOMMAND).env_clear().current_dir("/").process_group(0).kill_on_drop(true);
    let mut helper =
        helper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(Error::failed)?;
    if let Ok(code) = serve(&mut helper, order, files, settings.disk, output).await {
        return Ok(code);
    }
    let ending = tokio::time::timeout(WAIT_FOR_ENDING, helper.wait()).await.ok().and_then(Result::ok);
    match ending.and_then(|status| status.signal()).and_then(Signal::from_named_raw) {
        Some(Signal::ABORT | Signal::SEGV | Signal::BUS) => {
            output(b"bash: the command needs more memory than it may have (setting `memory`), or nests too deeply\n");
            Ok(CRASHED)
        }
        _ => Err(Error::failed("the interpreter ended before the command did")),
    }
}

async fn send_to(input: &mut ChildStdin, message: impl serde::Serialize, bytes: &[u8]) -> io::Result<()> {
    input.write_all(&head(message, bytes)?).await?;
    input.write_all(bytes).await
}

async fn serve(
    helper: &mut Child,
    order: ScriptToRun,
    files: &Mutex<Tree>,
    room: u64,
    output: OutputSink<'_>,
) -> io::Result<u8> {
    let (mut input, calls) = helper.stdin.take().zip(helper.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let mut calls = BufReader::new(calls);
    send_to(&mut input, order, &[]).await?;
    loop {
        let mut line = Vec::new();
        let mut bytes = Vec::new();
        (&mut calls).take(LONGEST_HEAD).read_until(b'\n', &mut line).await?;
        let Head { message, length } = serde_json::from_slice(&line)?;
        // One byte too many is enough to be refused.
        let kept = length.min(room + 1);
        (&mut calls).take(kept).read_to_end(&mut bytes).await?;
        let skipped = tokio::io::copy(&mut (&mut calls).take(length - kept), &mut tokio::io::sink()).await?;
        match message {
            _ if bytes.len() as u64 + skipped < length => return Err(io::ErrorKind::UnexpectedEof.into()),
            Call::Exit(code) => return Ok(code),
            Call::Output => output(&bytes),
            call => {
                let mut content = Arc::default();
                let answer = perform(call, bytes, &mut files.lock(), &mut content);
                send_to(&mut input, answer, &content).await?;
            }
        }
    }
}

fn perform(call: Call, bytes: Vec<u8>, files: &mut Tree, content: &mut Arc<Vec<u8>>) -> FileResult {
    match call {
        Call::Stat(path) => return Ok(json!(FileFacts(files.get(&path)?.metadata()))),
        Call::ReadLink(path) => return Ok(json!(files.read_link(&path)?)),
        Call::Usage => {
            let [folders, others] = [true, false].map(|folders| files.root().count(folders));
            return Ok(json!([files.used(), others, folders]));
        }
        Call::List(path) => {
            let entries = files.get(&path)?.entries().ok_or(Refusal::NotFolder)?;
            return Ok(entries.iter().map(|(name, node)| json!((name, FileFacts(node.metadata())))).collect());
        }
        Call::Output | Call::Exit(_) => {}
        Call::Read(path) => *content = files.read(&path)?,
        Call::Write(path) => files.write(&path, bytes)?,
        Call::Append(path) => files.append(&path, bytes)?,
        Call::MakeFolder(path, true) => files.create_folders(&path)?,
        Call::MakeFolder(path, false) => files.create(&path, Node::new(FileType::Directory, Vec::new()))?,
        Call::MakePipe(path, mode) => files.create(&path, Node { mode, ..Node::new(FileType::Fifo, Vec::new()) })?,
        Call::Remove(path, recursive) => files.remove(&path, recursive)?,
        Call::Rename(from, to) => files.rename(&from, &to)?,
        Call::Copy(from, to) => files.copy(&from, &to)?,
        Call::Link(target, link) => {
            files.put(&link, Node::new(FileType::Symlink, target.into_os_string().into_encoded_bytes()))?
        }
        Call::SetMode(path, mode) => files.set_mode(&path, mode)?,
        Call::SetTime(path, time) => files.set_modified(&path, time)?,
    }
    Ok(json!(()))
}
