//! Who may watch a session.

use std::sync::Arc;

use super::live::Live;
use super::operation::Operation;
use super::{Result, SessionError, Sessions};
use crate::auth::{Audience, Own, Owned};
use crate::event::{Body, Share};
use crate::id;

const MOST_SHARES: usize = 100;

impl Sessions {
    pub async fn shares(&self, own: &Own) -> Result<Vec<Share>> {
        Ok(self.services.store.shares(&own.session().id).await?)
    }

    /// Sharing again with the same audience changes nothing.
    pub async fn share(self: &Arc<Self>, owned: &Owned, audience: &Audience) -> Result<Share> {
        let share =
            Share { share_id: id::random(), audience: audience.key().to_owned(), name: audience.name().to_owned() };
        self.operate(owned, Operation::Share(share)).await
    }

    pub async fn unshare(self: &Arc<Self>, own: &Own, share_id: String) -> Result<()> {
        self.operate(own, Operation::Unshare { share_id }).await
    }
}

impl Live {
    pub(super) async fn share(&self, actor: &str, share: Share) -> Result<Share> {
        let shares = self.services.store.shares(&self.id).await?;
        if let Some(existing) = shares.iter().find(|existing| existing.audience == share.audience) {
            return Ok(existing.clone());
        }
        if shares.len() >= MOST_SHARES {
            return Err(SessionError::Invalid(format!("a session has at most {MOST_SHARES} shares; use a group")));
        }
        self.record(actor, Body::Shared(share.clone())).await.map(|_| share)
    }

    pub(super) async fn unshare(&self, actor: &str, share_id: &str) -> Result<()> {
        let share = self.services.store.shares(&self.id).await?.into_iter().find(|share| share.share_id == share_id);
        self.record(actor, Body::Unshared(share.ok_or(SessionError::NoSuch("share"))?)).await.map(drop)
    }
}
