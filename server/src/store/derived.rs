//! The tables that are derived from events. They change in the event's own transaction.

use super::index::words;
use super::statements::Statement;
use super::{kept_changes, marks, saved_files, tasks, undos};
use crate::clock;
use crate::event::{Event, EventKind};
use crate::id::SessionId;

const LONGEST_AUTOMATIC_TITLE: usize = 80;

/// The statements follow the event's own, so the session's `last_seq` is the event's number.
pub fn updates(id: &SessionId, event: &Event) -> Vec<Statement> {
    let turn_id = event.turn_id.as_deref();
    match &event.kind {
        EventKind::UserMessage { text } => {
            let title = title_from(text);
            let open = "INSERT INTO open_turns (session_id, turn_id, first_seq)
                        SELECT id, $2, last_seq FROM sessions WHERE id = $1 ON CONFLICT DO NOTHING";
            let name = "UPDATE sessions SET words = $2, title = $3 WHERE id = $1 AND title = ''";
            vec![sql!(name, id, words(&title), title), sql!(open, id, turn_id)]
        }
        EventKind::TurnFinished { .. } => {
            vec![sql!("DELETE FROM open_turns WHERE session_id = $1 AND turn_id = $2", id, turn_id)]
        }
        EventKind::JobStarted { job_id, .. } => {
            let open = "INSERT INTO open_jobs (session_id, job_id, first_seq) SELECT id, $2, last_seq FROM sessions WHERE id = $1";
            vec![sql!(open, id, job_id)]
        }
        EventKind::JobFinished { job_id, .. } => {
            vec![sql!("DELETE FROM open_jobs WHERE session_id = $1 AND job_id = $2", id, job_id)]
        }
        EventKind::ApprovalRequested { approval_id, .. } => {
            let open = "INSERT INTO open_approvals (session_id, approval_id, first_seq)
                        SELECT id, $2, last_seq FROM sessions WHERE id = $1";
            vec![sql!(open, id, approval_id)]
        }
        EventKind::ApprovalResolved { approval_id, .. } => {
            vec![sql!("DELETE FROM open_approvals WHERE session_id = $1 AND approval_id = $2", id, approval_id)]
        }
        // A step that could change files starts the sandbox's idle timer.
        EventKind::ToolFinished { outcome, .. } if outcome.undoable.is_some() => {
            let touch =
                "UPDATE sandboxes SET state = 'warm', last_used_at = $2 WHERE session_id = $1 AND state <> 'starting'";
            vec![sql!(touch, id, clock::now())]
        }
        EventKind::SandboxCreated { restored, .. } => {
            let set_aside = restored.iter().flat_map(|restored| &restored.failure).map(|_| kept_changes::SET_ASIDE);
            let all = ["UPDATE sandboxes SET state = 'warm' WHERE session_id = $1", tasks::ADD];
            all.into_iter().chain(set_aside).map(|text| sql!(text, id)).collect()
        }
        EventKind::SandboxRolledBack => vec![saved_files::set_all_last_seen(id, saved_files::LastSeen::WANTED)],
        EventKind::SandboxRemoved { .. } => {
            vec![sql!(tasks::FORGET, id), sql!("DELETE FROM sandboxes WHERE session_id = $1", id)]
        }
        EventKind::Shared(share) => {
            let add = "INSERT INTO shares (session_id, id, audience, name) VALUES ($1, $2, $3, $4)";
            // To a person who is named, it is news again.
            let unsee = "DELETE FROM seen_shares WHERE session_id = $1 AND 'user:' || user_id = $2";
            vec![sql!(add, id, share.share_id, share.audience, share.name), sql!(unsee, id, share.audience)]
        }
        EventKind::Unshared(share) => {
            vec![sql!("DELETE FROM shares WHERE session_id = $1 AND id = $2", id, share.share_id)]
        }
        EventKind::ReportMarked(mark) => vec![marks::save(id, mark)],
        EventKind::Undone { .. } => vec![sql!(undos::CLOSE, id)],
        EventKind::CopiedTo { session_id } => {
            vec![sql!("UPDATE sessions SET copying_server = '' WHERE id = $1", session_id)]
        }
        EventKind::Archived => vec![sql!("UPDATE sessions SET archived = 1 WHERE id = $1", id)],
        EventKind::Revived => vec![sql!("UPDATE sessions SET archived = 0 WHERE id = $1", id)],
        _ => Vec::new(),
    }
}

/// The message's start, cut between words.
fn title_from(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut start: String =
        words.flat_map(|word| word.chars().chain([' '])).take(LONGEST_AUTOMATIC_TITLE + 2).collect();
    if start.chars().count() <= LONGEST_AUTOMATIC_TITLE + 1 {
        return start.trim_end().to_owned();
    }
    start = start.chars().take(LONGEST_AUTOMATIC_TITLE - 1).collect();
    let whole_words = start.rsplit_once(' ').map(|(words, _)| words).filter(|words| words.len() > start.len() / 2);
    format!("{}…", whole_words.unwrap_or(&start))
}
