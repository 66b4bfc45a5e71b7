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

const MOST_HITS: usize = 20;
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

    fn spec() -> ToolSpec {
        ToolSpec::new(
            REMEMBER,
            "Add a short, lasting fact to your notes for this user and project. With `replace`, rewrite all of them.",
            object(json!({ "note": { "type": "string" }, "replace": { "type": "boolean" } }), &["note"]),
        )
    }

    async fn run(&self, input: Note, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let Kit { workspace, outputs, user_id, .. } = &*self.0;
        let note = workspace.redactor().await?.text(&input.note);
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

    fn spec() -> ToolSpec {
        ToolSpec::new(
            SEARCH_SESSIONS,
            "Find a word or an exact phrase in this user's other sessions.",
            object(json!({ "text": { "type": "string" } }), &["text"]),
        )
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    async fn run(&self, query: Query, _: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let (Kit { workspace, outputs, user_id, .. }, wanted) = (&*self.0, query.text.trim());
        anyhow::ensure!((2..=200).contains(&wanted.len()), "Search for 2 to 200 characters.");
        let projects = workspace.projects_in_view();
        let hits = outputs.store.search(user_id, &outputs.session_id, &projects, wanted, MOST_HITS as i64 + 1).await?;
        let has_more = hits.len() > MOST_HITS;
        let lines = hits.into_iter().take(MOST_HITS).filter_map(|hit| {
            Some(format!(
                "{} {:?} (session {}): {}\n",
                hit.event.at.get(..10)?,
                hit.title,
                hit.session_id,
                hit.event.excerpt(wanted, CONTEXT_BYTES)?
            ))
        });
        let found = match lines.collect::<String>() {
            none if none.is_empty() => {
                "Nothing was found. Of a long output, only the two ends are searched.".to_owned()
            }
            found if has_more => {
                format!("{found}[These are the latest {MOST_HITS}, and there are more. Narrow the phrase.]")
            }
            found => found,
        };
        Ok(Outcome { private: true, ..Outcome::success(found) })
    }
}
