//! The one place that builds every part of a server.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit};
use secrecy::ExposeSecret;
use tokio::sync::mpsc;

use super::install::{connect, providers};
use crate::alerts::Alerts;
use crate::auth::{self, Auth};
use crate::cluster::{Cluster, PeerMessage, SharedStorage};
use crate::config::{self, BackendKind, Config, ServeOptions};
use crate::credentials::{Cipher, Credentials};
use crate::http::{App, Rates, Site};
use crate::id;
use crate::metrics::Metrics;
use crate::model::{Model, ProviderModel};
use crate::outbox::Outbox;
use crate::pools::Pools;
use crate::projects::Projects;
use crate::sandbox::SandboxDeps;
use crate::sessions::{Housekeeping, LoadedSessions, SessionDeps, Sessions};
use crate::slack::{Slack, SlackApi};
use crate::store::{Blobs, Bucket, ServerInfo, Store};
use crate::tools::Catalog;

pub struct Parts {
    pub app: Arc<App>,
    pub store: Store,
    pub sandboxes: Arc<SandboxDeps>,
    pub housekeeping: Housekeeping,
    pub slack: Option<Arc<Slack>>,
    pub outbox: Arc<Outbox>,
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

        let providers = Arc::new(providers(config, &site)?);
        let credentials = Credentials::new(store.clone(), cipher, providers.clone(), cluster.clone());
        let auth =
            Arc::new(Auth::new(store.clone(), credentials.clone(), providers, cluster.clone(), local_token, config));
        let pools = Pools::start(config, store.clone(), &cluster, &install).await?;
        let projects = Projects::new(config, &pools).await?;
        let scratch = config.data_dir.join("cache");
        let sandboxes = Arc::new(SandboxDeps {
            pools,
            projects,
            store: store.clone(),
            blobs: blobs.clone(),
            credentials: credentials.clone(),
            auth: auth.clone(),
            scratch,
        });
        let pools = &sandboxes.pools;
        let checked = async {
            let (install_id, service_ids) = (install.external_id.clone(), pools.service_ids());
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
        let sessions = Arc::new(Sessions::new(SessionDeps {
            store: store.clone(),
            blobs,
            sandboxes: sandboxes.clone(),
            catalog: Arc::new(Catalog::built_in()),
            loaded: LoadedSessions::new(),
            cluster: cluster.clone(),
            credentials: credentials.clone(),
            metrics: metrics.clone(),
            models: models(config)?,
            limits: config.limits,
            alert_sources: config.alerts.clone(),
            retention: config.retention,
        }));
        let housekeeping = Housekeeping::new(sessions.router.clone());
        housekeeping.recover().await?;

        let slack_api =
            config.slack.as_ref().map(|slack| SlackApi::new(slack, &config.outbound).map(Arc::new)).transpose()?;
        let outbox = Outbox::new(config, store.clone(), slack_api.clone(), site.url(""))?;
        let slack = slack_api.map(|api| {
            Arc::new(Slack {
                api,
                default_project: config.slack.as_ref().and_then(|slack| slack.project.clone()),
                store: store.clone(),
                auth: auth.clone(),
                credentials: credentials.clone(),
                sessions: sessions.clone(),
                received: Default::default(),
                held_back: Default::default(),
            })
        });
        let wanted = config.projects.values().flat_map(|project| &project.credentials);
        let app = Arc::new(App {
            auth,
            personal_labels: wanted.flat_map(|credential| credential.personal.clone()).collect(),
            requests: Default::default(),
            rates: Rates::new(&config.limits),
            metrics_token: config.metrics_token.clone(),
            credentials,
            alerts: Alerts::start(config, &store, &sessions).await?,
            has_slack: slack.is_some(),
            sessions,
            cluster,
            metrics,
            site,
        });
        Ok((Self { app, store, sandboxes, housekeeping, slack, outbox }, messages))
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
    } else if config.sandboxes.values().any(|pool| pool.backend != BackendKind::Sprites) {
        "has a sandbox backend that only it can drive"
    } else if config.blobs.bucket.is_none() && config.blobs.folder.is_none() {
        "keeps blobs in its own data folder"
    } else {
        ""
    }
}

fn models(config: &Config) -> anyhow::Result<BTreeMap<String, Arc<dyn Model>>> {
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
