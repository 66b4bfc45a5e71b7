//! The connections that a session's owner has allowed, although the gate cannot read them.

use super::{Result, Store};
use crate::id::SessionId;

impl Store {
    pub async fn allow_connection(&self, session_id: &SessionId, url: &str) -> Result<()> {
        self.write(sql!(
            "INSERT INTO allowed_connections (session_id, url) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            session_id,
            url
        ))
        .await
    }

    pub async fn allowed_connections(&self, session_id: &SessionId) -> Result<Vec<String>> {
        self.values(sql!("SELECT url FROM allowed_connections WHERE session_id = $1 ORDER BY url", session_id)).await
    }
}
