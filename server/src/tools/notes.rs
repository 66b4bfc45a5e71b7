//! What the agent carries between one user's sessions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ToolCall, ToolContext, ToolSpec};
use crate::agent::CallKind;
use crate::event::Outcome;
use crate::store::LONGEST_NOTES;

const MOST_HITS: usize = 20;
const CONTEXT_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
struct Note {
    note: String,
    #[serde(default)]
    replace: bool,
}

pub fn remember_spec() -> ToolSpec {
    let description =
        "Add a short, lasting fact to your notes for this user and project. With `replace`, rewrite all of them.";
    let spec = ToolSpec::new("remember", description, |input, call| Box::pin(remember(input, call)));
    ToolSpec { is_private: true, is_for_subagents: false, ..spec }
}

async fn remember(input: Note, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let ToolContext { sandbox, outputs, .. } = &**call.context;
    let note = sandbox.redactor().await?.text(&input.note);
    let fitted = outputs.store.write_notes(&sandbox.owner, &sandbox.project()?.name, &note, input.replace).await?;
    anyhow::ensure!(fitted, "Not saved: notes have at most {LONGEST_NOTES} characters. Condense them with `replace`.");
    Ok(Outcome::success("Saved. The user can read and edit the notes."))
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    text: String,
}

pub fn search_spec() -> ToolSpec {
    let description = "Find a word or an exact phrase in this user's other sessions.";
    let spec = ToolSpec::new("search_sessions", description, |input, call| Box::pin(search(input, call)));
    ToolSpec { kind: |_| CallKind::Reads, is_private: true, is_for_subagents: false, ..spec }
}

async fn search(query: Query, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let ToolContext { sandbox, outputs, .. } = &**call.context;
    let wanted = query.text.trim();
    anyhow::ensure!((2..=200).contains(&wanted.len()), "Search for 2 to 200 characters.");
    let projects = sandbox.projects_in_view();
    let hits =
        outputs.store.search(&sandbox.owner, &outputs.session_id, &projects, wanted, MOST_HITS as i64 + 1).await?;
    let has_more = hits.len() > MOST_HITS;
    let lines = hits.into_iter().take(MOST_HITS).filter_map(|hit| {
        let excerpt = hit.event.excerpt(wanted, CONTEXT_BYTES)?;
        Some(format!("{} {:?} (session {}): {excerpt}\n", hit.event.at.get(..10)?, hit.title, hit.session_id))
    });
    let found = match lines.collect::<String>() {
        none if none.is_empty() => "Nothing was found. Of a long output, only the two ends are searched.".to_owned(),
        found if has_more => {
            format!("{found}[These are the latest {MOST_HITS}, and there are more. Narrow the phrase.]")
        }
        found => found,
    };
    Ok(Outcome { private: true, ..Outcome::success(found) })
}
