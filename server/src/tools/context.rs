//! What a tool works with.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Catalog, Jobs, ToolSpec};
use crate::agent::{AgentSetup, Turn};
use crate::gate::CallContext;
use crate::id::CallId;
use crate::projects::Runbook;
use crate::sandbox::SessionSandbox;
use crate::store::Outputs;

/// It is the same for all calls of a turn.
pub struct ToolContext {
    pub catalog: Arc<Catalog>,
    pub sandbox: Arc<SessionSandbox>,
    pub outputs: Outputs,
    pub jobs: Arc<Jobs>,
    /// Absent if the turn is a `!` command, whose output is for the user.
    pub agent: Option<AgentSetup>,
    pub runbooks: BTreeMap<String, Runbook>,

    /// Cancelled when the user's access ends. Jobs end with it, since they outlive the turn.
    pub access_ended: CancellationToken,
    /// Keeps the session in memory for as long as a job holds this context.
    pub _session: Arc<dyn Send + Sync>,
}

pub struct ToolCall<'a> {
    pub spec: &'a ToolSpec,
    pub id: &'a CallId,
    pub turn: &'a Turn,
    pub context: &'a Arc<ToolContext>,
}

impl ToolCall<'_> {
    pub fn for_gate<'a>(&'a self, command: &'a str) -> CallContext<'a> {
        CallContext { turn_id: Some(&self.turn.id), call_id: self.id, command }
    }
}
