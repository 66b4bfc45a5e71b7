//! What a person is asked to approve.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

/// What the gate has made of it. Approvals from before there were summaries have none of this.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub service: Option<String>,
    /// What will happen, where, and as whom.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// Such as a diff, the commits of a push, or the parameters of a statement.
    pub detail: Option<String>,
    /// What a yes with `for_turn` covers.
    pub scope: Option<String>,
    /// The group from which a second person must approve, after the owner.
    pub approvers: Option<String>,
    /// The owner has said yes, and this asks that second person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub second: bool,
}

/// The action itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = Subject)]
pub enum ApprovalSubject {
    /// Over HTTP, or with the method `SQL` or `MCP`.
    Request {
        method: String,
        url: String,
        /// Those that may change its meaning.
        headers: Vec<String>,
        /// As text, and perhaps only its start.
        body: String,
        body_size: usize,
        body_is_cut: bool,
        identity: String,
        command: String,
        expires_at: String,
        /// It is a read that hands out secrets.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        sensitive: bool,
    },
    /// The gate cannot read it. A yes holds for that destination for the rest of the session.
    Connection { destination: String, reason: String, command: String, expires_at: String },
    /// It would run on the machine itself.
    Command { command: String, reason: String, expires_at: String },
}
