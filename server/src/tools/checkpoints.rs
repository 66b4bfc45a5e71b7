//! The agent's own undo.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ToolCall, ToolSpec};
use crate::event::Outcome;
use crate::sandbox::{Effect, Result, SandboxHandle};

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

pub fn checkpoint_spec() -> ToolSpec {
    let description = "Name the present state of the sandbox's files, for `restore`.";
    let spec = ToolSpec::in_sandbox("checkpoint", description, |input, sandbox, call| {
        Box::pin(checkpoint(input, sandbox, call))
    });
    ToolSpec {
        effect: |_| Effect::None,
        needs: |project| project.capabilities().checkpoints,
        is_for_subagents: false,
        ..spec
    }
}

async fn checkpoint(input: Named, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    sandbox.checkpoint(call.id, Some(&label(&input.name))).await?;
    Ok(Outcome::success(format!("Saved the checkpoint `{}`.", label(&input.name))))
}

fn label(name: &str) -> String {
    name.trim().chars().filter(|c| !c.is_control()).take(100).collect()
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    name: Option<String>,
}

pub fn restore_spec() -> ToolSpec {
    let description = "Put the sandbox's files back to a checkpoint or, with no name, to before the last change.";
    let spec =
        ToolSpec::in_sandbox("restore", description, |input, sandbox, call| Box::pin(restore(input, sandbox, call)));
    ToolSpec { needs: |project| project.capabilities().checkpoints, is_for_subagents: false, ..spec }
}

async fn restore(input: Target, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    if call.context.jobs.any_is_running() {
        return Ok(Outcome::failure(
            "Not restored: stop the running jobs first. What they wrote counts as changes too.",
        ));
    }
    let steps = call.context.sandbox.steps().await?;
    let name = input.name.as_deref().map(label).filter(|name| !name.is_empty());
    let Some(step) = steps.iter().find(|step| if name.is_some() { step.label == name } else { step.changed }) else {
        let names: Vec<_> = steps.iter().filter_map(|step| step.label.as_deref()).take(20).collect();
        return Ok(Outcome::failure(format!(
            "There is no such state to go back to. Checkpoints: [{}].",
            names.join(", ")
        )));
    };
    sandbox.restore(step).await?;
    Ok(Outcome::success(match name {
        Some(name) => format!("The files are back at the checkpoint `{name}`."),
        None => "The files are as they were before the last change. Restoring again would reverse this.".into(),
    }))
}
