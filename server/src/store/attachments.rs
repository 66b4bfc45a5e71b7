//! The files that users have attached. Their bytes are blobs.

use super::{Result, Store};
use crate::id::SessionId;

#[derive(Clone, Debug)]
pub struct Attachment {
    pub name: String,
    pub blob_key: String,
    pub size: i64,
    /// The media type of a picture, and otherwise empty.
    pub image: String,
    pub version: i64,
}

from_row!(Attachment: name, blob_key, size, image, version);

impl Store {
    /// Replaces an attachment of the same name. A session's calls must take turns.
    pub async fn save_attachment(
        &self,
        session_id: &SessionId,
        name: &str,
        key: &str,
        size: i64,
        image: &str,
    ) -> Result<()> {
        let statement = "INSERT INTO attachments (session_id, name, blob_key, size, image, version)
                   VALUES ($1, $2, $3, $4, $5, (SELECT COALESCE(MAX(version), 0) + 1 FROM attachments WHERE session_id = $1))
                   ON CONFLICT (session_id, name) DO UPDATE SET blob_key = $3, size = $4, image = $5, version = excluded.version";
        self.write(sql!(statement, session_id, name, key, size, image)).await
    }

    /// Oldest first.
    pub async fn attachments(&self, session_id: &SessionId, after_version: i64) -> Result<Vec<Attachment>> {
        let statement = "SELECT * FROM attachments WHERE session_id = $1 AND version > $2 ORDER BY version";
        self.rows(sql!(statement, session_id, after_version)).await
    }
}
