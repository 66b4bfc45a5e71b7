//! Users.

use super::{Result, Store};
use crate::clock;
use crate::id::{Id, UserId};

pub struct UserRow {
    pub id: UserId,
    pub issuer: String,
    pub subject: String,
    /// The `[login.*]` table of the latest sign-in.
    pub login: String,
    pub profile: String,
    pub epoch: i64,
    disabled: i64,
    /// When their provider was last asked about them.
    pub checked_at: i64,
    lapsed: i64,
}

from_row!(UserRow: id, issuer, subject, login, profile, epoch, disabled, checked_at, lapsed);

impl UserRow {
    pub fn is_disabled(&self) -> bool {
        self.disabled != 0
    }

    /// Their provider no longer vouches for them, and only a new sign-in changes that.
    pub fn must_sign_in_again(&self) -> bool {
        self.lapsed != 0
    }
}

impl Store {
    /// Creates or updates the user with this issuer and subject, who gets a cookie `until` a time. Returns their id.
    pub async fn save_user(
        &self,
        issuer: &str,
        subject: &str,
        login: &str,
        profile: &str,
        until: i64,
    ) -> Result<UserId> {
        let statement = "INSERT INTO users (id, issuer, subject, login, profile, created_at, checked_at, signed_in_until)
                   VALUES ($1, $2, $3, $4, $5, $6, $6, $7)
                   ON CONFLICT (issuer, subject) DO UPDATE SET login = $4, profile = $5, signed_in_until = $7 RETURNING id";
        let saved =
            self.returning(sql!(statement, UserId::random(), issuer, subject, login, profile, clock::now(), until));
        Ok(saved.await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Completes a sign-in, and returns the user's epoch.
    pub async fn confirm_user(&self, id: &UserId, until: i64) -> Result<i64> {
        let statement =
            "UPDATE users SET lapsed = 0, checked_at = $2, signed_in_until = $3 WHERE id = $1 RETURNING epoch";
        Ok(self.returning(sql!(statement, id, clock::now(), until)).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn save_profile(&self, id: &UserId, profile: &str) -> Result<()> {
        self.write(sql!("UPDATE users SET profile = $2 WHERE id = $1", id, profile)).await
    }

    pub async fn user(&self, id: &UserId) -> Result<Option<UserRow>> {
        self.row(sql!("SELECT * FROM users WHERE id = $1", id)).await
    }

    pub async fn user_by_subject(&self, issuer: &str, subject: &str) -> Result<Option<UserRow>> {
        self.row(sql!("SELECT * FROM users WHERE issuer = $1 AND subject = $2", issuer, subject)).await
    }

    pub async fn users(&self) -> Result<Vec<UserRow>> {
        self.rows(sql!("SELECT * FROM users ORDER BY created_at")).await
    }

    /// Those of a provider who have not lapsed, and were last checked before `time`.
    pub async fn users_to_check(&self, issuer: &str, login: &str, time: i64) -> Result<Vec<UserRow>> {
        let statement = "SELECT * FROM users WHERE issuer = $1 AND login = $2 AND lapsed = 0 AND checked_at < $3 ORDER BY checked_at";
        self.rows(sql!(statement, issuer, login, time)).await
    }

    /// Returns `false` if another server has been quicker.
    pub async fn begin_check(&self, user: &UserRow) -> Result<bool> {
        let statement = "UPDATE users SET checked_at = $3 WHERE id = $1 AND checked_at = $2";
        self.changes_a_row(sql!(statement, user.id, user.checked_at, clock::now())).await
    }

    /// Whether the user has a cookie or an API token that lasts beyond `time`.
    pub async fn has_cookie_or_token(&self, id: &UserId, time: i64) -> Result<bool> {
        let statement = "SELECT COUNT(*) FROM users WHERE id = $1 AND disabled = 0
                   AND (signed_in_until > $2 OR EXISTS (SELECT 1 FROM api_tokens WHERE user_id = $1 AND expires_at > $2))";
        Ok(self.value(sql!(statement, id, time)).await? > Some(0i64))
    }

    /// Whether a turn or a job of the user's is running, on any server.
    pub async fn is_at_work(&self, id: &UserId) -> Result<bool> {
        let statement = "SELECT COUNT(*) FROM sessions WHERE owner_id = $1
                   AND id IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs)";
        Ok(self.value(sql!(statement, id)).await? > Some(0i64))
    }

    /// Voids the user's cookies too. Returns the new epoch, or `None` if they have lapsed or signed in since `user` was read.
    pub async fn require_new_sign_in(&self, user: &UserRow) -> Result<Option<i64>> {
        let statement = "UPDATE users SET lapsed = 1, epoch = epoch + 1 WHERE id = $1 AND checked_at = $2 AND lapsed = 0 RETURNING epoch";
        self.returning(sql!(statement, user.id, user.checked_at)).await
    }

    /// Voids all of the user's cookies, and returns the new epoch.
    pub async fn advance_epoch(&self, id: &UserId) -> Result<i64> {
        let statement = "UPDATE users SET epoch = epoch + 1, signed_in_until = 0 WHERE id = $1 RETURNING epoch";
        Ok(self.returning(sql!(statement, id)).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn epochs(&self) -> Result<Vec<(UserId, i64)>> {
        self.rows(sql!("SELECT id, epoch FROM users WHERE epoch > 0")).await
    }

    /// Returns whether there is such a user. No API token is left of one who is disabled, or was so until now.
    pub async fn set_disabled(&self, id: &UserId, disabled: bool) -> Result<bool> {
        let revoke =
            "DELETE FROM api_tokens WHERE user_id IN (SELECT id FROM users WHERE id = $1 AND disabled + $2 > 0)";
        let statements = [revoke, "UPDATE users SET disabled = $2 WHERE id = $1 RETURNING id"];
        Ok(!self.transaction(statements.map(|text| sql!(text, id, i64::from(disabled)))).await?.is_empty())
    }
}
