//! What a tool is, and the rule that every call gets exactly one result.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Journal, arguments};
use crate::event::{Body, Entry, LogUnavailable, Memo, Outcome};
use crate::model::ToolSpec;
use crate::{clock, id};

pub struct Turn {
    pub id: String,
    /// The name of the user as whom its calls run.
    pub actor: String,
    pub stop: CancellationToken,
    pub journal: Arc<dyn Journal>,
}

impl Turn {
    pub async fn record(&self, body: Body, memo: Memo) -> Result<(), LogUnavailable> {
        self.journal.record(Entry { memo, ..Entry::new(body) }.in_turn(&self.id)).await
    }
}

pub struct CallContext<'a> {
    pub id: &'a str,
    pub turn: &'a Turn,
}

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// `input` fits the spec's schema. It must return soon after the turn is stopped.
    async fn call(&self, input: Value, call: CallContext<'_>) -> Outcome;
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

    /// The start is stored before anything runs, so after a crash the call is known and not repeated.
    pub async fn call(&self, turn: &Turn, tool: &str, input: Value, memo: Memo) -> Result<(), LogUnavailable> {
        let call_id = id::prefixed("call");
        let started = Body::ToolStarted { call_id: call_id.clone(), tool: tool.to_owned(), input: input.clone() };
        turn.journal.record(Entry { memo, ..Entry::new(started) }.in_turn(&turn.id).by(&turn.actor)).await?;
        let began = Instant::now();
        let outcome = self.dispatch(tool, input, CallContext { id: &call_id, turn }).await;
        let duration_ms = Some(clock::millis(began.elapsed()));
        turn.record(Body::ToolFinished { call_id, outcome, duration_ms }, Memo::default()).await
    }

    async fn dispatch(&self, name: &str, input: Value, call: CallContext<'_>) -> Outcome {
        if call.turn.stop.is_cancelled() {
            return Outcome::failure("Not run: the user stopped the turn.");
        }
        let Some((tool, spec)) = self.tools.iter().zip(&self.specs).find(|(_, spec)| spec.name == name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name).collect();
            return Outcome::failure(format!("There is no tool `{name}`. The tools are: {}.", names.join(", ")));
        };
        match arguments::conform(input, &spec.parameters, "the arguments") {
            Ok(input) => tool.call(input, call).await,
            Err(mistake) => Outcome::failure(format!("Not run: {mistake}. Correct the call and try again.")),
        }
    }
}
