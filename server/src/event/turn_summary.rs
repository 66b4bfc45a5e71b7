//! What a turn has come to, for those who are told of it elsewhere: a chat, a webhook or another agent.

use super::{Event, EventKind, Reason, Report, Via, direct_command};

const MOST_PROPOSALS: usize = 10;

#[derive(Default)]
pub struct TurnSummary {
    /// How each of its messages came.
    pub vias: Vec<Option<Via>>,
    pub report: Option<Report>,
    /// The agent's last words, or the output of a `!` command.
    pub answer: Option<String>,
    /// The changes that were refused because nobody could approve them.
    pub proposed: Vec<String>,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
}

impl TurnSummary {
    /// Of the last turn that ends among these events.
    pub fn of<'a>(events: impl DoubleEndedIterator<Item = &'a Event> + Clone) -> Self {
        let last = events.clone().rfind(|event| matches!(event.kind, EventKind::TurnFinished { .. }));
        let is_own =
            |event: &&Event| last.is_some_and(|last| last.turn_id == event.turn_id) && event.parent_call_id.is_none();
        let mut summary = Self::default();
        let mut is_direct = false;
        for event in events.filter(is_own) {
            match &event.kind {
                EventKind::UserMessage { text } => {
                    is_direct = direct_command(text).is_some();
                    summary.vias.push(event.via);
                }
                EventKind::Report(report) => summary.report = Some(Report::clone(report)),
                EventKind::AssistantMessage { text, .. } => summary.answer = Some(text.clone()),
                EventKind::ToolFinished { outcome, .. } if is_direct => summary.answer = Some(outcome.output.clone()),
                EventKind::Request { proposed: true, summary: Some(change), .. }
                    if summary.proposed.len() < MOST_PROPOSALS && !summary.proposed.contains(change) =>
                {
                    summary.proposed.push(change.clone());
                }
                EventKind::TurnFinished { reason, detail, .. } => {
                    (summary.reason, summary.detail) = (Some(*reason), detail.clone())
                }
                _ => {}
            }
        }
        summary
    }

    pub fn came_only_via(&self, via: Via) -> bool {
        !self.vias.is_empty() && self.vias.iter().all(|own| *own == Some(via))
    }
}
