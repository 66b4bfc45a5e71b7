//! The gate decides on all that leaves a sandbox. An [`Action`] says what is asked, `classify` says what kind of thing
//! that is, and [`Gate::decide`] lets it pass, holds it for the session's owner or refuses it, and logs it.

mod action;
mod approvals;
mod classify;
mod classify_aws;
mod classify_http;
mod classify_sql;
mod decide;
mod deny_commands;
mod describe;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod gateway;
mod hold;
mod local_commands;
mod revocation;
mod secret_reads;
mod service_rules;
mod sql_tokens;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "fuzz"))]
mod verdict_rows;
#[cfg(test)]
mod verdict_tests;

pub use self::action::{Action, ToolUse, WriteTarget};
pub use self::approvals::{Answer, AnswerError, Approvals};
pub use self::classify::{Class, Policy, class_of_tool};
pub use self::decide::{ApprovalContext, CallContext, Gate, GateError};
pub use self::deny_commands::denied_by;
pub use self::gateway::gateway_channel;
