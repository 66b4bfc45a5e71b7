//! What others see of an event, and what a search finds in it.

use serde_json::{Value, json};

use super::{Body, Event, Report};

pub const REMEMBER: &str = "remember";
pub const SEARCH_SESSIONS: &str = "search_sessions";
const WITHHELD: &str = "[Only the session's owner can see this.]";

impl Event {
    /// Without the owner's notes and other sessions. A summary may repeat either.
    pub fn for_others(mut self) -> Self {
        match &mut self.body {
            Body::ToolStarted { tool, input, .. } if is_private(tool) => *input = json!({}),
            Body::ToolFinished { outcome, .. } if outcome.private => outcome.output = WITHHELD.into(),
            Body::Compacted { summary, .. } => summary.clear(),
            _ => {}
        }
        self
    }

    /// What was said, run or printed. It holds nothing that [`Self::for_others`] withholds.
    pub fn searchable(&self) -> String {
        match &self.body {
            Body::UserMessage { text } | Body::AssistantMessage { text, .. } => text.clone(),
            Body::ToolStarted { tool, input, .. } if !is_private(tool) => {
                let fields = input.as_object().into_iter().flat_map(|fields| fields.values());
                fields.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
            }
            Body::ToolFinished { outcome, .. } | Body::JobFinished { outcome, .. } if !outcome.private => {
                outcome.output.clone()
            }
            Body::Report(Report { cause, evidence, ruled_out, not_checked, fix }) => {
                let claims = evidence.iter().flat_map(|piece| [&piece.claim, &piece.quote]);
                let parts = cause.iter().chain(claims).chain(ruled_out).chain(not_checked).chain(fix);
                parts.map(String::as_str).collect::<Vec<_>>().join("\n")
            }
            Body::AttachmentAdded { name, .. } | Body::FileSaved { path: name, .. } => name.clone(),
            _ => String::new(),
        }
    }

    /// One line around the first match of `wanted`, with about `context` bytes before it and twice that after.
    pub fn excerpt(&self, wanted: &str, context: usize) -> Option<String> {
        let pattern = regex::RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build().ok()?;
        let text = self.searchable();
        let at = pattern.find(&text)?.start();
        let (start, end) =
            (text.floor_char_boundary(at.saturating_sub(context)), text.floor_char_boundary(at + 2 * context));
        let words = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
        Some(format!("{}{words}", if start > 0 { "…" } else { "" }))
    }
}

fn is_private(tool: &str) -> bool {
    tool == REMEMBER || tool == SEARCH_SESSIONS
}
