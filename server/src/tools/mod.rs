//! The tools that the model can call.

mod bash;
mod capture;
mod checkpoints;
mod delegate;
mod edit;
mod execute_code;
mod files;
mod find;
mod grep;
mod jobs;
mod output;
mod read;
mod recall;
mod report;
mod runbooks;
mod selection;
mod todo;
mod window;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use sandbox_client::Capabilities;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::jobs::Jobs;
pub use self::runbooks::runbook_list;
use crate::agent::{CallContext, Manner, Mind, Tool, Toolbox};
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::store::Outputs;
use crate::workspace::{Asker, Effect, Open, Runbook, Workspace, WorkspaceError};

pub const BASH: &str = "bash";

/// What a turn's tools work with.
pub struct Kit {
    pub workspace: Arc<Workspace>,
    pub outputs: Outputs,
    pub jobs: Arc<Jobs>,
    pub user_id: String,
    /// The turn is a `!` command, whose output is for the user.
    pub is_direct: bool,
    pub runbooks: BTreeMap<String, Runbook>,
    /// Cancelled when the user's access ends. Jobs hang from it, since they outlive the turn.
    pub signed_in: CancellationToken,
    /// Keeps the session in memory for as long as a job holds this kit.
    pub _session: Arc<dyn Send + Sync>,
}

/// The tools that the project has left on and its backend can run. With a `mind` they are the main agent's.
pub fn toolbox(kit: &Arc<Kit>, mind: Option<&Mind>) -> Toolbox {
    fn sandboxed(tool: impl SandboxTool, kit: &Kit) -> Box<dyn Tool> {
        plain(InSandbox { tool, workspace: kit.workspace.clone() })
    }
    fn plain(tool: impl TypedTool) -> Box<dyn Tool> {
        Box::new(Typed(tool))
    }
    let mut tools = vec![
        sandboxed(bash::Bash(kit.clone()), kit),
        plain(jobs::JobTool(kit.clone())),
        sandboxed(execute_code::ExecuteCode(kit.clone()), kit),
        sandboxed(read::Read, kit),
        sandboxed(write::Write, kit),
        sandboxed(edit::Edit, kit),
        sandboxed(grep::Grep, kit),
        sandboxed(find::Find, kit),
        plain(output::Output(kit.clone())),
        // Also while there are none, so that a new runbook does not change a session's tools.
        plain(runbooks::Load(kit.clone())),
    ];
    if let Some(mind) = mind {
        tools.extend([
            sandboxed(checkpoints::Checkpoint, kit),
            sandboxed(checkpoints::Restore(kit.clone()), kit),
            plain(todo::Todo),
            plain(delegate::Delegate { mind: mind.clone(), tools: toolbox(kit, None) }),
            plain(report::ReportTool(kit.outputs.clone())),
            plain(runbooks::Draft),
            plain(recall::Remember(kit.clone())),
            plain(recall::SearchSessions(kit.clone())),
        ]);
    }
    tools.retain(|tool| {
        let name = tool.spec().name;
        kit.workspace.project().is_ok_and(|project| project.config.offers(&name) && can_run(&name, project.can()))
    });
    Toolbox::new(tools)
}

/// Those of the main agent where nothing is switched off.
pub fn all_specs() -> Vec<ToolSpec> {
    vec![
        bash::Bash::spec(),
        jobs::JobTool::spec(),
        execute_code::ExecuteCode::spec(),
        read::Read::spec(),
        write::Write::spec(),
        edit::Edit::spec(),
        grep::Grep::spec(),
        find::Find::spec(),
        output::Output::spec(),
        runbooks::Load::spec(),
        checkpoints::Checkpoint::spec(),
        checkpoints::Restore::spec(),
        todo::Todo::spec(),
        delegate::Delegate::spec(),
        report::ReportTool::spec(),
        runbooks::Draft::spec(),
        recall::Remember::spec(),
        recall::SearchSessions::spec(),
    ]
}

fn can_run(tool: &str, can: &Capabilities) -> bool {
    match tool {
        "execute_code" => can.programs,
        "checkpoint" | "restore" => can.checkpoints,
        _ => true,
    }
}

fn asker<'a>(call: &CallContext<'a>) -> Asker<'a> {
    Asker { turn_id: &call.turn.id, call_id: call.id, stop: &call.turn.stop }
}

/// A tool with a type for its arguments. An error becomes a result that the model can read.
#[async_trait]
trait TypedTool: Send + Sync + 'static {
    type Input: DeserializeOwned + Send + Sync;

    fn spec() -> ToolSpec;

    fn manner(&self, _input: &Value) -> Manner {
        Manner::Changes
    }

    async fn run(&self, input: Self::Input, call: &CallContext<'_>) -> anyhow::Result<Outcome>;
}

struct Typed<T>(T);

#[async_trait]
impl<T: TypedTool> Tool for Typed<T> {
    fn spec(&self) -> ToolSpec {
        T::spec()
    }

    fn manner(&self, input: &Value) -> Manner {
        self.0.manner(input)
    }

    async fn call(&self, input: Value, call: CallContext<'_>) -> Outcome {
        match serde_json::from_value(input) {
            Ok(input) => self.0.run(input, &call).await.unwrap_or_else(Outcome::failure),
            Err(error) => Outcome::failure(format!("Not run: {error}.")),
        }
    }
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A tool that needs the sandbox. [`InSandbox`] starts that, and wraps the call in a checkpoint.
#[async_trait]
trait SandboxTool: Send + Sync + 'static {
    type Input: DeserializeOwned + Send + Sync;

    fn spec() -> ToolSpec;

    fn manner(&self, _input: &Value) -> Manner {
        Manner::Changes
    }

    fn effect(&self, input: &Self::Input) -> Effect;

    /// The code that it runs, if any.
    fn script<'i>(&self, _input: &'i Self::Input) -> &'i str {
        ""
    }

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
            sandbox.fetch_history_for(self.tool.script(input), &call.turn.stop).await?;
            let step = sandbox.begin_step(call.id, self.tool.effect(input), &call.turn.stop).await?;
            let mut outcome = match self.tool.run(input, &sandbox, call).await {
                Err(error) if !error.is_sandbox_gone() => Outcome::failure(sandbox.with_near_name(error).await),
                other => other?,
            };
            sandbox.end_step(step, &mut outcome, &call.turn.stop).await;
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
impl<T: SandboxTool> TypedTool for InSandbox<T> {
    type Input = T::Input;

    fn spec() -> ToolSpec {
        T::spec()
    }

    fn manner(&self, input: &Value) -> Manner {
        self.tool.manner(input)
    }

    async fn run(&self, input: T::Input, call: &CallContext<'_>) -> anyhow::Result<Outcome> {
        Ok(match self.attempt(&input, call).await {
            // The sandbox had gone before the call began, so nothing has run.
            Err(error) if error.is_sandbox_gone() => self.attempt(&input, call).await?,
            outcome => outcome?,
        })
    }
}
