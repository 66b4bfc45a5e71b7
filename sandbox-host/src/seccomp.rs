//! Building and installing seccomp filters.

use std::collections::BTreeMap;
use std::io;

use libc::{ENOSYS, c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// For this thread, and for all that it starts.
pub fn install(filter: Result<BpfProgram, BackendError>) -> io::Result<()> {
    seccompiler::apply_filter(&filter.map_err(io::Error::other)?).map_err(io::Error::other)
}

pub fn first_argument(operator: SeccompCmpOp, value: c_int) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(0, SeccompCmpArgLen::Dword, operator, value as u64)
}

/// A call with no rules is always allowed. One that is not listed fails with `ENOSYS`.
pub fn allowing(calls: BTreeMap<c_long, Vec<SeccompRule>>) -> Result<BpfProgram, BackendError> {
    let refuse = SeccompAction::Errno(ENOSYS as u32);
    SeccompFilter::new(calls, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Makes `calls` return `errno` without running.
pub fn answering(calls: &[c_long], errno: c_int) -> Result<BpfProgram, BackendError> {
    answering_where(calls.iter().map(|call| (*call, Vec::new())).collect(), errno)
}

/// The same, where a call has no rules or fits one of them.
pub fn answering_where(rules: BTreeMap<c_long, Vec<SeccompRule>>, errno: c_int) -> Result<BpfProgram, BackendError> {
    let answer = SeccompAction::Errno(errno as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, answer, std::env::consts::ARCH.try_into()?)?.try_into()
}
