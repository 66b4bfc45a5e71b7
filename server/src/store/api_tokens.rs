//! Personal API tokens. Only their hashes are kept.

use super::{Result, Store};
use crate::clock;
use crate::id::{TokenId, UserId};

#[derive(Clone)]
pub struct TokenRow {
    pub id: TokenId,
    pub user_id: UserId,
    pub name: String,
    pub created_at: i64,
    pub expires_at: i64,
    /// Zero if it has never been used.
    pub last_used_at: i64,
    /// It works at `/mcp` and nowhere else, so it cannot approve.
    pub is_mcp_only: bool,
}

from_row!(TokenRow: id, user_id, name, created_at, expires_at, last_used_at; is_mcp_only);

impl Store {
    pub async fn add_token(&self, token: &TokenRow, hash: &str) -> Result<()> {
        let TokenRow { id, user_id, name, created_at, expires_at, is_mcp_only, .. } = token;
        let statement = "INSERT INTO api_tokens (id, user_id, name, hash, created_at, expires_at, is_mcp_only)
                         VALUES ($1, $2, $3, $4, $5, $6, $7)";
        self.write(sql!(statement, id, user_id, name, hash, created_at, expires_at, is_mcp_only)).await
    }

    pub async fn unexpired_token(&self, hash: &str) -> Result<Option<TokenRow>> {
        self.row(sql!("SELECT * FROM api_tokens WHERE hash = $1 AND expires_at > $2", hash, clock::now())).await
    }

    /// Expired ones too, newest first.
    pub async fn tokens_of(&self, user_id: &UserId) -> Result<Vec<TokenRow>> {
        self.rows(sql!("SELECT * FROM api_tokens WHERE user_id = $1 ORDER BY created_at DESC", user_id)).await
    }

    pub async fn note_token_use(&self, id: &TokenId) -> Result<()> {
        self.write(sql!("UPDATE api_tokens SET last_used_at = $2 WHERE id = $1", id, clock::now())).await
    }

    pub async fn delete_tokens_of(&self, user_id: &UserId) -> Result<()> {
        self.write(sql!("DELETE FROM api_tokens WHERE user_id = $1", user_id)).await
    }

    /// Returns whether the user had such a token.
    pub async fn delete_token(&self, user_id: &UserId, id: &TokenId) -> Result<bool> {
        self.changes_a_row(sql!("DELETE FROM api_tokens WHERE user_id = $1 AND id = $2", user_id, id)).await
    }
}
