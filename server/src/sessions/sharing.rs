//! Who may watch a session.

use super::active::ActiveSession;
use super::{Result, SessionError};
use crate::event::{EventKind, Share};
use crate::id::ShareId;
use crate::principal::Actor;

const MOST_SHARES: usize = 100;

impl ActiveSession {
    pub(super) async fn share(&self, actor: &Actor, share: Share) -> Result<Share> {
        let shares = self.deps.store.shares(&self.id).await?;
        if let Some(existing) = shares.iter().find(|existing| existing.audience == share.audience) {
            return Ok(existing.clone());
        }
        if shares.len() >= MOST_SHARES {
            return Err(SessionError::Invalid(format!("a session has at most {MOST_SHARES} shares; use a group")));
        }
        self.record(actor, EventKind::Shared(share.clone())).await.map(|_| share)
    }

    pub(super) async fn unshare(&self, actor: &Actor, share_id: &ShareId) -> Result<()> {
        let share = self.deps.store.shares(&self.id).await?.into_iter().find(|share| share.share_id == *share_id);
        self.record(actor, EventKind::Unshared(share.ok_or(SessionError::NoSuch("share"))?)).await.map(drop)
    }
}
