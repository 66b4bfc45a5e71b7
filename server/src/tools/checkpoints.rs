//! The agent's own undo.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{Kit, SandboxTool, object};
use crate::agent::CallContext;
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, WorkspaceError};

pub struct Checkpoint;

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

#[async_trait]
impl SandboxTool for Checkpoint {
    type Input = Named;

    fn spec() -> ToolSpec {
        ToolSpec::new(
            "checkpoint",
            "Name the present state of the sandbox's files, for `restore`.",
            object(json!({ "name": { "type": "string" } }), &["name"]),
        )
    }

    fn effect(&self, _: &Named) -> Effect {
        Effect::None
    }

    async fn run(&self, input: &Named, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        sandbox.checkpoint(call.id, Some(&label(&input.name))).await?;
        Ok(Outcome::success(format!("Saved the checkpoint `{}`.", label(&input.name))))
    }
}

fn label(name: &str) -> String {
    name.trim().chars().filter(|c| !c.is_control()).take(100).collect()
}

pub struct Restore(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Target {
    name: Option<String>,
}

#[async_trait]
impl SandboxTool for Restore {
    type Input = Target;

    fn spec() -> ToolSpec {
        ToolSpec::new(
            "restore",
            "Put the sandbox's files back to a checkpoint or, with no name, to before the last change.",
            object(json!({ "name": { "type": "string" } }), &[]),
        )
    }

    fn effect(&self, _: &Target) -> Effect {
        Effect::Likely
    }

    async fn run(&self, input: &Target, sandbox: &Open<'_>, _: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        if self.0.jobs.any_is_running() {
            return Ok(Outcome::failure(
                "Not restored: stop the running jobs first. What they wrote counts as changes too.",
            ));
        }
        let steps = sandbox.steps().await?;
        let name = input.name.as_deref().map(label).filter(|name| !name.is_empty());
        let Some(step) =
            steps.iter().find(|step| if name.is_some() { step.label == name } else { step.changed_files() })
        else {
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
}
