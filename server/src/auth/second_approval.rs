//! The approvals that wait for a second person. Whoever may give one sees that approval, and nothing else of its session.

use super::{Auth, User};
use crate::event::{Event, EventKind};
use crate::id::{ApprovalId, SessionId, UserId};
use crate::store::StoreError;

/// An approval in someone else's session that this user may decide.
pub struct SecondApproval {
    user: User,
    session_id: SessionId,
    approval_id: ApprovalId,
    pub owner_name: String,
    pub event: Event,
}

impl SecondApproval {
    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    pub fn approval_id(&self) -> &ApprovalId {
        &self.approval_id
    }
}

impl Auth {
    pub async fn second_approvals(&self, user: &User) -> Result<Vec<SecondApproval>, StoreError> {
        let mut all = Vec::new();
        for (session_id, event) in self.store.open_second_approvals().await? {
            let EventKind::ApprovalRequested { approval_id, explanation, .. } = &event.kind else { continue };
            if !explanation.second
                || !explanation.approvers.as_ref().is_some_and(|group| user.identity.groups.contains(group))
            {
                continue;
            }
            let session = self.store.session(&session_id).await?;
            let Some(session) = session.filter(|session| session.owner.id() != user.id()) else { continue };
            let owner = self.store.user(session.owner.id()).await?.map(|row| self.identify(row)).transpose()?.flatten();
            let approval_id = approval_id.clone();
            let owner_name = owner.map(|owner| owner.name).unwrap_or_default();
            all.push(SecondApproval { user: user.clone(), session_id, approval_id, owner_name, event });
        }
        all.sort_by(|a, b| a.event.at.cmp(&b.event.at));
        Ok(all)
    }

    /// Those who have signed in at some time, and still may.
    pub async fn members_of(&self, group: &str) -> Result<Vec<UserId>, StoreError> {
        let mut members = Vec::new();
        for row in self.store.users().await?.into_iter().filter(|row| !row.is_disabled()) {
            members.extend(
                self.identify(row)?
                    .filter(|person| person.groups.iter().any(|own| own == group))
                    .map(|person| person.id),
            );
        }
        Ok(members)
    }
}
