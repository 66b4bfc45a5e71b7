use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::{for_model, gap_in};
use super::line_range::{LineCounter, LineRange, around, remark};
use super::{ToolCall, ToolSpec};
use crate::agent::CallKind;
use crate::event::Outcome;

#[derive(Deserialize, JsonSchema)]
struct Input {
    id: String,
    offset: Option<usize>,
    limit: Option<usize>,
    pattern: Option<String>,
}

pub fn spec() -> ToolSpec {
    let description = "Page an earlier call's full output by line, or search it with a regular expression.";
    let spec = ToolSpec::new("output", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { kind: |_| CallKind::Reads, subject_arguments: vec!["pattern".into(), "id".into()], ..spec }
}

async fn run(input: Input, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let text = match call.context.jobs.printed(&input.id).filter(|text| !text.is_empty()) {
        Some(text) => for_model(&text, &call.context.sandbox.redactor().await?),
        None => call.context.outputs.text_of(&input.id).await?.context("This session has no output under that id.")?,
    };
    let mut window = LineRange::new(input.offset, input.limit);
    let mut total = LineCounter::default();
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
            let found = text
                .lines()
                .zip(1..)
                .filter_map(|(line, number)| Some(format!("{number}:{}\n", around(line, pattern.find(line)?.start()))));
            match found.map(|line| add(&line)).count() {
                0 => Outcome::success(format!("[No match in the {} lines that were kept.]", text.lines().count())),
                _ => window.into_outcome("Matches", &total, str::to_owned),
            }
        }
    };
    gap_in(&text).inspect(|gap| remark(&mut outcome, gap));
    Ok(outcome)
}
