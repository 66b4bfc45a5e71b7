//! The columns by which events are found.

use crate::event::{Event, EventKind};

/// SQLite folds the case of ASCII alone, and PostgreSQL stores no NUL.
pub fn words(text: &str) -> String {
    text.to_lowercase().replace('\0', " ")
}

/// For `words LIKE … ESCAPE '!'`.
pub fn containing(text: &str) -> String {
    format!("%{}%", words(text).replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

/// Of the event that ends a call or a job.
pub fn output_key(id: &str) -> String {
    format!("output:{id}")
}

/// For the column `mark`.
pub fn lookup_key(event: &Event) -> String {
    let key = match &event.kind {
        EventKind::ToolFinished { call_id, .. } => return output_key(call_id),
        EventKind::JobFinished { job_id, .. } => return output_key(job_id),
        _ if event.summary().is_some() && event.parent_call_id.is_none() => "summary",
        EventKind::Todo { .. } => "todo",
        EventKind::Report(_) => "report",
        EventKind::ReportMarked(_) => "marked",
        EventKind::Request { write: true, sent: true, .. } | EventKind::RequestAnswered { .. } => "outside",
        EventKind::Request { proposed: true, .. } => "proposed",
        _ => "",
    };
    key.to_owned()
}
