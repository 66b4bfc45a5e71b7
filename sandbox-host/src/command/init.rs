//! A command's init, which is PID 1 of the command's namespaces. When it exits, the kernel kills all that the command
//! started. Its one child gives up every privilege, waits for the program, and becomes the command.

use std::convert::Infallible;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, exit};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::{DumpableBehavior, Gid, Pid, PidfdFlags, Resource, Rlimit, Uid, WaitOptions, WaitStatus};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};
use sandbox_protocol::{Limit, Notice};
use serde::de::DeserializeOwned;

use super::counts::{Connections, ProcessCounts};
use super::plan::{Plan, framed, read_framed};
use super::{Program, seccomp};
use crate::error::{Context, SystemError};
use crate::machine::{HOSTNAME, Privilege, bind_read_only, namespace};
use crate::sys::{self, SingleThreaded};

pub const KILLED: u8 = 128 + libc::SIGKILL as u8;
pub const LAUNCH_FAILED: i32 = 125;
const POLL_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const OPEN_FILES: u64 = 8192;

/// Enough to own the sandbox's files and manage its processes.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// `control` is the socket to the host.
pub fn run(alone: &SingleThreaded, control: UnixStream, descriptors: impl Iterator<Item = OwnedFd>) -> ! {
    let Err(error) = launch(alone, control, descriptors);
    writeln!(io::stderr(), "glovebox: {error}").ok();
    exit(LAUNCH_FAILED)
}

fn launch(
    alone: &SingleThreaded,
    mut control: UnixStream,
    mut descriptors: impl Iterator<Item = OwnedFd>,
) -> Result<Infallible, SystemError> {
    let mut next = || descriptors.next().ok_or(io::ErrorKind::UnexpectedEof).context("receive descriptors");
    // This also closes the launcher's socket, on which other commands' descriptors arrive.
    rustix::stdio::dup2_stdin(next()?).context("set standard input")?;
    rustix::stdio::dup2_stdout(next()?).context("set standard output")?;
    rustix::stdio::dup2_stderr(next()?).context("set standard error")?;
    namespace::join(next()?).context("join the sandbox's mounts")?;
    namespace::join(next()?).context("join the sandbox's network")?;
    let cgroup_join_files: Vec<_> = descriptors.collect();
    sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)
        .context("create the command's namespaces")?;
    let plan: Plan = receive(&mut control).context("receive the plan")?;
    enter_root(&plan.root)?;
    let (mut to_command, to_init) = UnixStream::pair().context("create a socket")?;
    let Some(command) = alone.fork().context("start the command")? else {
        drop(to_command);
        return become_command(&plan, cgroup_join_files, to_init);
    };
    drop((to_init, cgroup_join_files));
    to_command.read_exact(&mut [0]).context("wait for the command's user namespace")?;
    plan.privilege.map_ids(command.as_raw_pid()).context("map the command's ids")?;
    let effective = CapabilitySet::KILL;
    let inheritable = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective, permitted: effective, inheritable })
        .and_then(|()| rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable))
        .context("drop init's privileges")?;
    to_command.write_all(&[0]).context("release the command")?;
    let Some(program) = wait_for_program(&mut control, &to_command) else { exit(LAUNCH_FAILED) };
    let connections = Connections::count();
    to_command.write_all(&framed(&program)).context("pass on the program")?;

    let (code, mut notices) = supervise(command, &mut control, &plan).context("supervise the command")?;
    notices.extend(Connections::count().failed_since(&connections, code).then_some(Notice::ConnectionFailed));
    control.write_all(&serde_json::to_vec(&notices).unwrap_or_default()).ok();
    exit(code)
}

fn receive<T: DeserializeOwned>(socket: &mut UnixStream) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_framed(socket)?)?)
}

/// `None` if the host has hung up, or the command's process has died while it waited.
fn wait_for_program(control: &mut UnixStream, to_command: &UnixStream) -> Option<Vec<u8>> {
    let mut watched = [PollFd::new(&*control, PollFlags::IN), PollFd::new(to_command, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).ok()?;
    watched[1].revents().is_empty().then(|| read_framed(control).ok())?
}

/// The sandbox cannot have replaced these paths with symlinks, because they are mount points.
fn enter_root(root: &Path) -> Result<(), SystemError> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    rustix::system::sethostname(HOSTNAME.as_bytes()).context("set the host name")?;
    rustix::process::chdir(root).context("enter the sandbox's root")?;
    rustix::mount::mount("proc", "proc", "proc", flags | MountFlags::NOEXEC, None).context("mount /proc")?;
    bind_read_only(Path::new("proc/sys"), Path::new("proc/sys"), None)?;
    rustix::mount::mount("shm", "dev/shm", "tmpfs", flags, c"mode=1777,size=256m").context("mount /dev/shm")?;
    rustix::mount::mount("devpts", "dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,max=64")
        .context("mount /dev/pts")?;
    rustix::process::pivot_root(".", ".")
        .and_then(|()| rustix::mount::unmount(".", UnmountFlags::DETACH))
        .and_then(|()| rustix::process::chdir("/"))
        .context("leave the machine's root")
}

fn become_command(
    plan: &Plan,
    cgroup_join_files: Vec<OwnedFd>,
    mut init: UnixStream,
) -> Result<Infallible, SystemError> {
    for join_file in cgroup_join_files {
        rustix::io::write(join_file, b"0").context("join the sandbox's cgroup")?;
    }
    // If the machine runs out of memory, commands go before the server does.
    fs::write("/proc/self/oom_score_adj", "1000").context("volunteer for the OOM killer")?;
    rustix::process::setsid().context("start a session")?;
    sys::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWCGROUP).context("create a user namespace")?;
    init.write_all(&[0]).and_then(|()| init.read_exact(&mut [0])).context("wait for the ids")?;
    set_resource_limits(plan).context("set resource limits")?;
    drop_privileges(plan.privilege).context("drop privileges")?;
    sys::close_other_descriptors_on_exec().context("close inherited descriptors")?;
    seccomp::apply(plan.privilege).context("apply the seccomp filter")?;

    let program: Program = receive(&mut init).context("receive the program")?;
    // As on Fly, a missing folder is no error.
    program.dir.iter().map(String::as_str).chain(["/root"]).find(|dir| rustix::process::chdir(*dir).is_ok());
    let mut command = Command::new(&program.path);
    if let Some((name, arguments)) = program.argv.split_first() {
        command.arg0(name).args(arguments);
    }
    let error = command.env_clear().envs(program.env.iter().cloned()).exec();
    writeln!(io::stderr(), "{}: {error}", program.path).ok();
    exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn set_resource_limits(plan: &Plan) -> rustix::io::Result<()> {
    let cap = |resource, limit: u64| {
        let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
        rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })
    };
    // A core dump would write the command's environment to disk.
    cap(Resource::Core, 0)?;
    cap(Resource::Nofile, OPEN_FILES)?;
    cap(Resource::Fsize, plan.largest_file)?;
    plan.polled_processes.map_or(Ok(()), |limit| cap(Resource::Nproc, limit))
}

fn drop_privileges(privilege: Privilege) -> rustix::io::Result<()> {
    if privilege == Privilege::Root {
        rustix::thread::set_thread_groups(&[])?;
    }
    rustix::thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
    rustix::thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    let held = rustix::thread::capabilities(None)?.permitted;
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if held.contains(capability) && !KEPT_CAPABILITIES.contains(capability) {
            rustix::thread::remove_capability_from_bounding_set(capability)?;
        }
    }
    rustix::thread::set_no_new_privs(true)
}

/// Passes on the host's signals and reaps orphans, until the command exits or must be ended.
fn supervise(command: Pid, control: &mut UnixStream, plan: &Plan) -> io::Result<(i32, Vec<Notice>)> {
    let exited = rustix::process::pidfd_open(command, PidfdFlags::empty())?;
    loop {
        let mut watched = [PollFd::new(&*control, PollFlags::IN), PollFd::new(&exited, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, Some(&POLL_EVERY)))?;
        if !watched[0].revents().is_empty() {
            let mut signal = [0];
            if control.read(&mut signal)? == 0 || i32::from(signal[0]) == libc::SIGKILL {
                return Ok((KILLED.into(), Vec::new()));
            }
            sys::signal_namespace(signal[0].into()).ok();
        }
        if let Some(notice) = exceeded_limit(plan) {
            return Ok((KILLED.into(), vec![notice]));
        }
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if pid == command {
                let count = ProcessCounts::take(false).processes;
                return Ok((
                    exit_code(status),
                    Vec::from_iter((count > 0).then_some(Notice::LeftoversEnded { count })),
                ));
            }
        }
    }
}

fn exceeded_limit(plan: &Plan) -> Option<Notice> {
    plan.polled_memory.or(plan.polled_processes)?;
    let rough = ProcessCounts::take(false);
    let counts =
        if plan.polled_memory.is_some_and(|limit| rough.memory >= limit) { ProcessCounts::take(true) } else { rough };
    let reached = |limit, value: Option<u64>, used| {
        value.filter(|value| used >= *value).map(|value| Notice::LimitReached { limit, value })
    };
    reached(Limit::Memory, plan.polled_memory, counts.memory)
        .or_else(|| reached(Limit::Processes, plan.polled_processes, counts.threads))
}

fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(KILLED.into())
}
