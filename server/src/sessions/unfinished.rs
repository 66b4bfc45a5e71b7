//! What a log has begun and not ended, and the events that would end it.

use crate::event::{EventKind, Outcome, StoredEvent};

/// Why they are unfinished, as a call's result and as an approval's cause.
pub struct Cause {
    pub call: &'static str,
    pub approval: &'static str,
}

pub const SERVER_STOPPED: Cause = Cause {
    call: "The server stopped while this call ran, so its outcome is unknown. It was not run again; check before repeating it.",
    approval: "the server stopped",
};

pub const LOG_FAILED: Cause = Cause {
    call: "This call's result could not be logged, so its outcome is unknown. Check before repeating it.",
    approval: "the session's log could not be written",
};

#[derive(Default)]
pub struct Unfinished(Vec<(String, StoredEvent)>);

impl Unfinished {
    pub fn note(&mut self, stored: &StoredEvent, cause: &Cause) {
        let (id, ending): (&str, _) = match &stored.event.kind {
            EventKind::ToolStarted { call_id, .. } => {
                let outcome = Outcome::failure(cause.call);
                (call_id, EventKind::ToolFinished { call_id: call_id.clone(), outcome, duration_ms: None })
            }
            EventKind::ApprovalRequested { approval_id: id, call_id, .. } => {
                let approval_id = id.clone();
                let call_id = call_id.clone();
                let cause = Some(cause.approval.to_owned());
                (
                    id,
                    EventKind::ApprovalResolved {
                        approval_id,
                        call_id,
                        allow: false,
                        cause,
                        reason: None,
                        for_turn: false,
                    },
                )
            }
            EventKind::Request { request_id, write: true, sent: true, opaque: false, .. } => {
                (request_id, EventKind::RequestAnswered { request_id: request_id.clone(), status: None, outcome: None })
            }
            EventKind::ToolFinished { call_id, .. } => return self.finish(call_id),
            EventKind::ApprovalResolved { approval_id, .. } => return self.finish(approval_id),
            EventKind::RequestAnswered { request_id, .. } => return self.finish(request_id),
            _ => return,
        };
        let mut ending = StoredEvent::new(ending);
        ending.event.turn_id.clone_from(&stored.event.turn_id);
        self.0.push((id.to_owned(), ending));
    }

    fn finish(&mut self, id: &str) {
        self.0.retain(|(own, _)| own != id);
    }

    /// The innermost first.
    pub fn endings(self) -> impl Iterator<Item = StoredEvent> {
        self.0.into_iter().rev().map(|(_, ending)| ending)
    }
}
