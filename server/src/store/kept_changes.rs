//! The changes under `/workspace` that outlive a sandbox. Each set is a blob with the same id.

use serde::{Deserialize, Serialize};

use super::backups::discard;
use super::{Blobs, Result, Store};

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct KeptChanges {
    pub id: String,
    /// Of paths that were added, changed or deleted.
    pub count: i64,
    /// Of the blob.
    pub size: i64,
    /// The latest attachment that the sandbox had had.
    pub attachments_version: i64,
    pub kept_at: i64,
}

impl Store {
    /// Those that the next sandbox gets.
    pub async fn kept_changes(&self, session_id: &str) -> Result<Option<KeptChanges>> {
        let query = sqlx::query_as("SELECT * FROM kept_changes WHERE session_id = $1 AND is_current = 1");
        Ok(query.bind(session_id).fetch_optional(&self.reader).await?)
    }

    /// With those that could not be restored.
    pub async fn all_kept_changes(&self, session_id: &str) -> Result<Vec<KeptChanges>> {
        let query = sqlx::query_as("SELECT * FROM kept_changes WHERE session_id = $1 ORDER BY is_current DESC, id");
        Ok(query.bind(session_id).fetch_all(&self.reader).await?)
    }

    /// The blob of those that were current is discarded.
    pub async fn replace_kept_changes(&self, session_id: &str, new: Option<&KeptChanges>) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        let query =
            sqlx::query_scalar("DELETE FROM kept_changes WHERE session_id = $1 AND is_current = 1 RETURNING id");
        let old: Vec<String> = query.bind(session_id).fetch_all(&mut *transaction).await?;
        for id in old {
            discard(&mut *transaction, &Blobs::key(session_id, &id)).await?;
        }
        if let Some(new) = new {
            let sql = "INSERT INTO kept_changes (session_id, id, count, size, attachments_version, kept_at, is_current)
                       VALUES ($1, $2, $3, $4, $5, $6, 1)";
            let query = sqlx::query(sql).bind(session_id).bind(&new.id).bind(new.count).bind(new.size);
            query.bind(new.attachments_version).bind(new.kept_at).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// With `$1` as a session whose new sandbox could not take its changes. No later ones replace them.
pub(super) const SET_ASIDE: &str = "UPDATE kept_changes SET is_current = 0 WHERE session_id = $1";
