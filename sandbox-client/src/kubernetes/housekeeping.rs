//! The warm pods, and removing the pods that no sandbox needs. Every server does this, and none is in another's way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use serde_json::json;

use super::Pods;
use super::api::{label, name_of};
use super::settings::{SANDBOX_LABEL, WARM_LABEL};
use crate::Result;

pub const HAS_NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// Past its grace period, a pod that is still listed is on a node that does not answer.
const LONGEST_ENDING: Duration = Duration::from_secs(60);
/// A server that waits for a pod or a call must still find out how it ended.
const KEPT_FOR_ITS_REASON: Duration = Duration::from_secs(5);
/// Long enough for a check of the pod to fail, so that its cause is reported.
const LONGEST_VISIT: Duration = Duration::from_secs(15);
const MOST_AT_ONCE: usize = 16;

fn time_since(time: &Option<Time>) -> Duration {
    time.as_ref().and_then(|Time(time)| SystemTime::from(*time).elapsed().ok()).unwrap_or_default()
}

impl Pods {
    async fn warm_volumes(&self) -> Result<Vec<ObjectMeta>> {
        let mut volumes = self.namespace.volumes(&format!("{},{WARM_LABEL}", self.own_label())).await?;
        volumes.sort_by_key(|volume| volume.creation_timestamp.clone());
        Ok(volumes)
    }

    fn is_current(&self, warm: &ObjectMeta) -> bool {
        label(warm, WARM_LABEL) == Some(&self.settings_digest)
    }

    pub(super) async fn count_warm(&self) -> Result<usize> {
        Ok(self.warm_volumes().await?.iter().filter(|volume| self.is_current(volume)).count())
    }

    /// It has no pod yet.
    pub(super) async fn add_warm_volume(&self) -> Result<ObjectMeta> {
        let name = self.new_volume_name();
        let mut volume = self.settings.volume(&name, &name);
        volume["metadata"]["labels"][WARM_LABEL] = self.settings_digest.as_str().into();
        self.namespace.create_volume(&volume).await
    }

    /// Gives the oldest warm pod to the sandbox for good. Returns whether there was one.
    pub(super) async fn take_warm(&self, sandbox: &str) -> Result<bool> {
        for volume in self.warm_volumes().await?.iter().filter(|volume| self.is_current(volume)) {
            // A request that is sent again after a lost answer meets with its own change.
            if self.namespace.relabel_volume(volume, json!({ SANDBOX_LABEL: sandbox, WARM_LABEL: null })).await?
                || !self.volumes_of(sandbox).await?.is_empty()
            {
                *self.known(sandbox).host.lock() = self.known(name_of(volume)).host.lock().take();
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn remove_warm(&self, volume: &ObjectMeta) -> Result<()> {
        // Another server may just have given it to a sandbox.
        match self.namespace.delete_volume(name_of(volume), volume.resource_version.clone()).await? {
            true => self.remove_pod_of(name_of(volume)).await,
            false => Ok(()),
        }
    }

    pub(super) async fn keep_warm(self: &Arc<Self>) -> Result<()> {
        let _alone = self.warming.lock().await;
        let mut wanted = Vec::new();
        for volume in self.warm_volumes().await? {
            if self.is_current(&volume) && wanted.len() < self.settings.warm_pods {
                wanted.push(volume);
            // A younger one may be that of a server which is starting, or which has newer settings.
            } else if time_since(&volume.creation_timestamp) > self.settings.start_timeout {
                self.remove_warm(&volume).await?;
            }
        }
        while wanted.len() < self.settings.warm_pods {
            wanted.push(self.add_warm_volume().await?);
        }
        let visits = stream::iter(wanted).map(|volume| self.clone().visit(volume)).buffer_unordered(MOST_AT_ONCE);
        visits.collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Starts the pod, connects ahead of need, and keeps its host from going idle.
    async fn visit(self: Arc<Self>, volume: ObjectMeta) -> Result<()> {
        let known = self.known(name_of(&volume));
        if self.namespace.pod(&known.name).await?.is_none() {
            return self.namespace.create_pod(&self.settings.pod(&volume)).await;
        }
        match tokio::time::timeout(LONGEST_VISIT, self.running_host(&known)).await {
            Ok(Err(error)) if !matches!(error, crate::Error::Gone) => Err(error),
            _ => Ok(()),
        }
    }

    /// A host ends by itself once it is idle. A volume is made before its pod, so the pods are listed first.
    pub(super) async fn remove_needless_pods(&self) -> Result<()> {
        let namespace = &self.namespace;
        let own = self.own_label();
        let ids = |pods: Vec<ObjectMeta>| HashSet::<_>::from_iter(pods.into_iter().map(|pod| pod.uid));
        let pods = namespace.pods(&own, "").await?;
        let alive = ids(namespace.pods(&own, HAS_NOT_ENDED).await?);
        let pending = ids(namespace.pods(&own, "status.phase=Pending").await?);
        let volumes = namespace.volumes(&own).await?;
        let volumes: HashSet<_> = volumes.iter().map(name_of).collect();
        let earlier = std::mem::take(&mut *self.ended.lock());
        let ended = pods.iter().map(|pod| &pod.uid).filter(|id| !alive.contains(id));
        let ended: HashMap<_, _> =
            ended.map(|id| (id.clone(), earlier.get(id).copied().unwrap_or_else(Instant::now))).collect();
        self.ended.lock().clone_from(&ended);
        for pod in &pods {
            let age = time_since(&pod.creation_timestamp);
            // A node that the cluster adds for it can take longer than anyone waits.
            let is_stuck = pending.contains(&pod.uid) && age > 5 * self.settings.start_timeout;
            let has_ended = ended.get(&pod.uid).is_some_and(|at| at.elapsed() > KEPT_FOR_ITS_REASON);
            if time_since(&pod.deletion_timestamp) > LONGEST_ENDING {
                namespace.delete_pod(pod, Some(0)).await?;
            } else if pod.deletion_timestamp.is_none() && (is_stuck || has_ended || !volumes.contains(name_of(pod))) {
                namespace.delete_pod(pod, None).await?;
            }
        }
        Ok(())
    }
}
