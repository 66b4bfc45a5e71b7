//! The approvals that a session's commands are waiting for.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use crate::sync::lock;
use tokio::sync::{mpsc, oneshot};

pub struct Decision {
    pub approval_id: String,
    pub allow: bool,
    pub actor: String,
    /// Answered once the decision is in the log.
    pub recorded: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct Approvals(Mutex<HashMap<String, mpsc::Sender<Decision>>>);

/// An approval can be decided for as long as this lives.
pub struct Listing<'a> {
    approvals: &'a Approvals,
    pub id: String,
}

impl Approvals {
    fn table(&self) -> MutexGuard<'_, HashMap<String, mpsc::Sender<Decision>>> {
        lock(&self.0)
    }

    pub(super) fn list(&self, judge: mpsc::Sender<Decision>) -> Listing<'_> {
        let id = crate::id::prefixed("approval");
        self.table().insert(id.clone(), judge);
        Listing { approvals: self, id }
    }

    /// Returns whether the approval was still open. Only the first decision counts.
    pub async fn decide(&self, approval_id: &str, allow: bool, actor: &str) -> bool {
        let Some(judge) = self.table().get(approval_id).cloned() else { return false };
        let (recorded, confirmation) = oneshot::channel();
        let decision = Decision { approval_id: approval_id.to_owned(), allow, actor: actor.to_owned(), recorded };
        judge.send(decision).await.is_ok() && confirmation.await.is_ok()
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.approvals.table().remove(&self.id);
    }
}
