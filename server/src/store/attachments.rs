//! The files that users have attached. Their bytes are blobs.

use super::{Result, Store};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Attachment {
    pub name: String,
    pub blob_key: String,
    pub size: i64,
    /// The media type of a picture, and otherwise empty.
    pub image: String,
    pub version: i64,
}

impl Store {
    /// Replaces an attachment of the same name. A session's calls must take turns.
    pub async fn save_attachment(&self, session_id: &str, name: &str, key: &str, size: i64, image: &str) -> Result<()> {
        let sql = "INSERT INTO attachments (session_id, name, blob_key, size, image, version)
                   VALUES ($1, $2, $3, $4, $5, (SELECT COALESCE(MAX(version), 0) + 1 FROM attachments WHERE session_id = $1))
                   ON CONFLICT (session_id, name) DO UPDATE SET blob_key = $3, size = $4, image = $5, version = excluded.version";
        sqlx::query(sql).bind(session_id).bind(name).bind(key).bind(size).bind(image).execute(&self.writer).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn attachments(&self, session_id: &str, after_version: i64) -> Result<Vec<Attachment>> {
        let sql = "SELECT * FROM attachments WHERE session_id = $1 AND version > $2 ORDER BY version";
        Ok(sqlx::query_as(sql).bind(session_id).bind(after_version).fetch_all(&self.reader).await?)
    }
}
