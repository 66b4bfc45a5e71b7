//! The system calls that a command may make. Any other fails with `ENOSYS`, on which programs fall
//! back to older calls. So there is no mounting, `setns`, `unshare`, `bpf`, `io_uring` or keyring.

use std::collections::BTreeSet;
use std::io;

use libc::*;
use seccompiler::{BackendError, BpfProgram, SeccompCmpOp, SeccompRule, sock_filter};

use crate::machine::Privilege;
use crate::seccomp::{answering, answering_where, first_argument, install};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    SYS_accept, SYS_accept4, SYS_bind, SYS_brk, SYS_capget, SYS_capset, SYS_chdir, SYS_clock_getres,
    SYS_clock_gettime, SYS_clock_nanosleep, SYS_close, SYS_close_range, SYS_connect, SYS_copy_file_range, SYS_dup,
    SYS_dup3, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2, SYS_execve,
    SYS_execveat, SYS_exit, SYS_exit_group, SYS_faccessat, SYS_faccessat2, SYS_fallocate, SYS_fchdir, SYS_fchmod,
    SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_fcntl, SYS_fdatasync, SYS_fgetxattr, SYS_flistxattr, SYS_flock,
    SYS_fremovexattr, SYS_fsetxattr, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_ftruncate, SYS_futex, SYS_futex_waitv,
    SYS_get_mempolicy, SYS_get_robust_list, SYS_getcpu, SYS_getcwd, SYS_getdents64, SYS_getegid, SYS_geteuid,
    SYS_getgid, SYS_getgroups, SYS_getitimer, SYS_getpeername, SYS_getpgid, SYS_getpid, SYS_getppid,
    SYS_getpriority, SYS_getrandom, SYS_getresgid, SYS_getresuid, SYS_getrusage, SYS_getsid, SYS_getsockname,
    SYS_getsockopt, SYS_gettid, SYS_gettimeofday, SYS_getuid, SYS_getxattr, SYS_inotify_add_watch,
    SYS_inotify_init1, SYS_inotify_rm_watch, SYS_io_cancel, SYS_io_destroy, SYS_io_getevents, SYS_io_setup,
    SYS_io_submit, SYS_ioctl, SYS_ioprio_get, SYS_ioprio_set, SYS_kill, SYS_landlock_add_rule,
    SYS_landlock_create_ruleset, SYS_landlock_restrict_self, SYS_lgetxattr, SYS_linkat, SYS_listen, SYS_listxattr,
    SYS_llistxattr, SYS_lremovexattr, SYS_lseek, SYS_lsetxattr, SYS_madvise, SYS_membarrier, SYS_memfd_create,
    SYS_mincore, SYS_mkdirat, SYS_mknodat, SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_mmap, SYS_mprotect,
    SYS_mq_getsetattr, SYS_mq_notify, SYS_mq_open, SYS_mq_timedreceive, SYS_mq_timedsend, SYS_mq_unlink, SYS_mremap,
    SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd, SYS_msync, SYS_munlock, SYS_munlockall, SYS_munmap,
    SYS_nanosleep, SYS_newfstatat, SYS_openat, SYS_openat2, SYS_personality, SYS_pidfd_open, SYS_pidfd_send_signal,
    SYS_pipe2, SYS_ppoll, SYS_prctl, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_prlimit64, SYS_process_vm_readv,
    SYS_pselect6, SYS_ptrace, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_read, SYS_readahead, SYS_readlinkat,
    SYS_readv, SYS_recvfrom, SYS_recvmmsg, SYS_recvmsg, SYS_removexattr, SYS_renameat2, SYS_restart_syscall,
    SYS_rseq, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigqueueinfo, SYS_rt_sigreturn,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_rt_tgsigqueueinfo, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_getaffinity, SYS_sched_getattr, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_sched_rr_get_interval, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam,
    SYS_sched_setscheduler, SYS_sched_yield, SYS_seccomp, SYS_semctl, SYS_semget, SYS_semop, SYS_semtimedop,
    SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_set_robust_list, SYS_set_tid_address, SYS_setfsgid, SYS_setfsuid,
    SYS_setgid, SYS_setgroups, SYS_setitimer, SYS_setpgid, SYS_setpriority, SYS_setregid, SYS_setresgid,
    SYS_setresuid, SYS_setreuid, SYS_setsid, SYS_setsockopt, SYS_setuid, SYS_setxattr, SYS_shmat, SYS_shmctl,
    SYS_shmdt, SYS_shmget, SYS_shutdown, SYS_sigaltstack, SYS_signalfd4, SYS_socketpair, SYS_splice, SYS_statfs,
    SYS_statx, SYS_symlinkat, SYS_sync, SYS_syncfs, SYS_sysinfo, SYS_tee, SYS_tgkill, SYS_timer_create,
    SYS_timer_delete, SYS_timer_getoverrun, SYS_timer_gettime, SYS_timer_settime, SYS_timerfd_create,
    SYS_timerfd_gettime, SYS_timerfd_settime, SYS_times, SYS_tkill, SYS_truncate, SYS_umask, SYS_uname,
    SYS_unlinkat, SYS_utimensat, SYS_wait4, SYS_waitid, SYS_write, SYS_writev,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const ALLOWED_ON_THIS_ARCHITECTURE: &[c_long] = &[
    SYS_access, SYS_alarm, SYS_arch_prctl, SYS_chmod, SYS_chown, SYS_creat, SYS_dup2, SYS_epoll_create,
    SYS_epoll_wait, SYS_eventfd, SYS_fadvise64, SYS_fork, SYS_futimesat, SYS_getdents, SYS_getpgrp, SYS_getrlimit,
    SYS_inotify_init, SYS_lchown, SYS_link, SYS_lstat, SYS_mkdir, SYS_mknod, SYS_open, SYS_pause, SYS_pipe,
    SYS_poll, SYS_readlink, SYS_rename, SYS_renameat, SYS_rmdir, SYS_select, SYS_sendfile, SYS_setrlimit,
    SYS_signalfd, SYS_stat, SYS_symlink, SYS_sync_file_range, SYS_time, SYS_unlink, SYS_utime, SYS_utimes,
    SYS_vfork,
];

/// `renameat`, `sendfile`, `sync_file_range`, `getrlimit`, `setrlimit` and `fadvise64`, by number,
/// because `libc` does not name them all here.
#[cfg(target_arch = "aarch64")]
const ALLOWED_ON_THIS_ARCHITECTURE: &[c_long] = &[38, 71, 84, 163, 164, 223];

const NEW_NAMESPACES: [c_int; 7] =
    [CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER, CLONE_NEWUTS];

/// Others, such as vsock, are not confined by a network namespace.
const SOCKET_FAMILIES: [c_int; 4] = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];

#[cfg(target_arch = "x86_64")]
const CHANGE_OWNER: &[c_long] = &[SYS_chown, SYS_fchown, SYS_fchownat, SYS_lchown];
#[cfg(target_arch = "aarch64")]
const CHANGE_OWNER: &[c_long] = &[SYS_fchown, SYS_fchownat];

pub fn apply(privilege: Privilege) -> io::Result<()> {
    // `fallocate` could take the machine's whole disk between two polls. Programs fall back to writing.
    let mut filters = vec![refusing_by_argument(), answering(&[SYS_fallocate], EOPNOTSUPP)];
    if privilege == Privilege::Rootless {
        // There is only one id, and `tar` and `cp -a` fail if they cannot set another.
        filters.push(answering(CHANGE_OWNER, 0));
    }
    filters.push(Ok(allowing_by_number(&[ALLOWED, ALLOWED_ON_THIS_ARCHITECTURE, &[SYS_clone, SYS_socket]].concat())));
    filters.into_iter().try_for_each(install)
}

/// `clone3` is not allowed at all: its flags lie in memory, where a filter cannot look.
fn refusing_by_argument() -> Result<BpfProgram, BackendError> {
    let with_flag = |flag| SeccompRule::new(vec![first_argument(SeccompCmpOp::MaskedEq(flag as u64), flag)?]);
    let other_family = SOCKET_FAMILIES.into_iter().map(|family| first_argument(SeccompCmpOp::Ne, family));
    let rules = [
        (SYS_clone, NEW_NAMESPACES.into_iter().map(with_flag).collect::<Result<_, _>>()?),
        (SYS_socket, vec![SeccompRule::new(other_family.collect::<Result<_, _>>()?)?]),
    ];
    answering_where(rules.into(), ENOSYS)
}

/// The library compares the number with each call in turn, and the kernel takes milliseconds to load so long a filter.
/// This compares it with runs of numbers. The library's filters beside it end a call of another architecture.
fn allowing_by_number(calls: &[c_long]) -> BpfProgram {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let [allow, refuse] = [SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | ENOSYS as u32].map(|what| step(BPF_RET, what, 0, 0));
    let numbers = Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|call| *call as u32)));
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).flat_map(|run| {
        let is_past = step(BPF_JMP | BPF_JGT, run[run.len() - 1], 3, 0);
        let is_within = step(BPF_JMP | BPF_JGE, run[0], 0, 1);
        [is_past, is_within, allow.clone(), refuse.clone()]
    });
    [step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0)].into_iter().chain(runs).chain([refuse.clone()]).collect()
}
