//! How a tool describes itself. The rest of the server goes by this description, and never by a tool's name.

use futures_util::future::BoxFuture;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ToolCall;
use super::report::OwnWords;
use crate::agent::CallKind;
use crate::event::Outcome;
use crate::model::ToolSchema;
use crate::projects::Project;
use crate::sandbox::{Effect, Result, SandboxError, SandboxHandle};

/// An error becomes a result that the model can read.
type Running<'a> = BoxFuture<'a, anyhow::Result<Outcome>>;
type Run = dyn for<'a> Fn(Value, &'a ToolCall<'a>) -> Running<'a> + Send + Sync;
type RunInSandbox<I> = for<'a> fn(I, &'a SandboxHandle<'a>, &'a ToolCall<'a>) -> BoxFuture<'a, Result<Outcome>>;

/// How a call is shown. `web/assets/card.js` knows these.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Display {
    Output,
    /// Its subject is a shell command.
    Shell,
    /// Its subject is a Python program.
    Python,
    /// Its work has an event of its own, so only a failure is shown.
    Hidden,
    /// The same, and a failure is a report that was not accepted.
    Report,
    /// The steps inside it stand for its output.
    Nested,
    /// Its output can be downloaded as `SKILL.md`.
    Skill,
}

pub struct ToolSpec {
    pub schema: ToolSchema,
    /// How a call with these arguments is scheduled. They have not been checked yet.
    pub kind: fn(&Value) -> CallKind,
    /// What a call with this code may change in the sandbox, and so whether it needs a checkpoint.
    pub effect: fn(&str) -> Effect,
    /// Its output is an observation, which a report may quote. Other tools give back the model's own words.
    pub is_evidence: bool,
    /// What a call with these arguments writes or prints in the agent's own words, which a report may not quote.
    pub own_words: fn(&Value) -> OwnWords,
    /// Only the session's owner sees its arguments. For its output, set `Outcome::private`. An alert's session lacks it.
    pub is_private: bool,
    /// The argument that holds the code which it runs. The audit trail keeps it.
    pub code_argument: Option<String>,
    /// Whether a project has what it takes.
    pub needs: fn(&Project) -> bool,
    pub is_for_subagents: bool,
    pub display: Display,
    /// The page and `glovebox ask` show the first of these that a call has. By default, it is the schema's first argument.
    pub subject_arguments: Vec<String>,
    pub run: Box<Run>,
}

impl ToolSpec {
    /// For a tool whose name and JSON Schema are known only at run time.
    pub fn with_schema(
        schema: ToolSchema,
        run: impl for<'a> Fn(Value, &'a ToolCall<'a>) -> Running<'a> + Send + Sync + 'static,
    ) -> Self {
        let arguments = schema.parameters["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
        Self {
            subject_arguments: arguments.take(1).cloned().collect(),
            schema,
            kind: |_| CallKind::Changes,
            effect: |_| Effect::Likely,
            is_evidence: false,
            own_words: |_| OwnWords::default(),
            is_private: false,
            code_argument: None,
            needs: |_| true,
            is_for_subagents: true,
            display: Display::Output,
            run: Box::new(run),
        }
    }

    /// The schema comes from the type of the arguments, and a field's comment is its description.
    pub fn new<I: JsonSchema + DeserializeOwned + 'static>(
        name: &str,
        description: &str,
        run: for<'a> fn(I, &'a ToolCall<'a>) -> Running<'a>,
    ) -> Self {
        Self::with_schema(schema_of::<I>(name, description), move |input, call| {
            Box::pin(async move {
                let running = run(parse(&input)?, call);
                running.await
            })
        })
    }

    /// For a tool that needs the sandbox.
    pub fn in_sandbox<I: JsonSchema + DeserializeOwned + Send + 'static>(
        name: &str,
        description: &str,
        run: RunInSandbox<I>,
    ) -> Self {
        Self::with_schema(schema_of::<I>(name, description), move |input, call| {
            Box::pin(async move {
                Ok(match run_step(parse(&input)?, &input, run, call).await {
                    // The sandbox had gone before the call began, so nothing has run.
                    Err(error) if error.is_sandbox_gone() => run_step(parse(&input)?, &input, run, call).await?,
                    outcome => outcome?,
                })
            })
        })
    }

    /// It changes nothing, so its calls run together and need no checkpoint, and a report may quote them.
    pub fn read_only(self) -> Self {
        Self { kind: |_| CallKind::Reads, effect: |_| Effect::None, is_evidence: true, ..self }
    }
}

fn parse<I: DeserializeOwned>(input: &Value) -> anyhow::Result<I> {
    serde_path_to_error::deserialize(input).map_err(|error| anyhow::anyhow!("Not run: {error}."))
}

/// Starts the sandbox if need be, and puts a checkpoint before the call.
async fn run_step<I>(input: I, arguments: &Value, run: RunInSandbox<I>, call: &ToolCall<'_>) -> Result<Outcome> {
    let stop = &call.turn.stop;
    let script = call.spec.code_argument.as_ref().and_then(|name| arguments[name].as_str()).unwrap_or_default();
    let sandbox = call.context.sandbox.open(stop).await?;
    let step = async {
        sandbox.fetch_history_for(script, stop).await?;
        let before = sandbox.begin_step(call.id, (call.spec.effect)(script), stop).await?;
        let mut outcome = match run(input, &sandbox, call).await {
            Err(error) if !error.is_sandbox_gone() => Outcome::failure(sandbox.with_near_name(error).await),
            other => other?,
        };
        sandbox.end_step(before, &mut outcome, stop).await;
        Ok(outcome)
    };
    let outcome = step.await;
    if outcome.as_ref().is_err_and(SandboxError::is_sandbox_gone) {
        sandbox.mark_lost().await;
    }
    sandbox.close().await;
    outcome
}

pub fn schema_of<I: JsonSchema>(name: &str, description: &str) -> ToolSchema {
    let settings =
        SchemaSettings::default().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let parameters = settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<I>();
    ToolSchema { name: name.to_owned(), description: description.to_owned(), parameters: parameters.to_value().into() }
}

/// Every request carries the schemas, and some providers refuse a list of types.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| {
        !matches!(key.as_str(), "title" | "format" | "default") && (key != "minimum" || value != 0)
    });
    if let Some(first) = fields.get("type").and_then(|types| types.get(0)).cloned() {
        fields["type"] = first;
    }
    if fields.contains_key("properties") {
        fields.entry("required").or_insert(json!([]));
    }
}
