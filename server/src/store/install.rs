//! Tells an install from a restored copy of it, which must leave the original's sandboxes alone.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::{Result, Store};
use crate::id;

const INSTALL: &str = "install";
const INSTALL_RECORD: &str = "home";

/// The names that an install's sandboxes are derived from.
pub struct Install {
    /// For sandboxes in the data folder, which a copy shares with nobody.
    pub id: String,
    /// For sandboxes on a service that the original may be using too.
    pub external_id: String,
    /// The `external_id` of the install that this one was copied from. That one's own original may be alive and well.
    pub originals: Vec<String>,
    pub is_new_copy: bool,
}

/// What has become of a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DatabaseChange {
    /// It is the same install at a new place, and keeps its sandboxes
    Moved,
    /// It is a copy, and leaves the sandboxes to the original
    Copied,
}

#[derive(Serialize, Deserialize)]
struct InstallRecord {
    identity: String,
    /// Each at which it is known to be the same database.
    addresses: Vec<String>,
    id: String,
    originals: Vec<String>,
}

impl Store {
    /// What the database is, and where it is reached. A restored one has another identity, and a snapshot another address.
    async fn identity_and_address(&self) -> Result<(String, String)> {
        Ok(match self.servers() {
            Some(servers) => (servers.identity().await?, servers.address()),
            None => {
                let file = std::fs::metadata(self.sqlite_file().await?).map_err(sqlx::Error::Io)?;
                let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
                (format!("{} {}", file.ino(), born.unwrap_or_default().as_nanos()), String::new())
            }
        })
    }

    /// The stored record with its text, and a new install's if it were here.
    async fn records(&self) -> Result<(String, InstallRecord, InstallRecord)> {
        let id = self.setting_or(INSTALL, &id::random()).await?;
        let (identity, address) = self.identity_and_address().await?;
        let here = InstallRecord { identity, addresses: vec![address], id, originals: Vec::new() };
        let stored = self.setting_or(INSTALL_RECORD, &serde_json::to_string(&here)?).await?;
        Ok((stored.clone(), serde_json::from_str(&stored)?, here))
    }

    /// `None` if only the operator can tell what has become of the database, and sandboxes depend on the answer.
    pub async fn install(&self, has_sandboxes_elsewhere: bool) -> Result<Option<Install>> {
        let (stored, known, here) = self.records().await?;
        let change = match self.servers().filter(|_| known.identity == here.identity) {
            _ if known.identity == here.identity && known.addresses.contains(&here.addresses[0]) => None,
            // A snapshot differs only in its address. But so does the same database under another name.
            Some(servers) if servers.any_renews().await? => Some(DatabaseChange::Moved),
            Some(_) if has_sandboxes_elsewhere && !self.pools_in_use().await?.is_empty() => return Ok(None),
            _ => Some(DatabaseChange::Copied),
        };
        if let Some(change) = change {
            self.record_change(&stored, known, here, change).await?;
        }
        let (_, record, InstallRecord { id, .. }) = self.records().await?;
        let is_new_copy = change == Some(DatabaseChange::Copied);
        Ok(Some(Install { id, external_id: record.id, originals: record.originals, is_new_copy }))
    }

    /// Takes the operator's word for it.
    pub async fn declare(&self, change: DatabaseChange) -> Result<()> {
        let (stored, known, here) = self.records().await?;
        self.record_change(&stored, known, here, change).await
    }

    /// Of servers that start at once, the first decides.
    async fn record_change(
        &self,
        stored: &str,
        known: InstallRecord,
        here: InstallRecord,
        change: DatabaseChange,
    ) -> Result<()> {
        let record = match change {
            DatabaseChange::Copied => InstallRecord { id: id::random(), originals: vec![known.id], ..here },
            DatabaseChange::Moved => InstallRecord {
                identity: here.identity,
                addresses: [known.addresses, here.addresses].concat(),
                ..known
            },
        };

        let statement = "UPDATE settings SET value = $3 WHERE name = $1 AND value = $2";
        let is_first =
            self.changes_a_row(sql!(statement, INSTALL_RECORD, stored, serde_json::to_string(&record)?)).await?;
        if is_first && change == DatabaseChange::Copied {
            self.forget_backups().await?;
            if let Some(servers) = self.servers() {
                servers.forget_all().await?;
            }
        }
        Ok(())
    }

    /// The names of the tables that have made a sandbox which a session or a task still has.
    pub async fn pools_in_use(&self) -> Result<Vec<String>> {
        self.values(sql!("SELECT pool FROM sandboxes UNION SELECT pool FROM tasks")).await
    }

    pub async fn rename_pool(&self, prefix: &str, pool: &str) -> Result<()> {
        for statement in [
            "UPDATE sandboxes SET pool = $2 WHERE name LIKE $1 AND pool <> $2",
            "UPDATE tasks SET pool = $2 WHERE sandbox LIKE $1 AND pool <> $2",
        ] {
            self.write(sql!(statement, format!("{prefix}%"), pool)).await?;
        }
        Ok(())
    }
}
