//! Personal API tokens. Only their hashes are kept.

use super::{Result, Store};
use crate::clock;

#[derive(Clone, sqlx::FromRow)]
pub struct TokenRow {
    pub id: String,
    pub user_id: String,
    pub name: String,
    pub created_at: i64,
    pub expires_at: i64,
    /// Zero if it has never been used.
    pub last_used_at: i64,
}

impl Store {
    pub async fn add_token(&self, token: &TokenRow, hash: &str) -> Result<()> {
        let sql =
            "INSERT INTO api_tokens (id, user_id, name, hash, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6)";
        let query = sqlx::query(sql).bind(&token.id).bind(&token.user_id).bind(&token.name).bind(hash);
        query.bind(token.created_at).bind(token.expires_at).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn unexpired_token(&self, hash: &str) -> Result<Option<TokenRow>> {
        let query = sqlx::query_as("SELECT * FROM api_tokens WHERE hash = $1 AND expires_at > $2");
        Ok(query.bind(hash).bind(clock::now()).fetch_optional(&self.reader).await?)
    }

    /// Expired ones too, newest first.
    pub async fn tokens_of(&self, user_id: &str) -> Result<Vec<TokenRow>> {
        let query = sqlx::query_as("SELECT * FROM api_tokens WHERE user_id = $1 ORDER BY created_at DESC");
        Ok(query.bind(user_id).fetch_all(&self.reader).await?)
    }

    pub async fn note_token_use(&self, id: &str) -> Result<()> {
        let query = sqlx::query("UPDATE api_tokens SET last_used_at = $2 WHERE id = $1");
        query.bind(id).bind(clock::now()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn delete_tokens_of(&self, user_id: &str) -> Result<()> {
        sqlx::query("DELETE FROM api_tokens WHERE user_id = $1").bind(user_id).execute(&self.writer).await?;
        Ok(())
    }

    /// Returns whether the user had such a token.
    pub async fn delete_token(&self, user_id: &str, id: &str) -> Result<bool> {
        let query = sqlx::query("DELETE FROM api_tokens WHERE user_id = $1 AND id = $2").bind(user_id).bind(id);
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }
}
