//! One sandbox's life: `running` (leased) → `warm` (mounted) → `cold` (only files) → destroyed.

mod checkpoints;
mod exec;
mod next_step;
mod record;
mod root;
mod storage;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use sandbox_network::Policy;
use sandbox_protocol::wire::NetworkPolicy;
use sandbox_protocol::{Notice, Status};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::exec::{CommandSecrets, Exec, RunningCommand};
use self::next_step::PreparedProcess;
pub use self::record::{Checkpoint, Identity};
use self::root::Root;
use self::storage::Storage;
pub use self::storage::SyncPoint;
use crate::error::{Context, Error, Result};
use crate::gateway::{Dialer, Gateway, Network};
use crate::layers;
use crate::machine::Machine;
use crate::machine::cgroup::Group;
use crate::machine::purge::purge;

const EVICTION_WAIT: Duration = Duration::from_secs(10);

pub struct Sandbox {
    pub name: String,
    pub identity: Identity,
    pub rolled_back_at: Option<SystemTime>,
    machine: Arc<Machine>,
    dialer: Arc<Dialer>,
    /// `None` once destroyed.
    state: Arc<tokio::sync::Mutex<Option<State>>>,
    leases: TaskTracker,
    activity: Mutex<Activity>,
}

/// What can be read without waiting for a slow change of state.
#[derive(Default)]
struct Activity {
    /// `None` when cold.
    last_used: Option<Instant>,
    sessions: BTreeMap<u32, RunningCommand>,
    frozen_bytes: u64,
    /// A command or an undo has ended, and nothing is prepared for the next yet.
    expects_a_step: bool,
    waiting: Option<PreparedProcess>,
    /// A process that an undo has ended, and that may not have left the sandbox's cgroup yet.
    leaving: Option<JoinHandle<()>>,
}

struct State {
    storage: Storage,
    awake: Option<WarmResources>,
    /// Absent between a checkpoint and the next use, even when awake.
    root: Option<Arc<Root>>,
    eviction: Arc<Eviction>,
    /// The host may have died before it could mask the files that a command wrote.
    top_is_unmasked: bool,
}

struct WarmResources {
    network: Arc<Network>,
    gateway: Option<Gateway>,
    cgroup: Arc<Group>,
}

/// Tells the holders of leases to let go, and why.
#[derive(Default)]
struct Eviction {
    begun: CancellationToken,
    cause: OnceLock<Notice>,
}

/// Keeps the sandbox mounted while a command or a file call uses it.
pub struct MountGuard {
    root: Arc<Root>,
    network: Arc<Network>,
    cgroup: Arc<Group>,
    top: PathBuf,
    eviction: Arc<Eviction>,
    sandbox: Arc<Sandbox>,
    /// Last, so that it is released after the mount and the cgroup.
    _held: TaskTrackerToken,
}

impl MountGuard {
    /// Runs blocking file operations with the sandbox's root as their own.
    pub async fn inside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let lease = self.clone();
        tokio::task::spawn_blocking(move || lease.root.enter(work)).await?
    }

    pub fn evicted(&self) -> CancellationToken {
        self.eviction.begun.clone()
    }

    /// Makes the limit allow for a top of `bytes`, by expiring checkpoints only if that is needed and
    /// enough. Returns how many expired, or `None` if it does not fit.
    async fn fit_into_quota(&self, bytes: u64) -> Option<usize> {
        let allowed = self.sandbox.machine.limits.disk.as_u64().checked_sub(bytes)?;
        if self.sandbox.activity().frozen_bytes <= allowed {
            return Some(0);
        }
        let expiry = self
            .sandbox
            .with_state(move |_, state| Ok(state.storage.expire_to_fit(allowed).context("expire checkpoints")?));
        // An eviction holds the state until this lease is gone.
        self.eviction.begun.run_until_cancelled(expiry).await?.ok()?
    }

    /// How many more bytes the disk limit allows, once it has tried to allow `wanted`.
    pub async fn room(&self, wanted: u64) -> u64 {
        let top = self.top_bytes().await.unwrap_or(u64::MAX);
        self.fit_into_quota(top.saturating_add(wanted)).await;
        let used = top.saturating_add(self.sandbox.activity().frozen_bytes);
        self.sandbox.machine.limits.disk.as_u64().saturating_sub(used)
    }

    async fn top_bytes(&self) -> io::Result<u64> {
        let top = self.top.clone();
        Ok(tokio::task::spawn_blocking(|| layers::DiskUsage::of([top])).await??.bytes)
    }
}

impl Drop for MountGuard {
    fn drop(&mut self) {
        self.sandbox.activity().last_used = Some(Instant::now());
    }
}

impl Sandbox {
    pub fn create(
        machine: &Arc<Machine>,
        dialer: &Arc<Dialer>,
        name: &str,
        identity: Identity,
    ) -> io::Result<Arc<Self>> {
        let storage = Storage::create(machine.clone(), machine.paths.sandboxes().join(name), identity)?;
        Ok(Self::new(machine, dialer, name, storage))
    }

    pub fn load(machine: &Arc<Machine>, dialer: &Arc<Dialer>, name: &str) -> io::Result<Arc<Self>> {
        Ok(Self::new(machine, dialer, name, Storage::load(machine.clone(), machine.paths.sandboxes().join(name))?))
    }

    fn new(machine: &Arc<Machine>, dialer: &Arc<Dialer>, name: &str, storage: Storage) -> Arc<Self> {
        let leases = TaskTracker::new();
        // A closed tracker's `wait` returns whenever it is empty.
        leases.close();
        let top_is_unmasked = !storage.top_is_empty().unwrap_or(false);
        Arc::new(Self {
            name: name.to_owned(),
            identity: storage.record.identity.clone(),
            rolled_back_at: storage.record.rolled_back_at,
            machine: machine.clone(),
            dialer: dialer.clone(),
            state: Arc::new(
                Some(State { storage, awake: None, root: None, eviction: Arc::default(), top_is_unmasked }).into(),
            ),
            leases,
            activity: Mutex::default(),
        })
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    pub fn status(&self) -> Status {
        match self.activity().last_used {
            _ if !self.leases.is_empty() => Status::Running,
            Some(_) => Status::Warm,
            None => Status::Cold,
        }
    }

    pub fn idle_for(&self) -> Option<Duration> {
        self.activity().last_used.filter(|_| self.leases.is_empty()).map(|since| since.elapsed())
    }

    pub fn sessions(&self) -> Vec<RunningCommand> {
        self.activity().sessions.values().cloned().collect()
    }

    /// Runs `work` on a blocking thread, to its end even if the caller goes away.
    async fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &mut Option<State>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sandbox = self.clone();
        let mut state = self.state.clone().lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let outcome = work(&sandbox, &mut state);
            sandbox.activity().frozen_bytes = state.as_ref().map_or(0, |state| state.storage.counted_bytes());
            outcome
        });
        task.await.context("finish a task")?
    }

    async fn with_state<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.exclusively(|sandbox, state| work(sandbox, state.as_mut().ok_or(Error::NoSuchSprite)?)).await
    }

    /// Wakes the sandbox if need be.
    pub async fn keep_mounted(self: &Arc<Self>) -> Result<MountGuard> {
        self.with_state(|sandbox, state| {
            sandbox.machine.base.ensure_masked()?;
            sandbox.merge_for_expiry(state)?;
            sandbox.wake(state)
        })
        .await
    }

    /// For the start-up check alone, which runs nothing of a user's and so need not wait for masks.
    pub async fn lease_unmasked(self: &Arc<Self>) -> Result<MountGuard> {
        self.with_state(Self::wake).await
    }

    fn wake(self: &Arc<Self>, state: &mut State) -> Result<MountGuard> {
        let machine = &self.machine;
        let storage = &mut state.storage;
        storage.before_write().context("mark the sandbox as in use")?;
        self.activity().last_used = Some(Instant::now());
        let awake = match &mut state.awake {
            Some(awake) => awake,
            cold => cold.insert(WarmResources {
                network: Arc::new(Network::create(self.dialer.clone()).context("create a network namespace")?),
                cgroup: Arc::new(machine.cgroups.create(&self.name, &machine.limits).context("create a cgroup")?),
                gateway: None,
            }),
        };
        if awake.gateway.is_none() {
            let policy = Policy::parse(&storage.record.policy)?;
            awake.gateway = Some(awake.network.open_gateway(policy).context("open the gateway")?);
        }
        let root = match &mut state.root {
            Some(root) => root,
            unmounted => {
                let stack = storage.stack(Some(storage.record.top));
                let root = Root::mount(&stack, &storage.fresh_work_folder(), &machine.paths)?;
                unmounted.insert(Arc::new(root))
            }
        };
        Ok(MountGuard {
            root: root.clone(),
            network: awake.network.clone(),
            cgroup: awake.cgroup.clone(),
            top: storage.top_path(),
            eviction: state.eviction.clone(),
            sandbox: self.clone(),
            _held: self.leases.token(),
        })
    }

    /// Ends all commands and file calls.
    fn evict(&self, state: &mut State, cause: Option<Notice>) -> Result<()> {
        let eviction = std::mem::take(&mut state.eviction);
        if let Some(cause) = cause {
            eviction.cause.get_or_init(|| cause);
        }
        eviction.begun.cancel();
        let released = Handle::current().block_on(tokio::time::timeout(EVICTION_WAIT, self.leases.wait()));
        released.context("end the sandbox's commands")?;
        self.end_waiting_process()
    }

    /// There must be no lease.
    fn unmount(&self, state: &mut State) -> Result<()> {
        self.end_waiting_process()?;
        if state.root.take().is_some() {
            state.storage.remove_work_folders().context("clean up after a mount")?;
        }
        Ok(())
    }

    fn put_to_sleep(&self, state: &mut State, cause: Option<Notice>) -> Result<()> {
        self.evict(state, cause)?;
        self.unmount(state)?;
        state.awake = None;
        self.activity().last_used = None;
        Ok(())
    }

    pub async fn cool_if_idle_for(self: &Arc<Self>, long_enough: Duration) -> Result<()> {
        self.with_state(move |sandbox, state| match sandbox.idle_for() {
            Some(idle) if idle >= long_enough => sandbox.put_to_sleep(state, None),
            _ => Ok(()),
        })
        .await
    }

    pub async fn stop(self: &Arc<Self>) -> Result<()> {
        self.with_state(|sandbox, state| sandbox.put_to_sleep(state, Some(Notice::HostStopped))).await
    }

    /// Returns once the disk is free. With `keep_as`, the sandbox's changes move there as one layer.
    pub async fn destroy(self: &Arc<Self>, keep_as: Option<PathBuf>) -> Result<()> {
        self.exclusively(|sandbox, slot| {
            let state = slot.as_mut().ok_or(Error::NoSuchSprite)?;
            sandbox.put_to_sleep(state, Some(Notice::SandboxDestroyed))?;
            if let Some(target) = keep_as {
                publish(&mut state.storage, &target).context("publish the layer")?;
            }
            let discarded = sandbox.machine.paths.discard(&state.storage.home).context("remove the sandbox")?;
            *slot = None;
            Ok(purge(&discarded).context("delete the sandbox's files")?)
        })
        .await
    }

    pub async fn policy(self: &Arc<Self>) -> Result<NetworkPolicy> {
        self.with_state(|_, state| Ok(state.storage.record.policy.clone())).await
    }

    /// Cuts the connections made under the old policy.
    pub async fn set_policy(self: &Arc<Self>, rules: NetworkPolicy) -> Result<()> {
        let policy = Policy::parse(&rules)?;
        self.with_state(move |_, state| {
            if state.storage.record.policy == rules {
                return Ok(());
            }
            let saved = state.storage.commit(|_, draft| {
                draft.policy = rules;
                Ok(())
            });
            saved.context("save the policy")?;
            if let Some(awake) = &mut state.awake {
                let gateway = match awake.gateway.take() {
                    Some(old) => Handle::current().block_on(awake.network.change_policy(old, policy)),
                    None => awake.network.open_gateway(policy),
                };
                awake.gateway = Some(gateway.context("open the gateway")?);
            }
            Ok(())
        })
        .await
    }

    pub async fn sync_point(self: &Arc<Self>) -> Result<Option<(SyncPoint, bool)>> {
        self.with_state(|sandbox, state| Ok(state.storage.sync_point().map(|point| (point, sandbox.leases.is_empty()))))
            .await
    }

    pub async fn synced(self: &Arc<Self>, (point, was_idle): (SyncPoint, bool)) -> Result<()> {
        self.with_state(move |_, state| Ok(state.storage.synced(point, was_idle).context("record a sync")?)).await
    }
}

fn publish(storage: &mut Storage, target: &Path) -> io::Result<()> {
    let layer = storage.single_layer()?;
    // A shared layer is trusted by its name alone, so it must be whole before it has one.
    rustix::fs::syncfs(std::fs::File::open(&layer)?)?;
    std::fs::rename(layer, target)
}
