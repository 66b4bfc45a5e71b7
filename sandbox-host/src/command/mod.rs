//! Starting one command in a sandbox's namespaces.
//!
//! The host has many threads and so cannot fork safely. So the `launcher` forks the command's `init`, which gets
//! a [`Plan`] over a socket. Closing that socket kills the command, so none outlives the host.

mod counts;
mod init;
pub mod launcher;
mod plan;
mod seccomp;

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;
use rustix::process::{Pid, WaitOptions};
use sandbox_protocol::Notice;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use self::plan::{Plan, framed};
use crate::machine::Machine;
use crate::machine::cgroup::{Controller, Group};

const LONGEST_REPORT: u64 = 4096;
/// One that takes longer is replaced.
const LAUNCHER_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Program {
    pub path: String,
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub dir: Option<String>,
}

/// Where a command runs.
pub struct Namespaces<'a> {
    pub mounts: BorrowedFd<'a>,
    pub network: BorrowedFd<'a>,
    pub cgroup: &'a Group,
}

pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// Sends signals to all of a command's processes.
#[derive(Clone)]
pub struct Signaller(Arc<UnixStream>);

impl Signaller {
    pub fn send(&self, signal: i32) {
        // It fails only once the command is over.
        rustix::net::send(&*self.0, &[signal as u8], SendFlags::NOSIGNAL).ok();
    }
}

pub struct Process {
    /// Of its init.
    pub id: u32,
    pub signaller: Signaller,
    init: Init,
}

struct Init {
    /// Dropping it ends the command.
    control: OwnedWriteHalf,
    /// A task, so that init is reaped even if nobody waits.
    ended: JoinHandle<(u8, Vec<Notice>)>,
}

/// A process in a command's namespaces, without privileges, that lacks only its program. So nothing of the sandbox's runs in it.
pub struct WaitingProcess {
    id: oneshot::Receiver<io::Result<u32>>,
    signaller: Signaller,
    init: Init,
    pipes: Pipes,
}

impl WaitingProcess {
    pub fn start(machine: &Machine, namespaces: Namespaces<'_>) -> io::Result<Self> {
        let owned_pipe = || -> io::Result<(OwnedFd, OwnedFd)> {
            let (reader, writer) = io::pipe()?;
            // Only a pipe's owner can open it again, which `> /dev/stderr` does.
            let owner = Some(machine.privilege.sandbox_root());
            std::os::unix::fs::fchown(&reader, owner, owner)?;
            Ok((reader.into(), writer.into()))
        };
        let stdin = owned_pipe()?;
        let stdout = owned_pipe()?;
        let stderr = owned_pipe()?;
        let join_files = namespaces.cgroup.join_files()?;
        let (control, theirs) = UnixStream::pair()?;
        let unless_enforced = |controller, limit| (!machine.cgroups.enforces(controller)).then_some(limit);
        let plan = serde_json::to_vec(&Plan {
            root: machine.paths.mount_point(),
            privilege: machine.privilege,
            largest_file: machine.limits.disk.as_u64().saturating_mul(2),
            polled_memory: unless_enforced(Controller::Memory, machine.limits.memory.as_u64()),
            polled_processes: unless_enforced(Controller::Pids, machine.limits.processes),
        })?;
        (&control).write_all(&framed(&plan))?;
        control.set_nonblocking(true)?;
        let signaller = Signaller(Arc::new(control.try_clone()?));
        let (answers, control) = tokio::net::UnixStream::from_std(control)?.into_split();
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.1)?,
            stdout: pipe::Receiver::from_owned_fd(stdout.0)?,
            stderr: pipe::Receiver::from_owned_fd(stderr.0)?,
        };

        let mut descriptors = vec![theirs.as_fd(), stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()];
        descriptors.extend([namespaces.mounts, namespaces.network]);
        descriptors.extend(join_files.iter().map(AsFd::as_fd));
        launcher::request(&machine.paths.launcher(), &descriptors)?;
        let (started, id) = oneshot::channel();
        let ended = tokio::spawn(follow_init(answers, started));
        Ok(Self { id, signaller, init: Init { control, ended }, pipes })
    }

    pub fn is_alive(&self) -> bool {
        let mut control = [PollFd::new(&*self.signaller.0, PollFlags::RDHUP)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut control, Some(&Timespec::default()))) == Ok(0)
    }

    pub async fn run(self, program: &Program) -> io::Result<(Process, Pipes)> {
        let Self { id, signaller, mut init, pipes } = self;
        // Before the program, so that init cannot write its report ahead of the launcher's answer.
        let answer = tokio::time::timeout(LAUNCHER_WAIT, id).await.inspect_err(|_| launcher::kill_launcher());
        let id = answer?.map_err(io::Error::other)??;
        // If it has failed already, its standard error says why.
        init.control.write_all(&framed(&serde_json::to_vec(program)?)).await.ok();
        Ok((Process { id, signaller, init }, pipes))
    }

    /// Returns once it has left the sandbox.
    pub async fn end(self) {
        drop(self.init.control);
        self.init.ended.await.ok();
    }
}

impl Process {
    /// Returns the exit code once every process of the command is dead.
    pub async fn wait(mut self) -> (u8, Vec<Notice>) {
        (&mut self.init.ended).await.unwrap_or((init::KILLED, Vec::new()))
    }
}

async fn follow_init(mut answers: OwnedReadHalf, started: oneshot::Sender<io::Result<u32>>) -> (u8, Vec<Notice>) {
    let id = launcher::receive_id(&mut answers).await;
    let forked = id.as_ref().ok().copied();
    started.send(id.map(|id| id.as_raw_pid().unsigned_abs())).ok();
    let mut report = Vec::new();
    answers.take(LONGEST_REPORT).read_to_end(&mut report).await.ok();
    // Init closes its socket only on its way out, so this takes a thread for no longer than the kernel needs to end the command.
    let code = tokio::task::spawn_blocking(move || reap(forked?)).await.ok().flatten();
    (code.map_or(init::KILLED, |code| code as u8), serde_json::from_slice(&report).unwrap_or_default())
}

/// Returns the child's exit code, or `None` if a signal ended it.
fn reap(child: Pid) -> Option<i32> {
    let waited = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    waited.ok()??.1.exit_status()
}
