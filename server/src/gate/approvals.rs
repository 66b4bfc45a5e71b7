//! The approvals that a session's commands are waiting for, and the connections that its owner has allowed.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::id::{ApprovalId, Id, SessionId};
use crate::principal::Actor;
use crate::store::{Store, StoreError};

pub struct Decision {
    pub allow: bool,
    pub actor: Actor,
    /// Answered once the decision is in the log.
    pub recorded: oneshot::Sender<()>,
}

pub struct Approvals {
    store: Store,
    session_id: SessionId,
    pending: Mutex<HashMap<ApprovalId, oneshot::Sender<Decision>>>,
}

/// The approval can be decided for as long as this lives.
pub struct PendingApproval<'a> {
    approvals: &'a Approvals,
    pub id: ApprovalId,
    pub decision: oneshot::Receiver<Decision>,
}

impl Approvals {
    pub fn new(store: Store, session_id: SessionId) -> Self {
        Self { store, session_id, pending: Mutex::default() }
    }

    pub(super) fn open(&self) -> PendingApproval<'_> {
        let id = ApprovalId::random();
        let (sender, decision) = oneshot::channel();
        self.pending.lock().insert(id.clone(), sender);
        PendingApproval { approvals: self, id, decision }
    }

    /// Returns whether the approval was still open. Only the first decision counts.
    pub async fn decide(&self, approval_id: &ApprovalId, allow: bool, actor: Actor) -> bool {
        let Some(waiting) = self.pending.lock().remove(approval_id) else { return false };
        let (recorded, confirmation) = oneshot::channel();
        waiting.send(Decision { allow, actor, recorded }).is_ok() && confirmation.await.is_ok()
    }

    pub(super) async fn has_allowed(&self, connection: &String) -> Result<bool, StoreError> {
        Ok(self.store.allowed_connections(&self.session_id).await?.contains(connection))
    }

    pub(super) async fn remember(&self, connection: &str) -> Result<(), StoreError> {
        self.store.allow_connection(&self.session_id, connection).await
    }
}

impl Drop for PendingApproval<'_> {
    fn drop(&mut self) {
        self.approvals.pending.lock().remove(&self.id);
    }
}
