//! The proof that servers reach the same blobs and sandboxes. Equal addresses are none, and different ones no disproof.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::Cluster;
use crate::id::ServerId;
use crate::store::{Bucket, Servers};

/// What this server has reached.
pub struct SharedStorage {
    pub bucket: Bucket,
    pub install: String,
    /// By pool.
    pub service_ids: BTreeMap<String, String>,
}

impl Cluster {
    /// It is checked again with each new lease.
    pub async fn check_shared(&self, shared: SharedStorage) -> anyhow::Result<()> {
        match &self.servers {
            Some(servers) if self.info.unshareable.is_empty() => {
                self.shared.get_or_init(|| shared).check(servers, &self.id()).await
            }
            _ => Ok(()),
        }
    }
}

impl SharedStorage {
    /// Of two servers that check at once, at least one sees the other.
    pub(super) async fn check(&self, servers: &Servers, id: &ServerId) -> anyhow::Result<()> {
        let Self { bucket, install, service_ids } = self;
        bucket.mark_server(install, id).await?;
        let others = servers.exchange_service_ids(id, &serde_json::to_string(service_ids)?).await?;
        let marked = bucket.marked_servers(install).await?;
        let live = servers.live().await?;
        for (other, theirs) in others.iter().filter(|(other, _)| live.contains(other)) {
            ensure!(
                marked.contains(other),
                "another server is using this database with other blobs; give both the same [blobs]"
            );
            let theirs: BTreeMap<String, String> =
                serde_json::from_str(theirs).context("cannot read a peer's pools")?;
            // While a change of configuration rolls out, one may have a pool that the other lacks.
            ensure!(
                service_ids.iter().all(|(pool, own)| theirs.get(pool).is_none_or(|theirs| theirs == own)),
                "another server is using this database with another sandbox service; give both the same [sandboxes.*]"
            );
        }
        for stopped in marked.iter().filter(|id| !live.contains(id)) {
            bucket.unmark_server(install, stopped).await?;
        }
        Ok(())
    }
}
