//! What the agent carries between one user's sessions.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::{Outcome, REMEMBER, SEARCH_SESSIONS};
use crate::model::ToolSpec;
use crate::store::LONGEST_NOTES;

const MOST_HITS: i64 = 20;
const CONTEXT_BYTES: usize = 200;

pub struct Remember(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Note {
    note: String,
    #[serde(default)]
    replace: bool,
}

#[async_trait]
impl TypedTool for Remember {
    type Input = Note;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: REMEMBER,
            description: "Add a short, lasting fact to your notes for this user and project. With `replace`, rewrite all of them.",
            parameters: object(json!({ "note": { "type": "string" }, "replace": { "type": "boolean" } }), &["note"]),
        }
    }

    async fn run(&self, input: Note, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let Kit { workspace, outputs, user_id, .. } = &*self.0;
        let note = workspace.redactor().await?.text_and_shapes(&input.note);
        let fitted = outputs.store.write_notes(user_id, &workspace.project()?.name, &note, input.replace).await?;
        anyhow::ensure!(
            fitted,
            "Not saved: notes have at most {LONGEST_NOTES} characters. Condense them with `replace`."
        );
        Ok(Outcome::success("Saved. The user can read and edit the notes."))
    }
}

pub struct SearchSessions(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Query {
    text: String,
}

#[async_trait]
impl TypedTool for SearchSessions {
    type Input = Query;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: SEARCH_SESSIONS,
            description: "Find a word or an exact phrase in this user's other sessions.",
            parameters: object(json!({ "text": { "type": "string" } }), &["text"]),
        }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, query: Query, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let (Kit { outputs, user_id, .. }, wanted) = (&*self.0, query.text.trim());
        anyhow::ensure!((2..=200).contains(&wanted.len()), "Search for 2 to 200 characters.");
        let hits = outputs.store.search(user_id, &outputs.session_id, wanted, MOST_HITS).await?;
        let lines = hits.into_iter().filter_map(|hit| {
            Some(format!(
                "{} {:?} (session {}): {}\n",
                hit.event.at.get(..10)?,
                hit.title,
                hit.session_id,
                hit.event.excerpt(wanted, CONTEXT_BYTES)?
            ))
        });
        let found: String = lines.collect();
        Ok(Outcome {
            private: true,
            ..Outcome::success(if found.is_empty() { "Nothing was found.".into() } else { found })
        })
    }
}
