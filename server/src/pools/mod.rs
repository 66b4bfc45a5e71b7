//! Where sandboxes come from. A pool is one `[sandboxes.*]` table with its backend.

mod backends;
mod kubernetes;
mod notices;
mod pool;
mod renames;
mod system;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, ensure};
use sandbox_client::Error;
use secrecy::SecretString;

use self::backends::{connect, location_hash};
pub use self::notices::explain;
pub use self::pool::Pool;
use self::pool::prefix;
use self::renames::Tables;
use self::system::EmbeddedHost;
pub use self::system::{HostOptions, become_helper_if_asked, serve_host};
use crate::cluster::Cluster;
use crate::config::{self, BackendKind, Config};
use crate::event::SandboxState;
use crate::id::SandboxName;
use crate::store::{Install, SandboxRow, Store, StoreError};

pub struct Pools {
    pub by_name: BTreeMap<String, Arc<Pool>>,
    store: Store,
    hosts: Vec<EmbeddedHost>,
    tables: Tables,
}

impl Pools {
    /// Fails if a backend cannot be reached.
    pub async fn start(
        config: &Config,
        store: Store,
        cluster: &Arc<Cluster>,
        install: &Install,
        key: &SecretString,
    ) -> anyhow::Result<Self> {
        let mut pools = BTreeMap::new();
        let mut hosts = Vec::new();
        let tables = Tables::detect_renames(config, &store).await?;
        for (name, settings) in &config.sandboxes {
            let install = if settings.backend.keeps_sandboxes_elsewhere() { &install.external_id } else { &install.id };
            let first_name = tables.first_name(name);
            let folder = config.data_dir.join("hosts").join(first_name);
            let prefix = prefix(install, first_name);
            let (backend, host) = connect(settings, config, &folder, &prefix, key)
                .await
                .with_context(|| format!("[sandboxes.{name}]"))?;
            pools.insert(name.clone(), Arc::new(Pool::new(name, settings.clone(), backend, prefix, cluster.clone())));
            hosts.extend(host);
        }
        Ok(Self { by_name: pools, store, hosts, tables })
    }

    /// Fails if a session's sandbox was made by a table that is gone, or that now points where the sandbox is not.
    /// A task's is left out: it waits for its table to come back.
    pub async fn check_none_stranded(&self) -> anyhow::Result<()> {
        let virtual_shell = location_hash(&config::Pool { backend: BackendKind::Virtual, ..config::Pool::default() });
        let persistent = self.store.task_sandboxes().await?;
        let mut listed = BTreeMap::new();
        for row in self.store.sandboxes().await? {
            let holds_work = row.state() != SandboxState::Starting && row.name.location_hash() != virtual_shell;
            if !holds_work || persistent.contains(&row.name) {
                continue;
            }
            let is_found = match self.pool_of(&row) {
                Some(pool) if !pool.has_moved_since(&row.name) => true,
                Some(pool) => {
                    if !listed.contains_key(&pool.name) {
                        let names = pool.backend.list(&pool.prefix).await?.into_iter().map(|sandbox| sandbox.name);
                        listed.insert(&pool.name, HashSet::<_>::from_iter(names));
                    }
                    listed[&pool.name].contains(&*row.name)
                }
                // With its table still there, it belongs to the install that this one was copied from.
                None => self.by_name.contains_key(&row.pool),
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
        for pool in self.by_name.values() {
            self.store.rename_pool(&pool.prefix, &pool.name).await?;
        }
        Ok(())
    }

    /// Which service each pool uses, under a key that a rename leaves alone.
    pub fn service_ids(&self) -> BTreeMap<String, String> {
        let id =
            |pool: &Arc<Pool>| (self.tables.first_name(&pool.name).to_owned(), pool.backend.service_id().to_owned());
        self.by_name.values().map(id).collect()
    }

    /// `None` for a sandbox whose pool is gone, or that belongs to the install that this one was copied from.
    pub fn pool_of(&self, sandbox: &SandboxRow) -> Option<&Arc<Pool>> {
        self.pool_holding(&sandbox.name)
    }

    pub fn pool_holding(&self, sandbox: &SandboxName) -> Option<&Arc<Pool>> {
        self.by_name.values().find(|pool| sandbox.starts_with(&pool.prefix))
    }

    /// Whether the table that made a sandbox is gone, or now points elsewhere.
    pub fn has_moved_since(&self, pool: &str, sandbox: &SandboxName) -> bool {
        self.pool_holding(sandbox).or(self.by_name.get(pool)).is_none_or(|pool| pool.has_moved_since(sandbox))
    }

    pub async fn reap_originals(&self, install: &Install) -> Result<usize, Error> {
        let mut count = 0;
        for pool in self.by_name.values().filter(|pool| pool.config.backend.keeps_sandboxes_elsewhere()) {
            for original in &install.originals {
                count += pool.reap_all(&prefix(original, self.tables.first_name(&pool.name))).await?;
            }
        }
        Ok(count)
    }

    pub async fn shut_down(&self) {
        futures_util::future::join_all(self.hosts.iter().map(EmbeddedHost::stop)).await;
    }
}
