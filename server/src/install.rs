//! An install's data folder and database, and the commands that tend them.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::config::{self, Config, InstallOptions, Secret};
use crate::credentials::{Cipher, Providers};
use crate::http::Site;
use crate::oauth::Provider;
use crate::store::{Blobs, Store};

/// For its owner alone.
pub fn create_data_dir(data_dir: &Path) -> anyhow::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(|| unusable(data_dir))
}

pub fn unusable(data_dir: &Path) -> String {
    format!("cannot use the data folder {}; choose another with --data-dir", data_dir.display())
}

/// Keeps a second server out of the data folder.
pub fn claim(data_dir: &Path) -> anyhow::Result<File> {
    create_data_dir(data_dir)?;
    let lock = File::create(data_dir.join("lock")).with_context(|| unusable(data_dir))?;
    lock.try_lock().with_context(|| format!("another Glovebox is using {}", data_dir.display()))?;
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
        Ok((name.clone(), Provider::new(name, login.clone(), callback, config.outbound.http()?)?))
    };
    config.login.iter().map(provider).collect()
}

async fn existing(install: InstallOptions) -> anyhow::Result<(Config, Store)> {
    let config = Config::of_install(install)?;
    ensure!(config.data_dir.exists(), "there is no data folder at {}", config.data_dir.display());
    let store = connect(&config).await?;
    ensure!(store.format().await?.0 > 0, "the database is empty; check --config and --data-dir");
    Ok((config, store))
}

/// Encrypts every stored token under a new key. Every server must be stopped.
pub async fn rotate_key(install: InstallOptions) -> anyhow::Result<()> {
    let (config, store) = existing(install).await?;
    let _lock = claim(&config.data_dir).context("stop the server first")?;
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
pub struct BackupOptions {
    #[command(flatten)]
    install: InstallOptions,
    /// A folder that is new or empty
    folder: PathBuf,
}

/// Writes a data folder that a server can start from. The database comes first, so its blobs are all older than their copies.
pub async fn backup(BackupOptions { install, folder }: BackupOptions) -> anyhow::Result<()> {
    let (config, store) = existing(install).await?;
    ensure!(!std::path::absolute(&folder)?.starts_with(config.blob_folder()), "a backup cannot lie among the blobs");
    create_data_dir(&folder)?;
    ensure!(fs::read_dir(&folder)?.next().is_none(), "{} is not empty; name a new folder", folder.display());
    let database = match store.servers() {
        None => store.copy_to(&folder).await.map(|()| "the database")?,
        Some(_) => "no database: dump PostgreSQL with pg_dump, before this",
    };
    Cipher::copy_key(&config, &store, &folder).await?;
    let count = Blobs::open(&config)?.copy_into(&Blobs::in_folder(&folder.join("blobs"))?).await?;
    Ok(writeln!(std::io::stdout(), "{} holds the key, {count} blob(s), and {database}.", folder.display())?)
}
