//! One question to the model, retried in plain view.

use std::time::Duration;

use super::Agent;
use crate::event::{Body, Channel, LogUnavailable, Memo};
use crate::model::{Message, ModelError, Reply, Request, ToolSpec};
use crate::{clock, id};

const MOST_ATTEMPTS: u32 = 5;
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(500);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(120);

/// One request, with what it streamed.
pub struct Attempt {
    pub item_id: String,
    pub text: String,
    /// `None` if the turn was stopped.
    pub outcome: Option<Result<Reply, ModelError>>,
}

impl Attempt {
    pub fn unmade() -> Self {
        Self { item_id: id::prefixed("item"), text: String::new(), outcome: None }
    }
}

impl Agent<'_> {
    pub(super) async fn ask(
        &self,
        system: &str,
        messages: &[Message],
        tools: &[ToolSpec],
        aloud: bool,
    ) -> Result<Attempt, LogUnavailable> {
        let mut failures = 0;
        loop {
            let attempt = self.attempt(Request { system, messages, tools }, aloud).await;
            let error = match &attempt.outcome {
                Some(Err(error)) => error,
                Some(Ok(reply)) => return self.mind.budget.charge(reply.usage).await.map(|()| attempt),
                None => return Ok(attempt),
            };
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

    async fn attempt(&self, request: Request<'_>, aloud: bool) -> Attempt {
        let Attempt { item_id, mut text, .. } = Attempt::unmade();
        let mut on_text = |piece: &str| {
            if aloud && self.turn.parent_call_id.is_none() {
                self.turn.journal.stream(Channel::Text, &item_id, piece);
            }
            text.push_str(piece);
        };
        let outcome = self.turn.stop.run_until_cancelled(self.mind.model.reply(request, &mut on_text)).await;
        Attempt { item_id, text, outcome }
    }
}
