//! An install's data folder and database, and the commands that maintain them.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::config::{self, Config, ConfigError, InstallOptions, Secret, ServeOptions};
use crate::credentials::{Cipher, KEY_FILE, Providers};
use crate::http::Site;
use crate::oauth::Provider;
use crate::private;
use crate::store::{Bucket, DatabaseChange, LONGEST_BACKUP, Store};
use crate::tools::Catalog;

pub fn load_config(options: &ServeOptions) -> Result<Config, ConfigError> {
    Config::load(options, &Vec::from_iter(Catalog::built_in().schemas().map(|tool| tool.name.as_str())))
}

/// One that exists keeps its mode, since it may have other uses. What is put in it is private by itself.
fn create_data_dir(data_dir: &Path) -> anyhow::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(|| unusable(data_dir))
}

pub fn unusable(data_dir: &Path) -> String {
    format!("cannot use the data folder {}; choose another with --data-dir", data_dir.display())
}

/// Keeps a second server out of the data folder.
pub fn lock_data_dir(data_dir: &Path) -> anyhow::Result<File> {
    create_data_dir(data_dir)?;
    let lock = File::create(data_dir.join("lock")).with_context(|| unusable(data_dir))?;
    lock.try_lock().with_context(|| format!("another Glovebox is using {}", data_dir.display()))?;
    let folders = ["hosts", "cache"].into_iter().try_for_each(|name| private::create_folder(&data_dir.join(name)));
    folders.and_then(|()| private::restrict(&data_dir.join(KEY_FILE))).with_context(|| unusable(data_dir))?;
    Ok(lock)
}

pub async fn connect(config: &Config) -> anyhow::Result<Store> {
    let store = Store::connect(config.database_url.as_ref().map(Secret::expose), &config.data_dir, config.lease).await;
    store.context("cannot open the database; check `database_url`, and that its server is running")
}

pub fn site(config: &Config, bound: SocketAddr) -> anyhow::Result<Site> {
    let local = if bound.ip().is_unspecified() { SocketAddr::from(([127, 0, 0, 1], bound.port())) } else { bound };
    Ok(Site::new(&config.public_url.clone().map_or_else(|| format!("http://{local}").parse(), |url| Ok(url.0))?))
}

pub fn providers(config: &Config, site: &Site) -> anyhow::Result<Providers> {
    let provider = |(name, login): (&String, &config::Login)| {
        let callback = site.callback(name).parse()?;
        Ok((name.clone(), Provider::new(name, login.clone(), callback, config.outbound.http()?)?.into()))
    };
    config.login.iter().map(provider).collect()
}

async fn existing(install: InstallOptions) -> anyhow::Result<(Config, Store)> {
    let config = load_config(&ServeOptions { install, ..ServeOptions::default() })?;
    ensure!(config.data_dir.exists(), "there is no data folder at {}", config.data_dir.display());
    let store = connect(&config).await?;
    ensure!(store.format().await?.0 > 0, "the database is empty; check --config and --data-dir");
    Ok((config, store))
}

/// Encrypts every stored token under a new key. Every server must be stopped.
pub async fn rotate_key(install: InstallOptions) -> anyhow::Result<()> {
    let (config, store) = existing(install).await?;
    let _lock = lock_data_dir(&config.data_dir).context("stop the server first")?;
    store.migrate().await?;
    if let Some(servers) = store.servers() {
        ensure!(
            servers.live().await?.is_empty(),
            "a server is using the database; stop them all, or wait for a dead one's `lease`"
        );
    }
    let count = Cipher::rotate(&config, &store).await?;
    store.close().await;
    Ok(writeln!(std::io::stdout(), "{count} stored credential(s) are under a new key. Back it up.")?)
}

#[derive(Debug, clap::Args)]
pub struct DeclareOptions {
    #[command(flatten)]
    install: InstallOptions,
    #[arg(value_name = "WHAT")]
    change: DatabaseChange,
}

/// Records what has become of the database, where a server would have to guess.
pub async fn declare(DeclareOptions { install, change }: DeclareOptions) -> anyhow::Result<()> {
    let (config, store) = existing(install).await?;
    let _lock = lock_data_dir(&config.data_dir).context("stop the server first")?;
    if let Some(servers) = store.servers() {
        ensure!(!servers.any_renews().await?, "a server is using the database; stop them all");
    }
    store.declare(change).await?;
    store.close().await;
    let outcome = match change {
        DatabaseChange::Moved => "This install keeps its sandboxes. Never start a server on the database's old place.",
        DatabaseChange::Copied => "This install is a copy, and leaves the original's sandboxes alone.",
    };
    Ok(writeln!(std::io::stdout(), "{outcome}")?)
}

#[derive(Debug, clap::Args)]
pub struct BackupOptions {
    #[command(flatten)]
    install: InstallOptions,
    /// A folder that is new or empty
    #[arg(required_unless_present = "begin")]
    folder: Option<PathBuf>,
    /// On PostgreSQL, before pg_dump: keep every blob until the backup that follows has copied it
    #[arg(long, conflicts_with = "folder")]
    begin: bool,
}

/// Writes a data folder that a server can start from. The database is copied first, and no blob is deleted from
/// before that until the end, so the folder has every blob that the database names.
pub async fn backup(BackupOptions { install, folder, .. }: BackupOptions) -> anyhow::Result<()> {
    let (config, store) = existing(install).await?;
    let longest = humantime::format_duration(LONGEST_BACKUP);
    let Some(folder) = folder else {
        ensure!(store.servers().is_some(), "on SQLite, `glovebox backup FOLDER` is all that it takes");
        store.begin_backup().await?;
        return Ok(writeln!(std::io::stdout(), "Run pg_dump, then `glovebox backup FOLDER`, within {longest}.")?);
    };
    ensure!(!std::path::absolute(&folder)?.starts_with(config.blob_folder()), "a backup cannot lie among the blobs");
    create_data_dir(&folder)?;
    ensure!(fs::read_dir(&folder)?.next().is_none(), "{} is not empty; name a new folder", folder.display());
    let hold = match store.servers() {
        None => store.begin_backup().await?,
        Some(_) => store.backup_under_way().await?.context(
            "a dump may name blobs that are gone by now; run `glovebox backup --begin`, then pg_dump, then this",
        )?,
    };
    let copied = tokio::select! {
        copied = copy(&config, &store, &folder) => copied,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("the backup was interrupted")),
    };
    let has_held = store.end_backup(hold).await?;
    let contents = copied?;
    ensure!(has_held, "blobs may be missing, because the backup took over {longest} or another ended it; begin anew");
    Ok(writeln!(std::io::stdout(), "{} holds {contents}.", folder.display())?)
}

/// Returns what the folder then holds.
async fn copy(config: &Config, store: &Store, folder: &Path) -> anyhow::Result<String> {
    let say = |line: &str| tracing::info!("{line}");
    let database = match store.servers() {
        None => store.copy_to(folder, say).await.map(|()| "the database")?,
        Some(_) => "no database: keep PostgreSQL's dump with it",
    };
    Cipher::copy_key(config, store, folder).await?;
    let count = Bucket::open(config)?.copy_into(&Bucket::in_folder(&folder.join("blobs"))?, say).await?;
    Ok(format!("the key, {count} blob(s), and {database}"))
}
