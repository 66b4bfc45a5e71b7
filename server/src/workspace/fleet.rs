//! Every pool and project, and what all workspaces share.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use sandbox_client::sprites::{Endpoint, Sprites};
use sandbox_client::{Backend, Capabilities, Error};
use tokio::sync::watch;

use super::embedded::EmbeddedHost;
use super::{Pool, Project};
use crate::cluster::Cluster;
use crate::config::{self, BackendKind, Config, Mode};
use crate::credentials::Credentials;
use crate::store::{Blobs, Install, SandboxRow, Store};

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
        cluster: &Arc<Cluster>,
        install: &Install,
    ) -> anyhow::Result<Self> {
        let (mut pools, mut hosts) = (BTreeMap::new(), Vec::new());
        for (name, settings) in &config.sandboxes {
            let hosts_dir = config.data_dir.join("hosts");
            let (backend, host) = connect(settings, config, &hosts_dir.join(name))
                .await
                .with_context(|| format!("[sandboxes.{name}]"))?;
            let install = if host.is_some() { &install.id } else { &install.id_elsewhere };
            pools.insert(name.clone(), Arc::new(Pool::new(name, settings.clone(), backend, install, cluster.clone())));
            hosts.extend(host);
        }
        let mut projects = BTreeMap::new();
        for (name, settings) in &config.projects {
            let pool = pools.get(&settings.sandbox).context("a project names no known sandbox")?;
            settings.check_fit(name, pool.backend.capabilities())?;
            let project = Project::new(name, settings.clone(), pool.clone(), config);
            if let Some(warning) = project.wiping_warning() {
                tracing::warn!(project = name, "{warning}");
            }
            projects.insert(name.clone(), project);
        }
        Ok(Self { pools, projects, store, blobs, credentials, hosts })
    }

    /// `None` for a sandbox whose pool is gone, or that belongs to the install that this one was copied from.
    pub fn pool_of(&self, sandbox: &SandboxRow) -> Option<&Arc<Pool>> {
        self.pools.get(&sandbox.pool).filter(|pool| sandbox.name.starts_with(&pool.prefix))
    }

    pub async fn reap_originals(&self, install: &Install) -> Result<usize, Error> {
        let mut count = 0;
        for pool in self.pools.values().filter(|pool| pool.config.backend != BackendKind::Embedded) {
            for original in &install.originals {
                count += pool.reap_install(original).await?;
            }
        }
        Ok(count)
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

impl config::Project {
    /// Fails if it asks for what the backend cannot enforce.
    pub fn check_fit(&self, name: &str, can: &Capabilities) -> anyhow::Result<()> {
        let pool = &self.sandbox;
        if let Some(entry) = self.network.iter().find(|entry| entry.needs_port_rules() && !can.port_rules) {
            bail!(
                "`projects.{name}.network` lists {entry}, but [sandboxes.{pool}] filters by name alone. \
                 List host names without ports, or use Glovebox's own sandbox host"
            );
        }
        for (index, credential) in self.credentials.iter().enumerate() {
            let key = format!("`projects.{name}.credentials[{index}]`");
            let advice = "Remove that, or use Glovebox's own sandbox host";
            let (is_sealed, has_file) = (credential.mode == Mode::Sealed, credential.file.is_some());
            ensure!(
                can.sealed_credentials || !is_sealed,
                "{key} is sealed, but [sandboxes.{pool}] has no gateway. {advice}"
            );
            ensure!(
                can.contained_commands || !has_file,
                "{key} has a `file`, but [sandboxes.{pool}] cannot keep one private. {advice}"
            );
        }
        Ok(())
    }
}

/// An embedded host keeps its sandboxes in `folder`.
pub async fn connect(
    settings: &config::Pool,
    config: &Config,
    folder: &Path,
) -> anyhow::Result<(Arc<dyn Backend>, Option<EmbeddedHost>)> {
    let (http, endpoint, host) = match settings.backend {
        BackendKind::Embedded => {
            let host = EmbeddedHost::start(folder, settings, config).await?;
            (reqwest::Client::builder().no_proxy().tls_certs_only([]), host.endpoint(), Some(host))
        }
        BackendKind::Sprites => {
            let url = settings.url.clone().map_or_else(|| FLY_API.parse(), |url| Ok(url.0))?;
            let token = settings.token.as_ref().context("`token` is missing")?.value();
            (config.outbound.http()?, watch::channel(Some(Endpoint { url, token })).1, None)
        }
    };
    let backend =
        Sprites::connect(http, endpoint).await.context("cannot use the sandbox service; check `url` and `token`")?;
    Ok((Arc::new(backend), host))
}
