//! Users.

use super::{Result, Store};
use crate::{clock, id};

#[derive(sqlx::FromRow)]
pub struct UserRow {
    pub id: String,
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

impl UserRow {
    pub fn is_disabled(&self) -> bool {
        self.disabled != 0
    }

    /// Their provider no longer vouches for them, and only a new sign-in changes that.
    pub fn has_lapsed(&self) -> bool {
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
    ) -> Result<String> {
        let sql = "INSERT INTO users (id, issuer, subject, login, profile, created_at, checked_at, signed_in_until)
                   VALUES ($1, $2, $3, $4, $5, $6, $6, $7)
                   ON CONFLICT (issuer, subject) DO UPDATE SET login = $4, profile = $5, signed_in_until = $7 RETURNING id";
        let query = sqlx::query_scalar(sql).bind(id::random()).bind(issuer).bind(subject).bind(login).bind(profile);
        Ok(query.bind(clock::now()).bind(until).fetch_one(&self.writer).await?)
    }

    /// Completes a sign-in, and returns the user's epoch.
    pub async fn confirm_user(&self, id: &str, until: i64) -> Result<i64> {
        let sql = "UPDATE users SET lapsed = 0, checked_at = $2, signed_in_until = $3 WHERE id = $1 RETURNING epoch";
        Ok(sqlx::query_scalar(sql).bind(id).bind(clock::now()).bind(until).fetch_one(&self.writer).await?)
    }

    pub async fn save_profile(&self, id: &str, profile: &str) -> Result<()> {
        sqlx::query("UPDATE users SET profile = $2 WHERE id = $1").bind(id).bind(profile).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn user(&self, id: &str) -> Result<Option<UserRow>> {
        Ok(sqlx::query_as("SELECT * FROM users WHERE id = $1").bind(id).fetch_optional(&self.reader).await?)
    }

    pub async fn user_at(&self, issuer: &str, subject: &str) -> Result<Option<UserRow>> {
        let query = sqlx::query_as("SELECT * FROM users WHERE issuer = $1 AND subject = $2");
        Ok(query.bind(issuer).bind(subject).fetch_optional(&self.reader).await?)
    }

    pub async fn users(&self) -> Result<Vec<UserRow>> {
        Ok(sqlx::query_as("SELECT * FROM users ORDER BY created_at").fetch_all(&self.reader).await?)
    }

    /// Those of a provider who have not lapsed, and were last checked before `time`.
    pub async fn users_to_check(&self, issuer: &str, login: &str, time: i64) -> Result<Vec<UserRow>> {
        let sql = "SELECT * FROM users WHERE issuer = $1 AND login = $2 AND lapsed = 0 AND checked_at < $3 ORDER BY checked_at";
        Ok(sqlx::query_as(sql).bind(issuer).bind(login).bind(time).fetch_all(&self.reader).await?)
    }

    /// Returns `false` if another server has been quicker.
    pub async fn claim_check(&self, user: &UserRow) -> Result<bool> {
        let query = sqlx::query("UPDATE users SET checked_at = $3 WHERE id = $1 AND checked_at = $2").bind(&user.id);
        Ok(query.bind(user.checked_at).bind(clock::now()).execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Whether the user has a cookie or an API token that lasts beyond `time`.
    pub async fn has_way_in(&self, id: &str, time: i64) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM users WHERE id = $1 AND disabled = 0
                   AND (signed_in_until > $2 OR EXISTS (SELECT 1 FROM api_tokens WHERE user_id = $1 AND expires_at > $2))";
        Ok(sqlx::query_scalar::<_, i64>(sql).bind(id).bind(time).fetch_one(&self.reader).await? > 0)
    }

    /// Whether a turn or a job of the user's is running, on any server.
    pub async fn is_at_work(&self, id: &str) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM sessions WHERE owner_id = $1
                   AND id IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs)";
        Ok(sqlx::query_scalar::<_, i64>(sql).bind(id).fetch_one(&self.reader).await? > 0)
    }

    /// Voids the user's cookies too. Returns the new epoch, or `None` if they have lapsed or signed in since `user` was read.
    pub async fn lapse_user(&self, user: &UserRow) -> Result<Option<i64>> {
        let sql = "UPDATE users SET lapsed = 1, epoch = epoch + 1 WHERE id = $1 AND checked_at = $2 AND lapsed = 0 RETURNING epoch";
        Ok(sqlx::query_scalar(sql).bind(&user.id).bind(user.checked_at).fetch_optional(&self.writer).await?)
    }

    /// Voids all of the user's cookies, and returns the new epoch.
    pub async fn advance_epoch(&self, id: &str) -> Result<i64> {
        let sql = "UPDATE users SET epoch = epoch + 1, signed_in_until = 0 WHERE id = $1 RETURNING epoch";
        Ok(sqlx::query_scalar(sql).bind(id).fetch_one(&self.writer).await?)
    }

    pub async fn epochs(&self) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as("SELECT id, epoch FROM users WHERE epoch > 0").fetch_all(&self.reader).await?)
    }

    /// Returns whether there is such a user. No API token is left of one who is disabled, or was so until now.
    pub async fn set_disabled(&self, id: &str, disabled: bool) -> Result<bool> {
        let (mut transaction, disabled) = (self.writer.begin().await?, i64::from(disabled));
        let sql = "DELETE FROM api_tokens WHERE user_id IN (SELECT id FROM users WHERE id = $1 AND disabled + $2 > 0)";
        sqlx::query(sql).bind(id).bind(disabled).execute(&mut *transaction).await?;
        let query = sqlx::query("UPDATE users SET disabled = $2 WHERE id = $1").bind(id).bind(disabled);
        let is_found = query.execute(&mut *transaction).await?.rows_affected() > 0;
        transaction.commit().await?;
        Ok(is_found)
    }
}
