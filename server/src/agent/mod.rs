//! The agent's loop. It is handed a model, tools, a journal and a cancel token, and knows nothing of
//! HTTP, SQL, providers or secrets.

mod arguments;
mod history;
pub mod prompt;
mod tool;

use std::time::Duration;

use async_trait::async_trait;

use self::history::History;
pub use self::tool::{CallContext, Tool, Toolbox, Turn};
use crate::event::{Body, Channel, Entry, LogUnavailable, Memo, Reason, ReplyMemo, Sink};
use crate::model::{Message, Model, ModelError, Reply, Request};
use crate::{clock, id};

const MOST_ROUNDS: u32 = 100;
const MOST_ATTEMPTS: u32 = 5;
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(500);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(120);

/// A session's log, which the agent both reads and writes.
#[async_trait]
pub trait Journal: Sink {
    async fn entries_after(&self, seq: i64) -> Result<Vec<Entry>, LogUnavailable>;
}

pub struct Ending {
    pub reason: Reason,
    pub detail: Option<String>,
}

impl Ending {
    pub fn plain(reason: Reason) -> Self {
        Self { reason, detail: None }
    }

    pub fn error(detail: impl ToString) -> Self {
        Self { reason: Reason::Error, detail: Some(detail.to_string()) }
    }
}

/// The agent's work on one turn.
pub struct Agent<'a> {
    model: &'a dyn Model,
    tools: &'a Toolbox,
    system: &'a str,
    turn: &'a Turn,
    history: History,
}

/// One request to the model, with what it streamed.
struct Attempt {
    item_id: String,
    text: String,
    /// `None` if the turn was stopped.
    outcome: Option<Result<Reply, ModelError>>,
}

impl<'a> Agent<'a> {
    pub fn new(model: &'a dyn Model, tools: &'a Toolbox, system: &'a str, turn: &'a Turn) -> Self {
        Self { model, tools, system, turn, history: History::default() }
    }

    /// The last event that the model has been shown.
    pub fn saw_seq(&self) -> i64 {
        self.history.last_seq()
    }

    /// Asks the model and runs its calls until it answers without any. It can be called again.
    pub async fn run(&mut self) -> Result<Ending, LogUnavailable> {
        for _ in 0..MOST_ROUNDS {
            self.history.extend(self.turn.journal.entries_after(self.saw_seq()).await?);
            let messages = self.history.messages(&self.turn.id, self.model.context_window());
            let Attempt { item_id, text, outcome } = self.ask(&messages).await?;

            let thinking = outcome.iter().flatten().find_map(|reply| reply.thinking.clone());
            let mut memo = Memo { reply: Some(ReplyMemo { saw_seq: self.saw_seq(), thinking }), ..Memo::default() };
            let silent = text.trim().is_empty();
            if !silent {
                self.turn.record(Body::AssistantMessage { text, item_id }, std::mem::take(&mut memo)).await?;
            }
            let reply = match outcome {
                None => return Ok(Ending::plain(Reason::Stopped)),
                Some(Err(error)) => return Ok(Ending::error(error)),
                Some(Ok(reply)) => reply,
            };
            if reply.calls.is_empty() {
                return Ok(match (reply.cut_off, silent) {
                    (true, _) => {
                        Ending::error("the reply was cut off at the model's output limit (`max_output_tokens`)")
                    }
                    (false, true) => Ending::error("the model's reply was empty"),
                    (false, false) => Ending::plain(Reason::Done),
                });
            }
            for call in reply.calls {
                let memo = Memo { provider_call_id: Some(call.id), ..std::mem::take(&mut memo) };
                self.tools.call(self.turn, &call.tool, call.input, memo).await?;
            }
            if self.turn.stop.is_cancelled() {
                return Ok(Ending::plain(Reason::Stopped));
            }
        }
        Ok(Ending { reason: Reason::Budget, detail: Some(format!("the turn used all of its {MOST_ROUNDS} steps")) })
    }

    /// Retries in plain view.
    async fn ask(&self, messages: &[Message]) -> Result<Attempt, LogUnavailable> {
        let mut failures = 0;
        loop {
            let attempt = self.attempt(messages).await;
            let Some(Err(error)) = &attempt.outcome else { return Ok(attempt) };
            let wait = error.retry_after.unwrap_or(FIRST_RETRY_WAIT * (1 << failures));
            failures += 1;
            if !error.transient || failures == MOST_ATTEMPTS || wait > LONGEST_RETRY_WAIT {
                return Ok(attempt);
            }
            let retry =
                Body::ModelRetry { item_id: attempt.item_id, cause: error.to_string(), wait_ms: clock::millis(wait) };
            self.turn.record(retry, Memo::default()).await?;
            self.turn.stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }

    async fn attempt(&self, messages: &[Message]) -> Attempt {
        let (item_id, mut text) = (id::prefixed("item"), String::new());
        let mut on_text = |piece: &str| {
            self.turn.journal.stream(Channel::Text, &item_id, piece);
            text.push_str(piece);
        };
        let request = Request { system: self.system, messages, tools: self.tools.specs() };
        let outcome = self.turn.stop.run_until_cancelled(self.model.reply(request, &mut on_text)).await;
        Attempt { item_id, text, outcome }
    }
}
