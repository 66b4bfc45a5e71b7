//! The changes under `/workspace` that outlive a sandbox. Each set is a blob with the same id.

use serde::{Deserialize, Serialize};

use super::{Result, Store};
use crate::id::{BlobId, SessionId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptChanges {
    pub id: BlobId,
    /// Of paths that were added, changed or deleted.
    pub count: i64,
    /// Of the blob.
    pub size: i64,
    /// The latest attachment that the sandbox had had.
    pub attachments_version: i64,
    pub kept_at: i64,
}

from_row!(KeptChanges: id, count, size, attachments_version, kept_at);

impl Store {
    /// Those that the next sandbox gets.
    pub async fn kept_changes(&self, session_id: &SessionId) -> Result<Option<KeptChanges>> {
        self.row(sql!("SELECT * FROM kept_changes WHERE session_id = $1 AND is_current = 1", session_id)).await
    }

    /// With those that could not be restored.
    pub async fn all_kept_changes(&self, session_id: &SessionId) -> Result<Vec<KeptChanges>> {
        self.rows(sql!("SELECT * FROM kept_changes WHERE session_id = $1 ORDER BY is_current DESC, id", session_id))
            .await
    }

    /// The blob of those that were current is discarded.
    pub async fn replace_kept_changes(&self, session_id: &SessionId, new: Option<&KeptChanges>) -> Result<()> {
        let discard = "INSERT INTO discarded_blobs (name) SELECT session_id || '/' || id FROM kept_changes
                       WHERE session_id = $1 AND is_current = 1 ON CONFLICT DO NOTHING";
        let remove = sql!("DELETE FROM kept_changes WHERE session_id = $1 AND is_current = 1", session_id);
        let add = "INSERT INTO kept_changes (session_id, id, count, size, attachments_version, kept_at, is_current)
                   VALUES ($1, $2, $3, $4, $5, $6, 1)";
        let add =
            new.map(|new| sql!(add, session_id, new.id, new.count, new.size, new.attachments_version, new.kept_at));
        self.transaction([sql!(discard, session_id), remove].into_iter().chain(add)).await.map(drop)
    }
}

/// With `$1` as a session whose new sandbox could not take its changes. No later ones replace them.
pub(super) const SET_ASIDE: &str = "UPDATE kept_changes SET is_current = 0 WHERE session_id = $1";
