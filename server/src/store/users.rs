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
    /// When the token of that sign-in is due for a refresh.
    pub refresh_at: Option<i64>,
}

impl UserRow {
    pub fn is_disabled(&self) -> bool {
        self.disabled != 0
    }
}

macro_rules! select_users {
    ($rest:literal) => {
        concat!("SELECT users.*, refresh_at FROM users LEFT JOIN credentials ON user_id = id AND name = login ", $rest)
    };
}

impl Store {
    /// Creates or updates the user with this issuer and subject, and returns their id.
    pub async fn save_user(&self, issuer: &str, subject: &str, login: &str, profile: &str) -> Result<String> {
        let sql = "INSERT INTO users (id, issuer, subject, login, profile, created_at) VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (issuer, subject) DO UPDATE SET login = $4, profile = $5 RETURNING id";
        let query = sqlx::query_scalar(sql).bind(id::random()).bind(issuer).bind(subject).bind(login).bind(profile);
        Ok(query.bind(clock::now()).fetch_one(&self.writer).await?)
    }

    pub async fn user(&self, id: &str) -> Result<Option<UserRow>> {
        Ok(sqlx::query_as(select_users!("WHERE id = $1")).bind(id).fetch_optional(&self.reader).await?)
    }

    pub async fn users(&self) -> Result<Vec<UserRow>> {
        Ok(sqlx::query_as(select_users!("ORDER BY created_at")).fetch_all(&self.reader).await?)
    }

    /// Voids all of the user's cookies, and returns the new epoch.
    pub async fn advance_epoch(&self, id: &str) -> Result<i64> {
        let query = sqlx::query_scalar("UPDATE users SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch");
        Ok(query.bind(id).fetch_one(&self.writer).await?)
    }

    pub async fn epochs(&self) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as("SELECT id, epoch FROM users WHERE epoch > 0").fetch_all(&self.reader).await?)
    }

    /// Returns whether there is such a user.
    pub async fn set_disabled(&self, id: &str, disabled: bool) -> Result<bool> {
        let query = sqlx::query("UPDATE users SET disabled = $2 WHERE id = $1").bind(id).bind(i64::from(disabled));
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }
}
