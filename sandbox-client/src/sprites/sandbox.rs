//! The calls on one sprite.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, ExponentialBuilder, Retryable};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder};
use sandbox_protocol::secrets::{Secrets, WireSecret};
use sandbox_protocol::wire::{self, Progress};
use sandbox_protocol::{Changes, Destination, Network, Notice};
use tokio_util::sync::CancellationToken;

use super::connection::{self, Connection};
use super::exec::{self, CommandInput, ExecReport};
use super::wrapper;
use crate::file_index::FIND_ACTIONS;
use crate::shell::{self, unique_mark};
use crate::websocket::{self, Socket};
use crate::{
    ByteStream, Capabilities, Command, Error, Exit, FileIndex, FileInfo, FileKind, OutputSink, Result, Sandbox, quoted,
    quoted_path,
};

const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3600);
const ATTACH_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4);
const LONGEST_RESTART: Duration = Duration::from_secs(120);
const RESTART_POLL: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(250)).without_max_times();
/// Fly bills for checkpoints, and never deletes them. One more is kept, since an undo takes one before it restores.
const CHECKPOINTS_ON_FLY: usize = 20;
/// Fly does not document deleting, so a checkpoint must stay quick if that fails.
const MOST_DELETED_AT_ONCE: usize = 3;
const LONGEST_COMPLAINT: usize = 4000;
/// This is about two million names.
const LARGEST_INDEX: u64 = 256 << 20;
/// Fly lists the live state among the checkpoints under this id.
const NOT_A_CHECKPOINT: &str = "Current";

pub struct Sprite {
    pub name: String,
    pub connection: Connection,
    pub capabilities: Capabilities,
}

impl Sprite {
    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        self.connection.request(method, &[&["sprites", self.name.as_str()], path].concat()).await
    }

    async fn file_request(&self, method: Method, verb: &str, path: &str) -> Result<RequestBuilder> {
        Ok(self.request(method, &["fs", verb]).await?.query(&[("path", path), ("workingDir", "/")]))
    }

    /// Safe to retry, as a sprite that is waking needs: nothing runs until the preamble is sent.
    async fn attach(&self, argv: &[String]) -> Result<Socket> {
        let mut query: Vec<_> = argv.iter().map(|argument| ("cmd", argument.as_str())).collect();
        query.extend([("path", "bash"), ("stdin", "true"), ("max_run_after_disconnect", "1ms")]);
        let connect = || async {
            let request = self.request(Method::GET, &["exec"]).await?.query(&query);
            websocket::open(request, connection::LARGEST_ANSWER, connection::send).await
        };
        let is_waking =
            |error: &Error| matches!(error, Error::Unreachable(_) | Error::Refused { status: 502..=504, .. });
        connect.retry(ATTACH_RETRIES).when(is_waking).await
    }

    async fn execute(
        &self,
        argv: &[String],
        (command, stdin): (Command, Option<ByteStream>),
        output: OutputSink<'_>,
        report: &mut ExecReport,
    ) -> Result<u8> {
        let preamble = stream::iter([Ok(shell::preamble(&command, stdin.is_some())?.into())]);
        if !command.secrets.sealed.is_empty() && !self.capabilities.gate {
            return Err(Error::Unsupported("sealed credentials"));
        }
        let secrets = Secrets { has_gate: command.gate.is_some(), ..command.secrets };
        let input = CommandInput {
            secrets: Some(secrets).filter(|_| self.capabilities.masks_files || self.capabilities.gate),
            stdin: preamble.chain(stream::iter(stdin).flatten()).boxed(),
            gate: command.gate,
        };
        exec::feed_and_collect(self.attach(argv).await?, input, output, report).await
    }

    async fn kill(&self, session_id: &str) -> Result<()> {
        let request = self.request(Method::POST, &["exec", session_id, "kill"]).await?;
        match connection::send(request.query(&[("signal", "SIGKILL")])).await {
            Ok(response) => connection::body(response).await.map(drop),
            Err(Error::Gone | Error::Refused { status: 404 | 410, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Closing the socket already ends the command; this waits until it is dead.
    async fn clean_up(&self, session_id: Option<&str>, mark: &str) -> Result<()> {
        if let Some(id) = session_id {
            self.kill(id).await?;
        }
        if !self.capabilities.contained_commands {
            let sweep = Command::new(wrapper::sweep_script(mark));
            self.execute(&wrapper::contained_argv(), (sweep, None), &mut |_| {}, &mut ExecReport::default()).await?;
        }
        Ok(())
    }

    /// Fails unless the script succeeds, and all of its output has arrived.
    async fn run_into(&self, what: &str, script: String, output: &mut (dyn Write + Send), limit: u64) -> Result<()> {
        let stop = CancellationToken::new();
        let mut size = 0;
        let mut failure = None;
        let mut collect = |bytes: &[u8]| {
            size += bytes.len() as u64;
            let written =
                if size > limit { Err(std::io::ErrorKind::FileTooLarge.into()) } else { output.write_all(bytes) };
            if let Err(error) = written {
                failure = Some(error);
                stop.cancel();
            }
        };
        let exit = self.run(Command::new(script), &mut collect, &stop).await?;
        let has_gap = exit.notices.iter().any(|notice| matches!(notice, Notice::OutputLost { .. }));
        match (failure, exit.code) {
            (Some(error), _) => Err(Error::Failed(format!("the output of `{what}` cannot be kept: {error}"))),
            (None, Some(0)) if !has_gap => Ok(()),
            _ => Err(Error::Failed(format!("`{what}` failed in the sandbox, or some of its output was lost"))),
        }
    }

    async fn mode_of(&self, path: &str) -> Result<Option<String>> {
        let request = self.file_request(Method::GET, "list", path).await?;
        match connection::json::<wire::FileList>(request).await {
            Ok(list) => {
                let mut entries = list.entries.into_iter().flatten();
                Ok(entries.find(|entry| entry.path == list.path && entry.kind == "file").map(|entry| entry.mode))
            }
            Err(Error::NoSuchFile { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn list_checkpoints(&self) -> Result<Vec<wire::Checkpoint>> {
        let request = self.request(Method::GET, &["checkpoints"]).await?;
        let all: Option<Vec<wire::Checkpoint>> = connection::json(request).await?;
        Ok(all.into_iter().flatten().filter(|checkpoint| checkpoint.id != NOT_A_CHECKPOINT).collect())
    }

    /// Those that Glovebox made, newest first. Fly numbers them, and promises no order for its list.
    async fn own_checkpoints_on_fly(&self) -> Result<Vec<wire::Checkpoint>> {
        let mut all = self.list_checkpoints().await?;
        all.retain(|checkpoint| checkpoint.comment.as_deref().is_some_and(shell::is_mark));
        all.sort_by_key(|checkpoint| Reverse(checkpoint.id.trim_start_matches('v').parse::<u64>().ok()));
        Ok(all)
    }

    /// Fly reports a restore as complete before the sprite has restarted. Until then any call may fail.
    async fn wait_for_restart(&self) -> Result<()> {
        let run_nothing = || async {
            self.execute(&wrapper::contained_argv(), (Command::new(":"), None), &mut |_| {}, &mut ExecReport::default())
                .await
        };
        let deadline = tokio::time::Instant::now() + LONGEST_RESTART;
        let is_restarting = |error: &Error| {
            matches!(error, Error::Unreachable(_) | Error::OutcomeUnknown | Error::Refused { status: 409 | 500.., .. })
                && tokio::time::Instant::now() < deadline
        };
        run_nothing.retry(RESTART_POLL).when(is_restarting).await.map(drop)
    }
}

/// Requires a `complete` line, and returns the id that it may carry.
async fn await_completion(request: RequestBuilder) -> Result<Option<String>> {
    let body = connection::body(connection::send(request).await?).await?;
    for line in body.split(|byte| *byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Progress::Complete { id, .. }) => return Ok(id),
            Ok(Progress::Error { error, .. }) => return Err(Error::Failed(error)),
            Ok(Progress::Other) | Err(_) => {}
        }
    }
    Err(Error::Protocol("it ended before saying that the work was complete".into()))
}

#[async_trait]
impl Sandbox for Sprite {
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit> {
        let mark = unique_mark();
        let argv = match self.capabilities.contained_commands {
            true => wrapper::contained_argv(),
            false => wrapper::supervised_argv(&mark),
        };
        let mut report = ExecReport::default();
        let outcome = stop.run_until_cancelled(self.execute(&argv, (command, None), output, &mut report)).await;
        if matches!(outcome, None | Some(Err(Error::OutcomeUnknown))) {
            let clean_up = self.clean_up(report.session_id.as_deref(), &mark);
            if !matches!(tokio::time::timeout(CLEAN_UP_TIMEOUT, clean_up).await, Ok(Ok(()))) {
                return Err(Error::OutcomeUnknown);
            }
        }
        let (findings, complaints) = wrapper::read_report(&report.stderr, &mark, report.stdout_bytes);
        output(complaints.as_bytes());
        Ok(Exit { code: outcome.transpose()?, notices: [report.notices, findings].concat() })
    }

    async fn end_commands(&self) -> Result<()> {
        let list: serde_json::Value = connection::json(self.request(Method::GET, &["exec"]).await?).await?;
        // Fly's documents disagree on the list's shape, and on the type of an id.
        for command in list.get("sessions").unwrap_or(&list).as_array().into_iter().flatten() {
            self.kill(command["id"].to_string().trim_matches('"')).await?;
        }
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<ByteStream> {
        let request = self.file_request(Method::GET, "read", path).await?.timeout(TRANSFER_TIMEOUT);
        let body = connection::send(request).await?.bytes_stream();
        Ok(body.map_err(|error| std::io::Error::other(error.without_url())).boxed())
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        let list: wire::FileList = connection::json(self.file_request(Method::GET, "list", path).await?).await?;
        let describe = |entry: wire::FileEntry| FileInfo {
            kind: match entry.kind.as_str() {
                "symlink" => FileKind::Link,
                _ if entry.is_dir => FileKind::Folder,
                _ => FileKind::File,
            },
            name: entry.name,
            size: entry.size,
            modified_at: entry.mod_time,
        };
        Ok(list.entries.into_iter().flatten().map(describe).collect())
    }

    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<()> {
        let mode = self.mode_of(path).await?;
        let request = self.file_request(Method::PUT, "write", path).await?.timeout(TRANSFER_TIMEOUT);
        let request = request.query(&[("mode", mode.as_deref()), ("mkdirParents", Some("true"))]);
        let request = request.header(reqwest::header::CONTENT_LENGTH, size);
        connection::send(request.body(reqwest::Body::wrap_stream(content))).await.map(drop)
    }

    async fn unpack(&self, tar: ByteStream) -> Result<()> {
        let input = (Command::new(wrapper::UNPACK), Some(tar));
        let mut said = Vec::new();
        let mut listen = |bytes: &[u8]| said.extend(bytes.iter().take(LONGEST_COMPLAINT.saturating_sub(said.len())));
        let mut report = ExecReport::default();
        let code = self.execute(&wrapper::contained_argv(), input, &mut listen, &mut report).await?;
        let complaint = format!("unpacking failed with exit code {code}: {}", String::from_utf8_lossy(&said).trim());
        match report.notices.into_iter().find(|notice| matches!(notice, Notice::LimitReached { .. })) {
            _ if code == 0 => Ok(()),
            Some(Notice::LimitReached { limit, .. }) => Err(Error::Failed(format!("{complaint} (limit: {limit:?})"))),
            _ => Err(Error::Failed(complaint)),
        }
    }

    async fn index_files(&self, root: &str) -> Result<FileIndex> {
        let root = quoted(root);
        let mut listed = Vec::new();
        let script = format!("[ ! -e {root} ] || find {root} -ignore_readdir_race {FIND_ACTIONS} 2>/dev/null");
        self.run_into("find", script, &mut listed, LARGEST_INDEX).await?;
        Ok(FileIndex::parse(&listed))
    }

    async fn pack(&self, _root: &str, paths: Vec<PathBuf>, mut tar: File, limit: u64) -> Result<()> {
        let names: String = paths.iter().map(|path| format!(" {}", quoted_path(path))).collect();
        // Status 1 says that a running command changed a file meanwhile.
        let script = format!(
            r"printf '%s\0'{names} | tar -cf - --null --no-recursion --hard-dereference -T - 2>/dev/null || [ $? = 1 ]"
        );
        self.run_into("tar", script, &mut tar, limit).await
    }

    async fn set_network(&self, network: &Network) -> Result<()> {
        if network.gated_except.is_some() && !self.capabilities.gate {
            return Err(Error::Unsupported("a gate"));
        }
        if !self.capabilities.port_rules && network.allowed.iter().any(Destination::needs_port_rules) {
            return Err(Error::Unsupported("ports or IP addresses in a network list"));
        }
        let request = self.request(Method::POST, &["policy", "network"]).await?;
        connection::send(request.json(&wire::NetworkPolicy::from(network))).await?;
        Ok(())
    }

    async fn checkpoint(&self, to_mask: &[WireSecret]) -> Result<String> {
        // Fly gives the new id only in prose, so there it is found by its comment.
        let comment = (!self.capabilities.step_checkpoints).then(unique_mark);
        let to_mask = if self.capabilities.masks_files { to_mask.to_vec() } else { Vec::new() };
        let body = wire::CreateCheckpoint { comment, to_mask };
        let id = await_completion(self.request(Method::POST, &["checkpoint"]).await?.json(&body)).await?;
        if let Some(id) = id.filter(|_| self.capabilities.step_checkpoints) {
            return Ok(id);
        }
        let own = self.own_checkpoints_on_fly().await?;
        for old in own.iter().skip(CHECKPOINTS_ON_FLY + 1).take(MOST_DELETED_AT_ONCE) {
            // The next checkpoint tries again. Fly refuses for the one that the sprite was last restored to.
            connection::send(self.request(Method::DELETE, &["checkpoints", &old.id]).await?).await.ok();
        }
        let made = own.into_iter().find(|found| found.comment == body.comment);
        made.map(|checkpoint| checkpoint.id).ok_or_else(|| Error::Protocol("the new checkpoint is not listed".into()))
    }

    async fn checkpoints(&self) -> Result<Vec<String>> {
        let (all, most) = match self.capabilities.step_checkpoints {
            true => (self.list_checkpoints().await?, usize::MAX),
            false => (self.own_checkpoints_on_fly().await?, CHECKPOINTS_ON_FLY),
        };
        Ok(all.into_iter().take(most).map(|checkpoint| checkpoint.id).collect())
    }

    async fn restore(&self, checkpoint: &str) -> Result<()> {
        await_completion(self.request(Method::POST, &["checkpoints", checkpoint, "restore"]).await?).await?;
        if self.capabilities.step_checkpoints { Ok(()) } else { self.wait_for_restart().await }
    }

    async fn changes_since(&self, checkpoint: &str) -> Result<Changes> {
        if !self.capabilities.step_checkpoints {
            return Err(Error::Unsupported("listing changes"));
        }
        connection::json(self.request(Method::GET, &["checkpoints", checkpoint, "changes"]).await?).await
    }
}
