//! One request for the model's next reply: the history brought up to date and within the window, and tried again in
//! another form if the provider does not take it.

use std::sync::Arc;
use std::time::Duration;

use super::history::Additions;
use super::retries::Attempt;
use super::{Agent, Result, prompt};
use crate::event::{EventKind, ModelState, ReplyState};
use crate::model::{Failure, Message, Request};

/// What a request goes without, to see whether that is why the provider found it invalid.
#[derive(Default)]
struct Omitted {
    pictures: Vec<i64>,
    replays: bool,
}

impl Agent<'_> {
    /// Also returns the model state that makes later requests begin as this one did.
    pub(super) async fn request_reply(&mut self, instruction: Option<&str>) -> Result<(Attempt, ModelState)> {
        let accepted_bytes = self.accepted_bytes;
        let mut omitted = Omitted::default();
        // A subagent's requests have nothing in common with its parent's.
        let cache =
            if self.turn.parent_call_id.is_none() { self.turn.log.request_cache().await } else { Arc::default() };
        loop {
            self.history.extend(self.turn.log.events_after(self.saw_seq()).await?);
            self.load_pictures().await?;
            let (prompt, sections) =
                prompt::for_request(self.history.prompt(), &self.setup.sections, self.tools.schemas());
            let system = &prompt::system(&prompt.sections);
            let start = Request { system, messages: &[], tools: &prompt.tools, cache: Some(&cache) };
            let next = Additions {
                sections: &sections,
                instruction,
                refused_pictures: &omitted.pictures,
                refused_replays: omitted.replays,
            };
            let (messages, has_changed) = self.fitting_messages(start, next).await?;
            let request = Request { messages: &messages, ..start };
            let window = self.setup.model.context_window();
            let attempt = self.ask(request, true).await?;
            // A summary is kept only once it has helped, so that an outage costs no history.
            match (&attempt.outcome, self.history.draft.take()) {
                _ if attempt.is_refusal() => {}
                (Some(Ok(_)), None) => {}
                (Some(Ok(_)), Some((through_seq, summary))) => {
                    let needed_after = Some(self.history.needed_after(through_seq));
                    let model_state =
                        ModelState { needed_after, prompt: Some(prompt.clone()), ..ModelState::default() };
                    self.turn.record(EventKind::Compacted { summary, through_seq }, model_state).await?;
                }
                (Some(Err(error)), draft) => {
                    let next = self.next_omission(&omitted, request, draft.is_some());
                    let next = next.filter(|_| error.failure == Failure::Invalid);
                    let goes_on = match error.failure {
                        Failure::Overflow => self.setup.model.context_window() < window || self.halve_room(request),
                        Failure::Invalid if next.is_some() => true,
                        Failure::Invalid => self.history_is_at_fault(request).await? && self.halve_room(request),
                        _ => false,
                    };
                    omitted = next.unwrap_or_default();
                    if goes_on {
                        // Not the provider's own words, which can repeat a secret from the request.
                        tracing::info!(failure = ?error.failure, "a request is tried in another form");
                        if !attempt.text.is_empty() {
                            self.announce_retry(&attempt, error, Duration::ZERO).await?;
                        }
                        continue;
                    }
                    self.accepted_bytes = accepted_bytes;
                }
                (None, _) => self.accepted_bytes = accepted_bytes,
            }
            let reply = ReplyState {
                saw_seq: self.saw_seq(),
                replay: attempt.outcome.iter().flatten().find_map(|reply| reply.replay.clone()),
                sections: has_changed.then_some(sections),
                instruction: instruction.map(str::to_owned),
                refused_pictures: omitted.pictures,
                refused_replays: omitted.replays,
                is_refusal: attempt.is_refusal(),
                bytes_per_token: attempt.outcome.iter().flatten().find_map(|reply| reply.bytes_per_token),
                longest: (self.accepted_bytes < usize::MAX).then(|| self.max_text_bytes(start)),
            };
            // A subagent ends with its turn, in which the prompt cannot change.
            let is_new = self.turn.parent_call_id.is_none() && self.history.prompt() != Some(&prompt);
            return Ok((
                attempt,
                ModelState { reply: Some(reply), prompt: is_new.then_some(prompt), ..ModelState::default() },
            ));
        }
    }

    /// First the new pictures, then the replays. Each try of a request with a new summary would pay for that again.
    fn next_omission(&self, tried: &Omitted, request: Request<'_>, has_draft: bool) -> Option<Omitted> {
        let pictures = if tried.pictures.is_empty() && !tried.replays {
            self.suspect_pictures(self.can_shorten(request))
        } else {
            Vec::new()
        };
        let has_replay = |message: &Message| matches!(message, Message::Assistant(reply) if reply.replay.is_some());
        let replays = pictures.is_empty() && !has_draft && request.messages.iter().any(has_replay);
        (replays || !pictures.is_empty()).then_some(Omitted { pictures, replays })
    }

    /// Several providers tell of an overflow only in prose, with the code of any invalid request. If they take the same
    /// request without its history, a shorter history can help. If not, a summary would be paid for in vain.
    async fn history_is_at_fault(&self, request: Request<'_>) -> Result<bool> {
        let bare =
            Request { messages: &[Message::user("[This tests the connection. Say OK.]")], cache: None, ..request };
        Ok(self.can_shorten(request) && matches!(self.ask(bare, false).await?.outcome, Some(Ok(_))))
    }
}
