//! The approvals that a session's commands are waiting for, and what earlier ones have allowed in advance.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::auth::{Auth, Requester};
use crate::id::{ApprovalId, Id, SessionId, TurnId, UserId};
use crate::principal::Actor;
use crate::store::{Store, StoreError};

/// What a person says to an approval.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Answer {
    pub allow: bool,
    /// With a no. The model is told.
    pub reason: Option<String>,
    /// With a yes: it covers the approval's scope for the rest of the turn.
    pub for_turn: bool,
}

pub struct Decision {
    pub answer: Answer,
    pub actor: Actor,
    /// Answered once the decision is in the log.
    pub recorded: oneshot::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("no request is waiting for that approval; it was decided already, or has lapsed")]
    NotOpen,
    #[error("this approval waits for someone else")]
    NotYours,
    #[error("this approval has no `scope`, so a yes can cover only the one action")]
    NoScope,
}

/// Who is in which group.
#[async_trait]
pub trait Groups: Send + Sync {
    async fn has_member_besides(&self, group: &str, user_id: &UserId) -> Result<bool, StoreError>;
}

#[async_trait]
impl Groups for Auth {
    async fn has_member_besides(&self, group: &str, user_id: &UserId) -> Result<bool, StoreError> {
        Ok(self.members_of(group).await?.iter().any(|member| member != user_id))
    }
}

/// The actions that one yes covers: the turn, and what they have in common.
pub(super) type TurnApproval = (TurnId, String);

struct Waiting {
    decision: oneshot::Sender<Decision>,
    /// The group whose yes it needs. Without one, it needs the owner's.
    group: Option<String>,
    has_scope: bool,
}

pub struct Approvals {
    store: Store,
    session_id: SessionId,
    pub(super) owner: UserId,
    pending: Mutex<HashMap<ApprovalId, Waiting>>,
    turn_approvals: watch::Sender<HashSet<TurnApproval>>,
}

/// The approval can be decided for as long as this lives.
pub struct PendingApproval<'a> {
    approvals: &'a Approvals,
    pub id: ApprovalId,
    pub decision: oneshot::Receiver<Decision>,
}

impl Approvals {
    pub fn new(store: Store, session_id: SessionId, owner: UserId) -> Self {
        Self { store, session_id, owner, pending: Mutex::default(), turn_approvals: watch::Sender::default() }
    }

    pub(super) fn open(&self, group: Option<&str>, has_scope: bool) -> PendingApproval<'_> {
        let id = ApprovalId::random();
        let (sender, decision) = oneshot::channel();
        self.pending
            .lock()
            .insert(id.clone(), Waiting { decision: sender, group: group.map(str::to_owned), has_scope });
        PendingApproval { approvals: self, id, decision }
    }

    /// Only the first decision counts. The owner can always say no.
    pub async fn decide(&self, approval_id: &ApprovalId, answer: Answer, user: &Requester) -> Result<(), AnswerError> {
        let waiting = {
            let mut pending = self.pending.lock();
            let Waiting { group, has_scope, .. } = pending.get(approval_id).ok_or(AnswerError::NotOpen)?;
            let may_answer = match group {
                Some(group) if user.id != self.owner => user.is_in(group),
                Some(_) => !answer.allow,
                None => user.id == self.owner,
            };
            may_answer.then_some(()).ok_or(AnswerError::NotYours)?;
            (*has_scope || !answer.for_turn).then_some(()).ok_or(AnswerError::NoScope)?;
            pending.remove(approval_id).ok_or(AnswerError::NotOpen)?
        };
        let (recorded, confirmation) = oneshot::channel();
        waiting.decision.send(Decision { answer, actor: user.actor(), recorded }).ok();
        confirmation.await.map_err(|_| AnswerError::NotOpen)
    }

    pub(super) fn has_turn_approval(&self, turn_approval: &TurnApproval) -> bool {
        self.turn_approvals.borrow().contains(turn_approval)
    }

    pub(super) async fn until_turn_approval(&self, turn_approval: &TurnApproval) {
        self.turn_approvals.subscribe().wait_for(|turn_approvals| turn_approvals.contains(turn_approval)).await.ok();
    }

    /// Those of earlier turns are forgotten.
    pub(super) fn add_turn_approval(&self, turn_approval: TurnApproval) {
        self.turn_approvals.send_modify(|turn_approvals| {
            turn_approvals.retain(|(turn_id, _)| *turn_id == turn_approval.0);
            turn_approvals.insert(turn_approval);
        });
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
