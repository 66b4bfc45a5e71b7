//! One `[sandboxes.*]` table: a backend, and this install's share of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sandbox_client::{Backend, Error, Sandbox, SandboxInfo, SandboxSpec};
use sandbox_protocol::Network;

use super::backends::location_hash_of;
use crate::cluster::Cluster;
use crate::id::SandboxName;
use crate::store::StoreError;
use crate::{config, id};

const DESTROY_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Pool {
    pub name: String,
    pub config: config::Pool,
    pub backend: Arc<dyn Backend>,
    /// Starts the name of every sandbox and layer of this install and pool. No other is ever touched.
    pub prefix: String,
    /// It is stored in sandboxes' names, so that a change of backend or address is not taken for their loss.
    location_hash: String,
    cluster: Arc<Cluster>,
    /// Sandboxes that are building a layer, and so belong to no session.
    builders: Mutex<HashSet<String>>,
    /// The network that each sandbox is known to have, with the named one that it has joined.
    networks: Mutex<HashMap<String, (Network, Option<String>)>>,
    /// Sandboxes whose backend need not be asked again whether they can be reaped.
    with_work: Mutex<HashSet<String>>,
}

/// Keeps a builder from being taken for an orphan.
pub struct Builder<'a> {
    pub name: String,
    pool: &'a Pool,
}

pub fn prefix(install: &str, pool: &str) -> String {
    format!("gb-{}-", &id::sha256(format!("{install}/{pool}"))[..12])
}

impl Pool {
    pub fn new(
        name: &str,
        config: config::Pool,
        backend: Arc<dyn Backend>,
        prefix: String,
        cluster: Arc<Cluster>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            location_hash: location_hash_of(&config, &*backend),
            config,
            backend,
            prefix,
            cluster,
            builders: Mutex::default(),
            networks: Mutex::default(),
            with_work: Mutex::default(),
        }
    }

    /// Destroys all that has another install's prefix in this pool's backend. Returns how many sandboxes that was.
    pub async fn reap_all(&self, prefix: &str) -> Result<usize, Error> {
        let listed = self.backend.list(prefix).await?;
        for sandbox in &listed {
            self.backend.destroy(&sandbox.name).await?;
        }
        let layers = if self.backend.capabilities().layers { self.backend.layers().await? } else { Vec::new() };
        for layer in layers.iter().filter(|layer| layer.starts_with(prefix)) {
            self.backend.remove_layer_if_unused(layer).await?;
        }
        Ok(listed.len())
    }

    pub fn new_name(&self) -> SandboxName {
        SandboxName::new(&self.prefix, &self.location_hash)
    }

    /// Whether the table had another backend or address when it made that sandbox.
    pub fn has_moved_since(&self, sandbox: &SandboxName) -> bool {
        sandbox.location_hash() != self.location_hash
    }

    pub async fn holds(&self, sandbox: &SandboxName) -> Result<bool, Error> {
        Ok(!self.backend.list(sandbox).await?.is_empty())
    }

    pub fn new_builder(&self) -> Builder<'_> {
        // Its name tells other servers whose it is.
        let name = format!("{}-{}", self.new_name(), self.cluster.id());
        self.builders.lock().insert(name.clone());
        Builder { name, pool: self }
    }

    pub async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>, Error> {
        let sandbox = self.backend.create(spec).await?;
        self.networks.lock().insert(spec.name.clone(), (spec.network.clone(), spec.named_network.clone()));
        Ok(sandbox)
    }

    pub async fn apply_network(&self, spec: &SandboxSpec) -> Result<(), Error> {
        let name = &spec.name;
        let wanted = (spec.network.clone(), spec.named_network.clone());
        if self.networks.lock().get(name) != Some(&wanted) {
            self.networks.lock().remove(name);
            let sandbox = self.backend.open(name);
            sandbox.set_network(&spec.network).await?;
            sandbox.join_network(spec.named_network.as_deref()).await?;
            self.networks.lock().insert(name.to_owned(), wanted);
        }
        Ok(())
    }

    pub fn note_work(&self, name: &SandboxName) {
        self.with_work.lock().insert(name.to_string());
    }

    /// Without a checkpoint before each step, there is no telling.
    pub fn is_known_to_hold_work(&self, name: &SandboxName) -> bool {
        !self.backend.capabilities().step_checkpoints || self.with_work.lock().contains(&**name)
    }

    /// For a sandbox that the database has forgotten.
    pub async fn destroy(&self, name: &str) {
        let destroyed = tokio::time::timeout(DESTROY_TIMEOUT, self.backend.destroy(name)).await;
        if let Err(error) = destroyed.unwrap_or_else(|late| Err(Error::Unreachable(late.to_string()))) {
            tracing::warn!(sandbox = name, "cannot destroy a sandbox now; it will go as an orphan: {error}");
        }
    }

    /// The sandboxes that should each belong to a session or a task.
    pub async fn list<E: From<Error> + From<StoreError>>(&self) -> Result<Vec<SandboxInfo>, E> {
        let mut listed = self.backend.list(&self.prefix).await?;
        let others = self.cluster.others().await?;
        let names: HashSet<_> = listed.iter().map(|sandbox| &sandbox.name).collect();
        self.networks.lock().retain(|name, _| names.contains(name));
        self.with_work.lock().retain(|name| names.contains(name));
        let builders = self.builders.lock();
        listed.retain(|sandbox| {
            !builders.contains(&sandbox.name) && !others.iter().any(|id| sandbox.name.ends_with(&**id))
        });
        Ok(listed)
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        self.pool.builders.lock().remove(&self.name);
    }
}
