//! A running command, watched for the limits that the kernel enforces without a word or not at all.

use std::time::{Duration, Instant, SystemTime};

use sandbox_client::{Limit, Notice};
use tokio::sync::{broadcast, watch};
use tokio::task::JoinHandle;

use super::Lease;
use crate::command::{Pipes, Place, Process, Program, Signaller};
use crate::error::{Context, Error};

const MOST_COMMANDS: usize = 32;
const MOST_REFUSALS: usize = 8;
const POLL_EVERY: Duration = Duration::from_millis(100);
/// In a full sandbox a command may still write this much, so that it can clean up.
const DISK_GRACE: u64 = 1 << 20;

/// A running command, as others see it.
#[derive(Clone)]
pub struct Session {
    pub id: u32,
    pub command: String,
    pub workdir: String,
    pub created_at: SystemTime,
    pub signaller: Signaller,
    pub exit_code: watch::Receiver<Option<u8>>,
}

pub struct Exec {
    pub session: Session,
    pub pipes: Pipes,
    /// Finishes after the lease is released, so a checkpoint that follows finds the sandbox idle.
    pub outcome: JoinHandle<(u8, Vec<Notice>)>,
}

impl Lease {
    pub async fn exec(self, program: Program) -> Result<Exec, Error> {
        let sandbox = self.sandbox.clone();
        if sandbox.leases.len() > MOST_COMMANDS {
            return Err(Error::Conflict(format!("a sandbox runs at most {MOST_COMMANDS} commands at once")));
        }
        let watchdog = Watchdog::start(&self).await?;
        let (command, workdir) = (program.argv.join(" "), program.dir.clone().unwrap_or_default());
        let place = Place { mounts: self.root.namespace(), network: self.network.namespace(), cgroup: &self.cgroup };
        let (process, pipes) = Process::start(&sandbox.machine, place, program).await.context("start the command")?;

        let (exited, exit_code) = watch::channel(None);
        let (id, signaller) = (process.id(), process.signaller.clone());
        let session = Session { id, command, workdir, created_at: SystemTime::now(), signaller, exit_code };
        sandbox.activity().sessions.insert(id, session.clone());
        let outcome = tokio::spawn(async move {
            let (code, notices) = watchdog.watch(process, &self).await;
            sandbox.activity().sessions.remove(&id);
            drop(self);
            exited.send_replace(Some(code));
            (code, notices)
        });
        Ok(Exec { session, pipes, outcome })
    }
}

/// The counters as they stood when the command began.
struct Watchdog {
    memory_kills: u64,
    refused_forks: u64,
    top_bytes: u64,
    refusals: broadcast::Receiver<String>,
}

impl Watchdog {
    async fn start(lease: &Lease) -> Result<Self, Error> {
        let limit = lease.sandbox.machine.limits.disk;
        // A tree too deep to measure stops the command that made it, but not the one that removes it.
        let top_bytes = lease.top_bytes().await.unwrap_or(0);
        // Without this, many short commands could each overshoot a little, without end.
        if top_bytes + lease.sandbox.activity().frozen_bytes > limit.as_u64().saturating_mul(4) {
            return Err(Error::Conflict(format!("the sandbox is far over its disk limit of {limit}; undo a step")));
        }
        Ok(Self {
            memory_kills: lease.cgroup.memory_kills(),
            refused_forks: lease.cgroup.refused_forks(),
            top_bytes,
            refusals: lease.network.refusals(),
        })
    }

    async fn watch(mut self, process: Process, lease: &Lease) -> (u8, Vec<Notice>) {
        let signaller = process.signaller.clone();
        let mut ended = std::pin::pin!(process.wait());
        let cause = tokio::select! {
            (code, notices) = &mut ended => return (code, [notices, self.findings(lease, None).await].concat()),
            notice = self.until_breach(lease) => Some(notice),
            () = lease.eviction.begun.cancelled() => lease.eviction.cause.get().cloned(),
        };
        signaller.send(libc::SIGKILL);
        let (code, _) = ended.await;
        (code, self.findings(lease, cause).await)
    }

    async fn until_breach(&self, lease: &Lease) -> Notice {
        let mut pause = POLL_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if let Some(notice) = self.breach(lease).await {
                return notice;
            }
            // Measuring a large tree must not take much of a core.
            pause = POLL_EVERY.max(began.elapsed() * 10);
        }
    }

    async fn breach(&self, lease: &Lease) -> Option<Notice> {
        let limits = &lease.sandbox.machine.limits;
        if lease.cgroup.refused_forks() > self.refused_forks {
            return Some(Notice::LimitReached { limit: Limit::Processes, value: limits.processes });
        }
        let top = lease.top_bytes().await.unwrap_or(u64::MAX);
        let over = top.saturating_add(lease.sandbox.activity().frozen_bytes) > limits.disk.as_u64();
        (over && top > self.top_bytes + DISK_GRACE)
            .then_some(Notice::LimitReached { limit: Limit::Disk, value: limits.disk.as_u64() })
    }

    async fn findings(&mut self, lease: &Lease, cause: Option<Notice>) -> Vec<Notice> {
        let mut notices = match cause {
            Some(cause) => vec![cause],
            None => Vec::from_iter(self.breach(lease).await),
        };
        if lease.cgroup.memory_kills() > self.memory_kills {
            let value = lease.sandbox.machine.limits.memory.as_u64();
            notices.push(Notice::LimitReached { limit: Limit::Memory, value });
        }
        for _ in 0..=MOST_REFUSALS {
            let notice = self.refusals.try_recv().map(|destination| Notice::NetworkRefused { destination });
            notices.extend(notice.ok().filter(|notice| !notices.contains(notice)));
        }
        notices
    }
}
