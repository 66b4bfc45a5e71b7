//! The backend on which Kubernetes schedules. A sandbox is a volume, and while it is in use, a pod that runs a sandbox
//! host on that volume. All that lasts is in the cluster, so any server can reach any sandbox.

mod api;
mod error;
mod host;
mod housekeeping;
mod isolation;
mod sandbox;
mod settings;
mod starting;
mod status;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use sandbox_network::Policy;
use sandbox_protocol::wire::extension;
use sandbox_protocol::{Network, Status};
use tokio::sync::watch;

use self::api::{Namespace, label, name_of};
pub use self::error::PodError;
use self::host::Host;
use self::housekeeping::HAS_NOT_ENDED;
use self::sandbox::PodSandbox;
pub use self::settings::Settings;
use self::settings::{POOL_LABEL, SANDBOX_LABEL, WARM_LABEL, pool_label};
use crate::sprites::Sprites;
use crate::{Backend, Capabilities, Error, Result, Sandbox, SandboxInfo, SandboxSpec};

/// A server serves nothing meanwhile.
const LONGEST_TRIAL: Duration = Duration::from_secs(45);

pub struct Kubernetes {
    pods: Arc<Pods>,
    capabilities: Capabilities,
}

struct Pods {
    settings: Settings,
    settings_digest: String,
    namespace: Namespace,
    /// By the sandbox's name.
    known: Mutex<HashMap<String, Arc<KnownSandbox>>>,
    /// Where a pod has been seen to have no way out.
    checked_nodes: Mutex<HashSet<String>>,
    /// By their ids, with when that was first seen.
    ended: Mutex<HashMap<Option<String>, Instant>>,
    /// Held while warm pods are counted and added.
    warming: tokio::sync::Mutex<()>,
}

/// What this server knows of a sandbox.
#[derive(Default)]
struct KnownSandbox {
    name: String,
    host: Mutex<Option<Arc<Host>>>,
    /// Until it is set, no connection is made for the sandbox.
    policy: watch::Sender<Option<Arc<Policy>>>,
    rolled_back_at: Mutex<Option<String>>,
}

impl KnownSandbox {
    async fn answering_host(&self) -> Option<Arc<Host>> {
        let host = self.host.lock().clone()?;
        if host.answers().await {
            return Some(host);
        }
        self.host.lock().take_if(|current| Arc::ptr_eq(current, &host));
        None
    }

    fn allow(&self, network: &Network) -> Result<()> {
        self.policy.send_replace(Some(Arc::new(Policy::parse(&network.into()).map_err(Error::invalid)?)));
        Ok(())
    }
}

impl Pods {
    fn known(&self, name: &str) -> Arc<KnownSandbox> {
        let new = || Arc::new(KnownSandbox { name: name.to_owned(), ..KnownSandbox::default() });
        self.known.lock().entry(name.to_owned()).or_insert_with(new).clone()
    }

    fn own_label(&self) -> String {
        format!("{POOL_LABEL}={}", pool_label(&self.settings.prefix))
    }

    /// There is one, or none. The name may be another install's, which is known by how it starts.
    async fn volumes_of(&self, sandbox: &str) -> Result<Vec<ObjectMeta>> {
        let mut volumes = self.namespace.volumes(&format!("{SANDBOX_LABEL}={sandbox}")).await?;
        volumes.retain(|volume| label(volume, POOL_LABEL).is_some_and(|pool| sandbox.starts_with(&format!("{pool}-"))));
        Ok(volumes)
    }

    fn new_volume_name(&self) -> String {
        format!("{}{:016x}", self.settings.prefix, rand::random::<u64>())
    }

    async fn remove_pod_of(&self, volume: &str) -> Result<()> {
        match self.namespace.pod(volume).await? {
            Some(pod) => self.namespace.delete_pod(&pod.metadata, None).await,
            None => Ok(()),
        }
    }
}

impl Kubernetes {
    /// It makes no request, so that a server can start while the API server is away.
    pub async fn new(settings: Settings) -> Result<Self> {
        let namespace = Namespace::open(&settings.namespace, settings.kubeconfig.as_deref()).await?;
        let (known, checked_nodes, ended, warming) = Default::default();
        // Pods share no disk on which a layer could lie.
        let capabilities = Capabilities { layers: false, ..Sprites::capabilities_with(&extension::ALL) };
        let pods =
            Pods { settings_digest: settings.digest(), settings, namespace, known, checked_nodes, ended, warming };
        Ok(Self { pods: Arc::new(pods), capabilities })
    }

    /// Starts a pod, and checks it as every pod is checked. It stays as a warm one if one is lacking.
    pub async fn try_a_pod(&self) -> Result<()> {
        let pods = &self.pods;
        pods.check_policies(None).await?;
        let name = name_of(&pods.add_warm_volume().await?).to_owned();
        let outcome =
            pods.start(&pods.known(&name), pods.settings.start_timeout.min(LONGEST_TRIAL), &mut None).await.map(drop);
        let may_start = matches!(outcome, Ok(()) | Err(Error::Pod(PodError::NotReady { .. })));
        if may_start && pods.count_warm().await? <= pods.settings.warm_pods {
            return outcome;
        }
        let remove = async {
            for volume in pods.volumes_of(&name).await? {
                pods.remove_warm(&volume).await?;
            }
            Ok(())
        };
        outcome.and(remove.await)
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn service_id(&self) -> &str {
        &self.pods.settings.namespace
    }

    fn location(&self) -> Option<&str> {
        Some(&self.pods.namespace.id)
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        let pods = &self.pods;
        let known = self.pods.known(&spec.name);
        known.allow(&spec.network)?;
        if pods.settings.warm_pods > 0 && !spec.can_wait && pods.take_warm(&spec.name).await? {
            let pods = pods.clone();
            // If this fails, so will the regular upkeep, which reports it.
            tokio::spawn(async move { pods.keep_warm().await.ok() });
        } else {
            pods.namespace.create_volume(&pods.settings.volume(&pods.new_volume_name(), &spec.name)).await?;
        }
        pods.host(&known).await?.sprites.create(spec).await?;
        Ok(self.open(&spec.name))
    }

    fn open(&self, name: &str) -> Arc<dyn Sandbox> {
        Arc::new(PodSandbox { pods: self.pods.clone(), known: self.pods.known(name), failure: Default::default() })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>> {
        let Pods { settings, namespace, known, .. } = &*self.pods;
        let is_own = prefix.starts_with(&settings.prefix);
        let pool = if is_own { self.pods.own_label() } else { format!("{POOL_LABEL}={}", pool_label(prefix)) };
        // Only what was unused before the list was made can be known to be gone.
        let is_unused = |known: &Arc<KnownSandbox>| Arc::strong_count(known) == 1;
        let unused = Vec::from_iter(known.lock().values().filter(|own| is_unused(own)).map(|own| own.name.clone()));
        let (volumes, pods) = tokio::try_join!(namespace.volumes(&pool), namespace.pods(&pool, HAS_NOT_ENDED))?;
        let with_pod: HashSet<_> = pods.iter().filter(|pod| pod.deletion_timestamp.is_none()).map(name_of).collect();
        let by_name: HashMap<_, _> = volumes.iter().filter_map(|own| Some((label(own, SANDBOX_LABEL)?, own))).collect();

        let mut known = known.lock();
        for name in unused.iter().filter(|_| is_own) {
            match (known.get(name).filter(|own| is_unused(own)), by_name.get(name.as_str())) {
                (Some(_), None) => drop(known.remove(name)),
                (Some(own), Some(volume)) if !with_pod.contains(name_of(volume)) => *own.host.lock() = None,
                _ => {}
            }
        }
        // Another install's warm pods are listed, so that they can be destroyed with its sandboxes.
        let is_wanted =
            |name: &str, volume| name.starts_with(prefix) && !(is_own && label(volume, WARM_LABEL).is_some());
        let describe = |(name, volume): (&str, _)| SandboxInfo {
            name: name.to_owned(),
            status: if with_pod.contains(name_of(volume)) { Status::Warm } else { Status::Cold },
            rolled_back_at: known.get(name).and_then(|own| own.rolled_back_at.lock().clone()),
        };
        Ok(by_name.into_iter().filter(|(name, volume)| is_wanted(name, *volume)).map(describe).collect())
    }

    async fn destroy(&self, name: &str) -> Result<()> {
        for volume in self.pods.volumes_of(name).await? {
            self.pods.namespace.delete_volume(name_of(&volume), None).await?;
            self.pods.remove_pod_of(name_of(&volume)).await?;
        }
        *self.pods.known(name).host.lock() = None;
        Ok(())
    }

    async fn maintain(&self, _prefix: &str) -> Result<()> {
        let pods = &self.pods;
        pods.remove_needless_pods().await?;
        if let Err(error) = pods.check_policies(None).await {
            if matches!(error, PodError::Unsafe(_)) {
                // Each call must then connect again, which is refused with the reason.
                pods.known.lock().values().for_each(|known| *known.host.lock() = None);
            }
            return Err(error.into());
        }
        pods.keep_warm().await
    }
}
