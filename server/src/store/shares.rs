//! Who may watch a session. The rows follow from its events.

use super::{Result, Store};
use crate::event::Share;
use crate::id::{SessionId, ShareId, UserId};

impl Store {
    pub async fn note_seen(&self, session_id: &SessionId, user_id: &UserId) -> Result<()> {
        let add = "INSERT INTO seen_shares (session_id, user_id) SELECT id, $2 FROM sessions WHERE id = $1 ON CONFLICT DO NOTHING";
        self.write(sql!(add, session_id, user_id)).await
    }

    pub async fn shares(&self, session_id: &SessionId) -> Result<Vec<Share>> {
        let rows: Vec<(ShareId, String, String)> = self
            .rows(sql!("SELECT id, audience, name FROM shares WHERE session_id = $1 ORDER BY name", session_id))
            .await?;
        Ok(rows.into_iter().map(|(share_id, audience, name)| Share { share_id, audience, name }).collect())
    }
}
