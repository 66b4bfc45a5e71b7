//! The store behind the sign-in cookie. It keeps a hash of each id, so a copy of the database
//! signs nobody in.

use async_trait::async_trait;
use time::OffsetDateTime;
use tower_sessions::SessionStore;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result};

use super::Store;
use crate::{clock, id};

fn failed(error: impl ToString) -> Error {
    Error::Backend(error.to_string())
}

impl Store {
    async fn write_browser_session(&self, statement: &'static str, record: &Record) -> Result<()> {
        let data = serde_json::to_string(&record.data).map_err(failed)?;
        let expires_at = record.expiry_date.unix_timestamp() * 1000;
        self.write(sql!(statement, id::sha256(record.id.to_string()), data, expires_at)).await.map_err(failed)
    }

    pub async fn delete_expired_browser_sessions(&self) -> super::Result<()> {
        self.write(sql!("DELETE FROM browser_sessions WHERE expires_at < $1", clock::now())).await
    }
}

#[async_trait]
impl SessionStore for Store {
    async fn create(&self, record: &mut Record) -> Result<()> {
        self.write_browser_session(
            "INSERT INTO browser_sessions (id_hash, data, expires_at) VALUES ($1, $2, $3)",
            record,
        )
        .await
    }

    /// Never inserts, so a request that races a sign-out cannot bring the session back.
    async fn save(&self, record: &Record) -> Result<()> {
        self.write_browser_session("UPDATE browser_sessions SET data = $2, expires_at = $3 WHERE id_hash = $1", record)
            .await
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let statement = "SELECT data, expires_at FROM browser_sessions WHERE id_hash = $1 AND expires_at > $2";
        let found = self.row::<(String, i64)>(sql!(statement, id::sha256(id.to_string()), clock::now())).await;
        let Some((data, expires_at)) = found.map_err(failed)? else { return Ok(None) };
        let expiry_date = OffsetDateTime::from_unix_timestamp(expires_at / 1000).map_err(failed)?;
        Ok(Some(Record { id: *id, data: serde_json::from_str(&data).map_err(failed)?, expiry_date }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.write(sql!("DELETE FROM browser_sessions WHERE id_hash = $1", id::sha256(id.to_string())))
            .await
            .map_err(failed)
    }
}
