//! Loading the project's runbooks, and drafting new ones.

use std::collections::BTreeMap;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Display, ToolCall, ToolContext, ToolSpec};
use crate::agent::CallKind;
use crate::event::Outcome;
use crate::projects::{Project, Runbook};

const LOAD: &str = "runbook";

/// None if the project has switched off the tool that loads them.
pub async fn runbooks_of(project: &Project) -> BTreeMap<String, Runbook> {
    if project.config.offers(LOAD) { project.runbooks().await.by_name } else { BTreeMap::new() }
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: Option<String>,
}

/// It is offered even while there are none, so that a new runbook does not change a session's tools.
pub fn load_spec() -> ToolSpec {
    let description = "Load a runbook by its name, or without one list them all.";
    let spec = ToolSpec::new(LOAD, description, |input, call| Box::pin(load(input, call)));
    ToolSpec { kind: |_| CallKind::Reads, ..spec }
}

async fn load(input: Named, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let ToolContext { runbooks, sandbox, .. } = &**call.context;
    let text = match input.name.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
        None if runbooks.is_empty() => "This project has no runbooks.".to_owned(),
        None => runbook_list(runbooks, usize::MAX),
        Some(name) => {
            let absent =
                || format!("There is no such runbook. There are {}: call this without a name.", runbooks.len());
            let Runbook { text, sandbox_path, .. } = runbooks.get(name).with_context(absent)?;
            format!(
                "{}\n\n[The files beside this runbook are in {sandbox_path}, where its relative paths start.]",
                text.trim_end()
            )
        }
    };
    Ok(Outcome::success(sandbox.redactor().await?.text(&text)))
}

/// A line for each, in at most about `room` bytes.
pub fn runbook_list(runbooks: &BTreeMap<String, Runbook>, room: usize) -> String {
    let mut list = String::new();
    for (listed, (name, runbook)) in runbooks.iter().enumerate() {
        if list.len() > room {
            list.push_str(&format!("There are {} more. `runbook` without a name lists all.", runbooks.len() - listed));
            break;
        }
        list.push_str(&format!("- {name}: {}\n", runbook.description));
    }
    list
}

#[derive(Deserialize, JsonSchema)]
struct Skill {
    name: String,
    description: String,
    body: String,
}

/// Its output is the file, which the user can download like any output.
pub fn draft_spec() -> ToolSpec {
    let description =
        "From a solved case, draft a SKILL.md for the user to download: when it applies, and the steps in Markdown.";
    let spec = ToolSpec::new("draft_runbook", description, |input, call| Box::pin(draft(input, call)));
    ToolSpec { is_for_subagents: false, display: Display::Skill, ..spec }
}

async fn draft(Skill { name, description, body }: Skill, _: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let plain = (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    anyhow::ensure!(plain, "A runbook's name has up to 64 of a-z, 0-9 and -.");
    Ok(Outcome::success(format!(
        "---\nname: {name}\ndescription: {}\n---\n\n{}\n",
        serde_json::Value::from(description),
        body.trim()
    )))
}
