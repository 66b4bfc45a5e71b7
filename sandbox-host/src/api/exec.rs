//! Commands over a WebSocket.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use sandbox_protocol::wire::{ExecMessage, frame};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::{Target, ndjson, parse_body, timestamp};
use crate::command::{Program, Signaller};
use crate::error::{Error, Result};
use crate::sandbox::{CommandSecrets, Exec, RunningCommand};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
const LONGEST_GRACE: Duration = Duration::from_secs(24 * 3600);
const PING_EVERY: Duration = Duration::from_secs(30);
/// A client that takes no output for this long counts as gone.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK: usize = 32 << 10;
const LARGEST_MESSAGE: usize = 10 << 20;

struct Parameters(Vec<(String, String)>);

impl Parameters {
    fn parse(query: Option<String>) -> Self {
        Self(url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    fn one(&self, key: &'static str) -> Option<&str> {
        self.all(key).next()
    }

    /// Zero means the longest.
    fn duration(&self, key: &'static str) -> Result<Option<Duration>> {
        let parse = |text| humantime::parse_duration(text).map_err(|error| Error::Invalid(format!("{key}: {error}")));
        let duration = self.one(key).map(parse).transpose()?;
        Ok(duration.map(|duration| if duration.is_zero() { LONGEST_GRACE } else { duration.min(LONGEST_GRACE) }))
    }

    fn program(&self) -> Result<Program> {
        if self.one("tty") == Some("true") || self.one("id").is_some() {
            return Err(Error::Invalid("this host has no terminals and no reattaching".into()));
        }
        let argv: Vec<_> = self.all("cmd").map(str::to_owned).collect();
        let defaults =
            [("PATH", DEFAULT_PATH), ("HOME", "/root"), ("USER", "root"), ("SHELL", "/bin/bash"), ("LANG", "C.UTF-8")];
        let env = defaults.into_iter().chain(self.all("env").filter_map(|pair| pair.split_once('=')));
        Ok(Program {
            path: self.one("path").or(self.one("cmd")).unwrap_or("bash").to_owned(),
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            dir: self.one("dir").map(str::to_owned),
            argv,
        })
    }
}

fn signal_number(name: &str) -> Option<i32> {
    Some(match name.trim_start_matches("SIG") {
        "HUP" => libc::SIGHUP,
        "INT" => libc::SIGINT,
        "QUIT" => libc::SIGQUIT,
        "KILL" => libc::SIGKILL,
        "USR1" => libc::SIGUSR1,
        "USR2" => libc::SIGUSR2,
        "TERM" => libc::SIGTERM,
        _ => return None,
    })
}

pub async fn start_or_list(
    target: Target,
    RawQuery(query): RawQuery,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let Ok(upgrade) = upgrade else { return Ok(list(target.sandbox.sessions())) };
    let parameters = Parameters::parse(query);
    let program = parameters.program()?;
    let wants_stdin = parameters.one("stdin") == Some("true");
    let grace = parameters.duration("max_run_after_disconnect")?.unwrap_or(DEFAULT_GRACE);
    let exec = target.sandbox.keep_mounted().await?.exec(program).await?;
    let guard = KillOnDrop(exec.session.signaller.clone());
    let upgrade = upgrade.read_buffer_size(CHUNK).write_buffer_size(0).max_message_size(LARGEST_MESSAGE);
    let response = upgrade.on_upgrade(move |socket| async move {
        attach(socket, exec, wants_stdin, grace).await;
        drop(guard);
    });
    Ok(([("x-sprite-capabilities", "signal")], response).into_response())
}

struct KillOnDrop(Signaller);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.send(libc::SIGKILL);
    }
}

fn list(sessions: Vec<RunningCommand>) -> Response {
    let describe = |session: &RunningCommand| {
        json!({
            "id": session.id.to_string(), "command": session.command, "workdir": session.workdir,
            "created": timestamp(session.created_at), "bytes_per_second": 0, "is_active": true, "tty": false,
        })
    };
    Json(json!({ "count": sessions.len(), "sessions": sessions.iter().map(describe).collect::<Vec<_>>() }))
        .into_response()
}

/// Returns when the command is over, or `grace` after the client has gone.
async fn attach(socket: WebSocket, exec: Exec, wants_stdin: bool, grace: Duration) {
    let Exec { session, pipes, guard, mut traffic, mut outcome } = exec;
    let (sender, receiver) = socket.split();
    let tagged = |pipe, tag: u8| {
        let chunks = ReaderStream::with_capacity(pipe, CHUNK).filter_map(|chunk| std::future::ready(chunk.ok()));
        chunks.map(move |chunk| Message::binary([&[tag], &chunk[..]].concat()))
    };
    let mut output =
        futures_util::stream::select(tagged(pipes.stdout, frame::STDOUT), tagged(pipes.stderr, frame::STDERR));
    let mut client = Client(sender);

    let speak = async {
        let created = session.created_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let session_id = session.id.to_string();
        let command = session.command.clone();
        client.send_message(&ExecMessage::SessionInfo { session_id, command, created, tty: false }).await?;
        loop {
            tokio::select! {
                biased;
                Some(traffic) = traffic.recv() => client.send_message(&ExecMessage::Traffic { traffic }).await?,
                // The pings find a client that vanished during a quiet command.
                next = timeout(PING_EVERY, output.next()) => match next.unwrap_or(Some(Message::Ping(Bytes::new()))) {
                    Some(message) => client.send(message).await?,
                    None => break,
                },
            }
        }
        // Masking a lot of files takes time, and the client gives up on a silent socket.
        let (code, notices) = loop {
            match timeout(PING_EVERY, &mut outcome).await {
                Ok(ended) => break ended.ok()?,
                Err(_) => client.send(Message::Ping(Bytes::new())).await?,
            }
        };
        for notice in notices {
            client.send_message(&ExecMessage::Notice { notice }).await?;
        }
        client.send_message(&ExecMessage::Exit { exit_code: code.into() }).await?;
        client.send(Message::binary(vec![frame::EXIT, code])).await?;
        client.send(Message::Close(None)).await?;
        // Closing with input unread would reset the connection, and could discard the exit code.
        tokio::time::sleep(Duration::from_secs(5)).await;
        Some(())
    };
    tokio::select! {
        _ = speak => {}
        _ = listen(receiver, Some(pipes.stdin).filter(|_| wants_stdin), &session.signaller, guard) => {}
    }
    drop(client);
    timeout(grace, output.count()).await.ok();
}

struct Client(SplitSink<WebSocket, Message>);

impl Client {
    async fn send(&mut self, message: Message) -> Option<()> {
        timeout(SEND_TIMEOUT, self.0.send(message)).await.ok()?.ok()
    }

    async fn send_message(&mut self, message: &ExecMessage) -> Option<()> {
        self.send(Message::text(serde_json::to_string(message).ok()?)).await
    }
}

async fn listen(
    mut receiver: SplitStream<WebSocket>,
    mut stdin: Option<pipe::Sender>,
    signaller: &Signaller,
    mut guard: CommandSecrets,
) -> Option<()> {
    while let Some(Ok(message)) = receiver.next().await {
        match message {
            Message::Binary(bytes) => match (&bytes[..], &mut stdin) {
                ([frame::STDIN, data @ ..], Some(pipe)) => drop(pipe.write_all(data).await),
                ([frame::STDIN_EOF], _) => stdin = None,
                _ => {}
            },
            Message::Text(text) => match serde_json::from_str(&text) {
                Ok(ExecMessage::Signal { signal }) => {
                    signal_number(&signal).into_iter().for_each(|number| signaller.send(number))
                }
                Ok(ExecMessage::Verdict { verdict }) => guard.decide(verdict),
                Ok(ExecMessage::Secrets { secrets }) => guard.accept(secrets).ok()?,
                _ => {}
            },
            _ => {}
        }
    }
    None
}

/// Python's SDK sends these in the body, and others in the query.
#[derive(Deserialize)]
struct KillBody {
    signal: Option<String>,
    timeout: Option<u32>,
}

pub async fn kill(target: Target, RawQuery(query): RawQuery, body: Bytes) -> Result<Response> {
    let parameters = Parameters::parse(query);
    let body = parse_body::<KillBody>(&body)?;
    let name = parameters.one("signal").or(body.signal.as_deref()).unwrap_or("SIGTERM");
    let signal = signal_number(name).ok_or_else(|| Error::Invalid(format!("unknown signal {name}")))?;
    let in_body = body.timeout.map(|seconds| Duration::from_secs(seconds.into()));
    let patience = parameters.duration("timeout")?.or(in_body).unwrap_or(DEFAULT_GRACE);
    let found = target.sandbox.sessions().into_iter().find(|session| session.id.to_string() == target.id);
    let mut session = found.ok_or(Error::NoSuchSession)?;

    session.signaller.send(signal);
    let obeyed = timeout(patience, session.exit_code.wait_for(Option::is_some)).await.is_ok();
    session.signaller.send(libc::SIGKILL);
    timeout(DEFAULT_GRACE, session.exit_code.wait_for(Option::is_some)).await.ok();
    let last = match *session.exit_code.borrow() {
        Some(code) => json!({ "type": "complete", "exit_code": code }),
        None => json!({ "type": "error", "message": "the process did not end" }),
    };
    Ok(ndjson(&[
        json!({ "type": "signal", "message": format!("sent {name}"), "signal": name, "pid": session.id }),
        json!({ "type": if obeyed { "exited" } else { "killed" }, "message": "the session is ending" }),
        last,
    ]))
}
