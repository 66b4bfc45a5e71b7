//! Namespaces held by descriptors. No process keeps a sandbox alive, so an idle one costs almost
//! nothing, and the kernel drops all of them when the host dies.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Runs `work` on a thread that ends with it, so that no pool thread is left in another namespace.
pub fn on_disposable_thread<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().map_err(|_| io::Error::other("a thread panicked"))
    })
}

/// The calling thread's namespace of a kind, such as `mnt`.
pub fn current(kind: &str) -> io::Result<OwnedFd> {
    File::open(format!("/proc/thread-self/ns/{kind}")).map(OwnedFd::from)
}

pub fn join(namespace: impl AsFd) -> io::Result<()> {
    Ok(rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?)
}
