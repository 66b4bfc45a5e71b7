//! The connections that a session's owner has allowed, although the gate cannot read them.

use super::{Result, Store};

impl Store {
    pub async fn allow_connection(&self, session_id: &str, url: &str) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO allowed_connections (session_id, url) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        query.bind(session_id).bind(url).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn allowed_connections(&self, session_id: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT url FROM allowed_connections WHERE session_id = $1 ORDER BY url");
        Ok(query.bind(session_id).fetch_all(&self.reader).await?)
    }
}
