//! Users, and their encrypted credentials.

use super::{Result, Store};
use crate::{clock, id};

#[derive(sqlx::FromRow)]
pub struct UserRow {
    pub id: String,
    pub issuer: String,
    /// The `[login.*]` table of the latest sign-in.
    pub login: String,
    pub profile: String,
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
        let sql = "SELECT id, issuer, login, profile FROM users WHERE id = $1";
        Ok(sqlx::query_as(sql).bind(id).fetch_optional(&self.reader).await?)
    }

    pub async fn save_credential(&self, user_id: &str, name: &str, sealed: &[u8]) -> Result<()> {
        let sql = "INSERT INTO credentials (user_id, name, sealed) VALUES ($1, $2, $3)
                   ON CONFLICT (user_id, name) DO UPDATE SET sealed = $3";
        sqlx::query(sql).bind(user_id).bind(name).bind(sealed).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn credential(&self, user_id: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT sealed FROM credentials WHERE user_id = $1 AND name = $2";
        Ok(sqlx::query_scalar(sql).bind(user_id).bind(name).fetch_optional(&self.reader).await?)
    }
}
