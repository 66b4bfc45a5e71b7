//! The tools that the model can call.

mod bash;
mod checkpoints;
mod edit;
mod output;
mod read;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::{CallContext, Tool, Toolbox};
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, Workspace, WorkspaceError};

pub const BASH: &str = "bash";

pub fn toolbox(workspace: &Arc<Workspace>) -> Toolbox {
    fn sandboxed(tool: impl SandboxTool, workspace: &Arc<Workspace>) -> Box<dyn Tool> {
        Box::new(InSandbox { tool, workspace: workspace.clone() })
    }
    Toolbox::new(vec![
        sandboxed(bash::Bash, workspace),
        sandboxed(read::Read, workspace),
        sandboxed(write::Write, workspace),
        sandboxed(edit::Edit, workspace),
        sandboxed(checkpoints::Checkpoint, workspace),
        sandboxed(checkpoints::Restore, workspace),
    ])
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A tool that needs the sandbox. [`InSandbox`] starts that, and wraps the call in a checkpoint.
#[async_trait]
trait SandboxTool: Send + Sync + 'static {
    type Input: DeserializeOwned + Send + Sync;

    fn spec(&self) -> ToolSpec;

    fn effect(&self, input: &Self::Input) -> Effect;

    async fn run(
        &self,
        input: &Self::Input,
        sandbox: &Open<'_>,
        call: &CallContext<'_>,
    ) -> Result<Outcome, WorkspaceError>;
}

struct InSandbox<T> {
    tool: T,
    workspace: Arc<Workspace>,
}

impl<T: SandboxTool> InSandbox<T> {
    async fn attempt(&self, input: &T::Input, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        let sandbox = self.workspace.open(&call.turn.stop).await?;
        let outcome = async {
            let step = sandbox.begin_step(call.id, self.tool.effect(input)).await?;
            let mut outcome = match self.tool.run(input, &sandbox, call).await {
                Err(error) if !error.is_sandbox_gone() => Outcome::failure(error),
                other => other?,
            };
            sandbox.end_step(step, &mut outcome).await;
            Ok(outcome)
        };
        let outcome: Result<_, WorkspaceError> = outcome.await;
        if outcome.as_ref().is_err_and(WorkspaceError::is_sandbox_gone) {
            sandbox.mark_lost().await;
        }
        sandbox.close().await;
        outcome
    }
}

#[async_trait]
impl<T: SandboxTool> Tool for InSandbox<T> {
    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, input: Value, call: CallContext<'_>) -> Outcome {
        let input = match serde_json::from_value(input) {
            Ok(input) => input,
            Err(error) => return Outcome::failure(format!("Not run: {error}.")),
        };
        match self.attempt(&input, &call).await {
            // The sandbox had gone before the call began, so nothing has run.
            Err(error) if error.is_sandbox_gone() => self.attempt(&input, &call).await,
            outcome => outcome,
        }
        .unwrap_or_else(Outcome::failure)
    }
}
