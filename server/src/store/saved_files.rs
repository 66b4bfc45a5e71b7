//! The stored copy of `/workspace/out`. Each file's bytes are a blob with the same id.

use super::statements::Statement;
use super::{Result, Store};
use crate::id::{BlobId, SessionId};

/// It does nothing while the session has no sandbox.
pub(super) fn set_all_last_seen(session_id: &SessionId, last_seen: &str) -> Statement {
    let text = "UPDATE saved_files SET stamp = $2
                WHERE session_id = $1 AND is_current = 1 AND session_id IN (SELECT session_id FROM sandboxes)";
    sql!(text, session_id, last_seen)
}

/// What stands in place of a saved file's size and time in the sandbox, while those are not known.
pub struct LastSeen;

impl LastSeen {
    /// It has yet to be put in the sandbox.
    pub const WANTED: &str = "wanted";
    /// It did not fit in the sandbox, or another session has had that, so its absence there is no deletion.
    pub const ABSENT: &str = "absent";
    /// It is in the sandbox, and has not been compared since.
    pub const PLACED: &str = "placed";
}

#[derive(Clone, Debug)]
pub struct SavedFile {
    pub id: BlobId,
    /// From `/workspace/out`.
    pub path: String,
    pub size: i64,
    pub digest: String,
    pub image: String,
    /// Its size and time in the sandbox, or a [`LastSeen`].
    pub last_seen: String,
    /// Otherwise it is a picture that has been replaced or deleted, and that the transcript still shows.
    pub is_current: bool,
    pub saved_at: i64,
}

from_row!(SavedFile: id, path, size, digest, image, last_seen, saved_at; is_current);

impl Store {
    /// Newest first.
    pub async fn saved_files(&self, session_id: &SessionId) -> Result<Vec<SavedFile>> {
        self.rows(sql!(
            "SELECT *, stamp AS last_seen FROM saved_files WHERE session_id = $1 ORDER BY saved_at DESC",
            session_id
        ))
        .await
    }

    pub async fn files_to_put_back(&self, session_id: &SessionId) -> Result<Vec<SavedFile>> {
        self.rows(sql!(
            "SELECT *, stamp AS last_seen FROM saved_files WHERE session_id = $1 AND stamp = $2 AND is_current = 1",
            session_id,
            LastSeen::WANTED
        ))
        .await
    }

    /// A current file takes the place of the one with its path.
    pub async fn add_saved_file(&self, session_id: &SessionId, file: &SavedFile) -> Result<()> {
        let SavedFile { id, path, size, digest, image, last_seen, is_current, saved_at } = file;
        let retire =
            sql!("UPDATE saved_files SET is_current = 0 WHERE session_id = $1 AND path = $2", session_id, path);
        let add = "INSERT INTO saved_files (session_id, id, path, size, digest, image, stamp, is_current, saved_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let add = sql!(add, session_id, id, path, size, digest, image, last_seen, is_current, saved_at);
        self.transaction(file.is_current.then_some(retire).into_iter().chain([add])).await.map(drop)
    }

    pub async fn set_last_seen(&self, session_id: &SessionId, id: &BlobId, last_seen: &str) -> Result<()> {
        self.write(sql!(
            "UPDATE saved_files SET stamp = $3 WHERE session_id = $1 AND id = $2",
            session_id,
            id,
            last_seen
        ))
        .await
    }

    pub async fn retire_saved_file(&self, session_id: &SessionId, id: &BlobId) -> Result<()> {
        self.write(sql!("UPDATE saved_files SET is_current = 0 WHERE session_id = $1 AND id = $2", session_id, id))
            .await
    }

    pub async fn forget_saved_file(&self, session_id: &SessionId, id: &BlobId) -> Result<()> {
        self.write(sql!("DELETE FROM saved_files WHERE session_id = $1 AND id = $2", session_id, id)).await
    }
}
