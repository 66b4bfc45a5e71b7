//! One question to the model, retried in plain view.

use std::time::Duration;

use super::{Agent, Result};
use crate::clock;
use crate::event::{Channel, EventKind, ModelState};
use crate::id::{Id, ItemId};
use crate::model::{Failure, ModelError, Reply, Request, Stop};

const FIRST_RETRY_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Retries {
    failures: u32,
    waited: Duration,
    /// The most that any of the failures deserves.
    max_wait: Duration,
}

impl Retries {
    /// How long to wait before trying again, if at all.
    fn next_wait(&mut self, error: &ModelError) -> Option<Duration> {
        self.max_wait = self.max_wait.max(match error.failure {
            Failure::Busy => Duration::from_secs(60),
            Failure::Broken => Duration::from_secs(7),
            _ => return None,
        });
        let backoff = LONGEST_BACKOFF.min(FIRST_RETRY_WAIT * 2u32.saturating_pow(self.failures));
        let wait = backoff.max(error.retry_after.unwrap_or_default());
        (self.waited < self.max_wait && wait <= LONGEST_RETRY_AFTER).then(|| {
            self.failures += 1;
            self.waited += wait;
            wait
        })
    }
}

/// One request, with what it streamed.
pub struct Attempt {
    pub item_id: ItemId,
    pub text: String,
    /// `None` if the turn was stopped.
    pub outcome: Option<Result<Reply, ModelError>>,
}

impl Attempt {
    pub fn not_sent() -> Self {
        Self { item_id: ItemId::random(), text: String::new(), outcome: None }
    }

    pub fn is_refusal(&self) -> bool {
        match &self.outcome {
            Some(Ok(reply)) => matches!(reply.stop, Stop::Refused(_)),
            Some(Err(error)) => error.failure == Failure::Refused,
            None => false,
        }
    }
}

impl Agent<'_> {
    pub(super) async fn ask(&self, request: Request<'_>, streams_text: bool) -> Result<Attempt> {
        let mut retries = Retries::default();
        loop {
            let attempt = self.attempt(request, streams_text).await;
            let usage = attempt.outcome.iter().flat_map(|outcome| match outcome {
                Ok(reply) => Some(reply.usage),
                Err(error) => error.usage.as_deref().copied(),
            });
            usage.for_each(|usage| self.setup.budget.charge(usage));
            let Some(Err(error)) = &attempt.outcome else { return Ok(attempt) };
            let Some(wait) = retries.next_wait(error) else { return Ok(attempt) };
            self.announce_retry(&attempt, error, wait).await?;
            self.turn.stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }

    /// That voids the text which the attempt has streamed.
    pub(super) async fn announce_retry(&self, attempt: &Attempt, error: &ModelError, wait: Duration) -> Result<()> {
        let item_id = attempt.item_id.clone();
        let retry = EventKind::ModelRetry { item_id, cause: error.to_string(), wait_ms: clock::millis(wait) };
        self.turn.record(retry, ModelState::default()).await
    }

    async fn attempt(&self, request: Request<'_>, streams_text: bool) -> Attempt {
        let Attempt { item_id, mut text, .. } = Attempt::not_sent();
        let mut on_text = |piece: &str| {
            if streams_text && self.turn.parent_call_id.is_none() {
                self.turn.log.stream(Channel::Text, &item_id, piece);
            }
            text.push_str(piece);
        };
        let outcome = self.turn.stop.run_until_cancelled(self.setup.model.reply(request, &mut on_text)).await;
        Attempt { item_id, text, outcome }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_is_waited_out_for_about_a_minute_and_an_empty_quota_not_at_all() {
        for (failure, retry_after, seconds) in [
            (Failure::Busy, None, 61.5),
            (Failure::Busy, Some(0), 61.5),
            (Failure::Busy, Some(100), 100.0),
            (Failure::Busy, Some(3600), 0.0),
            (Failure::Broken, None, 7.5),
            (Failure::QuotaEmpty, Some(1), 0.0),
            (Failure::Invalid, None, 0.0),
        ] {
            let retry_after = retry_after.map(Duration::from_secs);
            let error = ModelError { failure, message: String::new(), retry_after, usage: None };
            let mut retries = Retries::default();
            let waited: Duration = std::iter::from_fn(|| retries.next_wait(&error)).sum();
            assert_eq!(waited.as_secs_f64(), seconds, "{failure:?}, {retry_after:?}");
        }
    }
}
