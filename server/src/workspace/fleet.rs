//! Every pool and project, and what all workspaces share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use sandbox_client::Error;

use super::backends::{connect, place_mark};
use super::fit::check_fit;
use super::pool::{place_mark_in, prefix};
use super::renames::Tables;
use super::system::EmbeddedHost;
use super::{Pool, Project};
use crate::cluster::Cluster;
use crate::config::{self, BackendKind, Config};
use crate::credentials::Credentials;
use crate::event::SandboxState;
use crate::store::{Blobs, Install, SandboxRow, Store, StoreError};

pub struct Fleet {
    pub pools: BTreeMap<String, Arc<Pool>>,
    pub projects: BTreeMap<String, Arc<Project>>,
    pub(super) store: Store,
    pub(super) blobs: Blobs,
    pub(super) credentials: Arc<Credentials>,
    /// For nameless files that are too large for memory.
    pub(super) scratch: PathBuf,
    hosts: Vec<EmbeddedHost>,
    tables: Tables,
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
        let tables = Tables::follow(config, &store).await?;
        for (name, settings) in &config.sandboxes {
            let install =
                if settings.backend.keeps_sandboxes_elsewhere() { &install.id_elsewhere } else { &install.id };
            let first_name = tables.first_name(name);
            let (folder, prefix) = (config.data_dir.join("hosts").join(first_name), prefix(install, first_name));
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
            for warning in project.wiping_warning().as_deref().into_iter().chain(project.gate_warning()) {
                tracing::warn!(project = name, "{warning}");
            }
            projects.insert(name.clone(), project);
        }
        Ok(Self { pools, projects, store, blobs, credentials, scratch: config.data_dir.join("cache"), hosts, tables })
    }

    /// Fails if a session's sandbox was made by a table that is gone, or that now points where the sandbox is not.
    /// A task's is left out: it waits for its table to come back.
    pub async fn check_none_stranded(&self) -> anyhow::Result<()> {
        let in_memory = place_mark(&config::Pool { backend: BackendKind::Virtual, ..config::Pool::default() });
        let persistent = self.store.task_sandboxes().await?;
        for row in self.store.sandboxes().await? {
            let holds_work = row.state() != SandboxState::Starting && place_mark_in(&row.name) != Some(&in_memory);
            if !holds_work || persistent.contains(&row.name) {
                continue;
            }
            let is_found = match self.pool_of(&row) {
                Some(pool) => !pool.has_moved_since(&row.name) || pool.holds(&row.name).await?,
                // With its table still there, it belongs to the install that this one was copied from.
                None => self.pools.contains_key(&row.pool),
            };
            ensure!(
                is_found,
                "sessions have sandboxes that [sandboxes.{}] made, and that table is gone or points elsewhere. Put it back \
                 as it was, and archive those sessions first; to rename it, change nothing but its name. If those \
                 sandboxes are lost or not wanted, start once with --abandon-sandboxes",
                row.pool
            );
        }
        Ok(())
    }

    /// Files each sandbox under the present name of its table.
    pub async fn record_names(&self) -> Result<(), StoreError> {
        self.tables.save(&self.store).await?;
        for pool in self.pools.values() {
            self.store.refile_sandboxes(&pool.prefix, &pool.name).await?;
        }
        Ok(())
    }

    /// None for a project that is no longer configured.
    pub fn credentials_of(&self, project: &str) -> &[config::Credential] {
        self.projects.get(project).map_or(&[], |project| &project.config.credentials)
    }

    /// Which service each pool uses, under a key that a rename leaves alone.
    pub fn service_ids(&self) -> BTreeMap<String, String> {
        let id =
            |pool: &Arc<Pool>| (self.tables.first_name(&pool.name).to_owned(), pool.backend.service_id().to_owned());
        self.pools.values().map(id).collect()
    }

    /// `None` for a sandbox whose pool is gone, or that belongs to the install that this one was copied from.
    pub fn pool_of(&self, sandbox: &SandboxRow) -> Option<&Arc<Pool>> {
        self.pool_holding(&sandbox.name)
    }

    pub(super) fn pool_holding(&self, sandbox: &str) -> Option<&Arc<Pool>> {
        self.pools.values().find(|pool| sandbox.starts_with(&pool.prefix))
    }

    /// Whether the table that made a sandbox is gone, or now points elsewhere.
    pub(super) fn has_moved_since(&self, pool: &str, sandbox: &str) -> bool {
        self.pool_holding(sandbox).or(self.pools.get(pool)).is_none_or(|pool| pool.has_moved_since(sandbox))
    }

    pub async fn reap_originals(&self, install: &Install) -> Result<usize, Error> {
        let mut count = 0;
        for pool in self.pools.values().filter(|pool| pool.config.backend.keeps_sandboxes_elsewhere()) {
            for original in &install.originals {
                count += pool.reap_all(&prefix(original, self.tables.first_name(&pool.name))).await?;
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
