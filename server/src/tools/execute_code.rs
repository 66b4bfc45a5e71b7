use schemars::JsonSchema;
use serde::Deserialize;

use super::bash::{Seconds, run_script};
use super::report::OwnWords;
use super::{Display, ToolCall, ToolSpec};
use crate::agent::CallKind;
use crate::event::Outcome;
use crate::gate::Action;
use crate::id;
use crate::sandbox::{Result, SandboxHandle};

#[derive(Deserialize, JsonSchema)]
struct Input {
    code: String,
    timeout: Option<Seconds>,
}

pub fn spec() -> ToolSpec {
    let description = "Run a Python 3 program in the sandbox, to count, join or parse data. Print the result.";
    let spec =
        ToolSpec::in_sandbox("execute_code", description, |input, sandbox, call| Box::pin(run(input, sandbox, call)));
    let spec = ToolSpec { code_argument: Some("code".into()), is_evidence: true, display: Display::Python, ..spec };
    let spec = ToolSpec { own_words: |input| OwnWords::of_program(input["code"].as_str().unwrap_or_default()), ..spec };
    ToolSpec { kind: |_| CallKind::Computes, needs: |project| project.capabilities().programs, ..spec }
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    sandbox.permit_code(Action::LocalPython, call.for_gate(&input.code), &call.turn.stop).await?;
    // The code cannot know this word, so it cannot end the here-document.
    let end = format!("end_{}", id::random());
    let script = format!("python3 - <<'{end}'\n{}\n{end}", input.code);
    run_script(sandbox, call, &script, input.timeout, true).await
}
