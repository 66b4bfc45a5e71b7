use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{TypedTool, object};
use crate::agent::CallContext;
use crate::event::{Body, Memo, Outcome, TodoItem};
use crate::model::ToolSpec;

const MOST_ITEMS: usize = 50;

pub struct Todo;

#[derive(Deserialize)]
pub struct Input {
    items: Vec<TodoItem>,
}

#[async_trait]
impl TypedTool for Todo {
    type Input = Input;

    fn spec() -> ToolSpec {
        let status = json!({ "type": "string", "enum": ["pending", "doing", "done"] });
        let item = object(json!({ "text": { "type": "string" }, "status": status }), &["text", "status"]);
        ToolSpec::new(
            "todo",
            "Replace your plan, which the user sees.",
            object(json!({ "items": { "type": "array", "items": item } }), &["items"]),
        )
    }

    async fn run(&self, Input { items }: Input, call: &CallContext<'_>) -> anyhow::Result<Outcome> {
        anyhow::ensure!(items.len() <= MOST_ITEMS, "A plan has at most {MOST_ITEMS} items.");
        let summary = format!("{} of {} done.", items.iter().filter(|item| item.status == "done").count(), items.len());
        call.turn.record(Body::Todo { items }, Memo::default()).await?;
        Ok(Outcome::success(summary))
    }
}
