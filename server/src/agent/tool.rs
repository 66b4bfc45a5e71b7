//! What a tool is, and the rule that every call gets exactly one result.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::repetition::Repetition;
use super::{Journal, arguments, history};
use crate::event::{Body, Entry, LogUnavailable, Memo, Outcome};
use crate::model::{Call, ToolSpec};
use crate::{clock, id};

const MOST_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Turn {
    pub id: String,
    /// The name of the user as whom its calls run.
    pub actor: String,
    pub stop: CancellationToken,
    pub journal: Arc<dyn Journal>,
    /// Set for a subagent.
    pub parent_call_id: Option<String>,
}

impl Turn {
    pub async fn record(&self, body: Body, memo: Memo) -> Result<(), LogUnavailable> {
        let actor = matches!(body, Body::ToolStarted { .. }).then(|| self.actor.clone());
        let mut entry = Entry { memo, ..Entry::new(body) }.in_turn(&self.id);
        (entry.event.actor, entry.event.parent_call_id) = (actor, self.parent_call_id.clone());
        self.journal.record(entry).await
    }
}

pub struct CallContext<'a> {
    pub id: &'a str,
    pub turn: &'a Turn,
}

/// How a call is scheduled and counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Runs alone, in order.
    Changes,
    /// Runs together with the reads next to it.
    Reads,
    /// Waits for something, so repeating it is no loop.
    Polls,
    /// Does the work of many calls, so a round of only these is refunded.
    Computes,
}

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    fn manner(&self, _input: &Value) -> Manner {
        Manner::Changes
    }

    /// `input` fits the spec's schema. It must return soon after the turn is stopped.
    async fn call(&self, input: Value, call: CallContext<'_>) -> Outcome;
}

/// A call's arguments after [`arguments::conform`].
struct Checked {
    input: Result<Value, String>,
    ignored: Vec<String>,
}

pub struct Toolbox {
    tools: Vec<Box<dyn Tool>>,
    specs: Vec<ToolSpec>,
}

impl Toolbox {
    pub fn new(tools: Vec<Box<dyn Tool>>) -> Self {
        Self { specs: tools.iter().map(|tool| tool.spec()).collect(), tools }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    fn find(&self, name: &str) -> Option<(&dyn Tool, &ToolSpec)> {
        self.tools.iter().map(Box::as_ref).zip(&self.specs).find(|(_, spec)| spec.name == name)
    }

    fn manner(&self, call: &Call) -> Manner {
        self.find(&call.tool).map_or(Manner::Changes, |(tool, _)| tool.manner(&call.input))
    }

    pub(super) fn are_refunded(&self, calls: &[Call]) -> bool {
        calls.iter().all(|call| self.manner(call) == Manner::Computes)
    }

    /// Runs a call that no model made.
    pub async fn call(&self, turn: &Turn, tool: &str, input: Value) -> Result<(), LogUnavailable> {
        let call = Call { id: String::new(), tool: tool.to_owned(), input };
        self.call_all(turn, vec![call], &mut Memo::default(), &mut Repetition::default()).await
    }

    /// Each start is stored before anything runs, so after a crash the call is known and not repeated.
    /// Results are stored in the order of the calls.
    pub(super) async fn call_all(
        &self,
        turn: &Turn,
        calls: Vec<Call>,
        memo: &mut Memo,
        repetition: &mut Repetition,
    ) -> Result<(), LogUnavailable> {
        let both_read = |a: &Call, b: &Call| self.manner(a) == Manner::Reads && self.manner(b) == Manner::Reads;
        let groups: Vec<_> = calls.chunk_by(both_read).flat_map(|group| group.chunks(MOST_AT_ONCE)).collect();
        for group in groups {
            let mut running = Vec::new();
            for call in group {
                let call_id = id::prefixed("call");
                let checked = self.check(call);
                // The log, and so the audit trail, has the arguments as they run.
                let input = checked.input.clone().unwrap_or_else(|_| arguments::storable(&call.input));
                let started = Body::ToolStarted { call_id: call_id.clone(), tool: call.tool.clone(), input };
                turn.record(started, Memo { provider_call_id: Some(call.id.clone()), ..std::mem::take(memo) }).await?;
                running.push(async move {
                    let began = Instant::now();
                    let outcome = self.dispatch(&call.tool, checked, CallContext { id: &call_id, turn }).await;
                    (call, call_id, outcome, Some(clock::millis(began.elapsed())))
                });
            }
            for (call, call_id, mut outcome, duration_ms) in futures_util::future::join_all(running).await {
                let never_ran = outcome.is_error && outcome.exit_code.is_none();
                if (self.manner(call) != Manner::Polls || never_ran)
                    && let Some(warning) = repetition.observe(&call.tool, &call.input, &outcome)
                {
                    outcome.output = format!("{}\n{warning}", outcome.output.trim_end());
                }
                turn.record(Body::ToolFinished { call_id, outcome, duration_ms }, Memo::default()).await?;
            }
        }
        Ok(())
    }

    fn check(&self, call: &Call) -> Checked {
        let mut ignored = Vec::new();
        let conform = |(_, spec): (_, &ToolSpec)| {
            arguments::conform(call.input.clone(), &spec.parameters, "the arguments", &mut ignored)
        };
        Checked { input: self.find(&call.tool).map_or(Err(String::new()), conform), ignored }
    }

    async fn dispatch(&self, name: &str, Checked { input, ignored }: Checked, call: CallContext<'_>) -> Outcome {
        if call.turn.stop.is_cancelled() {
            return Outcome::failure("Not run: the user stopped the turn.");
        }
        let Some((tool, _)) = self.find(name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Outcome::failure(format!("There is no tool `{name}`. The tools are: {}.", names.join(", ")));
        };
        let mut outcome = match input {
            Ok(input) => tool.call(input, call).await,
            Err(mistake) => Outcome::failure(format!("Not run: {mistake}. Correct the call and try again.")),
        };
        if !ignored.is_empty() {
            let ignored = history::shorten(&ignored.join(", "), 300);
            outcome.output =
                format!("{}\n[Ignored, since `{name}` has no such argument: {ignored}.]", outcome.output.trim_end());
        }
        outcome
    }
}
