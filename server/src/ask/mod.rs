//! `glovebox ask`: one turn from a terminal. It is a client of the public API, and nothing more.

mod client;
mod direct;
mod follow;
mod terminal;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Stdin};
use tokio_util::io::ReaderStream;

use self::client::Client;
use self::direct::DirectOutput;
use self::follow::Follower;
use self::terminal::{Printer, print_to_stderr};
use crate::event::{Reason, direct_command};
use crate::id::{self, Id, SessionId, TurnId};

const CHUNK: usize = 256 << 10;
const INTERRUPTED: u8 = 130;
const STATUSES: &str = "\
GLOVEBOX_URL names the server, and GLOVEBOX_TOKEN holds an API token from your account page.

Exit status:
  0    the agent answered, or the ! command succeeded
  1    the server refused the request or could not be reached, or the model failed
  2    the arguments are wrong
  3    the turn reached a cap or went in circles
  4    the turn was stopped from elsewhere, or the server restarted
  5    the ! command failed
  6    the end of the ! command's output is missing, as it may be beyond 32 MiB
  130  you pressed Ctrl-C, which stops the turn";

#[derive(Debug, clap::Args)]
#[command(after_help = STATUSES)]
pub struct AskOptions {
    /// Go on in this session, in place of a new one
    #[arg(long, value_name = "ID", conflicts_with_all = ["project", "model", "task"])]
    session: Option<String>,
    /// The project of a new session
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The model of a new session
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The persistent sandbox of a new session, where the project keeps them
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// A file to put in /workspace/attachments
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Leave standard input alone
    #[arg(long)]
    no_stdin: bool,
    /// Print the session and then each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// The question, or ! and a command
    #[arg(value_parser = not_blank)]
    text: String,
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    if direct_command(text).unwrap_or(text).trim().is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

struct Upload {
    name: String,
    content: Box<dyn AsyncRead + Send + Unpin>,
}

pub async fn ask(options: AskOptions) -> anyhow::Result<ExitCode> {
    let client = Client::from_environment()?;
    let uploads = collect_uploads(&options).await?;
    let new_session = json!({ "project": options.project, "model": options.model, "task": options.task });
    let session = match &options.session {
        Some(id) => client::call(client.request(Method::GET, &["sessions", id])).await?,
        None => client.post(&["sessions"], new_session).await?,
    };
    let session_id =
        &session["id"].as_str().and_then(SessionId::parse).context("the answer is no session; check GLOVEBOX_URL")?;
    let url = client.url(&["sessions", session_id]);
    match options.json {
        true => writeln!(std::io::stdout(), "{}", json!({ "type": "session", "url": url, "session": session }))?,
        false => print_to_stderr(&format!("Session {url}\n")),
    }
    for Upload { name, content } in uploads {
        let request = client.request(Method::PUT, &["sessions", session_id, "attachments", &name]);
        let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(content, CHUNK));
        client::send(request.body(body)).await.with_context(|| format!("cannot attach {name}"))?;
    }
    if session["state"] == "working" || session["state"] == "waiting" {
        print_to_stderr("[A turn is running there. A question joins it, and a ! command waits for it.]\n");
    }
    let request =
        client.request(Method::POST, &["sessions", session_id, "messages"]).json(&json!({ "text": options.text }));
    let message =
        client::call(request.header("time-zone", jiff::tz::TimeZone::system().iana_name().unwrap_or_default())).await?;
    follow(&client, session_id, &message, &options).await.map(ExitCode::from)
}

/// Before anything is created, so that a wrong path leaves no session behind.
async fn collect_uploads(options: &AskOptions) -> anyhow::Result<Vec<Upload>> {
    let mut uploads: Vec<Upload> = Vec::new();
    for path in &options.attach {
        let unreadable = || format!("cannot read {}", path.display());
        let file = tokio::fs::File::open(path).await.with_context(unreadable)?;
        let metadata = file.metadata().await.with_context(unreadable)?;
        let name = path.file_name().filter(|_| !metadata.is_dir());
        let name = name.with_context(|| format!("{} is a folder; attach a tar file", path.display()))?;
        let name = name.to_string_lossy().into_owned();
        anyhow::ensure!(uploads.iter().all(|other| other.name != name), "two attachments are named {name}; rename one");
        uploads.push(Upload { name, content: Box::new(file) });
    }
    let mut input = BufReader::new(tokio::io::stdin());
    if !options.no_stdin && !std::io::stdin().is_terminal() && has_content(&mut input).await? {
        // A session that goes on may hold an earlier one.
        let is_free = options.session.is_none() && uploads.iter().all(|other| other.name != "stdin.txt");
        let name = if is_free { "stdin.txt".to_owned() } else { format!("stdin-{}.txt", &id::random()[..6]) };
        uploads.push(Upload { name, content: Box::new(input) });
    }
    Ok(uploads)
}

/// A script may hand down an input that never says anything.
async fn has_content(input: &mut BufReader<Stdin>) -> std::io::Result<bool> {
    if tokio::time::timeout(Duration::from_secs(1), input.fill_buf()).await.is_err() {
        print_to_stderr("[Waiting for standard input; --no-stdin skips it.]\n");
    }
    Ok(!input.fill_buf().await?.is_empty())
}

async fn follow(client: &Client, session_id: &SessionId, message: &Value, options: &AskOptions) -> anyhow::Result<u8> {
    let is_direct = direct_command(&options.text).is_some();
    let turn_id = &message["turn_id"].as_str().and_then(TurnId::parse).unwrap_or_default();
    let mut follower = Follower {
        client,
        session_id,
        turn_id,
        cursor: message["seq"].as_i64().unwrap_or(1) - 1,
        printer: (!options.json).then(|| Printer::new(is_direct)),
        direct: (is_direct && !options.json).then(DirectOutput::default),
        approvals: Default::default(),
        failed: false,
        is_incomplete: false,
    };
    let reason = tokio::select! {
        reason = follower.run() => reason?,
        _ = tokio::signal::ctrl_c() => {
            print_to_stderr("\n[Stopping. Press Ctrl-C again to leave it running.]\n");
            let stop = client.request(Method::POST, &["sessions", session_id, "stop"]).query(&[("turn_id", turn_id)]);
            tokio::select! {
                stopped = client::call(stop) => drop(stopped?),
                _ = tokio::signal::ctrl_c() => {}
            }
            return Ok(INTERRUPTED);
        }
    };
    Ok(match reason {
        Reason::Done if follower.is_incomplete => 6,
        Reason::Done if is_direct && follower.failed => 5,
        Reason::Done => 0,
        Reason::Error => 1,
        Reason::Budget | Reason::Loop => 3,
        Reason::Stopped | Reason::Interrupted => 4,
    })
}
