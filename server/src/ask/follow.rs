//! Follows one turn to its end, through dropped sockets, and asks for its approvals.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::client::{CallError, Client};
use super::terminal::{Keyboard, Printer, approval, tell};
use crate::event::{Body, Event, Reason};

const GIVE_UP_AFTER: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// The server pings far more often.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

pub struct Follower<'a> {
    pub client: &'a Client,
    pub session_id: &'a str,
    pub turn_id: &'a str,
    pub cursor: i64,
    /// Without one, events are printed as they come.
    pub printer: Option<Printer>,
    pub approvals: Approvals,
    /// Whether the turn's last call failed.
    pub failed: bool,
}

#[derive(Default)]
pub struct Approvals {
    /// Each one's id and description. The first is being asked.
    open: VecDeque<(String, String)>,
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
                Err(error) if error.may_pass() && connected_at.elapsed() < GIVE_UP_AFTER => {}
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// `None` if the socket closed first.
    async fn listen<E>(
        &mut self,
        mut socket: impl StreamExt<Item = Result<Message, E>> + Unpin,
    ) -> anyhow::Result<Option<Reason>> {
        loop {
            let Approvals { open, keyboard } = &mut self.approvals;
            let typed = async { Some(keyboard.as_mut().filter(|_| !open.is_empty())?.agrees().await) };
            let message = tokio::select! {
                message = tokio::time::timeout(LONGEST_SILENCE, socket.next()) => message.ok().flatten().and_then(Result::ok),
                Some(allow) = typed => {
                    self.decide(allow).await?;
                    continue;
                }
            };
            match message {
                None => return Ok(None),
                Some(Message::Text(text)) => match self.hear(&text)? {
                    None => {}
                    ending => return Ok(ending),
                },
                Some(_) => {}
            }
        }
    }

    fn hear(&mut self, text: &str) -> anyhow::Result<Option<Reason>> {
        let value: Value = serde_json::from_str(text)?;
        self.cursor = value["seq"].as_i64().unwrap_or(self.cursor);
        if value["turn_id"].as_str().is_some_and(|turn_id| turn_id != self.turn_id) {
            return Ok(None);
        }
        if self.printer.is_none() {
            writeln!(std::io::stdout(), "{text}")?;
        }
        // A newer server may send types and values that this does not know.
        let ends = value["type"] == "turn_finished";
        let Ok(event) = serde_json::from_value::<Event>(value) else { return Ok(ends.then_some(Reason::Error)) };
        if let Some(printer) = &mut self.printer {
            printer.print(&event)?;
        }
        match event.body {
            Body::TurnFinished { reason, .. } => return Ok(Some(reason)),
            Body::ToolFinished { outcome, .. } => self.failed = outcome.is_error,
            Body::ApprovalRequested { approval_id, subject, .. } => {
                self.approvals.open.push_back((approval_id, approval(&subject)));
                if self.approvals.open.len() == 1 {
                    self.ask();
                }
            }
            Body::ApprovalResolved { approval_id, .. } => {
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

    fn ask(&mut self) {
        let Approvals { open, keyboard } = &mut self.approvals;
        let Some((_, description)) = open.front() else { return };
        *keyboard = keyboard.take().or_else(Keyboard::open);
        match keyboard {
            Some(keyboard) => keyboard.ask(&format!("\n{description}\nAllow this once? [y/N] ")),
            None => tell(&format!(
                "\n{description}\nThere is no terminal; decide at {}\n",
                self.client.url(&["sessions", self.session_id])
            )),
        }
    }

    async fn decide(&mut self, allow: bool) -> anyhow::Result<()> {
        let Some((id, _)) = self.approvals.open.pop_front() else { return Ok(()) };
        match self.client.post(&["sessions", self.session_id, "approvals", &id], json!({ "allow": allow })).await {
            Err(CallError::Refused { status: StatusCode::CONFLICT, detail }) => tell(&format!("[{detail}]\n")),
            other => drop(other?),
        }
        self.ask();
        Ok(())
    }
}
