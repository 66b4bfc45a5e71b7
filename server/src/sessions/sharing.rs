//! Who may watch a session, and what its owner posts of it.

use super::active::ActiveSession;
use super::{Result, SessionError};
use crate::event::{Event, EventKind, Share, StoredEvent};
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

    /// Posting the same again has no effect.
    pub(super) async fn post(&self, actor: &Actor, seq: i64) -> Result<Event> {
        let store = &self.deps.store;
        let key = format!("\nposted {seq}");
        store.thread_of(&self.id).await?.ok_or(SessionError::NoThread)?;
        let found = store.event(&self.id, seq).await?;
        if !found.is_some_and(|event| matches!(event.kind, EventKind::Report(_) | EventKind::AssistantMessage { .. })) {
            return Err(SessionError::NoSuch("report or answer"));
        }
        match store.event_with_key(&self.id, &key).await? {
            Some(earlier) => Ok(earlier),
            None => Ok(self
                .log
                .append(StoredEvent::new(EventKind::Posted { posted_seq: seq }).by(actor), Some(&key))
                .await?),
        }
    }

    pub(super) async fn unshare(&self, actor: &Actor, share_id: &ShareId) -> Result<()> {
        let share = self.deps.store.shares(&self.id).await?.into_iter().find(|share| share.share_id == *share_id);
        self.record(actor, EventKind::Unshared(share.ok_or(SessionError::NoSuch("share"))?)).await.map(drop)
    }
}
