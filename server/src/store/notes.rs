//! What carries over between a user's sessions: their notes, and a search of what was said.

use super::events::parse;
use super::index::containing;
use super::{Result, Store};
use crate::event::Event;
use crate::id::SessionId;
use crate::principal::Principal;

/// In characters.
pub const LONGEST_NOTES: usize = 4000;

pub struct Hit {
    pub session_id: SessionId,
    pub title: String,
    pub event: Event,
}

impl Store {
    pub async fn notes(&self, owner: &Principal, project: &str) -> Result<String> {
        let select = sql!("SELECT notes FROM memories WHERE user_id = $1 AND project = $2", owner, project);
        Ok(self.value(select).await?.unwrap_or_default())
    }

    /// Adds `text` to the notes, or replaces them. Returns whether the result fitted.
    pub async fn write_notes(&self, owner: &Principal, project: &str, text: &str, replace: bool) -> Result<bool> {
        let statement = match replace {
            true => {
                "INSERT INTO memories (user_id, project, notes) VALUES ($1, $2, $3)
                     ON CONFLICT (user_id, project) DO UPDATE SET notes = $3 WHERE length($3) <= $4"
            }
            false => {
                "INSERT INTO memories (user_id, project, notes) VALUES ($1, $2, $3)
                      ON CONFLICT (user_id, project) DO UPDATE SET notes = memories.notes || $3
                      WHERE length(memories.notes || $3) <= $4"
            }
        };
        let text = format!("{}\n", text.replace('\0', "").trim_end()).trim_start().to_owned();
        if text.chars().count() > LONGEST_NOTES {
            return Ok(false);
        }

        self.changes_a_row(sql!(statement, owner, project, text, LONGEST_NOTES as i64)).await
    }

    /// The newest events of the user's other sessions in `projects` that hold `text`, whatever its case.
    pub async fn search(
        &self,
        owner: &Principal,
        except_session: &SessionId,
        projects: &[String],
        text: &str,
        limit: i64,
    ) -> Result<Vec<Hit>> {
        let statement = "SELECT id, title, seq, body FROM sessions JOIN events ON session_id = id
                   WHERE copying_server = '' AND owner_id = $1 AND id <> $2 AND replace($5, '/' || project || '/', '') <> $5
                   AND events.words LIKE $3 ESCAPE '!' ORDER BY updated_at DESC, seq DESC LIMIT $4 + 0";

        let projects = format!("/{}/", projects.join("/"));
        let rows =
            self.rows(sql!(statement, owner, except_session, containing(text), limit, projects)).await?.into_iter();
        Ok(rows.map(|(session_id, title, seq, body)| Hit { session_id, title, event: parse((seq, body)) }).collect())
    }
}
