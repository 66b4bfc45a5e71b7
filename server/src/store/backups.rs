//! While a backup is under way no blob is deleted, so its copy of the database names none that it lacks.
//! A hold is a setting, so that a database can be backed up before it is migrated.

use std::time::Duration;

use super::{Result, Store};
use crate::{clock, id};

/// A backup that was killed holds deletions up for no longer.
pub const LONGEST_BACKUP: Duration = Duration::from_secs(12 * 3600);
const BATCH: i64 = 200;

pub struct BackupHold {
    name: String,
    until: i64,
}

impl Store {
    pub async fn begin_backup(&self) -> Result<BackupHold> {
        let until = clock::now() + clock::millis(LONGEST_BACKUP);
        let hold = BackupHold { name: format!("backup/{}", id::random()), until };
        self.set_setting(&hold.name, &until.to_string()).await.map(|()| hold)
    }

    /// The one that began last.
    pub async fn backup_under_way(&self) -> Result<Option<BackupHold>> {
        let sql = "SELECT name, value FROM settings WHERE name LIKE 'backup/%' ORDER BY value DESC LIMIT 1";
        let latest: Option<(String, String)> = sqlx::query_as(sql).fetch_optional(&self.reader).await?;
        let latest = latest.map(|(name, until)| BackupHold { name, until: until.parse().unwrap_or(0) });
        Ok(latest.filter(|hold| hold.until > clock::now()))
    }

    /// Returns whether it has held all along.
    pub async fn end_backup(&self, hold: BackupHold) -> Result<bool> {
        let query = sqlx::query("DELETE FROM settings WHERE name = $1").bind(hold.name);
        Ok(query.execute(&self.writer).await?.rows_affected() > 0 && hold.until > clock::now())
    }

    /// A copy of a database has the hold of the backup that it came from.
    pub(super) async fn forget_backups(&self) -> Result<()> {
        sqlx::query("DELETE FROM settings WHERE name LIKE 'backup/%'").execute(&self.writer).await?;
        Ok(())
    }

    pub(super) async fn discarded_blobs(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT name FROM discarded_blobs LIMIT $1").bind(BATCH).fetch_all(&self.reader).await?)
    }

    pub(super) async fn forget_discarded(&self, name: &str) -> Result<()> {
        sqlx::query("DELETE FROM discarded_blobs WHERE name = $1").bind(name).execute(&self.writer).await?;
        Ok(())
    }
}

/// `name` is a blob's key, or a session's id for all of its blobs.
pub(super) async fn discard(database: impl sqlx::Executor<'_, Database = sqlx::Any>, name: &str) -> Result<()> {
    let query = sqlx::query("INSERT INTO discarded_blobs (name) VALUES ($1) ON CONFLICT DO NOTHING");
    query.bind(name).execute(database).await?;
    Ok(())
}
