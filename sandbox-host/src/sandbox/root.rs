//! A sandbox's mounted root filesystem.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount};
use rustix::thread::UnshareFlags;
use sandbox_protocol::secrets::{GATEWAY_CA, GATEWAY_TRUST_STORE};

use crate::error::{Context, SystemError};
use crate::layers::{OverlayMount, Stack};
use crate::machine::{Paths, Privilege, bind_read_only, namespace};
use crate::sys;

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// The kernel cuts longer mount options short, which would drop the lowest layers.
const LONGEST_OPTIONS: usize = 4095;

/// Unmounted on drop.
pub struct Root {
    namespace: OwnedFd,
    mount_point: PathBuf,
    owner: u32,
}

impl Root {
    /// The stack's first layer is the writable one. `work` must never have been used.
    pub fn mount(stack: &Stack, work: &Path, paths: &Paths) -> Result<Self, SystemError> {
        let mount_point = paths.mount_point();
        let mounted = namespace::on_disposable_thread(|| {
            sys::unshare(UnshareFlags::FS | UnshareFlags::NEWNS).context("create a mount namespace")?;
            rustix::process::chdir(&stack.home).context("enter the sandbox's folder")?;
            for half in OverlayMount::BOTH {
                mount_overlay(stack, half, work, &mount_point).context("mount an overlay filesystem")?;
            }
            mount_kernel_folders(&mount_point, paths).context("set up /dev")?;
            namespace::current("mnt").context("keep the mount namespace")
        });
        let namespace = mounted.context("start a thread")??;
        Ok(Self { namespace, mount_point, owner: stack.privilege.sandbox_root() })
    }

    pub fn namespace(&self) -> BorrowedFd<'_> {
        self.namespace.as_fd()
    }

    /// Runs `work` on a thread whose root is the sandbox's, so the kernel resolves every path and
    /// symlink inside it. `/proc` is empty there, so no link leads to another process's files.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        namespace::on_disposable_thread(|| {
            sys::unshare(UnshareFlags::FS)?;
            namespace::join(&self.namespace)?;
            rustix::process::chroot(&self.mount_point)?;
            rustix::process::chdir("/")?;
            // Changing the owner clears the capabilities that override permissions.
            let capabilities = rustix::thread::capabilities(None)?;
            sys::create_files_as(self.owner);
            rustix::thread::set_capabilities(None, capabilities)?;
            work()
        })?
    }
}

fn mount_overlay(stack: &Stack, half: OverlayMount, work: &Path, mount_point: &Path) -> io::Result<()> {
    let work = work.join(half.folder());
    fs::create_dir_all(&work)?;
    let mut folders = stack.folders(half).map(|folder| folder.display().to_string());
    let upper = folders.next().ok_or(io::ErrorKind::InvalidInput)?;
    let lower = folders.collect::<Vec<_>>().join(":");
    let renames = if stack.privilege == Privilege::Root { "redirect_dir=on" } else { "userxattr" };
    // Without `volatile`, each unmount would wait for every dirty page on the disk.
    let options = format!(
        "volatile,index=off,metacopy=off,{renames},upperdir={upper},workdir={},lowerdir={lower}",
        work.display()
    );
    if options.len() > LONGEST_OPTIONS {
        return Err(io::Error::other("the sandbox has too many layers"));
    }
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount("overlay", mount_point.join(half.mount_point()), "overlay", flags, CString::new(options)?.as_c_str())?)
}

fn mount_kernel_folders(root: &Path, paths: &Paths) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    for empty in ["proc", "sys"] {
        mount("none", root.join(empty), "tmpfs", flags | MountFlags::RDONLY, c"mode=555")?;
    }
    let dev = root.join("dev");
    mount("none", &dev, "tmpfs", flags, c"mode=755")?;
    for device in DEVICES {
        File::create(dev.join(device))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, dev.join(name))?;
    }
    let [pem, jks] = [GATEWAY_CA, GATEWAY_TRUST_STORE].map(|path| root.join(path.trim_start_matches('/')));
    File::create(&pem)?;
    File::create(&jks)?;
    fs::create_dir(dev.join("pts"))?;
    fs::create_dir(dev.join("shm"))?;
    // A new mount, since a remount fails while a child that another thread forked holds one of these files open.
    bind_read_only(&dev, &dev, None).map_err(|error| error.cause)?;
    for device in DEVICES {
        // A device on a read-only mount can be written to, but its owner and mode cannot change.
        bind_read_only(&Path::new("/dev").join(device), &dev.join(device), None).map_err(|error| error.cause)?;
    }
    bind_read_only(&paths.authorities(), &pem, None).map_err(|error| error.cause)?;
    bind_read_only(&paths.trust_store(), &jks, None).map_err(|error| error.cause)
}
