//! All SQL, and blobs. One set of queries serves SQLite and PostgreSQL through `sqlx::Any`, so they
//! use `$1` placeholders and only the types BIGINT, TEXT and BLOB.

mod api_tokens;
mod attachments;
mod audit;
mod blobs;
mod browser_sessions;
mod credentials;
mod events;
mod follow;
mod index;
mod outputs;
mod recall;
mod sandboxes;
mod saved_files;
mod sessions;
mod shares;
mod spending;
mod users;

use std::path::Path;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{AnyPool, Executor};

pub use self::api_tokens::TokenRow;
pub use self::attachments::Attachment;
pub use self::audit::{Action, AuditFilter, AuditRow};
pub use self::blobs::{Blob, BlobError, Blobs};
pub use self::outputs::Outputs;
pub use self::recall::LONGEST_NOTES;
pub use self::sandboxes::{Admission, SandboxRow, Step};
pub use self::saved_files::{SavedFile, Stamp};
pub use self::sessions::{Listing, SessionRow, Shelf};
pub use self::spending::Spent;
pub use self::users::UserRow;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("the database was last used by a newer Glovebox (migration {0}); upgrade, or restore a backup")]
    FromNewerRelease(i64),
    #[error("the database cannot be migrated: {0}")]
    Migration(MigrateError),
    #[error("the database holds a record that cannot be read: {0}")]
    Corrupt(serde_json::Error),
}

impl StoreError {
    /// The server is stopping, and has closed the database on purpose.
    pub fn is_shutdown(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::PoolClosed))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error)
    }
}

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug)]
pub struct Store {
    reader: AnyPool,
    /// On SQLite this has one connection, so writers queue fairly instead of polling a lock.
    writer: AnyPool,
    is_sqlite: bool,
}

impl Store {
    pub async fn open(url: Option<&str>, data_dir: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let in_data_dir = url::Url::from_file_path(data_dir.join("glovebox.db"));
        let in_data_dir = in_data_dir.map(|file| format!("sqlite://{}?mode=rwc", file.path())).unwrap_or_default();
        let url = url.unwrap_or(&in_data_dir);
        let options = || AnyPoolOptions::new().acquire_timeout(ACQUIRE_TIMEOUT);
        let (store, migrator) = if url.starts_with("sqlite:") {
            let sqlite = |connections| {
                options().max_connections(connections).test_before_acquire(false).after_connect(|connection, _| {
                    Box::pin(async {
                        let pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
                        connection.execute(pragmas).await.map(drop)
                    })
                })
            };
            let writer = sqlite(1).connect(url).await?;
            (
                Self { writer, reader: sqlite(4).connect_lazy(url)?, is_sqlite: true },
                sqlx::migrate!("../migrations/sqlite"),
            )
        } else {
            let pool = options().max_connections(16).connect(url).await?;
            (Self { reader: pool.clone(), writer: pool, is_sqlite: false }, sqlx::migrate!("../migrations/postgres"))
        };
        migrator.run(&store.writer).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => StoreError::FromNewerRelease(version),
            other => StoreError::Migration(other),
        })?;
        store.index_older_sessions().await?;
        Ok(store)
    }

    pub async fn close(&self) {
        tokio::time::timeout(ACQUIRE_TIMEOUT, async { tokio::join!(self.writer.close(), self.reader.close()) })
            .await
            .ok();
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.reader).await?;
        Ok(())
    }

    pub async fn setting(&self, name: &str) -> Result<Option<String>> {
        Ok(sqlx::query_scalar("SELECT value FROM settings WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.reader)
            .await?)
    }

    /// Stores `initial` unless the setting has a value, and returns the value that holds.
    pub async fn setting_or(&self, name: &str, initial: &str) -> Result<String> {
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        Ok(sqlx::query_scalar(sql).bind(name).bind(initial).fetch_one(&self.writer).await?)
    }
}
