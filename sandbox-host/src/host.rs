//! All of this machine's sandboxes and shared layers, and the timers over them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use sandbox_protocol::Status;
use sandbox_protocol::authorities::Authorities;
use tokio::io::AsyncReadExt;

use crate::command::{self, Program};
use crate::error::{Context, Error, Result, StartError, SystemError};
use crate::gateway::Dialer;
use crate::machine::purge::purge;
use crate::machine::{Machine, cannot_isolate};
use crate::options::Options;
use crate::sandbox::{Identity, Sandbox};

/// Not a valid name, so no caller's sandbox can have it.
const PROBE: &str = "_probe";
const SYNC_EVERY: Duration = Duration::from_secs(15);

pub struct Host {
    pub id: String,
    machine: Arc<Machine>,
    pub dialer: Arc<Dialer>,
    sandboxes: Mutex<BTreeMap<String, Arc<Sandbox>>>,
    /// Held while a sandbox is created or a shared layer removed.
    admission: Arc<tokio::sync::Mutex<()>>,
    max_sandboxes: usize,
    pub cold_after: Duration,
    pub is_in_pod: bool,
}

/// A name that is safe as a folder's name and in mount options.
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        match (1..=63).contains(&name.len()) && name.chars().all(allowed) {
            true => Ok(Self(name)),
            false => Err(Error::Invalid("a name has 1 to 63 characters out of a-z, 0-9 and -".into())),
        }
    }
}

fn identity(labels: Vec<String>, shared_layer: Option<String>) -> Identity {
    let id = format!("sprite-{:032x}", rand::random::<u128>());
    Identity { id, created_at: SystemTime::now(), labels, shared_layer }
}

fn lasting_id(file: &Path) -> io::Result<String> {
    if !fs::metadata(file).is_ok_and(|stored| stored.len() > 0) {
        fs::write(file, format!("{:032x}", rand::random::<u128>()))?;
    }
    fs::read_to_string(file)
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

impl Host {
    pub async fn open(machine: Arc<Machine>, options: &Options) -> Result<Arc<Self>, StartError> {
        let paths = &machine.paths;
        purge(&paths.sandboxes().join(PROBE)).context("remove an old probe")?;
        let is_in_pod = options.pod_token_digest.is_some();
        let dialer = Dialer::new(options.ca_file.as_deref(), is_in_pod).context("set up TLS for the gateway")?;
        let dialer = Arc::new(dialer);
        let authorities = Authorities::load(options.ca_file.as_deref(), Some(dialer.tls.authority_der()));
        let for_java = authorities.for_java().context("list the authorities for Java")?;
        for (file, content) in [(paths.authorities(), authorities.pem().into_bytes()), (paths.trust_store(), for_java)]
        {
            let written = fs::write(&file, content);
            written
                .and(fs::set_permissions(file, PermissionsExt::from_mode(0o644)))
                .context("write the authorities")?;
        }
        probe(&machine, &dialer).await.map_err(|error| cannot_isolate(&error, machine.privilege))?;
        for warning in machine.warnings() {
            tracing::warn!("{warning}");
        }

        let mut sandboxes = BTreeMap::new();
        for name in names_in(&paths.sandboxes()).context("list the sandboxes")? {
            match Sandbox::load(&machine, &dialer, &name) {
                Ok(sandbox) => drop(sandboxes.insert(name, sandbox)),
                // It never came to have a record that can be trusted.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    paths.discard(&paths.sandboxes().join(name)).context("remove a half-made sandbox")?;
                }
                Err(error) => Err(error).context(format!("load {}", paths.sandboxes().join(name).display()))?,
            }
        }

        let background = machine.clone();
        let trash = names_in(&paths.trash()).context("list the trash")?;
        tokio::task::spawn_blocking(move || {
            let emptied = trash.iter().try_for_each(|name| purge(&background.paths.trash().join(name)));
            if let Err(error) = emptied.context("empty the trash").and(background.base.ensure_masked()) {
                tracing::error!("{error}");
            }
        });
        let max_sandboxes = options.max_sandboxes;
        let cold_after = options.cold_after;
        Ok(Arc::new(Self {
            id: lasting_id(&paths.root.join("id")).context("store the host's id")?,
            machine,
            dialer,
            sandboxes: sandboxes.into(),
            admission: Arc::default(),
            max_sandboxes,
            cold_after,
            is_in_pod,
        }))
    }

    fn table(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Sandbox>>> {
        self.sandboxes.lock()
    }

    pub fn get(&self, name: &str) -> Result<Arc<Sandbox>> {
        self.table().get(name).cloned().ok_or(Error::NoSuchSprite)
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Arc<Sandbox>> {
        self.table().values().cloned().collect()
    }

    async fn admitting<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let host = self.clone();
        let admission = self.admission.clone().lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _admission = admission;
            work(&host)
        });
        task.await.context("finish a task")?
    }

    pub async fn create(
        self: &Arc<Self>,
        Name(name): Name,
        labels: Vec<String>,
        layer: Option<Name>,
    ) -> Result<Arc<Sandbox>> {
        self.admitting(move |host| {
            if host.get(&name).is_ok() {
                return Err(Error::Conflict(format!("a sprite named {name} exists")));
            }
            if host.table().values().filter(|other| other.status() == Status::Running).count() >= host.max_sandboxes {
                return Err(Error::TooManySandboxes(host.max_sandboxes));
            }
            if layer.as_ref().is_some_and(|layer| !host.layer_path(layer).exists()) {
                return Err(Error::Invalid("there is no such layer".into()));
            }
            if host.is_in_pod {
                // The file outlasts the sandbox and the pod.
                File::create_new(host.machine.paths.root.join("used")).map_err(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists => Error::Conflict("a pod never serves a second sandbox".into()),
                    _ => SystemError { action: "mark the pod as used".into(), cause: error }.into(),
                })?;
            }
            let identity = identity(labels, layer.map(|Name(layer)| layer));
            let sandbox =
                Sandbox::create(&host.machine, &host.dialer, &name, identity).context("create the sandbox")?;
            host.table().insert(name, sandbox.clone());
            Ok(sandbox)
        })
        .await
    }

    /// With `keep_as`, the sandbox's files become that shared layer, unless it exists already.
    pub async fn destroy(self: &Arc<Self>, sandbox: Arc<Sandbox>, keep_as: Option<Name>) -> Result<()> {
        let target = keep_as.map(|layer| self.layer_path(&layer)).filter(|path| !path.exists());
        let host = self.clone();
        let task = tokio::spawn(async move {
            let outcome = sandbox.destroy(target).await;
            if !host.machine.paths.sandboxes().join(&sandbox.name).exists() {
                host.table().retain(|_, listed| !Arc::ptr_eq(listed, &sandbox));
            }
            outcome
        });
        task.await.context("finish a task")?
    }

    fn layer_path(&self, Name(layer): &Name) -> PathBuf {
        self.machine.paths.shared_layers().join(layer)
    }

    pub fn layers(&self) -> Result<Vec<String>> {
        Ok(names_in(&self.machine.paths.shared_layers()).context("list the layers")?)
    }

    pub async fn remove_layer(self: &Arc<Self>, layer: Name) -> Result<()> {
        let discarded = self.admitting(move |host| {
            if host.all().iter().any(|sandbox| sandbox.identity.shared_layer.as_ref() == Some(&layer.0)) {
                return Err(Error::Conflict("a sprite stands on this layer".into()));
            }
            match host.machine.paths.discard(&host.layer_path(&layer)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::NoSuchLayer),
                other => Ok(other.context("remove the layer")?),
            }
        });
        let discarded = discarded.await?;
        let purged = tokio::task::spawn_blocking(move || purge(&discarded)).await.context("finish a task")?;
        Ok(purged.context("delete the layer's files")?)
    }

    /// Cools idle sandboxes and syncs the disk, for as long as it is polled.
    pub async fn maintain(&self) {
        let cool = async {
            loop {
                tokio::time::sleep((self.cold_after / 4).clamp(Duration::from_millis(100), SYNC_EVERY)).await;
                for sandbox in self.all().iter().filter(|sandbox| sandbox.idle_for() >= Some(self.cold_after)) {
                    report(sandbox.cool_if_idle_for(self.cold_after).await);
                }
                for sandbox in self.all() {
                    report(sandbox.stop_waiting_if_idle().await);
                }
                if self.all().iter().all(|sandbox| sandbox.status() == Status::Cold) {
                    command::launcher::end_launcher();
                }
            }
        };
        let sync = async {
            loop {
                tokio::time::sleep(SYNC_EVERY).await;
                report(self.sync().await);
            }
        };
        tokio::join!(cool, sync);
    }

    async fn sync(&self) -> Result<()> {
        let mut unsynced = Vec::new();
        for sandbox in self.all() {
            if let Ok(Some(point)) = sandbox.sync_point().await {
                unsynced.push((sandbox, point));
            }
        }
        if !unsynced.is_empty() {
            let disk = File::open(&self.machine.paths.root).context("open the data folder")?;
            let synced = tokio::task::spawn_blocking(|| rustix::fs::syncfs(disk)).await.context("finish a task")?;
            synced.context("sync the disk")?;
        }
        for (sandbox, point) in unsynced {
            report(sandbox.synced(point).await);
        }
        Ok(())
    }

    pub async fn shut_down(&self) {
        for sandbox in self.all() {
            report(sandbox.stop().await);
        }
        self.machine.cgroups.remove();
        report(self.sync().await);
    }
}

fn report(outcome: Result<()>) {
    match outcome {
        Ok(()) | Err(Error::NoSuchSprite) => {}
        Err(error) => tracing::error!("{error}"),
    }
}

/// Runs a real command in a real sandbox, so that a machine that cannot is known at start.
async fn probe(machine: &Arc<Machine>, dialer: &Arc<Dialer>) -> Result<()> {
    let sandbox = Sandbox::create(machine, dialer, PROBE, identity(Vec::new(), None)).context("create a sandbox")?;
    let argv = ["bash", "-c", "exit 0"].map(str::to_owned).into();
    let outcome = async {
        let program = Program { path: "/bin/bash".into(), argv, env: Vec::new(), dir: None };
        let mut exec = sandbox.lease_unmasked().await?.exec(program).await?;
        let mut complaint = String::new();
        exec.pipes.stderr.read_to_string(&mut complaint).await.context("read a command's output")?;
        match exec.outcome.await.context("wait for a command")? {
            (0, _) => Ok(()),
            (code, _) => Err(Error::Invalid(format!("bash exited with {code} in a sandbox: {}", complaint.trim()))),
        }
    };
    outcome.await.and(sandbox.destroy(None).await)
}
