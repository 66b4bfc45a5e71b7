//! Loading the project's runbooks, and drafting new ones.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;

pub struct Load(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

#[async_trait]
impl TypedTool for Load {
    type Input = Named;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "runbook",
            description: "Load a runbook by its name.",
            parameters: object(json!({ "name": { "type": "string" } }), &["name"]),
        }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, input: Named, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let names = || format!("There is no such runbook. There are: {:?}.", Vec::from_iter(self.0.runbooks.keys()));
        let runbook = self.0.runbooks.get(input.name.trim()).with_context(names)?;
        Ok(Outcome::success(self.0.workspace.redactor().await?.text_and_shapes(&runbook.text)))
    }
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

    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        ToolSpec {
            name: "draft_runbook",
            description: "From a solved case, draft a SKILL.md for the user to download: when it applies, and the steps in Markdown.",
            parameters: object(
                json!({ "name": text, "description": text, "body": text }),
                &["name", "description", "body"],
            ),
        }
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
