//! The Engine API, in the terms that this backend needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bollard::errors::Error as ApiError;
use bollard::models::{
    ContainerConfig, ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, ImageSummary,
};
use bollard::query_parameters::{
    CommitContainerOptions, CreateContainerOptions, ListContainersOptions, ListImagesOptions, RemoveContainerOptions,
    RemoveImageOptions,
};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::Settings;
use crate::{Error, Result};

/// On every container and checkpoint, with the sandbox's name. On a layer it is empty.
pub const LABEL: &str = "glovebox.sandbox";
pub const LAYERS: &str = "glovebox-layers";
pub const NO_NETWORK: &str = "none";
/// What a package manager needs, and what ending another user's processes does.
const KEPT_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
/// Waits on an input that never says anything, and reaps orphans meanwhile.
const FIRST_PROCESS: [&str; 3] = ["bash", "-c", "while read -r; do :; done"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(900);

pub type Filters = HashMap<String, Vec<String>>;

pub struct Engine {
    pub api: bollard::Docker,
    pub settings: Settings,
    pub image_id: String,
    activity: Mutex<HashMap<String, Arc<Activity>>>,
}

struct Activity {
    /// Each running command holds it for reading.
    commands: Arc<RwLock<()>>,
    /// The same for those that have secrets.
    secrets: Arc<RwLock<()>>,
    latest: Mutex<Instant>,
}

/// Keeps a container from being stopped as idle.
pub struct InUse {
    activity: Arc<Activity>,
    _reading: OwnedRwLockReadGuard<()>,
}

impl Drop for InUse {
    fn drop(&mut self) {
        *self.activity.latest.lock() = Instant::now();
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        match error {
            // It may be a proxy's, or be about an image or a network.
            error @ ApiError::DockerResponseServerError { status_code: 404, .. } => {
                Self::Unreachable(error.to_string())
            }
            ApiError::DockerResponseServerError { status_code: status, message } => Self::of_status(status, message),
            other => Self::Unreachable(other.to_string()),
        }
    }
}

/// `None` for an answer with one of these statuses.
pub fn tolerate<T>(statuses: &[u16], answer: Result<T, ApiError>) -> Result<Option<T>> {
    match answer {
        Err(ApiError::DockerResponseServerError { status_code, .. }) if statuses.contains(&status_code) => Ok(None),
        other => Ok(Some(other?)),
    }
}

pub fn labelled(sandbox: Option<&str>) -> Filters {
    [("label".to_owned(), vec![sandbox.map_or(LABEL.to_owned(), |name| format!("{LABEL}={name}"))])].into()
}

pub fn checkpoints_of(sandbox: &str) -> String {
    format!("glovebox-checkpoints/{sandbox}")
}

fn strings(items: &[&str]) -> Option<Vec<String>> {
    Some(items.iter().map(ToString::to_string).collect())
}

impl Engine {
    pub async fn connect(settings: Settings) -> Result<Self> {
        let api = match &settings.host {
            Some(host) => bollard::Docker::connect_with_host(host)?,
            None => bollard::Docker::connect_with_defaults()?,
        };
        let api = api.with_timeout(CONNECT_TIMEOUT).negotiate_version().await?.with_timeout(REQUEST_TIMEOUT);
        let image = tolerate(&[404], api.inspect_image(&settings.image).await)?.and_then(|image| image.id);
        let image_id = image.ok_or_else(|| {
            Error::invalid(format!("the engine has no image `{}`; build or pull it first", settings.image))
        })?;
        Ok(Self { api, settings, image_id, activity: Mutex::default() })
    }

    fn activity(&self, sandbox: &str) -> Arc<Activity> {
        let new = || {
            Arc::new(Activity { commands: Arc::default(), secrets: Arc::default(), latest: Mutex::new(Instant::now()) })
        };
        self.activity.lock().entry(sandbox.to_owned()).or_insert_with(new).clone()
    }

    pub fn secrets_in_use(&self, sandbox: &str) -> Arc<RwLock<()>> {
        self.activity(sandbox).secrets.clone()
    }

    pub fn forget(&self, sandbox: &str) {
        self.activity.lock().remove(sandbox);
    }

    pub async fn mark_in_use(&self, sandbox: &str) -> InUse {
        let activity = self.activity(sandbox);
        InUse { _reading: activity.commands.clone().read_owned().await, activity }
    }

    pub fn lock_if_idle(&self, sandbox: &str) -> Option<OwnedRwLockWriteGuard<()>> {
        let activity = self.activity(sandbox);
        let alone = activity.commands.clone().try_write_owned().ok()?;
        (activity.latest.lock().elapsed() >= self.settings.cold_after).then_some(alone)
    }

    /// Nothing of a command is in this configuration, where `docker inspect` and every commit would show it.
    pub async fn create(&self, container: &str, sandbox: &str, image: &str, network: Option<&str>) -> Result<()> {
        let Settings { memory, disk, processes, cpus, runtime, .. } = &self.settings;
        let host_config = HostConfig {
            // The image's volumes are in no commit, so a successor takes them over.
            volumes_from: (container != sandbox).then(|| vec![sandbox.to_owned()]),
            network_mode: Some(network.unwrap_or(NO_NETWORK).to_owned()),
            runtime: runtime.clone(),
            memory: (*memory).try_into().ok(),
            memory_swap: (*memory).try_into().ok(),
            pids_limit: Some((*processes).into()),
            nano_cpus: cpus.map(|cores| (cores * 1e9) as i64),
            storage_opt: disk.map(|bytes| [("size".to_owned(), bytes.to_string())].into()),
            cap_drop: strings(&["ALL"]),
            cap_add: strings(&KEPT_CAPABILITIES),
            security_opt: strings(&["no-new-privileges"]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..HostConfig::default()
        };
        let body = ContainerCreateBody {
            image: Some(image.to_owned()),
            entrypoint: strings(&FIRST_PROCESS),
            cmd: strings(&["bash"]),
            open_stdin: Some(true),
            user: Some("0:0".to_owned()),
            working_dir: Some("/".to_owned()),
            healthcheck: Some(HealthConfig { test: strings(&["NONE"]), ..HealthConfig::default() }),
            labels: Some([(LABEL.to_owned(), sandbox.to_owned())].into()),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        };
        let options = CreateContainerOptions { name: Some(container.to_owned()), ..Default::default() };
        let created = tolerate(&[404], self.api.create_container(Some(options), body).await)?;
        created.map(drop).ok_or_else(|| Error::invalid(format!("the engine no longer has the image {image}")))
    }

    /// Ends every process in it. Its files stay.
    pub async fn stop(&self, container: &str) -> Result<()> {
        tolerate(&[409], self.api.kill_container(container, None).await).map(drop)
    }

    pub async fn remove_container(&self, container: &str) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        match self.api.remove_container(container, Some(options)).await {
            Err(ApiError::DockerResponseServerError { status_code: 404, .. }) if self.lacks(container).await? => Ok(()),
            answer => tolerate(&[409], answer).map(drop),
        }
    }

    /// Whether the engine's own list has no container of that name or id.
    pub async fn lacks(&self, container: &str) -> Result<bool> {
        let options = ListContainersOptions { all: true, filters: Some(labelled(None)), ..Default::default() };
        let listed = self.api.list_containers(Some(options)).await?;
        let mut names = listed.iter().flat_map(|found| found.names.iter().flatten().chain(&found.id));
        Ok(names.all(|name| name.trim_start_matches('/') != container))
    }

    /// It does not pause the container, which would refuse new commands meanwhile.
    pub async fn commit(&self, container: &str, label: &str, repository: &str, tag: &str) -> Result<()> {
        let options = CommitContainerOptions {
            container: Some(container.to_owned()),
            repo: Some(repository.to_owned()),
            tag: Some(tag.to_owned()),
            pause: false,
            ..Default::default()
        };
        let config =
            ContainerConfig { labels: Some([(LABEL.to_owned(), label.to_owned())].into()), ..Default::default() };
        Ok(self.api.commit_container(options, config).await.map(drop)?)
    }

    pub async fn images(&self, filters: Filters) -> Result<Vec<ImageSummary>> {
        Ok(self.api.list_images(Some(ListImagesOptions { filters: Some(filters), ..Default::default() })).await?)
    }

    /// In descending order.
    pub async fn tags(&self, repository: &str) -> Result<Vec<String>> {
        let images = self.images([("reference".to_owned(), vec![repository.to_owned()])].into()).await?;
        let names = images.iter().flat_map(|image| &image.repo_tags);
        let mut tags: Vec<_> = names.filter_map(|name| name.strip_prefix(repository)?.strip_prefix(':')).collect();
        tags.sort_by(|a, b| b.cmp(a));
        Ok(tags.into_iter().map(str::to_owned).collect())
    }

    /// Without `force`, an image that a container uses stays.
    pub async fn remove_image(&self, image: &str, force: bool) -> Result<()> {
        let options = RemoveImageOptions { force, ..Default::default() };
        tolerate(&[404, 409], self.api.remove_image(image, Some(options), None).await).map(drop)
    }
}
