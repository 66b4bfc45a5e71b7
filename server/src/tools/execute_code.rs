use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::bash::{DEFAULT_TIMEOUT_SECONDS, run_script, timeout_schema};
use super::{Kit, SandboxTool, asker, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::id;
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, WorkspaceError};

pub struct ExecuteCode(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Input {
    code: String,
    timeout: Option<u64>,
}

#[async_trait]
impl SandboxTool for ExecuteCode {
    type Input = Input;

    fn spec() -> ToolSpec {
        ToolSpec::new(
            "execute_code",
            "Run a Python 3 program in the sandbox, to count, join or parse data. Print the result.",
            object(json!({ "code": { "type": "string" }, "timeout": timeout_schema() }), &["code"]),
        )
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Computes
    }

    fn effect(&self, _: &Input) -> Effect {
        Effect::Likely
    }

    fn script<'i>(&self, input: &'i Input) -> &'i str {
        &input.code
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        sandbox.admit_python(&input.code, asker(call)).await?;
        // The code cannot know this word, so it cannot end the here-document.
        let end = id::prefixed("end");
        let script = format!("python3 - <<'{end}'\n{}\n{end}", input.code);
        run_script(&self.0, sandbox, call, &script, input.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS), true).await
    }
}
