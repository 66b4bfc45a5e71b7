use schemars::JsonSchema;
use serde::Deserialize;

use super::{Display, ToolCall, ToolSpec};
use crate::event::{EventKind, ModelState, Outcome, TodoItem};

const MOST_ITEMS: usize = 50;

#[derive(Deserialize, JsonSchema)]
struct Input {
    items: Vec<TodoItem>,
}

pub fn spec() -> ToolSpec {
    let description = "Replace your plan, which the user sees.";
    let spec = ToolSpec::new("todo", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { is_for_subagents: false, display: Display::Hidden, ..spec }
}

async fn run(Input { items }: Input, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    anyhow::ensure!(items.len() <= MOST_ITEMS, "A plan has at most {MOST_ITEMS} items.");
    let summary = format!("{} of {} done.", items.iter().filter(|item| item.status == "done").count(), items.len());
    call.turn.record(EventKind::Todo { items }, ModelState::default()).await?;
    Ok(Outcome::success(summary))
}
