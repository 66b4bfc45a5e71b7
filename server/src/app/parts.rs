//! The one place that builds every part of a server.

use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit};
use secrecy::ExposeSecret;
use tokio::sync::mpsc;

use super::chat::SlackAndOutbox;
use super::install::{connect, providers};
use crate::alerts::Alerts;
use crate::auth::{self, Auth};
use crate::cluster::{Cluster, PeerMessage, SharedStorage};
use crate::config::{self, BackendKind, Config, ServeOptions};
use crate::credentials::{Cipher, Credentials, Providers};
use crate::current::Current;
use crate::http::{App, Rates, Site};
use crate::id;
use crate::metrics::Metrics;
use crate::model::{Model, ProviderModel};
use crate::pools::Pools;
use crate::projects::Projects;
use crate::sandbox::SandboxDeps;
use crate::sessions::{Housekeeping, LoadedSessions, Models, SessionDeps, Sessions};
use crate::store::{Blobs, Bucket, ServerInfo, Store};
use crate::tools::Catalog;

pub struct Parts {
    pub app: Arc<App>,
    pub store: Store,
    pub sandboxes: Arc<SandboxDeps>,
    pub housekeeping: Housekeeping,
    pub chat: Current<SlackAndOutbox>,
    providers: Current<Providers>,
    models: Current<Models>,
}

impl Parts {
    /// Also returns what other servers say.
    pub async fn start(
        config: &Config,
        options: &ServeOptions,
        site: Site,
    ) -> anyhow::Result<(Self, mpsc::Receiver<PeerMessage>)> {
        raise_open_file_limit();

        let store = connect(config).await?;
        store.migrate().await?;
        let cipher = Cipher::open(config, &store).await?;
        let has_sandboxes_elsewhere = config.sandboxes.values().any(|pool| pool.backend.keeps_sandboxes_elsewhere());
        let install = store.install(has_sandboxes_elsewhere).await?.context(
            "the database has a new address. If it is the same one, run `glovebox declare moved`, which keeps its \
         sandboxes. If it is a snapshot of another, run `glovebox declare copied`",
        )?;
        let bucket = Bucket::open(config).context("check [blobs]")?;
        bucket.probe().await.context("check [blobs]")?;
        let blobs = Blobs::new(bucket.clone(), store.clone());
        let local_token = auth::new_local_token(config);
        let link_hash = local_token.as_ref().map(|token| id::sha256(token.expose_secret())).unwrap_or_default();
        let info = ServerInfo { unshareable: unshareable(config).to_owned(), link_hash };
        let (cluster, messages) = Cluster::join(&store, &config.data_dir, config.lease, info).await?;

        let current = Current::new(config.clone());
        let providers = Current::new(providers(config, &site)?);
        let key_for_pods = cipher.key_for_pods.clone();
        let credentials = Credentials::new(store.clone(), cipher, providers.clone(), cluster.clone());
        let auth = Arc::new(Auth::new(
            store.clone(),
            credentials.clone(),
            providers.clone(),
            cluster.clone(),
            local_token,
            current.clone(),
        ));
        let pools = Pools::start(config, store.clone(), &cluster, &install, &key_for_pods).await?;
        let projects = Current::new(Projects::new(config, &pools, None).await?);
        let scratch = config.data_dir.join("cache");
        let sandboxes = Arc::new(SandboxDeps {
            pools,
            config: current.clone(),
            projects,
            store: store.clone(),
            blobs: blobs.clone(),
            credentials: credentials.clone(),
            auth: auth.clone(),
            scratch,
        });
        let pools = &sandboxes.pools;
        let checked = async {
            let install_id = install.external_id.clone();
            let service_ids = pools.service_ids();
            cluster.check_shared(SharedStorage { bucket, install: install_id, service_ids }).await?;
            let may_abandon = options.abandon_sandboxes || install.is_new_copy;
            if may_abandon { Ok(()) } else { pools.check_none_stranded().await }
        };
        if let Err(error) = checked.await {
            cluster.leave().await;
            pools.shut_down().await;
            return Err(error);
        }
        pools.record_names().await?;
        if options.reap_original {
            tracing::info!(
                "{} sandbox(es) of the original install were destroyed",
                pools.reap_originals(&install).await?
            );
        } else if install.is_new_copy && has_sandboxes_elsewhere {
            tracing::warn!(
                "this database is a copy, so the sandboxes that it knew are left to the original. \
             If that is gone for good, start once with --reap-original"
            );
        }
        let metrics = Arc::new(Metrics::default());
        let models = Current::new(models(config)?);
        let sessions = Arc::new(Sessions::new(SessionDeps {
            store: store.clone(),
            blobs,
            sandboxes: sandboxes.clone(),
            catalog: Arc::new(Catalog::built_in()),
            loaded: LoadedSessions::new(),
            cluster: cluster.clone(),
            credentials: credentials.clone(),
            metrics: metrics.clone(),
            models: models.clone(),
            config: current.clone(),
        }));
        let housekeeping = Housekeeping::new(sessions.router.clone());
        housekeeping.recover().await?;

        let alerts = Alerts::new(config, &store, &sessions)?;
        alerts.register().await?;
        let app = Arc::new(App {
            auth,
            config: current,
            requests: Default::default(),
            rates: Current::new(Rates::new(&config.limits)),
            credentials,
            alerts: Current::new(alerts),
            sessions,
            cluster,
            metrics,
            site,
        });
        let chat = Current::new(SlackAndOutbox::new(config, &store, &app)?);
        Ok((Self { app, store, sandboxes, housekeeping, chat, providers, models }, messages))
    }

    /// All that can fail comes first, so that a mistake changes nothing.
    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        let Self { app, store, sandboxes, .. } = self;
        let running = app.config.get();
        config.check_can_replace(&running)?;
        let projects = Projects::new(&config, &sandboxes.pools, Some(&sandboxes.projects.get())).await?;
        let providers = providers(&config, &app.site)?;
        let models = models(&config)?;
        let has_new_chat = (&config.alerts, &config.slack) != (&running.alerts, &running.slack);
        let chat = has_new_chat.then(|| SlackAndOutbox::new(&config, store, app)).transpose()?;
        let alerts = Alerts::new(&config, store, &app.sessions)?;
        alerts.register().await?;

        if config.limits != running.limits {
            app.rates.set(Rates::new(&config.limits));
        }
        // Open sockets check their access when the configuration is set, and a gate judges its project by it.
        self.providers.set(providers);
        app.config.set(config);
        sandboxes.projects.get().give_way_to(&projects);
        sandboxes.projects.set(projects);
        self.models.set(models);
        app.alerts.set(alerts);
        chat.into_iter().for_each(|chat| self.chat.set(chat));
        app.sessions.apply_configuration().await;
        Ok(())
    }

    /// For a server that was started for one job. It takes its sandboxes and its data folder along.
    pub async fn discard(&self) {
        self.app.cluster.leave().await;
        for pool in self.sandboxes.pools.by_name.values() {
            let reaped = pool.reap_all(&pool.prefix).await;
            reaped.inspect_err(|error| tracing::warn!("some sandboxes are left: {error}")).ok();
        }
        self.shut_down().await;
        std::fs::remove_dir_all(&self.app.config.get().data_dir).ok();
    }

    pub async fn shut_down(&self) {
        let Self { app, store, sandboxes, .. } = self;
        app.credentials.finish_refreshes().await;
        // With the lease gone first, turns end where they stand, and the next holder calls them interrupted.
        app.cluster.leave().await;
        store.close().await;
        sandboxes.pools.shut_down().await;
    }
}

/// Each connection takes a file, and a process often starts with room for 1,024 or fewer.
fn raise_open_file_limit() {
    /// macOS may call its limit infinite, and yet refuse more than this.
    const ALWAYS_POSSIBLE: u64 = 10_240;
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let set = |current| rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
    set(maximum).or_else(|_| set(current.map(|files| files.max(ALWAYS_POSSIBLE)))).ok();
}

/// Why no other server could work beside this one.
fn unshareable(config: &Config) -> &'static str {
    if config.sandboxes.values().any(|pool| pool.backend == BackendKind::Embedded) {
        "has an embedded sandbox host"
    } else if config
        .sandboxes
        .values()
        .any(|pool| !matches!(pool.backend, BackendKind::Sprites | BackendKind::Kubernetes))
    {
        "has a sandbox backend that only it can drive"
    } else if config.blobs.bucket.is_none() && config.blobs.folder.is_none() {
        "keeps blobs in its own data folder"
    } else {
        ""
    }
}

fn models(config: &Config) -> anyhow::Result<Models> {
    if config.models.is_empty() {
        tracing::warn!("no model is connected, so only ! commands work; set ANTHROPIC_API_KEY or OPENAI_API_KEY");
    }
    let model = |(name, settings): (&String, &config::Model)| {
        settings.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let model: Arc<dyn Model> = Arc::new(ProviderModel::new(settings.clone(), &config.outbound)?);
        Ok((name.clone(), model))
    };
    config.models.iter().map(model).collect()
}
