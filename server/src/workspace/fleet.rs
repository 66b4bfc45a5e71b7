//! Every pool and project, and what all workspaces share.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use sandbox_client::Error;

use super::backends::connect;
use super::fit::check_fit;
use super::pool::prefix;
use super::system::EmbeddedHost;
use super::{Pool, Project};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::credentials::Credentials;
use crate::store::{Blobs, Install, SandboxRow, Store};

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
            let install =
                if settings.backend.keeps_sandboxes_elsewhere() { &install.id_elsewhere } else { &install.id };
            let (folder, prefix) = (config.data_dir.join("hosts").join(name), prefix(install, name));
            let (backend, host) =
                connect(settings, config, &folder, &prefix).await.with_context(|| format!("[sandboxes.{name}]"))?;
            pools.insert(name.clone(), Arc::new(Pool::new(name, settings.clone(), backend, prefix, cluster.clone())));
            hosts.extend(host);
        }
        let mut projects = BTreeMap::new();
        for (name, settings) in &config.projects {
            let pool = pools.get(&settings.sandbox).context("a project names no known sandbox")?;
            check_fit(name, settings, &*pool.backend).await?;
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
        self.pool_holding(&sandbox.pool, &sandbox.name)
    }

    pub(super) fn pool_holding(&self, pool: &str, sandbox: &str) -> Option<&Arc<Pool>> {
        self.pools.get(pool).filter(|pool| sandbox.starts_with(&pool.prefix))
    }

    /// Whether the table that made a sandbox is gone, or now points elsewhere.
    pub(super) fn has_moved_since(&self, pool: &str, sandbox: &str) -> bool {
        self.pools.get(pool).is_none_or(|pool| pool.has_moved_since(sandbox))
    }

    pub async fn reap_originals(&self, install: &Install) -> Result<usize, Error> {
        let mut count = 0;
        for pool in self.pools.values().filter(|pool| pool.config.backend.keeps_sandboxes_elsewhere()) {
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
