use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::{for_model, gap_in};
use super::window::{Total, Window, around, remark};
use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;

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

    fn spec() -> ToolSpec {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        ToolSpec::new(
            "output",
            "Page an earlier call's full output by line, or search it with a regular expression.",
            object(json!({ "id": text, "offset": number, "limit": number, "pattern": text }), &["id"]),
        )
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, input: Input, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let text = match self.0.jobs.printed(&input.id).filter(|text| !text.is_empty()) {
            Some(text) => for_model(&text, &self.0.workspace.redactor().await?),
            None => self.0.outputs.text_of(&input.id).await?.context("This session has no output under that id.")?,
        };
        let (mut window, mut total) = (Window::new(input.offset, input.limit), Total::default());
        let mut add = |lines: &str| {
            total.count(lines);
            window.push(lines);
        };
        let mut outcome = match input.pattern.map(|pattern| regex::Regex::new(&pattern)).transpose()? {
            None => {
                add(&text);
                window.into_outcome("Lines", &total, str::to_owned)
            }
            Some(pattern) => {
                let found = text.lines().zip(1..).filter_map(|(line, number)| {
                    Some(format!("{number}:{}\n", around(line, pattern.find(line)?.start())))
                });
                match found.map(|line| add(&line)).count() {
                    0 => Outcome::success(format!("[No match in the {} lines that were kept.]", text.lines().count())),
                    _ => window.into_outcome("Matches", &total, str::to_owned),
                }
            }
        };
        gap_in(&text).inspect(|gap| remark(&mut outcome, gap));
        Ok(outcome)
    }
}
