//! What an administrator sees of users and of the audit trail, and their hold on users.

use std::collections::HashMap;

use super::{Admin, Auth};
use crate::id::UserId;
use crate::oauth::Profile;
use crate::principal::Principal;
use crate::store::{AuditEntry, AuditQuery, AuditRow, Result, Spent, UserRow};

pub struct Member {
    pub id: UserId,
    pub name: String,
    pub login: String,
    pub disabled: bool,
    pub spent: Spent,
}

impl Auth {
    /// With what each has spent in the last `days`.
    pub async fn members(&self, _: &Admin, days: i64) -> Result<Vec<Member>> {
        let spending: HashMap<_, _> = self.store.spent_by_users(days).await?.into_iter().collect();
        let member = |row: UserRow| {
            let profile: Profile = serde_json::from_str(&row.profile)?;
            let spent = spending.get(&row.id).copied().unwrap_or_default();
            Ok(Member { disabled: row.is_disabled(), id: row.id, name: profile.name, login: row.login, spent })
        };
        self.store.users().await?.into_iter().map(member).collect()
    }

    /// Returns whether there is such a user besides the administrator, who must not lock themselves out.
    pub async fn set_disabled(&self, Admin(admin): &Admin, user_id: &UserId, disabled: bool) -> Result<bool> {
        let is_source = Principal::from(user_id.to_string()).is_unattended();
        if user_id == admin.id() || is_source || !self.store.set_disabled(user_id, disabled).await? {
            return Ok(false);
        }
        if disabled {
            self.credentials.revoke(user_id).await?;
        }
        self.store.audit(&admin.actor(), None, AuditEntry::UserChanged { user_id, disabled }).await.map(|()| true)
    }

    pub async fn audit_trail(&self, _: &Admin, query: &AuditQuery) -> Result<Vec<AuditRow>> {
        self.store.audit_trail(query).await
    }
}
