//! What the host sets up once: its own namespaces, its folders, the base system and cgroups.

mod base;
pub mod cgroup;
mod etc;
pub mod namespace;
mod private_files;
mod privilege;
pub mod purge;

use std::fs::{self, File, TryLockError};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags};
use rustix::process::{Resource, Rlimit};

pub use self::base::Base;
pub use self::etc::{HOSTNAME, RESOLVER};
pub use self::privilege::{Privilege, cannot_isolate};
use crate::error::{Context, StartError, SystemError};
use crate::options::{Limits, Options};
use crate::sys;

/// How long a predecessor gets to finish shutting down.
const LOCK_WAIT: Duration = Duration::from_secs(15);

pub struct Machine {
    pub paths: Paths,
    pub privilege: Privilege,
    pub base: Base,
    pub cgroups: cgroup::Tree,
    pub limits: Limits,
    pub boot_id: String,
    _lock: File,
}

/// The layout of the data folder.
pub struct Paths {
    pub root: PathBuf,
}

impl Paths {
    pub fn sandboxes(&self) -> PathBuf {
        self.root.join("sandboxes")
    }

    pub fn shared_layers(&self) -> PathBuf {
        self.root.join("layers")
    }

    /// Whatever is here is deleted, at the next start if not before.
    pub fn trash(&self) -> PathBuf {
        self.root.join("trash")
    }

    /// Each sandbox mounts its root here, in a mount namespace of its own.
    pub fn mount_point(&self) -> PathBuf {
        self.root.join("mnt")
    }

    /// Each sandbox has it mounted, since a copy would take 200 KB of memory.
    pub fn authorities(&self) -> PathBuf {
        self.root.join("gateway-ca.pem")
    }

    /// The same for Java.
    pub fn trust_store(&self) -> PathBuf {
        self.root.join("gateway-ca.jks")
    }

    /// This program, on a read-only mount.
    pub fn launcher(&self) -> PathBuf {
        self.root.join("init")
    }

    /// Takes `path` out of use in one step, and returns where it went.
    pub fn discard(&self, path: &Path) -> std::io::Result<PathBuf> {
        let target = self.trash().join(format!("{:016x}", rand::random::<u64>()));
        fs::rename(path, &target).map(|()| target)
    }
}

impl Machine {
    pub fn prepare(options: &Options) -> Result<Self, StartError> {
        let paths = create_folders(&options.data_dir)?;
        let lock = lock(&paths.root)?;
        let privilege = Privilege::enter_own_namespaces()?;
        rustix::process::umask(0o022.into());
        let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })
            .context("raise the limit on open files")?;

        // A command can reach this program through /proc/self/exe. Without root it has the same
        // owner, so only a read-only mount keeps it from changing the binary.
        let program = std::env::current_exe().context("find this program")?;
        File::create(paths.launcher()).context("create the launcher's mount point")?;
        bind_read_only(&program, &paths.launcher(), None).map_err(|error| cannot_isolate(&error, privilege))?;

        Ok(Self {
            base: Base::prepare(&paths, privilege, options)?,
            cgroups: cgroup::Tree::prepare(&paths.root),
            limits: options.limits,
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").context("read the boot id")?,
            paths,
            privilege,
            _lock: lock,
        })
    }

    /// The ways in which this machine falls short.
    pub fn warnings(&self) -> Vec<String> {
        let disk = "the disk limit is polled, so a fast writer can overshoot it before it is stopped";
        self.base.warning.iter().cloned().chain(self.cgroups.warning()).chain([disk.to_owned()]).collect()
    }
}

fn create_folders(data_dir: &Path) -> Result<Paths, SystemError> {
    let action = format!("prepare {}", data_dir.display());
    fs::create_dir_all(data_dir).context(&action)?;
    fs::set_permissions(data_dir, fs::Permissions::from_mode(0o700)).context(&action)?;
    let paths = Paths { root: data_dir.canonicalize().context(&action)? };
    for folder in [paths.sandboxes(), paths.shared_layers(), paths.trash(), paths.mount_point()] {
        fs::create_dir_all(folder).context(&action)?;
    }
    Ok(paths)
}

fn lock(root: &Path) -> Result<File, StartError> {
    let file = File::create(root.join("lock")).context("create the lock file")?;
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::WouldBlock) => return Err(StartError::InUse(root.display().to_string())),
            Err(TryLockError::Error(error)) => return Ok(Err(error).context("lock the data folder")?),
        }
    }
}

pub fn bind_read_only(source: &Path, target: &Path, id_map: Option<BorrowedFd<'_>>) -> Result<(), SystemError> {
    let action = format!("mount {} read-only", source.display());
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mount = rustix::mount::open_tree(CWD, source, flags).context(&action)?;
    sys::seal_mount(mount.as_fd(), id_map).context(&action)?;
    rustix::mount::move_mount(&mount, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).context(&action)
}
