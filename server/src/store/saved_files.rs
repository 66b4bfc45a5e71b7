//! The stored copy of `/workspace/out`. Each file's bytes are a blob with the same id.

use super::{Result, Store};

pub(super) const PUT_ALL_BACK: &str =
    "UPDATE saved_files SET stamp = 'wanted' WHERE session_id = $1 AND is_current = 1";

pub(super) const MARK_ALL_ABSENT: &str =
    "UPDATE saved_files SET stamp = 'absent' WHERE session_id = $1 AND is_current = 1";

/// The stamps that do not come from a sandbox's listing.
pub struct Stamp;

impl Stamp {
    /// It has yet to be put in the sandbox.
    pub const WANTED: &str = "wanted";
    /// It did not fit in the sandbox, or another session has had that, so its absence there is no deletion.
    pub const ABSENT: &str = "absent";
    /// It is in the sandbox, and has not been compared since.
    pub const PLACED: &str = "placed";
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct SavedFile {
    pub id: String,
    /// From `/workspace/out`.
    pub path: String,
    pub size: i64,
    pub digest: String,
    pub image: String,
    pub stamp: String,
    /// Otherwise it is a picture that has been replaced or deleted, and that the transcript still shows.
    pub is_current: i64,
    pub saved_at: i64,
}

impl SavedFile {
    pub fn is_current(&self) -> bool {
        self.is_current != 0
    }
}

impl Store {
    /// Newest first.
    pub async fn saved_files(&self, session_id: &str) -> Result<Vec<SavedFile>> {
        let query = sqlx::query_as("SELECT * FROM saved_files WHERE session_id = $1 ORDER BY saved_at DESC");
        Ok(query.bind(session_id).fetch_all(&self.reader).await?)
    }

    pub async fn files_to_put_back(&self, session_id: &str) -> Result<Vec<SavedFile>> {
        let query = sqlx::query_as("SELECT * FROM saved_files WHERE session_id = $1 AND stamp = $2 AND is_current = 1");
        Ok(query.bind(session_id).bind(Stamp::WANTED).fetch_all(&self.reader).await?)
    }

    /// A current file takes the place of the one with its path.
    pub async fn add_saved_file(&self, session_id: &str, file: &SavedFile) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        if file.is_current() {
            let query = sqlx::query("UPDATE saved_files SET is_current = 0 WHERE session_id = $1 AND path = $2");
            query.bind(session_id).bind(&file.path).execute(&mut *transaction).await?;
        }
        let sql = "INSERT INTO saved_files (session_id, id, path, size, digest, image, stamp, is_current, saved_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let query =
            sqlx::query(sql).bind(session_id).bind(&file.id).bind(&file.path).bind(file.size).bind(&file.digest);
        let query = query.bind(&file.image).bind(&file.stamp).bind(file.is_current).bind(file.saved_at);
        query.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn stamp_saved_file(&self, session_id: &str, id: &str, stamp: &str) -> Result<()> {
        let query = sqlx::query("UPDATE saved_files SET stamp = $3 WHERE session_id = $1 AND id = $2");
        query.bind(session_id).bind(id).bind(stamp).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn retire_saved_file(&self, session_id: &str, id: &str) -> Result<()> {
        let query = sqlx::query("UPDATE saved_files SET is_current = 0 WHERE session_id = $1 AND id = $2");
        query.bind(session_id).bind(id).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn forget_saved_file(&self, session_id: &str, id: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM saved_files WHERE session_id = $1 AND id = $2");
        query.bind(session_id).bind(id).execute(&self.writer).await?;
        Ok(())
    }
}
