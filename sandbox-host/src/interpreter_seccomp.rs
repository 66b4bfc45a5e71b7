//! Confinement for the `virtual` backend's interpreter, which needs nothing from the machine but memory and a clock.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{BackendError, BpfProgram, SeccompCmpOp, SeccompRule};

use crate::seccomp::{allowing, first_argument, install};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    SYS_brk, SYS_clock_gettime, SYS_clock_nanosleep, SYS_exit, SYS_exit_group, SYS_futex, SYS_getpid, SYS_getppid,
    SYS_getrandom, SYS_gettid, SYS_gettimeofday, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap,
    SYS_nanosleep, SYS_read, SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_sched_getaffinity, SYS_sched_yield, SYS_set_robust_list, SYS_sigaltstack, SYS_write, SYS_writev,
];

/// From now on, this thread and those that it starts can use the descriptors that are open, and can start no
/// process, signal no other, and open no file or socket. It needs no privileges.
pub fn allow_only_computing() -> io::Result<()> {
    install(compile())
}

fn compile() -> Result<BpfProgram, BackendError> {
    let only_if = |operator, value| SeccompRule::new(vec![first_argument(operator, value)?]).map(|rule| vec![rule]);
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|call| (*call, Vec::new())).collect();
    rules.insert(SYS_clone, only_if(SeccompCmpOp::MaskedEq(CLONE_THREAD as u64), CLONE_THREAD)?);
    // That is how a process aborts.
    rules.insert(SYS_tgkill, only_if(SeccompCmpOp::Eq, rustix::process::getpid().as_raw_pid())?);
    allowing(rules)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;
    use std::thread::spawn;

    #[test]
    fn only_threads_can_be_started_and_nothing_opened() -> std::io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let succeeds = move || {
            [
                ("a thread", spawn(|| ()).join().is_ok()),
                ("a process", Command::new("true").spawn().is_ok()),
                ("a file", std::fs::File::open("/dev/null").is_ok()),
                ("a socket", TcpStream::connect(address).is_ok()),
                ("a signal", rustix::process::test_kill_process(rustix::process::getpid()).is_ok()),
            ]
            .into_iter()
            .filter_map(|(what, succeeded)| succeeded.then_some(what))
            .collect::<Vec<_>>()
        };
        assert_eq!(succeeds().len(), 5);
        let confined = spawn(move || super::allow_only_computing().map(|()| succeeds()));
        assert_eq!(confined.join().expect("the thread must not panic")?, ["a thread"]);
        Ok(())
    }
}
