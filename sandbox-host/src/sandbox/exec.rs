//! A running command, watched for the limits that the kernel enforces without a word or not at all.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::OptionFuture;
use glovebox_redact::{Redactor, TooLarge};
use sandbox_protocol::gate::{GatewayMessage, Verdict};
use sandbox_protocol::secrets::{Secrets, WireSecret};
use sandbox_protocol::{FileSearch, Limit, Notice};
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{EVICTION_WAIT, MountGuard};
use crate::command::{Namespaces, Pipes, Process, Program, Signaller, WaitingProcess};
use crate::error::{Context, Error, Result};
use crate::gateway::{GatedCommand, Network};
use crate::layers;

const MOST_COMMANDS: usize = 32;
const MOST_REFUSALS: usize = 8;
const POLL_EVERY: Duration = Duration::from_millis(100);
/// In a full sandbox a command may still write this much, so that it can clean up.
const DISK_GRACE: u64 = 1 << 20;

/// A running command, as others see it.
#[derive(Clone)]
pub struct RunningCommand {
    pub id: u32,
    pub command: String,
    pub workdir: String,
    pub created_at: SystemTime,
    pub signaller: Signaller,
    pub exit_code: watch::Receiver<Option<u8>>,
}

pub struct Exec {
    pub session: RunningCommand,
    pub pipes: Pipes,
    pub guard: CommandSecrets,
    pub traffic: mpsc::Receiver<GatewayMessage>,
    /// Finishes after the lease is released, so a checkpoint that follows finds the sandbox idle.
    pub outcome: JoinHandle<(u8, Vec<Notice>)>,
}

/// Takes a command's secrets. Dropping it revokes its stand-ins, and denies what is being held.
pub struct CommandSecrets {
    network: Weak<Network>,
    to_mask: Arc<OnceLock<Vec<WireSecret>>>,
    process_id: u32,
    gated: Option<Arc<GatedCommand>>,
    traffic: Option<mpsc::Sender<GatewayMessage>>,
    revoked: CancellationToken,
}

impl CommandSecrets {
    /// Only the first call counts.
    pub fn accept(&mut self, secrets: Secrets) -> Result<(), TooLarge> {
        let Some((traffic, network)) = self.traffic.take().zip(self.network.upgrade()) else { return Ok(()) };
        self.to_mask.get_or_init(|| secrets.to_mask);
        if secrets.has_gate {
            let gated =
                GatedCommand::new(self.process_id, secrets.sealed, secrets.databases, traffic, self.revoked.clone())?;
            network.add_command(self.gated.insert(Arc::new(gated)));
        }
        Ok(())
    }

    pub fn decide(&self, verdict: Verdict) {
        if let Some(gated) = &self.gated {
            gated.decide(verdict);
        }
    }
}

impl Drop for CommandSecrets {
    fn drop(&mut self) {
        self.revoked.cancel();
    }
}

impl MountGuard {
    async fn mask_files(&self, secrets: Option<Vec<WireSecret>>, since: SystemTime) -> FileSearch {
        let top = self.top.clone();
        let secrets = secrets.unwrap_or_default();
        // Most commands write nothing, and building a redactor takes milliseconds.
        if secrets.is_empty() || layers::is_empty(&top).unwrap_or(false) {
            return FileSearch::default();
        }
        let mask = move || {
            let secrets = Redactor::for_files(secrets.iter().map(|secret| &secret.0)).map_err(std::io::Error::other)?;
            layers::mask_files(&top, &secrets, since)
        };
        let searched = tokio::task::spawn_blocking(mask).await.unwrap_or_else(|error| Err(error.into()));
        searched.unwrap_or_else(FileSearch::failed)
    }

    /// Most commands write nothing, which needs no other thread to find out.
    async fn written_bytes(&self) -> std::io::Result<u64> {
        if layers::is_empty(&self.top).unwrap_or(false) { Ok(0) } else { self.top_bytes().await }
    }

    pub(super) fn start_process(&self) -> Result<WaitingProcess> {
        let place =
            Namespaces { mounts: self.root.namespace(), network: self.network.namespace(), cgroup: &self.cgroup };
        Ok(WaitingProcess::start(&self.sandbox.machine, place).context("start the command")?)
    }

    pub async fn exec(self, program: Program) -> Result<Exec> {
        let sandbox = self.sandbox.clone();
        if sandbox.leases.len() > MOST_COMMANDS {
            return Err(Error::Conflict(format!("a sandbox runs at most {MOST_COMMANDS} commands at once")));
        }
        let watchdog = Watchdog::start(&self).await?;
        let began = layers::file_clock_now();
        let command = program.argv.join(" ");
        let workdir = program.dir.clone().unwrap_or_default();
        let waiting = match sandbox.take_waiting_process() {
            Some(waiting) if waiting.is_alive() => waiting,
            dead => {
                // It stays in the sandbox's cgroup for a moment after its socket has closed.
                tokio::time::timeout(EVICTION_WAIT, OptionFuture::from(dead.map(WaitingProcess::end))).await.ok();
                self.start_process()?
            }
        };
        let (process, pipes) = waiting.run(&program).await.context("start the command")?;

        let (exited, exit_code) = watch::channel(None);
        let id = process.id;
        let signaller = process.signaller.clone();
        let session = RunningCommand { id, command, workdir, created_at: SystemTime::now(), signaller, exit_code };
        sandbox.activity().sessions.insert(id, session.clone());
        let to_mask = Arc::<OnceLock<_>>::default();
        let revoked = CancellationToken::new();
        let (sender, traffic) = GatedCommand::channel();
        let network = Arc::downgrade(&self.network);
        let guard = CommandSecrets {
            network,
            to_mask: to_mask.clone(),
            process_id: id,
            gated: None,
            traffic: Some(sender),
            revoked: revoked.clone(),
        };
        let outcome = tokio::spawn(async move {
            let (code, mut notices) = watchdog.watch(process, &self).await;
            revoked.cancel();
            if i32::from(code) == 128 + libc::SIGXFSZ {
                notices.push(Notice::LimitReached { limit: Limit::Disk, value: sandbox.machine.limits.disk.as_u64() });
                notices.dedup();
            }
            notices.extend(self.mask_files(to_mask.get().cloned(), began).await.into_notices());
            sandbox.activity().sessions.remove(&id);
            sandbox.activity().expects_a_step = true;
            drop(self);
            exited.send_replace(Some(code));
            (code, notices)
        });
        Ok(Exec { session, pipes, guard, traffic, outcome })
    }
}

/// The counters as they stood when the command began.
struct Watchdog {
    memory_kills: u64,
    refused_forks: u64,
    /// `None` if it was too deep to measure, which must not stop the command that removes the cause.
    top_bytes: Option<u64>,
    expired: usize,
    network: broadcast::Receiver<Notice>,
}

impl Watchdog {
    async fn start(lease: &MountGuard) -> Result<Self> {
        let limit = lease.sandbox.machine.limits.disk;
        let top_bytes = lease.written_bytes().await.ok();
        // Without this, many short commands could each overshoot a little, without end.
        if top_bytes.unwrap_or(0) + lease.sandbox.activity().frozen_bytes > limit.as_u64().saturating_mul(4) {
            return Err(Error::Conflict(format!("the sandbox is far over its disk limit of {limit}; undo a step")));
        }
        Ok(Self {
            memory_kills: lease.cgroup.memory_kills(),
            refused_forks: lease.cgroup.refused_forks(),
            top_bytes,
            expired: 0,
            network: lease.network.notices(),
        })
    }

    async fn watch(mut self, process: Process, lease: &MountGuard) -> (u8, Vec<Notice>) {
        let signaller = process.signaller.clone();
        let mut ended = std::pin::pin!(process.wait());
        let cause = tokio::select! {
            (code, notices) = &mut ended => return (code, [notices, self.final_notices(lease, None).await].concat()),
            notice = self.until_limit_exceeded(lease) => Some(notice),
            () = lease.eviction.begun.cancelled() => lease.eviction.cause.get().cloned(),
        };
        signaller.send(libc::SIGKILL);
        let (code, _) = ended.await;
        (code, self.final_notices(lease, cause).await)
    }

    async fn until_limit_exceeded(&mut self, lease: &MountGuard) -> Notice {
        let mut pause = POLL_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if let Some(notice) = self.limit_exceeded(lease).await {
                return notice;
            }
            // Measuring a large tree must not take much of a core.
            pause = POLL_EVERY.max(began.elapsed() * 10);
        }
    }

    async fn limit_exceeded(&mut self, lease: &MountGuard) -> Option<Notice> {
        let limits = &lease.sandbox.machine.limits;
        if lease.cgroup.refused_forks() > self.refused_forks {
            return Some(Notice::LimitReached { limit: Limit::Processes, value: limits.processes });
        }
        let before = self.top_bytes?;
        let top = match lease.written_bytes().await {
            Err(error) if error.kind() == std::io::ErrorKind::InvalidFilename => {
                return Some(Notice::LimitReached { limit: Limit::Depth, value: layers::DEEPEST as u64 });
            }
            other => other.unwrap_or(u64::MAX),
        };
        let expired = if top > before + DISK_GRACE { lease.fit_into_quota(top).await } else { Some(0) };
        self.expired += expired.unwrap_or(0);
        expired.is_none().then_some(Notice::LimitReached { limit: Limit::Disk, value: limits.disk.as_u64() })
    }

    async fn final_notices(&mut self, lease: &MountGuard, cause: Option<Notice>) -> Vec<Notice> {
        let mut notices = match cause {
            Some(cause) => vec![cause],
            None => Vec::from_iter(self.limit_exceeded(lease).await),
        };
        if lease.cgroup.memory_kills() > self.memory_kills {
            let value = lease.sandbox.machine.limits.memory.as_u64();
            notices.push(Notice::LimitReached { limit: Limit::Memory, value });
        }
        notices.extend((self.expired > 0).then_some(Notice::CheckpointsExpired { count: self.expired }));
        lease.network.until_handshakes_end().await;
        for _ in 0..=MOST_REFUSALS {
            notices.extend(self.network.try_recv().ok().filter(|notice| !notices.contains(notice)));
        }
        notices
    }
}
