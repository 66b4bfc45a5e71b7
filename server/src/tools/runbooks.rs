//! Loading the project's runbooks, and drafting new ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::workspace::Runbook;

pub struct Load(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Named {
    name: Option<String>,
}

#[async_trait]
impl TypedTool for Load {
    type Input = Named;

    fn spec() -> ToolSpec {
        ToolSpec::new(
            "runbook",
            "Load a runbook by its name, or without one list them all.",
            object(json!({ "name": { "type": "string" } }), &[]),
        )
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, input: Named, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let Kit { runbooks, workspace, .. } = &*self.0;
        let text = match input.name.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
            None if runbooks.is_empty() => "This project has no runbooks.".to_owned(),
            None => runbook_list(runbooks, usize::MAX),
            Some(name) => {
                let absent =
                    || format!("There is no such runbook. There are {}: call this without a name.", runbooks.len());
                let Runbook { text, place, .. } = runbooks.get(name).with_context(absent)?;
                format!(
                    "{}\n\n[The files beside this runbook are in {place}, where its relative paths start.]",
                    text.trim_end()
                )
            }
        };
        Ok(Outcome::success(workspace.redactor().await?.text(&text)))
    }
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

/// Its output is the file, which the user can download like any output.
pub struct Draft;

#[derive(Deserialize)]
pub struct Skill {
    name: String,
    description: String,
    body: String,
}

#[async_trait]
impl TypedTool for Draft {
    type Input = Skill;

    fn spec() -> ToolSpec {
        let text = json!({ "type": "string" });
        ToolSpec::new(
            "draft_runbook",
            "From a solved case, draft a SKILL.md for the user to download: when it applies, and the steps in Markdown.",
            object(json!({ "name": text, "description": text, "body": text }), &["name", "description", "body"]),
        )
    }

    async fn run(&self, Skill { name, description, body }: Skill, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let plain = (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        anyhow::ensure!(plain, "A runbook's name has up to 64 of a-z, 0-9 and -.");
        Ok(Outcome::success(format!(
            "---\nname: {name}\ndescription: {}\n---\n\n{}\n",
            Value::from(description),
            body.trim()
        )))
    }
}
