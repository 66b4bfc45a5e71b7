//! Follows one turn to its end, through dropped sockets, and asks for its approvals.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use futures_util::StreamExt;
use reqwest::StatusCode;
use sandbox_client::websocket::Socket;
use serde_json::Value;
use tokio_tungstenite::tungstenite::Message;

use super::client::{CallError, Client};
use super::direct::DirectOutput;
use super::terminal::{Keyboard, Printer, approval, print_to_stderr};
use crate::event::{Event, EventKind, Outcome, Reason};
use crate::id::{ApprovalId, CallId, SessionId, TurnId};

const GIVE_UP_AFTER: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// The server pings far more often.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
const INCOMPLETE: &str = "[The output is incomplete: its end is missing. To get all of it, have the command save it under \
                          /workspace/out, and download that.]\n";

pub struct Follower<'a> {
    pub client: &'a Client,
    pub session_id: &'a SessionId,
    pub turn_id: &'a TurnId,
    pub cursor: i64,
    /// Without one, events are printed as they come.
    pub printer: Option<Printer>,
    /// Only for a `!` command, and with a printer.
    pub direct: Option<DirectOutput>,
    pub approvals: Approvals,
    /// Whether the turn's last call failed.
    pub failed: bool,
    /// Whether a part of a `!` command's output could not be printed.
    pub is_incomplete: bool,
}

#[derive(Default)]
pub struct Approvals {
    /// Each one's id and description. The first is being asked.
    open: VecDeque<(ApprovalId, String)>,
    keyboard: Option<Keyboard>,
}

impl Follower<'_> {
    pub async fn run(&mut self) -> anyhow::Result<Reason> {
        let mut connected_at = Instant::now();
        loop {
            match self.client.stream(self.session_id, self.cursor).await {
                Ok(socket) => {
                    if let Some(reason) = self.listen(socket).await? {
                        return Ok(reason);
                    }
                    connected_at = Instant::now();
                }
                Err(error) if error.is_temporary() && connected_at.elapsed() < GIVE_UP_AFTER => {}
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// `None` if the socket closed first.
    async fn listen(&mut self, mut socket: Socket) -> anyhow::Result<Option<Reason>> {
        loop {
            let Approvals { open, keyboard } = &mut self.approvals;
            let typed = async { Some(keyboard.as_mut().filter(|_| !open.is_empty())?.decision().await) };
            let message = tokio::select! {
                message = tokio::time::timeout(LONGEST_SILENCE, socket.next()) => message.ok().flatten().and_then(Result::ok),
                Some(decision) = typed => {
                    self.decide(decision).await?;
                    continue;
                }
            };
            match message {
                None => return Ok(None),
                Some(Message::Text(text)) => match self.handle_event(&text).await? {
                    None => {}
                    ending => return Ok(ending),
                },
                Some(_) => {}
            }
        }
    }

    async fn handle_event(&mut self, text: &str) -> anyhow::Result<Option<Reason>> {
        let value: Value = serde_json::from_str(text)?;
        self.cursor = value["seq"].as_i64().unwrap_or(self.cursor);
        if value["turn_id"].as_str().is_some_and(|turn_id| *turn_id != **self.turn_id) {
            return Ok(None);
        }
        if self.printer.is_none() {
            writeln!(std::io::stdout(), "{text}")?;
        }
        // A newer server may send types and values that this does not know.
        let ends = value["type"] == "turn_finished";
        let Ok(event) = serde_json::from_value::<Event>(value) else { return Ok(ends.then_some(Reason::Error)) };
        match (&event.kind, &mut self.direct) {
            (EventKind::OutputDelta(delta), Some(direct)) if event.turn_id.is_some() => direct.add(delta)?,
            (EventKind::ToolFinished { call_id, outcome, .. }, Some(_)) => self.complete(call_id, outcome).await?,
            _ => {}
        }
        if let Some(printer) = &mut self.printer {
            printer.print(&event)?;
        }
        match event.kind {
            EventKind::TurnFinished { reason, .. } => return Ok(Some(reason)),
            EventKind::ToolFinished { outcome, .. } => self.failed = outcome.is_error,
            EventKind::ApprovalRequested { explanation, .. } if explanation.second => {
                print_to_stderr(&format!("[Waiting for a second person, who can answer at {}]\n", self.client.url(&[])))
            }
            EventKind::ApprovalRequested { approval_id, subject, explanation, .. } => {
                self.approvals.open.push_back((approval_id, approval(&subject, &explanation)));
                if self.approvals.open.len() == 1 {
                    self.ask();
                }
            }
            EventKind::ApprovalResolved { approval_id, .. } => {
                let position = self.approvals.open.iter().position(|(id, _)| *id == approval_id);
                self.approvals.open.retain(|(id, _)| *id != approval_id);
                if position == Some(0) {
                    self.ask();
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Prints what the live output has left out. A quick command has ended before the socket is open.
    async fn complete(&mut self, call_id: &CallId, outcome: &Outcome) -> anyhow::Result<()> {
        let Some(mut direct) = self.direct.take() else { return Ok(()) };
        if !direct.is_behind(outcome) {
            return Ok(direct.flush()?);
        }
        let stored = match outcome.stored_bytes {
            Some(_) if outcome.has_full_output => self.fetch_output(call_id).await?,
            _ => outcome.output.clone(),
        };
        self.is_incomplete = match outcome.stored_bytes.and_then(|end| stored.get(..end)) {
            Some(stored) => !direct.complete(stored)?,
            None => true,
        };
        if self.is_incomplete {
            print_to_stderr(INCOMPLETE);
        }
        Ok(())
    }

    async fn fetch_output(&self, call_id: &CallId) -> anyhow::Result<String> {
        let retries = ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times();
        let began = Instant::now();
        let fetch = (|| self.client.output(self.session_id, call_id)).retry(retries);
        let output = fetch.when(|error| error.is_temporary() && began.elapsed() < GIVE_UP_AFTER).await;
        output.context("the rest of the output cannot be fetched")
    }

    fn ask(&mut self) {
        let Approvals { open, keyboard } = &mut self.approvals;
        let Some((_, description)) = open.front() else { return };
        *keyboard = keyboard.take().or_else(Keyboard::open);
        let page = self.client.url(&["sessions", self.session_id]);
        match keyboard {
            Some(keyboard) => {
                keyboard.ask(&format!("\n{description}\nAllow this once? A reason can follow a no. [y/N] "))
            }
            None => print_to_stderr(&format!("\n{description}\nThere is no terminal; decide at {page}\n")),
        }
    }

    async fn decide(&mut self, decision: Value) -> anyhow::Result<()> {
        let Some((id, description)) = self.approvals.open.pop_front() else { return Ok(()) };
        match self.client.post(&["sessions", self.session_id, "approvals", &id], decision).await {
            Err(CallError::Refused {
                status: status @ (StatusCode::CONFLICT | StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY),
                detail,
            }) => {
                print_to_stderr(&format!("[{detail}]\n"));
                // It was the answer that was wrong, so the question stands.
                if status != StatusCode::CONFLICT {
                    self.approvals.open.push_front((id, description));
                }
            }
            other => drop(other?),
        }
        self.ask();
        Ok(())
    }
}
