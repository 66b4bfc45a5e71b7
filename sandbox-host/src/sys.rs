//! The system calls that have no safe wrapper. This is the only module with `unsafe`.

use std::io;
use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Moves the calling thread into new namespaces.
pub fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` can invalidate descriptors that other threads own, and it is masked out.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags - UnshareFlags::FILES) }?)
}

/// Makes `command` start in a new user namespace.
pub fn in_new_user_namespace(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| unshare(UnshareFlags::NEWUSER)) }
}

/// Proof that the process has one thread, which makes forking sound.
pub struct SingleThreaded(());

impl SingleThreaded {
    /// The holder must start no thread afterwards.
    pub fn prove() -> io::Result<Self> {
        // The kernel refuses to unshare the thread group of a process with several threads.
        // SAFETY: with one thread, this changes nothing.
        checked(unsafe { libc::unshare(libc::CLONE_THREAD) }).map(|_| Self(()))
    }

    /// Returns the child's id in the parent, and `None` in the child.
    pub fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: no other thread exists, so no lock is held that the child could wait on for ever.
        let pid = unsafe { libc::fork() };
        checked(pid).map(|_| Pid::from_raw(pid))
    }

    /// The same, but the new process is PID 1 of a new namespace, and a child of the caller's parent.
    pub fn fork_init(&self) -> io::Result<Option<Pid>> {
        let flags = (libc::CLONE_NEWPID | libc::CLONE_PARENT | libc::SIGCHLD) as usize;
        // SAFETY: as for `fork`, since no memory is shared and no new stack is given. The C library keeps the caller's
        // thread id, which only matters between threads, and the holder starts none.
        let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
        checked(pid).map(|pid| Pid::from_raw(pid as i32))
    }
}

/// Signals every other process that the caller can see. Only the first process of a PID namespace
/// may call this, since elsewhere it would reach the whole machine.
pub fn signal_namespace(signal: i32) -> io::Result<()> {
    if !rustix::process::getpid().is_init() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // SAFETY: `kill` touches no memory.
    checked(unsafe { libc::kill(-1, signal) }).map(drop)
}

/// Keeps all but the standard descriptors from the next program, whoever left them open.
pub fn close_other_descriptors_on_exec() -> io::Result<()> {
    // SAFETY: this only sets a flag, so every descriptor stays valid until the process is replaced.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}

/// Sets the owner of the files that the calling thread creates.
pub fn create_files_as(id: u32) {
    // SAFETY: both calls touch no memory, and affect the calling thread alone.
    unsafe {
        libc::setfsgid(id);
        libc::setfsuid(id);
    }
}

/// Makes a detached mount read-only, and shows its owners through `id_map` if there is one.
pub fn seal_mount(mount: BorrowedFd<'_>, id_map: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | id_map.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: 0,
        userns_fd: id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let fd = mount.as_raw_fd();
    let size = size_of_val(&attributes);
    // SAFETY: the path is a C string, and `attributes` is valid for `size` bytes during the call.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, &raw const attributes, size)
    })
    .map(drop)
}

/// `struct ifreq`: a name, then a union that is filled in as bytes.
#[repr(C, align(8))]
struct InterfaceRequest {
    name: [u8; 16],
    value: [u8; 24],
}

fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

fn configure_interface(request: libc::c_ulong, name: &str, value: &[u8]) -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let argument = InterfaceRequest { name: padded(name.as_bytes()), value: padded(value) };
    // SAFETY: `argument` has the size and alignment of the `ifreq` that these requests read.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &raw const argument) }).map(drop)
}

/// Brings up loopback in the calling thread's network namespace.
pub fn loopback_up() -> io::Result<()> {
    let flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as i16;
    configure_interface(libc::SIOCSIFFLAGS, "lo", &flags.to_ne_bytes())
}

/// Gives loopback one more address, in the calling thread's network namespace.
pub fn add_loopback_address(address: IpAddr) -> io::Result<()> {
    const LOOPBACK_INDEX: i32 = 1;
    match address {
        IpAddr::V4(address) => {
            let alias = format!("lo:{:x}", address.to_bits());
            let socket_address =
                |octets: [u8; 4]| [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0], &octets].concat();
            configure_interface(libc::SIOCSIFADDR, &alias, &socket_address(address.octets()))?;
            configure_interface(libc::SIOCSIFNETMASK, &alias, &socket_address([255; 4]))
        }
        IpAddr::V6(address) => {
            let socket = UdpSocket::bind("[::]:0")?;
            let argument = libc::in6_ifreq {
                ifr6_addr: libc::in6_addr { s6_addr: address.octets() },
                ifr6_prefixlen: 128,
                ifr6_ifindex: LOOPBACK_INDEX,
            };
            // SAFETY: `argument` is the structure that this request reads on an IPv6 socket.
            match checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &raw const argument) }) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => Ok(()),
            }
        }
    }
}
