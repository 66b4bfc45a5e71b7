//! The tables that follow from an event, in its own transaction.

use sqlx::AnyConnection;

use super::index::words;
use super::{Result, audit};
use crate::event::{Body, Event};

const LONGEST_AUTOMATIC_TITLE: usize = 80;

pub async fn follow(connection: &mut AnyConnection, session_id: &str, event: &Event) -> Result<()> {
    audit::follow(connection, session_id, event).await?;
    let query = |sql: &'static str| sqlx::query(sql).bind(session_id);
    let queries = match &event.body {
        Body::UserMessage { text } => {
            let title = title_from(text);
            vec![
                query("UPDATE sessions SET words = $2, title = $3 WHERE id = $1 AND title = ''").bind(words(&title)).bind(title),
                query("INSERT INTO open_turns (session_id, turn_id, first_seq) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                    .bind(&event.turn_id)
                    .bind(event.seq),
            ]
        }
        Body::TurnFinished { .. } => {
            vec![query("DELETE FROM open_turns WHERE session_id = $1 AND turn_id = $2").bind(&event.turn_id)]
        }
        Body::JobStarted { job_id, .. } => {
            vec![
                query("INSERT INTO open_jobs (session_id, job_id, first_seq) VALUES ($1, $2, $3)")
                    .bind(job_id)
                    .bind(event.seq),
            ]
        }
        Body::JobFinished { job_id, .. } => {
            vec![query("DELETE FROM open_jobs WHERE session_id = $1 AND job_id = $2").bind(job_id)]
        }
        Body::ApprovalRequested { approval_id, .. } => {
            let sql = "INSERT INTO open_approvals (session_id, approval_id, first_seq) VALUES ($1, $2, $3)";
            vec![query(sql).bind(approval_id).bind(event.seq)]
        }
        Body::ApprovalResolved { approval_id, .. } => {
            vec![query("DELETE FROM open_approvals WHERE session_id = $1 AND approval_id = $2").bind(approval_id)]
        }
        Body::SandboxCreated { restored, .. } => {
            let failure = restored.as_ref().and_then(|restored| restored.failure.as_ref());
            let set_aside = failure.map(|_| super::kept_changes::SET_ASIDE);
            let all = ["UPDATE sandboxes SET state = 'warm' WHERE session_id = $1", super::tasks::ADD];
            all.into_iter().chain(set_aside).map(query).collect()
        }
        Body::SandboxRolledBack => vec![query(super::saved_files::PUT_ALL_BACK)],
        Body::SandboxRemoved { .. } => {
            vec![query(super::tasks::FORGET), query("DELETE FROM sandboxes WHERE session_id = $1")]
        }
        Body::Shared(share) => {
            let sql = "INSERT INTO shares (session_id, id, audience, name) VALUES ($1, $2, $3, $4)";
            vec![query(sql).bind(&share.share_id).bind(&share.audience).bind(&share.name)]
        }
        Body::Unshared(share) => {
            vec![query("DELETE FROM shares WHERE session_id = $1 AND id = $2").bind(&share.share_id)]
        }
        Body::Undone { .. } => vec![query(super::undos::CLOSE)],
        Body::CopiedTo { session_id: copy } => {
            vec![sqlx::query("UPDATE sessions SET copying_server = '' WHERE id = $1").bind(copy)]
        }
        Body::Archived => vec![query("UPDATE sessions SET archived = 1 WHERE id = $1")],
        Body::Revived => vec![query("UPDATE sessions SET archived = 0 WHERE id = $1")],
        _ => Vec::new(),
    };
    for query in queries {
        query.execute(&mut *connection).await?;
    }
    Ok(())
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
