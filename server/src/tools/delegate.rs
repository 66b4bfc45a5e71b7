use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Display, ToolCall, ToolSpec, Tools};
use crate::agent::{Agent, Turn, prompt};
use crate::event::{Outcome, Reason};

const BRIEF: &str =
    "[You are a subagent. Do this task, then answer with your findings, quoting the output that they rest on.]";

#[derive(Deserialize, JsonSchema)]
struct Input {
    task: String,
}

pub fn spec() -> ToolSpec {
    let description = "Give a task with bulky output to a subagent in the same sandbox. It sees only the task, and returns its findings.";
    let spec = ToolSpec::new("delegate", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { is_for_subagents: false, display: Display::Nested, ..spec }
}

async fn run(input: Input, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let turn = Turn { parent_call_id: Some(call.id.to_owned()), ..call.turn.clone() };
    // Its tools do not include this one, so it goes one level deep.
    let tools = Tools::new(call.context.clone(), true);
    let setup = call.context.agent.as_ref().context("No model is at work in this turn.")?;
    let mut agent =
        Agent::new(setup, &tools, &turn, Some(format!("{BRIEF}\n{}\n\n{}", input.task, prompt::time_note(None))));
    let ending = agent.run().await?;
    Ok(match ending.reason {
        Reason::Done => Outcome::success(agent.answer),
        _ => Outcome::failure(format!(
            "{}\n[The subagent did not finish: {}]",
            agent.answer,
            ending.detail.as_deref().unwrap_or("stopped")
        )),
    })
}
