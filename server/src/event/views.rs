//! What others see of an event, and what a search finds in it.

use serde_json::{Value, json};

use super::{Event, EventKind, Report};

const WITHHELD: &str = "[Only the session's owner can see this.]";

impl Event {
    /// Without the owner's notes and other sessions. A summary or the model's thinking may repeat either.
    pub fn for_others(mut self, is_private: impl Fn(&str) -> bool) -> Self {
        match &mut self.kind {
            EventKind::ToolStarted { tool, input, .. } if is_private(tool) => *input = json!({}),
            EventKind::ToolFinished { outcome, .. } if outcome.private => outcome.output = WITHHELD.into(),
            EventKind::Compacted { summary: text, .. } | EventKind::Thinking { text } => text.clear(),
            _ => {}
        }
        self
    }

    /// What was said, run or printed, but for private output.
    pub fn searchable(&self) -> String {
        match &self.kind {
            EventKind::UserMessage { text } | EventKind::AssistantMessage { text, .. } => text.clone(),
            EventKind::ToolStarted { input, .. } => {
                let fields = input.as_object().into_iter().flat_map(|fields| fields.values());
                fields.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
            }
            EventKind::ToolFinished { outcome, .. } | EventKind::JobFinished { outcome, .. } if !outcome.private => {
                outcome.output.clone()
            }
            EventKind::Report(report) => {
                let Report { cause, evidence, ruled_out, not_checked, fix, .. } = &**report;
                let claims = evidence.iter().flat_map(|piece| [&piece.claim, &piece.quote]);
                let parts = cause.iter().chain(claims).chain(ruled_out).chain(not_checked).chain(fix);
                let course = [&report.onset, &report.first_failing, &report.mechanism].into_iter().flatten();
                parts.chain(course).map(String::as_str).collect::<Vec<_>>().join("\n")
            }
            // After a claim, a search would bring its text to the owner's agent.
            EventKind::Alert(update) if !update.claimed => {
                let values = update.alerts.iter().flat_map(|alert| alert.fields.values());
                values.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
            }
            EventKind::ReportMarked(mark) => mark.cause.clone().unwrap_or_default(),
            EventKind::AttachmentAdded { name, .. } | EventKind::FileSaved { path: name, .. } => name.clone(),
            _ => String::new(),
        }
    }

    /// One line around the first match of `wanted`, with about `context` bytes before it and twice that after.
    pub fn excerpt(&self, wanted: &str, context: usize) -> Option<String> {
        let pattern = regex::RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build().ok()?;
        let text = self.searchable();
        let at = pattern.find(&text)?.start();
        let start = text.floor_char_boundary(at.saturating_sub(context));
        let end = text.floor_char_boundary(at + 2 * context);
        let words = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
        Some(format!("{}{words}", if start > 0 { "…" } else { "" }))
    }
}
