//! The agent's loop. It is handed a model, tools, a budget, a log and a cancel token, and knows
//! nothing of HTTP, SQL, providers or secrets.

mod arguments;
mod calls;
mod compaction;
mod event_notes;
mod history;
mod pictures;
pub mod prompt;
mod repetition;
mod request;
mod retries;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::arguments::check as check_arguments;
pub use self::calls::{CallKind, Toolbox, Turn, run_call};
use self::history::History;
pub use self::pictures::LARGEST_PICTURE;
use self::repetition::Repetition;
use self::retries::Attempt;
use crate::event::{EventKind, EventSink, LogUnavailable, ModelState, Reason, ReplyState, Section, StoredEvent, Usage};
use crate::id::BlobId;
use crate::model::{Failure, Model, ModelError, RequestCache, Stop};

type Result<T, E = LogUnavailable> = std::result::Result<T, E>;

const ASK_FOR_SUMMARY: &str =
    "Call no more tools. Sum up for the user: what is established, what is ruled out, and what to try next.";

/// In bytes, besides a few remarks. More would crowd out the model's own reasoning.
pub const LONGEST_RESULT: usize = 15_000;
const CUT_OFF: &str = "the reply was cut off at the model's output limit (`max_output_tokens`)";
const AFTER_REFUSAL: &str =
    "No call in that reply was run, and what the model had just been given is not shown to it again.";
const REPEATING: &str = "The agent kept repeating itself, so the turn was ended.";
const LONGEST_REFUSAL: usize = 1000;
const LONGEST_THINKING: usize = 64 << 10;

/// A session's log, which the agent both reads and writes.
#[async_trait]
pub trait AgentLog: EventSink {
    /// From 0, it may leave out what the latest summary has made needless.
    async fn events_after(&self, seq: i64) -> Result<Vec<Arc<StoredEvent>>>;

    /// It lasts as long as the events stay in memory.
    async fn request_cache(&self) -> Arc<RequestCache>;

    /// `None` if it cannot be read, or is larger than `limit`.
    async fn attachment(&self, name: &str, limit: i64) -> Result<Option<Vec<u8>>>;

    /// One that a call has read. `None` if it is no longer stored.
    async fn picture(&self, id: &BlobId) -> Option<Vec<u8>>;
}

/// What a turn may spend. A subagent shares its parent's.
#[async_trait]
pub trait Budget: Send + Sync {
    /// Takes one step, or says which cap is reached.
    async fn take_step(&self) -> Result<Option<String>>;

    fn refund_step(&self);

    fn charge(&self, usage: Usage);
}

pub struct Ending {
    pub reason: Reason,
    pub detail: Option<String>,
    pub provider_failed: bool,
}

impl Ending {
    pub fn plain(reason: Reason) -> Self {
        Self { reason, detail: None, provider_failed: false }
    }

    pub fn error(detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..Self::plain(Reason::Error) }
    }

    /// A request that is invalid only once the model `has_worked` is so through what the model wrote.
    fn failed(error: ModelError, has_worked: bool) -> Self {
        let provider_failed = match error.failure {
            Failure::Refused | Failure::Overflow | Failure::TooLarge => false,
            Failure::Invalid => !has_worked,
            _ => true,
        };
        Self { provider_failed, ..Self::error(error) }
    }

    fn refused(reason: &str) -> Self {
        let reason = if reason.is_empty() { "it gave no reason" } else { &history::shorten(reason, LONGEST_REFUSAL) };
        Self::error(format!("The model refused to answer ({reason}). {AFTER_REFUSAL}"))
    }
}

/// What an agent and its subagents share for a turn.
#[derive(Clone)]
pub struct AgentSetup {
    pub model: Arc<dyn Model>,
    pub budget: Arc<dyn Budget>,
    /// The system prompt as it would be now.
    pub sections: Arc<[Section]>,
}

/// One agent's work on one turn.
pub struct Agent<'a> {
    setup: &'a AgentSetup,
    tools: &'a dyn Toolbox,
    turn: &'a Turn,
    history: History,
    /// The most bytes of messages that the provider seems to take.
    accepted_bytes: usize,
    /// The last thing that it said.
    pub answer: String,
}

impl<'a> Agent<'a> {
    /// With a `task`, it is a subagent that sees only that and its own work.
    pub fn new(setup: &'a AgentSetup, tools: &'a dyn Toolbox, turn: &'a Turn, task: Option<String>) -> Self {
        let history = History::new(turn, task, setup.model.identity());
        Self { setup, tools, turn, history, accepted_bytes: usize::MAX, answer: String::new() }
    }

    /// The last event that the model has been shown.
    pub fn saw_seq(&self) -> i64 {
        self.history.last_seq
    }

    /// Asks the model and runs its calls until it answers without any. It can be called again.
    pub async fn run(&mut self) -> Result<Ending> {
        let mut repetition = Repetition::default();
        let mut has_worked = false;
        loop {
            if let Some(cap) = self.setup.budget.take_step().await? {
                return self.end_with_summary(Reason::Budget, cap, has_worked).await;
            }
            let (mut attempt, model_state) = self.request_reply(None).await?;
            let model_state = self.record_text(&mut attempt, model_state).await?;
            let mut reply = match attempt.outcome {
                None => return Ok(Ending::plain(Reason::Stopped)),
                Some(Err(error)) => return Ok(Ending::failed(error, has_worked)),
                Some(Ok(reply)) => reply,
            };
            // The last call of a reply that was cut off may only look whole.
            reply.calls.pop_if(|_| reply.stop == Stop::CutOff);
            match reply.stop {
                Stop::Refused(reason) => return Ok(Ending::refused(&reason)),
                _ if !reply.calls.is_empty() => {}
                Stop::CutOff => return Ok(Ending::error(CUT_OFF)),
                Stop::Finished if reply.text.trim().is_empty() => {
                    return Ok(Ending::error("the model's reply was empty"));
                }
                Stop::Finished => return Ok(Ending::plain(Reason::Done)),
            }
            if reply.calls.iter().all(|call| self.tools.describe(call).0 == CallKind::Computes) {
                self.setup.budget.refund_step();
            }
            calls::run_calls(self.tools, self.turn, &reply.calls, model_state, &mut repetition).await?;
            has_worked = true;
            if self.turn.stop.is_cancelled() {
                return Ok(Ending::plain(Reason::Stopped));
            }
            if repetition.is_stuck {
                return self.end_with_summary(Reason::Loop, REPEATING.into(), true).await;
            }
        }
    }

    /// Returns the model state for the reply's first call, which opens the reply if there was no text.
    async fn record_text(&mut self, attempt: &mut Attempt, model_state: ModelState) -> Result<ModelState> {
        if let Some(Ok(reply)) = &mut attempt.outcome
            && !reply.thinking.trim().is_empty()
        {
            let text = history::shorten(std::mem::take(&mut reply.thinking).trim(), LONGEST_THINKING);
            self.turn.record(EventKind::Thinking { text }, ModelState::default()).await?;
        }
        if attempt.text.trim().is_empty() {
            if !attempt.is_refusal() {
                return Ok(model_state);
            }
            history::REFUSAL.clone_into(&mut attempt.text);
        }
        self.answer.clone_from(&attempt.text);
        let message =
            EventKind::AssistantMessage { text: std::mem::take(&mut attempt.text), item_id: attempt.item_id.clone() };
        self.turn.record(message, model_state).await.map(|()| ModelState::default())
    }

    /// Ends a turn that was cut short with a word on where things stand: the model's if it has worked
    /// and will give one, and otherwise one made from the log.
    async fn end_with_summary(&mut self, reason: Reason, why: String, has_worked: bool) -> Result<Ending> {
        let (mut attempt, mut model_state) = match has_worked {
            true => self.request_reply(Some(&format!("[{why} {ASK_FOR_SUMMARY}]"))).await?,
            false => (Attempt::not_sent(), ModelState::default()),
        };
        if attempt.text.trim().is_empty() {
            self.history.extend(self.turn.log.events_after(self.saw_seq()).await?);
            attempt.text = self.history.progress_summary(self.tools);
            model_state.reply =
                Some(ReplyState { saw_seq: self.saw_seq(), replay: None, ..model_state.reply.unwrap_or_default() });
        }
        self.record_text(&mut attempt, model_state).await?;
        Ok(Ending { detail: Some(why), ..Ending::plain(reason) })
    }
}
