//! What the model can call. Each tool has a file, and a line in [`Catalog::built_in`].

mod bash;
mod capture;
mod checkpoints;
mod context;
mod delegate;
mod edit;
mod execute_code;
mod files;
mod find;
mod grep;
mod jobs;
mod line_range;
mod notes;
mod output;
mod picture;
mod read;
mod report;
mod runbooks;
mod selection;
mod services;
mod spec;
#[cfg(test)]
mod tests;
mod todo;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

pub use self::bash::direct_call;
use self::capture::Capture;
use self::context::ToolCall;
pub use self::context::ToolContext;
pub use self::jobs::Jobs;
pub use self::runbooks::{runbook_list, runbooks_of};
pub use self::spec::{Display, ToolSpec, schema_of};
use crate::agent::{CallKind, LONGEST_RESULT, Toolbox, Turn};
use crate::event::{Event, Outcome, ToolFacts};
use crate::id::CallId;
use crate::model::{Call, ToolSchema};

/// With the remarks that a tool adds to what it has cut itself.
const LARGEST_UNCUT: usize = LONGEST_RESULT + 1400;

/// Every tool that there is, in the order in which the model is told of them.
pub struct Catalog(Vec<ToolSpec>);

impl Catalog {
    pub fn built_in() -> Self {
        Self(vec![
            bash::spec(),
            jobs::spec(),
            execute_code::spec(),
            read::spec(),
            write::spec(),
            edit::spec(),
            grep::spec(),
            find::spec(),
            output::spec(),
            runbooks::load_spec(),
            checkpoints::checkpoint_spec(),
            checkpoints::restore_spec(),
            todo::spec(),
            delegate::spec(),
            report::spec(),
            runbooks::draft_spec(),
            notes::remember_spec(),
            notes::search_spec(),
            services::list_spec(),
            services::call_spec(),
        ])
    }

    pub fn schemas(&self) -> impl Iterator<Item = &ToolSchema> {
        self.0.iter().map(|spec| &spec.schema)
    }

    pub fn names_where(&self, is_wanted: impl Fn(&ToolSpec) -> bool) -> Vec<String> {
        self.0.iter().filter(|spec| is_wanted(spec)).map(|spec| spec.schema.name.clone()).collect()
    }

    /// For the page, as a JSON object by name.
    pub fn displays(&self) -> Value {
        let display = |spec: &ToolSpec| json!({ "display": spec.display, "subjectArguments": spec.subject_arguments });
        self.0.iter().map(|spec| (&spec.schema.name, display(spec))).collect()
    }

    pub fn display_of(&self, tool: &str) -> Display {
        self.get(tool).map_or(Display::Output, |spec| spec.display)
    }

    /// What a call is about, such as its command or its path. A private tool has none, since others may come to read it.
    pub fn subject_of<'a>(&self, tool: &str, input: &'a Value) -> Option<&'a str> {
        self.get(tool).filter(|spec| !spec.is_private)?.subject_arguments.iter().find_map(|name| input[name].as_str())
    }

    fn get(&self, name: &str) -> Option<&ToolSpec> {
        self.0.iter().find(|spec| spec.schema.name == name)
    }

    /// The event as anyone but the session's owner may see it. A tool that is not known may have been private.
    pub fn for_others(&self, event: Event) -> Event {
        event.for_others(|tool| self.get(tool).is_none_or(|spec| spec.is_private))
    }
}

/// The tools of one agent: those that the project has left on, and that its backend can run.
pub struct Tools {
    context: Arc<ToolContext>,
    schemas: Vec<ToolSchema>,
}

impl Tools {
    pub fn new(context: Arc<ToolContext>, is_subagent: bool) -> Self {
        let is_offered = |spec: &&ToolSpec| {
            let Ok(project) = context.sandbox.project() else { return false };
            let is_for_owner = !spec.is_private || !context.sandbox.owner.is_unattended();
            let is_for_agent = is_for_owner && (spec.is_for_subagents || !is_subagent);
            project.config.offers(&spec.schema.name) && (spec.needs)(&project) && is_for_agent
        };
        let schemas = context.catalog.0.iter().filter(is_offered).map(|spec| spec.schema.clone()).collect();
        Self { context, schemas }
    }
}

#[async_trait]
impl Toolbox for Tools {
    fn schemas(&self) -> &[ToolSchema] {
        &self.schemas
    }

    fn describe(&self, call: &Call) -> (CallKind, ToolFacts) {
        let Some(spec) = self.context.catalog.get(&call.tool) else { return Default::default() };
        ((spec.kind)(&call.input), ToolFacts { is_private: spec.is_private, code_argument: spec.code_argument.clone() })
    }

    fn subject_of<'a>(&self, tool: &str, input: &'a Value) -> Option<&'a str> {
        self.context.catalog.subject_of(tool, input)
    }

    async fn run(&self, tool: &str, input: Value, id: &CallId, turn: &Turn) -> Outcome {
        let Some(spec) = self.context.catalog.get(tool) else { return Outcome::failure("There is no such tool.") };
        if self.context.sandbox.project().is_ok_and(|project| !project.config.offers(tool)) {
            return Outcome::failure("The project has switched this tool off.");
        }
        let call = ToolCall { spec, id, turn, context: &self.context };
        let outcome = (spec.run)(input, &call).await.unwrap_or_else(Outcome::failure);
        // A command's output has been cut already. A private one must not be stored apart.
        if outcome.output.len() <= LARGEST_UNCUT
            || spec.code_argument.is_some()
            || outcome.has_full_output
            || outcome.private
        {
            return outcome;
        }
        let Ok(redactor) = self.context.sandbox.redactor().await else {
            return Outcome::failure("The output cannot be masked.");
        };
        let whole = redactor.text(&outcome.output);
        let mut capture = Capture::default();
        capture.push(&whole);
        capture.cut_to_fit(&self.context, &id.into(), whole, outcome, |text| text).await
    }
}
