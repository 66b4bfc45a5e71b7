//! Bringing a database to the format of this release.

use rust_embed::Embed;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::{Result, Store, StoreError};

/// Each is `DIALECT/VERSION_DESCRIPTION.sql`.
#[derive(Embed)]
#[folder = "../migrations"]
struct Files;

impl Store {
    fn migrations(&self) -> Vec<Migration> {
        let dialect = if self.servers().is_some() { "postgres/" } else { "sqlite/" };
        let read = |path: &str| {
            let (version, description) = path.strip_prefix(dialect)?.strip_suffix(".sql")?.split_once('_')?;
            let sql = AssertSqlSafe(String::from_utf8_lossy(&Files::get(path)?.data).into_owned()).into_sql_str();
            let description = description.replace('_', " ").into();
            Some(Migration::new(version.parse().ok()?, description, MigrationType::Simple, sql, false))
        };
        Files::iter().filter_map(|path| read(&path)).collect()
    }

    pub async fn migrate(&self) -> Result<()> {
        if let (applied @ 1.., known) = self.format().await?
            && applied < known
        {
            tracing::info!("migrating the database from format {applied} to {known}; a large one can take minutes");
        }
        Migrator::with_migrations(self.migrations()).run(self.writer.inner()).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => StoreError::FromNewerRelease(version),
            other => StoreError::Migration(other),
        })
    }

    /// The newest migration that the database has had, which is 0 for an empty one, and the newest that there is.
    pub async fn format(&self) -> Result<(i64, i64)> {
        let exists = match self.servers() {
            None => sql!("SELECT COUNT(*) FROM sqlite_master WHERE name = '_sqlx_migrations'"),
            Some(_) => sql!("SELECT COUNT(to_regclass('_sqlx_migrations'))"),
        };
        let applied = match self.value::<i64>(exists).await? {
            Some(1..) => self.value(sql!("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations")).await?.unwrap_or(0),
            _ => 0,
        };
        match self.migrations().iter().map(|migration| migration.version).max().unwrap_or(0) {
            known if applied > known => Err(StoreError::FromNewerRelease(applied)),
            known => Ok((applied, known)),
        }
    }
}
