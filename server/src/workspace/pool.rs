//! One `[sandboxes.*]` table: a backend, and this install's share of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sandbox_client::{Backend, Error, Listed, Sandbox, Spec};
use tokio_util::sync::CancellationToken;

use super::backends::place_mark;
use super::files::LONGEST_LOOK;
use super::{WorkspaceError, within};
use crate::cluster::Cluster;
use crate::sync::lock;
use crate::{config, id};

pub struct Pool {
    pub name: String,
    pub config: config::Pool,
    pub backend: Arc<dyn Backend>,
    /// Starts the name of every sandbox and layer of this install and pool. No other is ever touched.
    pub(super) prefix: String,
    /// It is stored in sandboxes' names, so that a change of backend or address is not taken for their loss.
    place_mark: String,
    cluster: Arc<Cluster>,
    /// Sandboxes that are building a layer, and so belong to no session.
    builders: Mutex<HashSet<String>>,
    /// Sandboxes that are known to have the network list of the present configuration.
    networked: Mutex<HashSet<String>>,
    /// Sandboxes whose backend need not be asked again whether they can be reaped.
    with_work: Mutex<HashSet<String>>,
}

/// Keeps a builder from being taken for an orphan.
pub(super) struct Builder<'a> {
    pub name: String,
    pool: &'a Pool,
}

pub(super) fn prefix(install: &str, pool: &str) -> String {
    format!("gb-{}-", &id::sha256(format!("{install}/{pool}"))[..12])
}

/// A name may have none.
pub(super) fn place_mark_in(sandbox: &str) -> Option<&str> {
    if let [_, _, mark, _] = sandbox.split('-').collect::<Vec<_>>()[..] { Some(mark) } else { None }
}

impl Pool {
    pub(super) fn new(
        name: &str,
        config: config::Pool,
        backend: Arc<dyn Backend>,
        prefix: String,
        cluster: Arc<Cluster>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            place_mark: place_mark(&config),
            config,
            backend,
            prefix,
            cluster,
            builders: Mutex::default(),
            networked: Mutex::default(),
            with_work: Mutex::default(),
        }
    }

    /// Destroys all that has another install's prefix in this pool's backend. Returns how many sandboxes that was.
    pub(super) async fn reap_all(&self, prefix: &str) -> Result<usize, Error> {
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

    pub(super) fn new_name(&self) -> String {
        format!("{}{}-{}", self.prefix, self.place_mark, id::random())
    }

    /// Whether the table had another backend or address when it made that sandbox.
    pub(super) fn has_moved_since(&self, sandbox: &str) -> bool {
        place_mark_in(sandbox).is_some_and(|mark| mark != self.place_mark)
    }

    pub(super) async fn holds(&self, sandbox: &str) -> Result<bool, Error> {
        Ok(!self.backend.list(sandbox).await?.is_empty())
    }

    pub(super) fn new_builder(&self) -> Builder<'_> {
        // Its name tells other servers whose it is.
        let name = format!("{}-{}", self.new_name(), self.cluster.id());
        lock(&self.builders).insert(name.clone());
        Builder { name, pool: self }
    }

    pub(super) async fn create(&self, spec: &Spec) -> Result<Arc<dyn Sandbox>, Error> {
        let sandbox = self.backend.create(spec).await?;
        lock(&self.networked).insert(spec.name.clone());
        Ok(sandbox)
    }

    pub(super) async fn apply_network(&self, spec: &Spec) -> Result<(), Error> {
        let name = &spec.name;
        if !lock(&self.networked).contains(name) {
            let sandbox = self.backend.open(name);
            sandbox.set_network(&spec.network).await?;
            sandbox.join_network(spec.named_network.as_deref()).await?;
            lock(&self.networked).insert(name.to_owned());
        }
        Ok(())
    }

    pub(super) fn note_work(&self, name: &str) {
        lock(&self.with_work).insert(name.to_owned());
    }

    /// Without a checkpoint before each step, there is no telling.
    pub fn is_known_to_hold_work(&self, name: &str) -> bool {
        !self.backend.capabilities().step_checkpoints || lock(&self.with_work).contains(name)
    }

    pub(super) fn limits(&self) -> (u32, u32) {
        (self.config.max_per_user, self.config.max_total)
    }

    /// For a sandbox that the database has forgotten.
    pub(super) async fn destroy(&self, name: &str) {
        let destroy = async { Ok(self.backend.destroy(name).await?) };
        if let Err(error) = within(LONGEST_LOOK, &CancellationToken::new(), destroy).await {
            tracing::warn!(sandbox = name, "cannot destroy a sandbox now; it will go as an orphan: {error}");
        }
    }

    pub async fn tend(&self) -> Result<(), WorkspaceError> {
        Ok(self.backend.tend(&self.prefix).await?)
    }

    /// The sandboxes that should each belong to a session or a task.
    pub async fn list(&self) -> Result<Vec<Listed>, WorkspaceError> {
        let mut listed = self.backend.list(&self.prefix).await?;
        let others = self.cluster.others().await?;
        let names: HashSet<_> = listed.iter().map(|sandbox| &sandbox.name).collect();
        [&self.networked, &self.with_work].iter().for_each(|known| lock(known).retain(|name| names.contains(name)));
        let builders = lock(&self.builders);
        listed
            .retain(|sandbox| !builders.contains(&sandbox.name) && !others.iter().any(|id| sandbox.name.ends_with(id)));
        Ok(listed)
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        lock(&self.pool.builders).remove(&self.name);
    }
}
