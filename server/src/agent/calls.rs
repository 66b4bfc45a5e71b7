//! Running the model's tool calls. Every call gets exactly one result.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::arguments::{self, Checked};
use super::repetition::Repetition;
use super::{AgentLog, Result, history};
use crate::clock;
use crate::event::{EventKind, ModelState, Outcome, StoredEvent, ToolFacts};
use crate::id::{CallId, Id, TurnId};
use crate::model::{Call, ToolSchema};
use crate::principal::Actor;

const MOST_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Turn {
    pub id: TurnId,
    /// Its calls are logged as this actor's.
    pub actor: Actor,
    pub stop: CancellationToken,
    pub log: Arc<dyn AgentLog>,
    /// Set for a subagent.
    pub parent_call_id: Option<CallId>,
}

impl Turn {
    pub async fn record(&self, kind: EventKind, model_state: ModelState) -> Result<()> {
        self.record_event(StoredEvent { model_state, ..StoredEvent::new(kind) }).await
    }

    async fn record_event(&self, mut stored: StoredEvent) -> Result<()> {
        stored.event.parent_call_id.clone_from(&self.parent_call_id);
        self.log.record(stored.in_turn(&self.id)).await
    }
}

/// How a call is scheduled and counted.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum CallKind {
    /// Runs alone, in order.
    #[default]
    Changes,
    /// Runs together with the reads next to it.
    Reads,
    /// Waits for something, so repeating it is no loop.
    Polls,
    /// Does the work of many calls, so a round of only these is refunded.
    Computes,
}

/// The tools, as the loop needs them.
#[async_trait]
pub trait Toolbox: Send + Sync {
    /// Those that may be called.
    fn schemas(&self) -> &[ToolSchema];

    /// The call may be of any name, with any arguments.
    fn describe(&self, call: &Call) -> (CallKind, ToolFacts);

    /// What a call is about, such as its command or its path.
    fn subject_of<'a>(&self, tool: &str, input: &'a Value) -> Option<&'a str>;

    /// `input` fits the tool's schema. It must return soon after the turn is stopped.
    async fn run(&self, tool: &str, input: Value, id: &CallId, turn: &Turn) -> Outcome;
}

/// Runs a call that no model made.
pub async fn run_call(tools: &dyn Toolbox, turn: &Turn, call: Call) -> Result<()> {
    run_calls(tools, turn, &[call], ModelState::default(), &mut Repetition::default()).await
}

/// Each start is stored before anything runs, so after a crash the call is known and not repeated. Results are stored in
/// the order of the calls. The `model_state` goes with the first start.
pub async fn run_calls(
    tools: &dyn Toolbox,
    turn: &Turn,
    calls: &[Call],
    mut model_state: ModelState,
    repetition: &mut Repetition,
) -> Result<()> {
    let calls = Vec::from_iter(calls.iter().map(|call| (call, tools.describe(call))));
    let reads_together = calls.chunk_by(|(_, (a, _)), (_, (b, _))| *a == CallKind::Reads && *b == CallKind::Reads);
    for group in Vec::from_iter(reads_together.flat_map(|group| group.chunks(MOST_AT_ONCE))) {
        let mut running = Vec::new();
        for (call, (kind, facts)) in group {
            let call_id = CallId::random();
            let schema = tools.schemas().iter().find(|schema| schema.name == call.tool);
            let checked = schema.map(|schema| arguments::check(&call.input, &schema.parameters));
            // The log, and so the audit trail, has the arguments as they run.
            let input = checked.as_ref().and_then(|checked| checked.input.clone().ok());
            let input = input.unwrap_or_else(|| arguments::storable(&call.input));
            let started = EventKind::ToolStarted { call_id: call_id.clone(), tool: call.tool.clone(), input };
            let model_state =
                ModelState { provider_call_id: Some(call.id.clone()), ..std::mem::take(&mut model_state) };
            turn.record_event(
                StoredEvent { model_state, tool: facts.clone(), ..StoredEvent::new(started) }.by(&turn.actor),
            )
            .await?;
            running.push(async move {
                let began = Instant::now();
                let outcome = run_checked(tools, &call.tool, checked, &call_id, turn).await;
                (call, kind, call_id, outcome, Some(clock::millis(began.elapsed())))
            });
        }
        for (call, kind, call_id, mut outcome, duration_ms) in futures_util::future::join_all(running).await {
            let never_ran = outcome.is_error && outcome.exit_code.is_none();
            if (*kind != CallKind::Polls || never_ran)
                && let Some(warning) = repetition.observe(&call.tool, &call.input, &outcome)
            {
                outcome.output = format!("{}\n{warning}", outcome.output.trim_end());
            }
            turn.record(EventKind::ToolFinished { call_id, outcome, duration_ms }, ModelState::default()).await?;
        }
    }
    Ok(())
}

async fn run_checked(tools: &dyn Toolbox, name: &str, checked: Option<Checked>, id: &CallId, turn: &Turn) -> Outcome {
    if turn.stop.is_cancelled() {
        return Outcome::failure("Not run: the user stopped the turn.");
    }
    let Some(Checked { input, ignored }) = checked else {
        let names: Vec<_> = tools.schemas().iter().map(|schema| schema.name.as_str()).collect();
        return Outcome::failure(format!("There is no tool `{name}`. The tools are: {}.", names.join(", ")));
    };
    let mut outcome = match input {
        Ok(input) => tools.run(name, input, id, turn).await,
        Err(mistake) => Outcome::failure(format!("Not run: {mistake}. Correct the call and try again.")),
    };
    if !ignored.is_empty() {
        let ignored = history::shorten(&ignored.join(", "), 300);
        outcome.output =
            format!("{}\n[Ignored, since `{name}` has no such argument: {ignored}.]", outcome.output.trim_end());
    }
    outcome
}
