//! Starting one command in a sandbox's namespaces.
//!
//! The host has many threads and so cannot fork safely. It starts this same program as a launcher
//! (`init`), and hands it a [`Plan`] and descriptors over a socket. Closing that socket kills the
//! command, so none outlives the host.

mod counts;
pub mod init;
mod launcher;
mod plan;
mod seccomp;

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use sandbox_protocol::Notice;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::Child;

use self::launcher::Launcher;
pub use self::launcher::{release_spares, start_spares};
use self::plan::{MOST_DESCRIPTORS, Plan, framed};
use crate::machine::Machine;
use crate::machine::cgroup::{Controller, Group};

const LONGEST_REPORT: u64 = 4096;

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
    launcher: Child,
    control: tokio::net::UnixStream,
    pub signaller: Signaller,
}

/// A process in a command's namespaces, without privileges, that lacks only its program. So nothing of the sandbox's runs in it.
pub struct WaitingProcess {
    process: Process,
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
        let (stdin, stdout, stderr) = (owned_pipe()?, owned_pipe()?, owned_pipe()?);
        let join_files = namespaces.cgroup.join_files()?;
        let Launcher { process: launcher, control } = Launcher::take(&machine.paths.init())?;
        let descriptors = [stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd(), namespaces.mounts, namespaces.network];
        send_descriptors(
            &control,
            &descriptors.into_iter().chain(join_files.iter().map(AsFd::as_fd)).collect::<Vec<_>>(),
        )?;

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
        let control = tokio::net::UnixStream::from_std(control)?;

        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.1)?,
            stdout: pipe::Receiver::from_owned_fd(stdout.0)?,
            stderr: pipe::Receiver::from_owned_fd(stderr.0)?,
        };
        Ok(Self { process: Process { launcher, control, signaller }, pipes })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.launcher.try_wait(), Ok(None))
    }

    pub async fn run(mut self, program: &Program) -> io::Result<(Process, Pipes)> {
        // If it has failed already, its standard error says why.
        self.process.control.write_all(&framed(&serde_json::to_vec(program)?)).await.ok();
        Ok((self.process, self.pipes))
    }

    /// Returns once it has left the sandbox.
    pub async fn end(self) {
        self.process.signaller.0.shutdown(std::net::Shutdown::Write).ok();
        self.process.wait().await;
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.launcher.id().unwrap_or_default()
    }

    /// Returns the exit code once every process of the command is dead.
    pub async fn wait(mut self) -> (u8, Vec<Notice>) {
        let code = self.launcher.wait().await.ok().and_then(|status| status.code());
        let mut report = Vec::new();
        self.signaller.0.shutdown(std::net::Shutdown::Write).ok();
        (&mut self.control).take(LONGEST_REPORT).read_to_end(&mut report).await.ok();
        (code.map_or(init::KILLED, |code| code as u8), serde_json::from_slice(&report).unwrap_or_default())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signaller.0.shutdown(std::net::Shutdown::Both).ok();
    }
}

fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}
