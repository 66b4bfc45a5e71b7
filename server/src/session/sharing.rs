//! Who may watch a session.

use super::{Result, SessionError, Sessions};
use crate::auth::{Audience, Owned};
use crate::event::{Body, Entry, Share};
use crate::id;

const MOST_SHARES: usize = 100;

impl Sessions {
    pub async fn shares(&self, owned: &Owned) -> Result<Vec<Share>> {
        Ok(self.services.store.shares(&owned.session().id).await?)
    }

    /// Sharing again with the same audience changes nothing.
    pub async fn share(&self, owned: &Owned, audience: &Audience) -> Result<Share> {
        let share =
            Share { share_id: id::random(), audience: audience.key().to_owned(), name: audience.name().to_owned() };
        let (store, actor) = (self.services.store.clone(), owned.user().name().to_owned());
        self.operate(owned.session(), |live, session| async move {
            let shares = store.shares(&session.id).await?;
            if let Some(existing) = shares.iter().find(|existing| existing.audience == share.audience) {
                return Ok(existing.clone());
            }
            if shares.len() >= MOST_SHARES {
                return Err(SessionError::Invalid(format!("a session has at most {MOST_SHARES} shares; use a group")));
            }
            live.log.append(Entry::new(Body::Shared(share.clone())).by(&actor), None).await?;
            Ok(share)
        })
        .await
    }

    pub async fn unshare(&self, owned: &Owned, share_id: String) -> Result<()> {
        let (store, actor) = (self.services.store.clone(), owned.user().name().to_owned());
        self.operate(owned.session(), |live, session| async move {
            let share = store.shares(&session.id).await?.into_iter().find(|share| share.share_id == share_id);
            let unshared = Body::Unshared(share.ok_or(SessionError::NoSuch("share"))?);
            Ok(live.log.append(Entry::new(unshared).by(&actor), None).await.map(drop)?)
        })
        .await
    }
}
