//! What a log has begun and not ended, and the events that would end it.

use crate::event::{Body, Entry, Outcome};

/// Why the ends are loose, as a call's result and as an approval's cause.
pub struct Cause {
    pub call: &'static str,
    pub approval: &'static str,
}

pub const SERVER_STOPPED: Cause = Cause {
    call: "The server stopped while this call ran, so its outcome is unknown. It was not run again; check before repeating it.",
    approval: "the server stopped",
};

#[derive(Default)]
pub struct LooseEnds(Vec<(String, Entry)>);

impl LooseEnds {
    pub fn of(entries: impl Iterator<Item = Entry>, cause: &Cause) -> impl Iterator<Item = Body> {
        let mut open = Self::default();
        entries.for_each(|entry| open.note(&entry, cause));
        open.endings().map(|entry| entry.event.body)
    }

    pub fn note(&mut self, entry: &Entry, cause: &Cause) {
        let (id, ending) = match &entry.event.body {
            Body::ToolStarted { call_id, .. } => {
                let outcome = Outcome::failure(cause.call);
                (call_id, Body::ToolFinished { call_id: call_id.clone(), outcome, duration_ms: None })
            }
            Body::ApprovalRequested { approval_id: id, call_id, .. } => {
                let (approval_id, call_id, cause) = (id.clone(), call_id.clone(), Some(cause.approval.to_owned()));
                (id, Body::ApprovalResolved { approval_id, call_id, allow: false, cause })
            }
            Body::Request { request_id, write: true, sent: true, opaque: false, .. } => {
                (request_id, Body::RequestAnswered { request_id: request_id.clone(), status: None })
            }
            Body::ToolFinished { call_id: id, .. }
            | Body::ApprovalResolved { approval_id: id, .. }
            | Body::RequestAnswered { request_id: id, .. } => return self.0.retain(|(own, _)| own != id),
            _ => return,
        };
        let mut ending = Entry::new(ending);
        ending.event.turn_id.clone_from(&entry.event.turn_id);
        self.0.push((id.clone(), ending));
    }

    /// The innermost first.
    pub fn endings(self) -> impl Iterator<Item = Entry> {
        self.0.into_iter().rev().map(|(_, ending)| ending)
    }
}
