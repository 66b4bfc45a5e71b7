//! Who may watch a session. The rows follow from its events.

use super::{Result, Store};
use crate::event::Share;
use crate::id::{SessionId, ShareId};

impl Store {
    pub async fn shares(&self, session_id: &SessionId) -> Result<Vec<Share>> {
        let rows: Vec<(ShareId, String, String)> = self
            .rows(sql!("SELECT id, audience, name FROM shares WHERE session_id = $1 ORDER BY name", session_id))
            .await?;
        Ok(rows.into_iter().map(|(share_id, audience, name)| Share { share_id, audience, name }).collect())
    }
}
