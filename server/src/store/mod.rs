//! All SQL, and blobs. One set of queries serves SQLite and PostgreSQL through `sqlx::Any`, so they
//! use `$1` placeholders and only the types BIGINT, TEXT and BLOB. A limit is written `LIMIT $1 + 0`, since SQLite
//! compiles a statement anew at each run if a bare placeholder follows `LIMIT`.

#[macro_use]
mod statements;

mod alerts;
mod api_tokens;
mod attachments;
mod audit;
mod backups;
mod blobs;
mod browser_sessions;
mod bucket;
mod calls_in_doubt;
mod connection_pool;
mod connections;
mod credentials;
mod deliveries;
mod derived;
mod events;
mod index;
mod install;
mod kept_changes;
mod marks;
mod migrations;
mod notes;
mod outbox;
mod outputs;
mod pooler;
mod sandboxes;
mod saved_files;
mod search;
mod servers;
mod sessions;
mod shares;
mod slack;
mod spending;
mod tasks;
#[cfg(test)]
pub mod tests;
mod undos;
mod users;

use std::path::Path;
use std::time::Duration;

use sandbox_protocol::Progress;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{AssertSqlSafe, Executor};

pub use self::alerts::{AlertRow, Episode, Investigation, NewEpisode};
pub use self::api_tokens::TokenRow;
pub use self::attachments::Attachment;
pub use self::audit::{AuditEntry, AuditQuery, AuditRow};
pub use self::backups::LONGEST_BACKUP;
pub use self::blobs::{Blob, BlobError, Blobs};
pub use self::bucket::Bucket;
use self::connection_pool::ConnectionPool;
pub use self::deliveries::{Delivery, NewDelivery};
pub use self::install::{DatabaseChange, Install};
pub use self::kept_changes::KeptChanges;
pub use self::marks::{ConfirmedCase, ModelMarks};
pub use self::notes::LONGEST_NOTES;
pub use self::outbox::{Destination, OutboxRow, Outgoing, SlackReply, Thread};
pub use self::outputs::{FinishedCall, Outputs};
pub use self::sandboxes::{Admission, AdmissionRequest, SandboxRow, Step};
pub use self::saved_files::{LastSeen, SavedFile};
pub use self::servers::{Listener, ServerInfo, Servers};
pub use self::sessions::{NewSessionRow, SessionFilter, SessionQuery, SessionRow, VisibleShares};
pub use self::spending::Spent;
pub use self::tasks::{Handover, TaskKey, TaskRow};
pub use self::undos::OpenUndo;
pub use self::users::UserRow;
use crate::private;

const SQLITE_FILE: &str = "glovebox.db";
/// With the six for leases and messages, that leaves room in PgBouncer's default pool of 20 for `doctor` and `backup`.
const SHARED_CONNECTIONS: u32 = 10;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("the database was last used by a newer Glovebox (migration {0}); upgrade, or restore a backup")]
    FromNewerRelease(i64),
    #[error(
        "{0}. For PgBouncer, set `ignore_startup_parameters = extra_float_digits` and `pool_mode = session`, and allow 16 \
         connections for each server; or name PostgreSQL itself in `database_url`"
    )]
    Pooler(String),
    #[error("another server has taken the session over")]
    Fenced,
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

    /// The same request may work once the database is back.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Database(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed) => true,
            // The class "operator intervention", as in a restart.
            Self::Database(sqlx::Error::Database(error)) => error.code().is_some_and(|code| code.starts_with("57P")),
            _ => false,
        }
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

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug)]
pub struct Store {
    reader: ConnectionPool,
    /// On SQLite this has one connection, so writers queue fairly instead of polling a lock.
    writer: ConnectionPool,
    servers: Option<Servers>,
}

impl Store {
    /// Leaves the database as it is. `lease` bounds how long a frozen server can keep a row locked.
    pub async fn connect(url: Option<&str>, data_dir: &Path, lease: Duration) -> Result<Self> {
        sqlx::any::install_default_drivers();
        if url.is_none() {
            private::create_file(&data_dir.join(SQLITE_FILE)).map_err(sqlx::Error::Io)?;
        }
        let in_data_dir = url::Url::from_file_path(data_dir.join(SQLITE_FILE));
        let in_data_dir = in_data_dir.map(|file| format!("sqlite://{}?mode=rwc", file.path())).unwrap_or_default();
        let url = url.unwrap_or(&in_data_dir);
        let pool = |connections, set_up: String| {
            let options = AnyPoolOptions::new().acquire_timeout(ACQUIRE_TIMEOUT).max_connections(connections);
            options.after_connect(move |connection, _| {
                let set_up = AssertSqlSafe(set_up.clone());
                Box::pin(async { connection.execute(set_up).await.map(drop) })
            })
        };
        if url.starts_with("sqlite:") {
            let pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
            let sqlite = |connections| pool(connections, pragmas.to_owned()).test_before_acquire(false);
            let [writer, reader] =
                [sqlite(1).connect(url).await?, sqlite(4).connect_lazy(url)?].map(ConnectionPool::of_sqlite);
            let store = Self { writer, reader, servers: None };
            let file = store.sqlite_file().await?;
            for suffix in ["", "-wal", "-shm"] {
                private::restrict(format!("{file}{suffix}").as_ref()).map_err(sqlx::Error::Io)?;
            }
            return Ok(store);
        }
        let set_up = format!("SET idle_in_transaction_session_timeout = {}", lease.as_millis());
        let shared = pool(SHARED_CONNECTIONS, set_up).connect(url).await.map_err(pooler::explain)?;
        let shared = ConnectionPool::of_postgres(shared);
        pooler::check(url, ACQUIRE_TIMEOUT).await?;
        Ok(Self { reader: shared.clone(), writer: shared, servers: Some(Servers::at(url, ACQUIRE_TIMEOUT)?) })
    }

    async fn sqlite_file(&self) -> Result<String> {
        Ok(self.value(sql!("SELECT file FROM pragma_database_list WHERE name = 'main'")).await?.unwrap_or_default())
    }

    /// `None` on SQLite, which one server has to itself.
    pub fn servers(&self) -> Option<&Servers> {
        self.servers.as_ref()
    }

    /// Writes a consistent copy of a SQLite database, while it is in use.
    pub async fn copy_to(&self, folder: &Path, say: impl FnMut(&str)) -> Result<()> {
        let copy = folder.join(SQLITE_FILE);
        private::create_file(&copy).map_err(sqlx::Error::Io)?;
        let size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let size = self.value::<i64>(sql!(size)).await?.unwrap_or(0).unsigned_abs();
        let mut progress = Progress::new("copying the database", size, say);
        // On a reader, so that writes go on.
        let mut copying = std::pin::pin!(self.rows::<()>(sql!("VACUUM INTO $1", copy.display().to_string())));
        loop {
            match tokio::time::timeout(Duration::from_millis(250), &mut copying).await {
                Ok(copied) => return copied.map(|_| progress.advance_to(size)),
                Err(_) => progress.advance_to(copy.metadata().map_or(0, |file| file.len())),
            }
        }
    }

    pub async fn close(&self) {
        tokio::time::timeout(ACQUIRE_TIMEOUT, async { tokio::join!(self.writer.close(), self.reader.close()) })
            .await
            .ok();
    }

    pub async fn ping(&self) -> Result<()> {
        self.rows::<()>(sql!("SELECT 1")).await.map(drop)
    }

    pub async fn setting(&self, name: &str) -> Result<Option<String>> {
        self.value(sql!("SELECT value FROM settings WHERE name = $1", name)).await
    }

    pub async fn set_setting(&self, name: &str, value: &str) -> Result<()> {
        let statement =
            "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.write(sql!(statement, name, value)).await
    }

    /// Stores `initial` unless the setting has a value, and returns the value that holds.
    pub async fn setting_or(&self, name: &str, initial: &str) -> Result<String> {
        let statement = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        Ok(self.returning(sql!(statement, name, initial)).await?.unwrap_or_default())
    }
}
