//! The calls to the API server, within one namespace. The chart's Role allows just these.

use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, ListParams, LogParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::PodError;
use super::settings::sha256;
use crate::error::deepest_cause;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_SIZE: u32 = 500;
const MOST_PAGES: usize = 1000;
const START_OF_LOG: i64 = 64 << 10;

pub struct Namespace {
    /// With its cluster, which is known by its certificate authority or else by its address.
    pub id: String,
    pods: Api<Pod>,
    volumes: Api<PersistentVolumeClaim>,
    policies: Api<NetworkPolicy>,
}

async fn call<T>(action: &'static str, request: impl Future<Output = kube::Result<T>>) -> Result<T, PodError> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(answer))) if answer.code < 500 => {
            Err(PodError::Refused { action, status: answer.code, message: answer.message })
        }
        Ok(Err(error)) => Err(PodError::ApiAway(deepest_cause(&error))),
        Err(_) => Err(PodError::ApiAway(format!("it gave no answer in {} s", TIMEOUT.as_secs()))),
    }
}

/// `None` if the object is gone, or another server has made or changed it first.
fn unless_outdated<T>(outcome: Result<T, PodError>, statuses: &[u16]) -> Result<Option<T>> {
    match outcome {
        Err(PodError::Refused { status, .. }) if statuses.contains(&status) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn typed<T: DeserializeOwned>(manifest: &Value) -> Result<T> {
    serde_json::from_str(&manifest.to_string()).map_err(Error::invalid)
}

/// Only their metadata, which is a fraction of their size.
async fn list<K: Clone + DeserializeOwned + std::fmt::Debug>(
    api: &Api<K>,
    filter: ListParams,
) -> Result<Vec<ObjectMeta>> {
    let mut found = Vec::new();
    let mut filter = filter.limit(PAGE_SIZE);
    for _ in 0..MOST_PAGES {
        let page = call("list the sandboxes", api.list_metadata(&filter)).await?;
        found.extend(page.items.into_iter().map(|item| item.metadata));
        filter.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if filter.continue_token.is_none() {
            return Ok(found);
        }
    }
    Err(Error::Protocol("a list never ends".into()))
}

pub fn name_of(object: &ObjectMeta) -> &str {
    object.name.as_deref().unwrap_or_default()
}

pub fn label<'a>(object: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(name).map(String::as_str)
}

impl Namespace {
    /// It makes no request.
    pub async fn open(name: &str, kubeconfig: Option<&Path>) -> Result<Self> {
        let config = match kubeconfig.map(Kubeconfig::read_from).transpose().map_err(Error::invalid)? {
            Some(file) => Config::from_custom_kubeconfig(file, &Default::default()).await.map_err(Error::invalid)?,
            None => Config::infer().await.map_err(Error::invalid)?,
        };
        let authority = config.root_cert.iter().flatten().next().cloned();
        let cluster = sha256(authority.unwrap_or_else(|| config.cluster_url.to_string().into()));
        let client = Client::try_from(config).map_err(Error::invalid)?;
        Ok(Self {
            id: format!("{cluster}/{name}"),
            pods: Api::namespaced(client.clone(), name),
            volumes: Api::namespaced(client.clone(), name),
            policies: Api::namespaced(client, name),
        })
    }

    /// Leaves out those that are being deleted.
    pub async fn volumes(&self, labels: &str) -> Result<Vec<ObjectMeta>> {
        let mut volumes = list(&self.volumes, ListParams::default().labels(labels)).await?;
        volumes.retain(|volume| volume.deletion_timestamp.is_none());
        Ok(volumes)
    }

    pub async fn create_volume(&self, manifest: &Value) -> Result<ObjectMeta> {
        let volume = typed(manifest)?;
        Ok(call("create the sandbox's volume", self.volumes.create(&PostParams::default(), &volume)).await?.metadata)
    }

    /// Returns whether the volume was still as it had been listed. So of two servers, only one succeeds.
    pub async fn relabel_volume(&self, volume: &ObjectMeta, labels: Value) -> Result<bool> {
        let patch =
            Patch::Merge(json!({ "metadata": { "resourceVersion": volume.resource_version, "labels": labels } }));
        let outcome =
            call("take a warm pod", self.volumes.patch(name_of(volume), &PatchParams::default(), &patch)).await;
        Ok(unless_outdated(outcome, &[404, 409])?.is_some())
    }

    /// With a `version`, only if it still has that. Returns whether it was deleted.
    pub async fn delete_volume(&self, name: &str, version: Option<String>) -> Result<bool> {
        let how = DeleteParams::default().preconditions(Preconditions { resource_version: version, uid: None });
        let outcome = call("delete the sandbox's volume", self.volumes.delete(name, &how)).await;
        Ok(unless_outdated(outcome, &[404, 409])?.is_some())
    }

    pub async fn pods(&self, labels: &str, fields: &str) -> Result<Vec<ObjectMeta>> {
        list(&self.pods, ListParams::default().labels(labels).fields(fields)).await
    }

    pub async fn pod(&self, name: &str) -> Result<Option<Pod>> {
        Ok(call("read the sandbox's pod", self.pods.get_opt(name)).await?)
    }

    pub async fn create_pod(&self, manifest: &Value) -> Result<()> {
        let pod = typed(manifest)?;
        let outcome = call("create the sandbox's pod", self.pods.create(&PostParams::default(), &pod)).await;
        unless_outdated(outcome, &[409]).map(drop)
    }

    /// It spares a later pod of the same name. With no grace at all, it does not wait for the pod's node.
    pub async fn delete_pod(&self, pod: &ObjectMeta, grace_seconds: Option<u32>) -> Result<()> {
        let how = DeleteParams { grace_period_seconds: grace_seconds, ..DeleteParams::default() };
        let how = how.preconditions(Preconditions { resource_version: None, uid: pod.uid.clone() });
        unless_outdated(call("delete the sandbox's pod", self.pods.delete(name_of(pod), &how)).await, &[404, 409])
            .map(drop)
    }

    pub async fn start_of_log(&self, pod: &str) -> Result<String> {
        let part = LogParams { limit_bytes: Some(START_OF_LOG), ..LogParams::default() };
        Ok(call("give the pod's log", self.pods.logs(pod, &part)).await?)
    }

    pub async fn network_policies(&self) -> Result<Vec<NetworkPolicy>, PodError> {
        Ok(call("list them", self.policies.list(&ListParams::default())).await?.items)
    }
}
