//! Every pool and project, and what all workspaces share.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use sandbox_client::sprites::{Endpoint, Sprites};
use sandbox_client::{Backend, Error};
use tokio::sync::watch;

use super::embedded::EmbeddedHost;
use super::{Pool, Project};
use crate::config::{self, BackendKind, Config, Mode};
use crate::credentials::Credentials;
use crate::id;
use crate::store::{Blobs, Store};

const FLY_API: &str = "https://api.sprites.dev";

pub struct Fleet {
    pub pools: BTreeMap<String, Arc<Pool>>,
    pub projects: BTreeMap<String, Arc<Project>>,
    pub(super) store: Store,
    pub(super) blobs: Blobs,
    pub(super) credentials: Arc<Credentials>,
    hosts: Vec<EmbeddedHost>,
}

impl Fleet {
    /// Fails if a backend cannot be reached, or cannot enforce what a project asks of it.
    pub async fn start(
        config: &Config,
        store: Store,
        blobs: Blobs,
        credentials: Arc<Credentials>,
    ) -> anyhow::Result<Self> {
        let install = store.setting_or("install", &id::random()).await?;
        let (mut pools, mut hosts) = (BTreeMap::new(), Vec::new());
        for (name, settings) in &config.sandboxes {
            let backend =
                connect(name, settings, config, &mut hosts).await.with_context(|| format!("[sandboxes.{name}]"))?;
            pools.insert(name.clone(), Arc::new(Pool::new(name, settings.clone(), backend, &install)));
        }
        let mut projects = BTreeMap::new();
        for (name, settings) in &config.projects {
            let pool = pools.get(&settings.sandbox).context("a project names no known sandbox")?;
            let needs_ports = settings.network.iter().find(|entry| entry.needs_port_rules());
            if let Some(entry) = needs_ports.filter(|_| !pool.backend.capabilities().port_rules) {
                bail!(
                    "`projects.{name}.network` lists {entry}, but [sandboxes.{}] filters by name alone. \
                     List host names without ports, or use Glovebox's own sandbox host",
                    pool.name
                );
            }
            let can = pool.backend.capabilities();
            for (index, credential) in settings.credentials.iter().enumerate() {
                let key = format!("`projects.{name}.credentials[{index}]`");
                let advice = "Remove that, or use Glovebox's own sandbox host";
                ensure!(
                    can.sealed_credentials || credential.mode == Mode::Env,
                    "{key} is sealed, but [sandboxes.{}] has no gateway. {advice}",
                    pool.name
                );
                ensure!(
                    can.contained_commands || credential.file.is_none(),
                    "{key} has a `file`, but [sandboxes.{}] cannot keep one private. {advice}",
                    pool.name
                );
            }
            let project = Project::new(name, settings.clone(), pool.clone(), config);
            if let Some(warning) = project.wiping_warning() {
                tracing::warn!(project = name, "{warning}");
            }
            projects.insert(name.clone(), project);
        }
        Ok(Self { pools, projects, store, blobs, credentials, hosts })
    }

    /// Removes the layers of project versions that no new sandbox would get.
    pub async fn remove_unused_layers(&self, pool: &Pool) -> Result<(), Error> {
        if pool.backend.capabilities().layers {
            for layer in pool.backend.layers().await?.iter().filter(|layer| layer.starts_with(&pool.prefix)) {
                if !self.projects.values().any(|project| project.may_need(layer)) {
                    pool.backend.remove_layer_if_unused(layer).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn shut_down(&self) {
        futures_util::future::join_all(self.hosts.iter().map(EmbeddedHost::stop)).await;
    }
}

async fn connect(
    name: &str,
    settings: &config::Pool,
    config: &Config,
    hosts: &mut Vec<EmbeddedHost>,
) -> anyhow::Result<Arc<dyn Backend>> {
    let (http, endpoint) = match settings.backend {
        BackendKind::Embedded => {
            let host = EmbeddedHost::start(&config.data_dir.join("hosts").join(name), settings, config).await?;
            let endpoint = host.endpoint();
            hosts.push(host);
            (reqwest::Client::builder().no_proxy().tls_certs_only([]), endpoint)
        }
        BackendKind::Sprites => {
            let url = settings.url.clone().map_or_else(|| FLY_API.parse(), |url| Ok(url.0))?;
            let token = settings.token.as_ref().context("`token` is missing")?.value();
            (config.outbound.http()?, watch::channel(Some(Endpoint { url, token })).1)
        }
    };
    Ok(Arc::new(
        Sprites::connect(http, endpoint).await.context("cannot use the sandbox service; check `url` and `token`")?,
    ))
}
