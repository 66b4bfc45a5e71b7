use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::MOST_LINES;
use super::read::Window;
use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;

/// Of a long line that matches, this much is shown around the match.
const CONTEXT_BYTES: usize = 500;

pub struct Output(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Input {
    id: String,
    offset: Option<usize>,
    limit: Option<usize>,
    pattern: Option<String>,
}

#[async_trait]
impl TypedTool for Output {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        ToolSpec {
            name: "output",
            description: "Page an earlier call's full output by line, or search it with a regular expression.",
            parameters: object(json!({ "id": text, "offset": number, "limit": number, "pattern": text }), &["id"]),
        }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, input: Input, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let text = match self.0.jobs.printed(&input.id).filter(|text| !text.is_empty()) {
            Some(text) => self.0.workspace.redactor().await?.text_and_shapes(&text),
            None => self.0.outputs.text_of(&input.id).await?.context("This session has no output under that id.")?,
        };
        let mut window = Window::new(input.offset.unwrap_or(1), input.limit.unwrap_or(MOST_LINES));
        let Some(pattern) = input.pattern.map(|pattern| regex::Regex::new(&pattern)).transpose()? else {
            window.push(&text);
            return Ok(window.into_outcome());
        };
        for (line, number) in text.lines().zip(1..) {
            if let Some(found) = pattern.find(line) {
                let start = line.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
                window.push(&format!(
                    "{number}:{}\n",
                    &line[start..line.floor_char_boundary(found.start() + CONTEXT_BYTES)]
                ));
            }
        }
        Ok(window.into_outcome())
    }
}
