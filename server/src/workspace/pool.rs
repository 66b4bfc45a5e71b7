//! One `[sandboxes.*]` table: a backend, and this install's share of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sandbox_client::{Backend, Destination, Error, Listed, Sandbox, Spec};

use crate::sync::lock;
use crate::{config, id};

pub struct Pool {
    pub name: String,
    pub config: config::Pool,
    pub backend: Arc<dyn Backend>,
    /// Starts the name of every sandbox and layer of this install and pool. No other is ever touched.
    pub(super) prefix: String,
    /// Sandboxes that are building a layer, and so belong to no session.
    builders: Mutex<HashSet<String>>,
    /// Sandboxes that are known to have the network list of the present configuration.
    networked: Mutex<HashSet<String>>,
}

/// Keeps a builder from being taken for an orphan.
pub(super) struct Builder<'a> {
    pub name: String,
    pool: &'a Pool,
}

impl Pool {
    pub(super) fn new(name: &str, config: config::Pool, backend: Arc<dyn Backend>, install: &str) -> Self {
        let prefix = format!("gb-{}-", &id::sha256(format!("{install}/{name}"))[..12]);
        Self { name: name.to_owned(), config, backend, prefix, builders: Mutex::default(), networked: Mutex::default() }
    }

    pub(super) fn new_name(&self) -> String {
        format!("{}{}", self.prefix, id::random())
    }

    pub(super) fn new_builder(&self) -> Builder<'_> {
        let name = self.new_name();
        lock(&self.builders).insert(name.clone());
        Builder { name, pool: self }
    }

    pub(super) async fn create(&self, spec: &Spec) -> Result<Arc<dyn Sandbox>, Error> {
        let sandbox = self.backend.create(spec).await?;
        lock(&self.networked).insert(spec.name.clone());
        Ok(sandbox)
    }

    pub(super) async fn apply_network(&self, name: &str, network: &[Destination]) -> Result<(), Error> {
        if !lock(&self.networked).contains(name) {
            self.backend.open(name).set_network(network).await?;
            lock(&self.networked).insert(name.to_owned());
        }
        Ok(())
    }

    /// The sandboxes that should each belong to a session.
    pub async fn list(&self) -> Result<Vec<Listed>, Error> {
        let mut listed = self.backend.list(&self.prefix).await?;
        let names: HashSet<_> = listed.iter().map(|sandbox| &sandbox.name).collect();
        lock(&self.networked).retain(|name| names.contains(name));
        let builders = lock(&self.builders);
        listed.retain(|sandbox| !builders.contains(&sandbox.name));
        Ok(listed)
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        lock(&self.pool.builders).remove(&self.name);
    }
}
