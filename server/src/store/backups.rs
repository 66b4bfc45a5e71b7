//! While a backup is under way no blob is deleted, so its copy of the database names none that it lacks.
//! A hold is a setting, so that a database can be backed up before it is migrated.

use std::time::Duration;

use super::statements::Statement;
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
        let statement = "SELECT name, value FROM settings WHERE name LIKE 'backup/%' ORDER BY value DESC LIMIT 1";
        let latest: Option<(String, String)> = self.row(sql!(statement)).await?;
        let latest = latest.map(|(name, until)| BackupHold { name, until: until.parse().unwrap_or(0) });
        Ok(latest.filter(|hold| hold.until > clock::now()))
    }

    /// Returns whether it has held all along.
    pub async fn end_backup(&self, hold: BackupHold) -> Result<bool> {
        Ok(self.changes_a_row(sql!("DELETE FROM settings WHERE name = $1", hold.name)).await?
            && hold.until > clock::now())
    }

    /// A copy of a database has the hold of the backup that it came from.
    pub(super) async fn forget_backups(&self) -> Result<()> {
        self.write(sql!("DELETE FROM settings WHERE name LIKE 'backup/%'")).await
    }

    /// Each is a blob's key, or a session's id for all of its blobs.
    pub(super) async fn discarded_blobs(&self) -> Result<Vec<String>> {
        self.values(sql!("SELECT name FROM discarded_blobs LIMIT $1 + 0", BATCH)).await
    }

    pub(super) async fn forget_discarded(&self, name: &str) -> Result<()> {
        self.write(sql!("DELETE FROM discarded_blobs WHERE name = $1", name)).await
    }
}

pub(super) fn discard(key: &str) -> Statement {
    sql!("INSERT INTO discarded_blobs (name) VALUES ($1) ON CONFLICT DO NOTHING", key)
}
