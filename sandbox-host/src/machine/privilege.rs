//! Who the host is, and who a sandbox's root is outside the sandbox.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::mount::MountPropagationFlags;
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::error::{Context, StartError, SystemError};
use crate::{LAUNCHER_SUBCOMMAND, sys};

/// Above the ranges that shadow-utils and systemd hand out. Files on disk carry it.
const FIRST_SANDBOX_ID: u32 = 1_900_000_000;
const SANDBOX_IDS: u32 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Privilege {
    /// Sandbox ids are a range that belongs to nobody on the machine.
    Root,
    /// The host is root of a user namespace with one id, its user's, and so is each sandbox.
    Rootless,
}

impl Privilege {
    /// Whatever the host mounts afterwards is invisible to the machine, and goes when the host does.
    pub(super) fn enter_own_namespaces() -> Result<Self, StartError> {
        let privilege = Self::detect()?;
        privilege.unshare().map_err(|error| cannot_isolate(&error, privilege))?;
        Ok(privilege)
    }

    fn detect() -> Result<Self, StartError> {
        if !rustix::process::geteuid().is_root() {
            return Ok(Self::Rootless);
        }
        let map = fs::read_to_string("/proc/self/uid_map").context("read the user namespace's ids")?;
        match map.split_whitespace().collect::<Vec<_>>()[..] {
            ["0", "0", "4294967295"] => Ok(Self::Root),
            ["0", "0", ..] => Err(StartError::CannotIsolate {
                reason: "this user namespace has no ids to spare, so a sandbox's root would be the machine's".into(),
                remedy: "run Glovebox as an ordinary user, or outside this user namespace".into(),
            }),
            _ => Ok(Self::Rootless),
        }
    }

    fn unshare(self) -> Result<(), SystemError> {
        if self == Self::Rootless {
            let user = rustix::process::geteuid().as_raw();
            let group = rustix::process::getegid().as_raw();
            sys::unshare(UnshareFlags::NEWUSER).context("create a user namespace")?;
            fs::write("/proc/self/setgroups", "deny")
                .and_then(|()| fs::write("/proc/self/uid_map", format!("0 {user} 1")))
                .and_then(|()| fs::write("/proc/self/gid_map", format!("0 {group} 1")))
                .context("map ids into a user namespace")?;
        }
        sys::unshare(UnshareFlags::NEWNS).context("create a mount namespace")?;
        rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
            .context("detach from the machine's mounts")
    }

    /// The user and group id of a sandbox's root, as the host sees it.
    pub fn sandbox_root(self) -> u32 {
        match self {
            Self::Root => FIRST_SANDBOX_ID,
            Self::Rootless => 0,
        }
    }

    pub fn give_to_sandbox(self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.sandbox_root()), Some(self.sandbox_root()))
    }

    /// Maps the sandbox's ids into the user namespace that process `pid` has just created.
    pub fn map_ids(self, pid: i32) -> io::Result<()> {
        let count = if self == Self::Root { SANDBOX_IDS } else { 1 };
        let map = format!("0 {} {count}", self.sandbox_root());
        fs::write(format!("/proc/{pid}/uid_map"), &map)?;
        fs::write(format!("/proc/{pid}/gid_map"), &map)
    }

    /// A user namespace with the sandboxes' ids, for idmapped mounts.
    pub(super) fn id_map(self) -> io::Result<OwnedFd> {
        // The launcher serves as a process that waits on its input and does nothing else.
        let mut command = Command::new("/proc/self/exe");
        command.arg(LAUNCHER_SUBCOMMAND).env_clear().stderr(Stdio::null());
        let (_ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut holder = sys::in_new_user_namespace(command.stdin(OwnedFd::from(theirs))).spawn()?;
        let pid = holder.id() as i32;
        let namespace = self.map_ids(pid).and_then(|()| File::open(format!("/proc/{pid}/ns/user")));
        holder.kill()?;
        holder.wait()?;
        namespace.map(OwnedFd::from)
    }
}

/// Explains a failure to isolate from what this machine's settings show.
pub fn cannot_isolate(reason: &impl std::fmt::Display, privilege: Privilege) -> StartError {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|text| text.trim() == value)
    };
    let rootless = privilege == Privilege::Rootless;
    let remedy = if is("user/max_user_namespaces", "0") {
        "user namespaces are switched off; run `sudo sysctl user.max_user_namespaces=65536`"
    } else if rootless && is("kernel/unprivileged_userns_clone", "0") {
        "ordinary users may not create user namespaces; run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if rootless && is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces; run `scripts/apparmor PATH-TO-GLOVEBOX` to install a profile that \
         allows them for this program alone"
    } else {
        "Glovebox needs Linux 5.12 or later with user namespaces and overlayfs, and a data folder on a local disk \
         (not NFS, not a container's own root). In a container, add the capabilities SYS_ADMIN and NET_ADMIN, the \
         security options seccomp=unconfined and systempaths=unconfined, and a volume for the data folder"
    };
    StartError::CannotIsolate { reason: reason.to_string(), remedy: remedy.to_owned() }
}
