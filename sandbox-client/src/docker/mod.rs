//! The backend for a Docker engine: a container for each sandbox, and an image for each checkpoint and layer.

mod container;
mod engine;
mod exec;
mod file_index;
mod files;
mod mask_files;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::ContainerSummaryStateEnum;
use bollard::query_parameters::ListContainersOptions;
use futures_util::{StreamExt, TryStreamExt, stream};
use sandbox_protocol::Status;
use tokio_util::sync::CancellationToken;

use self::container::Container;
use self::engine::{Engine, LABEL, LAYERS, checkpoints_of, labelled, tolerate};
use crate::{Backend, Capabilities, Command, Error, NetworkAccess, Result, Sandbox, SandboxInfo, SandboxSpec};

pub struct Settings {
    /// Such as `unix:///var/run/docker.sock`. Without it, `DOCKER_HOST` or the usual socket.
    pub host: Option<String>,
    pub image: String,
    pub runtime: Option<String>,
    /// In bytes.
    pub memory: u64,
    pub disk: Option<u64>,
    pub processes: u32,
    pub cpus: Option<f64>,
    pub checkpoints: usize,
    pub cold_after: Duration,
}

pub struct Docker {
    engine: Arc<Engine>,
    capabilities: Capabilities,
}

impl Docker {
    /// Tries a sandbox named `probe`, so that an image or a runtime that cannot work is refused now.
    pub async fn connect(settings: Settings, probe: &str) -> Result<Self> {
        let engine = Arc::new(Engine::connect(settings).await?);
        let capabilities = Capabilities {
            isolated: true,
            reach: NetworkAccess::Named,
            programs: true,
            durable: true,
            checkpoints: true,
            layers: true,
            masks_files: true,
            base: engine.image_id.clone(),
            ..Capabilities::default()
        };
        let docker = Self { engine, capabilities };
        let outcome = docker.probe(probe).await;
        outcome.and(docker.destroy(probe).await).map(|()| docker)
    }

    async fn probe(&self, name: &str) -> Result<()> {
        let sandbox = self.create(&SandboxSpec { name: name.to_owned(), ..SandboxSpec::default() }).await?;
        let never = CancellationToken::new();
        sandbox.run(Command::new("[ -e /probe-in ]"), &mut |_| {}, &never).await?;
        sandbox.write("/probe-in", 2, stream::iter([Ok("x\n".into())]).boxed()).await?;
        sandbox.run(Command::new("read -r x </probe-in; echo $x >/probe-out"), &mut |_| {}, &never).await?;
        let echoed = async { sandbox.read("/probe-out").await.ok()?.map_ok(Vec::from).try_concat().await.ok() };
        (echoed.await.as_deref() == Some(b"x\n")).then_some(()).ok_or_else(|| {
            Error::failed(
                "the runtime keeps a container's files from the engine, so neither file calls nor undo would work. \
                 Give gVisor the `runtimeArgs` --overlay2=none and --file-access=shared",
            )
        })
    }

    fn container(&self, name: &str) -> Container {
        Container { name: name.to_owned(), engine: self.engine.clone() }
    }

    async fn containers(&self, filters: HashMap<String, Vec<String>>) -> Result<Vec<(String, String, Status)>> {
        let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        let found = self.engine.api.list_containers(Some(options)).await?.into_iter().filter_map(|container| {
            let status =
                if container.state == Some(ContainerSummaryStateEnum::RUNNING) { Status::Warm } else { Status::Cold };
            Some((container.id?, container.labels?.remove(LABEL)?, status))
        });
        Ok(found.collect())
    }
}

#[async_trait]
impl Backend for Docker {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        let container = self.container(&spec.name);
        container.set_network(&spec.network).await?;
        let image =
            spec.layer.as_ref().map_or_else(|| self.engine.image_id.clone(), |layer| format!("{LAYERS}:{layer}"));
        self.engine.create(&spec.name, &spec.name, &image, spec.named_network.as_deref()).await?;
        Ok(Arc::new(container))
    }

    fn open(&self, name: &str) -> Arc<dyn Sandbox> {
        Arc::new(self.container(name))
    }

    /// A sandbox of which only checkpoints are left is listed too, so that those get reaped.
    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>> {
        let images = self.engine.images(labelled(None)).await?;
        let mut found: BTreeMap<_, _> =
            images.into_iter().filter_map(|mut image| Some((image.labels.remove(LABEL)?, Status::Cold))).collect();
        found.extend(self.containers(labelled(None)).await?.into_iter().map(|(_, name, status)| (name, status)));
        found.retain(|name, _| !name.is_empty() && name.starts_with(prefix));
        Ok(found.into_iter().map(|(name, status)| SandboxInfo { name, status, rolled_back_at: None }).collect())
    }

    async fn destroy(&self, name: &str) -> Result<()> {
        for (id, ..) in self.containers(labelled(Some(name))).await? {
            self.engine.remove_container(&id).await?;
        }
        for tag in self.engine.tags(&checkpoints_of(name)).await? {
            self.engine.remove_image(&format!("{}:{tag}", checkpoints_of(name)), true).await?;
        }
        for untagged in self.engine.images(labelled(Some(name))).await? {
            self.engine.remove_image(&untagged.id, true).await?;
        }
        self.engine.forget(name);
        Ok(())
    }

    async fn publish_layer(&self, sandbox: &str, layer: &str) -> Result<()> {
        self.engine.commit(sandbox, "", LAYERS, layer).await?;
        self.destroy(sandbox).await
    }

    async fn layers(&self) -> Result<Vec<String>> {
        self.engine.tags(LAYERS).await
    }

    async fn remove_layer_if_unused(&self, layer: &str) -> Result<()> {
        self.engine.remove_image(&format!("{LAYERS}:{layer}"), false).await
    }

    async fn maintain(&self, prefix: &str) -> Result<()> {
        for (id, name, status) in self.containers(labelled(None)).await? {
            if status == Status::Warm
                && name.starts_with(prefix)
                && let Some(_alone) = self.engine.lock_if_idle(&name)
            {
                self.engine.stop(&id).await?;
            }
        }
        Ok(())
    }

    async fn check_named_network(&self, name: &str) -> Result<()> {
        let network = tolerate(&[404], self.engine.api.inspect_network(name, None).await)?;
        match network.filter(|network| network.name.as_deref() == Some(name)).map(|network| network.driver) {
            None => {
                Err(Error::invalid(format!("the engine has no network `{name}`; make it with `docker network create`")))
            }
            Some(driver) if matches!(driver.as_deref(), Some("host" | "null")) => Err(Error::invalid(format!(
                "`{name}` is not a network of its own; make one with `docker network create`"
            ))),
            Some(_) => Ok(()),
        }
    }
}
