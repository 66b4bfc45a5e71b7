//! The launcher, which forks each command's init. Loading this program takes milliseconds, so one launcher serves all
//! commands while any sandbox is awake. It only passes descriptors on, so no command inherits anything of another.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Stdio, exit};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::process::{Pid, PidfdFlags, Signal};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::init;
use crate::LAUNCHER_SUBCOMMAND;
use crate::sys::SingleThreaded;

/// The control socket, the three standard streams, the mount and network namespaces, then a file for joining each cgroup.
const MOST_DESCRIPTORS: usize = 9;

static LAUNCHER: Mutex<Option<Launcher>> = Mutex::new(None);

struct Launcher {
    /// The launcher ends when this closes.
    socket: UnixStream,
    process: OwnedFd,
}

/// Asks for an init, as a child of this process. Its id then arrives on the control socket, which is the first descriptor.
pub fn request(program: &Path, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut launcher = LAUNCHER.lock();
    if launcher.as_ref().is_some_and(|running| send(&running.socket, descriptors).is_ok()) {
        return Ok(());
    }
    // If the old one only has a full queue, it works that off before it ends.
    send(&launcher.insert(start(program)?).socket, descriptors)
}

pub async fn receive_id(control: &mut (impl AsyncRead + Unpin)) -> io::Result<Pid> {
    let answer = control.read_i32().await?;
    Pid::from_raw(answer.max(0)).ok_or_else(|| io::Error::from_raw_os_error(-answer))
}

/// Commands do not depend on the launcher once they have been forked.
pub fn end_launcher() {
    LAUNCHER.lock().take();
}

/// For one that does not answer. That also fails the requests that wait for it, and frees their sandboxes' mounts.
pub fn kill_launcher() {
    if let Some(stuck) = LAUNCHER.lock().take() {
        rustix::process::pidfd_send_signal(stuck.process, Signal::KILL).ok();
    }
}

fn start(program: &Path) -> io::Result<Launcher> {
    let (socket, theirs) = UnixStream::pair()?;
    let mut command = Command::new(program);
    command.arg0("glovebox").arg(LAUNCHER_SUBCOMMAND).env_clear().process_group(0);
    let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
    Ok(Launcher { socket, process: rustix::process::pidfd_open(id, PidfdFlags::empty())? })
}

fn send(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
    Ok(())
}

/// The whole life of the launcher. Its standard input is the socket to the host.
pub fn run() -> ! {
    let Ok(alone) = SingleThreaded::prove() else { exit(init::LAUNCH_FAILED) };
    loop {
        let mut descriptors = receive().into_iter();
        let Some(control) = descriptors.next() else { exit(0) };
        let answer = match alone.fork_init() {
            Ok(None) => init::run(&alone, control.into(), descriptors),
            Ok(Some(init)) => init.as_raw_pid(),
            Err(error) => -Errno::from_io_error(&error).unwrap_or(Errno::IO).raw_os_error(),
        };
        // First, so that the launcher keeps no sandbox mounted by the time that the host has waited for init.
        drop(descriptors);
        rustix::net::send(control, &answer.to_be_bytes(), SendFlags::NOSIGNAL).ok();
    }
}

/// Returns nothing if the host has hung up, or a request is broken. The launcher then ends, and the host starts another.
fn receive() -> Vec<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = rustix::net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut ancillary, flags);
    // Without all of them, a command could run outside its cgroups.
    let is_whole = received.is_ok_and(|message| !message.flags.contains(ReturnFlags::CTRUNC));
    match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) if is_whole => descriptors.collect(),
        _ => Vec::new(),
    }
}
