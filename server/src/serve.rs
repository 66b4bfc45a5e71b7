//! Start-up and shutdown: the one place that builds every part.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use axum::serve::ListenerExt;
use rustix::process::{Resource, Rlimit};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use crate::auth::Auth;
use crate::config::{self, Config, InstallOptions, Secret, ServeOptions};
use crate::credentials::{Cipher, Credentials, Providers};
use crate::http::{self, App, Rates, Site};
use crate::model::{Model, ProviderModel};
use crate::oauth::Provider;
use crate::session::{Services, Sessions};
use crate::store::{Blobs, Store};
use crate::workspace::Fleet;

/// Serves until SIGTERM or SIGINT.
pub async fn serve(options: ServeOptions) -> anyhow::Result<()> {
    let config = Config::load(&options)?;
    let _lock = claim(&config.data_dir)?;
    let listener = TcpListener::bind(config.listen).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", config.listen))?;
    let site = Site::new(&public_url(&config, listener.local_addr()?)?);
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).ok();

    let store = Store::open(config.database_url.as_ref().map(Secret::expose), &config.data_dir).await?;
    let blobs = Blobs::in_folder(&config.data_dir.join("blobs"))?;
    let providers = Arc::new(providers(&config, &site)?);
    let credentials = Credentials::new(store.clone(), Cipher::open(&config.data_dir, &store).await?, providers.clone());
    let fleet = Arc::new(Fleet::start(&config, store.clone(), blobs.clone(), credentials.clone()).await?);
    let sessions = Sessions::new(Services {
        store: store.clone(),
        blobs,
        fleet: fleet.clone(),
        models: models(&config)?,
        limits: config.limits,
        retention: config.retention,
    });
    sessions.recover().await?;

    let auth = Auth::new(store.clone(), credentials.clone(), providers, &config);
    let personal_labels = config
        .projects
        .values()
        .flat_map(|project| &project.credentials)
        .flat_map(|wanted| wanted.personal.clone())
        .collect();
    let mut terminate = signal(SignalKind::terminate())?;
    let path =
        auth.local_token().map_or("/".to_owned(), |token| format!("/login/local?token={}", token.expose_secret()));
    writeln!(std::io::stdout(), "Glovebox is ready. Sign in at {}", site.url(&path))?;

    let router = http::router(
        App { rates: Rates::new(&config.limits), auth, credentials, personal_labels, sessions: sessions.clone(), site },
        store.clone(),
    );
    tokio::select! {
        served = axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router.into_make_service_with_connect_info::<SocketAddr>()) => served?,
        () = sessions.clone().sweep_for_ever() => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    // With the database closed first, turns end where they stand, and the next start calls them interrupted.
    store.close().await;
    fleet.shut_down().await;
    Ok(())
}

/// Encrypts every stored token under a new key. The server must be stopped.
pub async fn rotate_key(install: InstallOptions) -> anyhow::Result<()> {
    let config = Config::load(&ServeOptions { install, ..ServeOptions::default() })?;
    anyhow::ensure!(config.data_dir.exists(), "there is no data folder at {}", config.data_dir.display());
    let _lock = claim(&config.data_dir).context("stop the server first")?;
    let store = Store::open(config.database_url.as_ref().map(Secret::expose), &config.data_dir).await?;
    let count = Cipher::rotate(&config.data_dir, &store).await?;
    store.close().await;
    Ok(writeln!(std::io::stdout(), "{count} stored credential(s) are under a new key. Back it up.")?)
}

/// Creates the data folder for its owner alone, and keeps a second server out of it.
fn claim(data_dir: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot use the data folder {}; choose another with --data-dir", data_dir.display());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(unusable)?;
    let lock = File::create(data_dir.join("lock")).with_context(unusable)?;
    lock.try_lock().with_context(|| format!("another Glovebox is using {}", data_dir.display()))?;
    Ok(lock)
}

fn public_url(config: &Config, bound: SocketAddr) -> anyhow::Result<Url> {
    let local = if bound.ip().is_unspecified() { SocketAddr::from(([127, 0, 0, 1], bound.port())) } else { bound };
    Ok(config.public_url.clone().map_or_else(|| format!("http://{local}").parse(), |url| Ok(url.0))?)
}

fn providers(config: &Config, site: &Site) -> anyhow::Result<Providers> {
    let provider = |(name, login): (&String, &config::Login)| {
        let callback = site.url(&format!("/login/{name}/callback")).parse()?;
        Ok((name.clone(), Provider::new(name, login.clone(), callback, config.outbound.http()?)?))
    };
    config.login.iter().map(provider).collect()
}

fn models(config: &Config) -> anyhow::Result<BTreeMap<String, Arc<dyn Model>>> {
    if config.models.is_empty() {
        tracing::warn!("no model is connected, so only ! commands work; set ANTHROPIC_API_KEY or OPENAI_API_KEY");
    }
    let model = |(name, settings): (&String, &config::Model)| {
        let model: Arc<dyn Model> = Arc::new(ProviderModel::new(settings.clone(), config.outbound.http()?.build()?)?);
        Ok((name.clone(), model))
    };
    config.models.iter().map(model).collect()
}
