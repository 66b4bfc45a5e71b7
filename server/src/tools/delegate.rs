use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{TypedTool, object};
use crate::agent::{Agent, CallContext, Mind, Toolbox, Turn};
use crate::event::{Outcome, Reason};
use crate::model::ToolSpec;

const BRIEF: &str =
    "[You are a subagent. Do this task, then answer with your findings, quoting the output that they rest on.]";

/// Its tools do not include this one, so it goes one level deep.
pub struct Delegate {
    pub mind: Mind,
    pub tools: Toolbox,
}

#[derive(Deserialize)]
pub struct Input {
    task: String,
}

#[async_trait]
impl TypedTool for Delegate {
    type Input = Input;

    fn spec() -> ToolSpec {
        ToolSpec::new(
            "delegate",
            "Give a task with bulky output to a subagent in the same sandbox. It sees only the task, and returns its findings.",
            object(json!({ "task": { "type": "string" } }), &["task"]),
        )
    }

    async fn run(&self, input: Input, call: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let turn = Turn { parent_call_id: Some(call.id.to_owned()), ..call.turn.clone() };
        let mut agent = Agent::new(&self.mind, &self.tools, &turn, Some(format!("{BRIEF}\n{}", input.task)));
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
}
