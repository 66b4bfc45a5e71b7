//! The writes to an MCP service whose outcome is not known, each by a digest of the call.

use super::{Result, Store};
use crate::id::SessionId;

impl Store {
    pub async fn is_call_in_doubt(&self, session_id: &SessionId, digest: &str) -> Result<bool> {
        let statement = "SELECT digest FROM calls_in_doubt WHERE session_id = $1 AND digest = $2";
        Ok(self.value::<String>(sql!(statement, session_id, digest)).await?.is_some())
    }

    pub async fn set_call_in_doubt(&self, session_id: &SessionId, digest: &str, is_in_doubt: bool) -> Result<()> {
        let statement = match is_in_doubt {
            true => "INSERT INTO calls_in_doubt (session_id, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            false => "DELETE FROM calls_in_doubt WHERE session_id = $1 AND digest = $2",
        };
        self.write(sql!(statement, session_id, digest)).await
    }
}
