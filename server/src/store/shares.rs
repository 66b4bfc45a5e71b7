//! Who may watch a session. The rows follow from its events.

use super::{Result, Store};
use crate::event::Share;

impl Store {
    pub async fn shares(&self, session_id: &str) -> Result<Vec<Share>> {
        let query = sqlx::query_as("SELECT id, audience, name FROM shares WHERE session_id = $1 ORDER BY name");
        let rows: Vec<(String, String, String)> = query.bind(session_id).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(share_id, audience, name)| Share { share_id, audience, name }).collect())
    }
}
