//! From a `[sandboxes.*]` table to the Kubernetes backend.

use std::time::Duration;

use anyhow::Context;
use bytesize::GIB;
use sandbox_client::Error;
use sandbox_client::kubernetes::{Kubernetes, Settings};
use secrecy::SecretString;

use crate::config::{Config, Pool};

/// Fails if the cluster is unsafe, or can never run the pods. What may pass, such as an outage, is only logged.
pub async fn connect(pool: &Pool, config: &Config, prefix: &str, key: &SecretString) -> anyhow::Result<Kubernetes> {
    let pool = pool.clone();
    let settings = Settings {
        kubeconfig: pool.kubeconfig,
        namespace: pool.namespace.context("`namespace` is missing")?,
        prefix: prefix.to_owned(),
        key: key.clone(),
        dialer: config.outbound.dialer().into(),
        authorities: config.outbound.authorities_alone()?,
        image: pool.image.context("`image` is missing")?,
        image_pull_secrets: pool.image_pull_secrets.unwrap_or_default(),
        runtime_class: pool.runtime_class,
        storage_class: pool.storage_class,
        annotations: pool.pod_annotations.unwrap_or_default(),
        node_selector: pool.node_selector.unwrap_or_default(),
        tolerations: serde_json::to_value(pool.tolerations)?,
        requests: pool.requests.unwrap_or_default(),
        memory: pool.memory.map_or(2 * GIB, |size| size.as_u64()),
        disk: pool.disk.map_or(10 * GIB, |size| size.as_u64()),
        processes: pool.processes.unwrap_or(512),
        cpus: pool.cpus,
        checkpoints: pool.checkpoints.unwrap_or(2000) as usize,
        cold_after: pool.cold_after.unwrap_or(Duration::from_mins(5)),
        start_timeout: pool.start_timeout.unwrap_or(Duration::from_mins(3)),
        warm_pods: pool.warm_pods.unwrap_or(0).into(),
    };
    let backend =
        Kubernetes::new(settings).await.context("cannot find the cluster; run in a pod, or set `kubeconfig`")?;
    tracing::info!("starting a pod, to check that the cluster keeps sandboxes behind the gate");
    match backend.try_a_pod().await {
        Err(Error::Pod(error)) if error.is_lasting() => return Err(error.into()),
        Err(error) => tracing::warn!("no sandbox can start just now: {error}"),
        Ok(()) => {}
    }
    Ok(backend)
}
