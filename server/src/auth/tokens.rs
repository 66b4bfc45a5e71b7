//! Personal API tokens.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;

use super::access::AuthMethod;
use super::{Auth, User};
use crate::cluster::PeerMessage;
use crate::credentials::CredentialError;
use crate::id::{Id, TokenId};
use crate::store::{AuditEntry, StoreError, TokenRow};
use crate::{clock, id};

/// By this, scanners and the redactor know one.
const PREFIX: &str = "gbx_";
const MOST_TOKENS: usize = 50;
const LONGEST_NAME: usize = 100;
const LONGEST_LIFE: Duration = Duration::from_secs(366 * 24 * 3600);
/// So that a request seldom costs a write.
const NOTE_USE_EVERY_MS: i64 = 60_000;

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("a token cannot make another way in, which could outlive it; sign in with a browser")]
    MadeByToken,
    #[error("`name` must be one line of 1 to {LONGEST_NAME} characters")]
    Name,
    #[error("`expires_in` must be above zero and at most a year, such as \"30d\"")]
    Life,
    #[error("you have {MOST_TOKENS} tokens, which is the limit; revoke one first")]
    TooMany,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Auth {
    pub async fn create_token(
        &self,
        user: &User,
        name: &str,
        life: Duration,
        is_mcp_only: bool,
    ) -> Result<(TokenRow, SecretString), TokenError> {
        let name = name.trim();
        if user.has_api_token() {
            return Err(TokenError::MadeByToken);
        } else if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(TokenError::Name);
        } else if life.is_zero() || life > LONGEST_LIFE {
            return Err(TokenError::Life);
        } else if self.tokens(user).await?.len() >= MOST_TOKENS {
            return Err(TokenError::TooMany);
        }
        let secret = format!("{PREFIX}{}", id::secret().expose_secret());
        let now = clock::now();
        let row = TokenRow {
            id: TokenId::random(),
            user_id: user.id().to_owned(),
            name: name.to_owned(),
            created_at: now,
            expires_at: now + clock::millis(life),
            last_used_at: 0,
            is_mcp_only,
        };
        self.store.audit(&user.actor(), None, AuditEntry::TokenCreated { token_id: &row.id, name }).await?;
        self.store.add_token(&row, &id::sha256(&secret)).await?;
        Ok((row, secret.into()))
    }

    pub async fn tokens(&self, user: &User) -> Result<Vec<TokenRow>, StoreError> {
        self.store.tokens_of(user.id()).await
    }

    /// Returns whether the user had such a token.
    pub async fn revoke_token(&self, user: &User, token_id: &TokenId) -> Result<bool, StoreError> {
        if !self.store.delete_token(user.id(), token_id).await? {
            return Ok(false);
        }
        self.note_token_revocation();
        self.cluster.announce(PeerMessage::TokenRevoked);
        self.store.audit(&user.actor(), None, AuditEntry::TokenRevoked { token_id }).await.map(|()| true)
    }

    pub fn note_token_revocation(&self) {
        self.token_revocations.send_replace(());
    }

    /// Changes whenever any token is revoked.
    pub fn token_revocations(&self) -> watch::Receiver<()> {
        self.token_revocations.subscribe()
    }

    pub async fn user_with_token(&self, token: &str) -> Result<Option<User>, CredentialError> {
        self.user_with_hash(&id::sha256(token)).await
    }

    pub(super) async fn user_with_hash(&self, hash: &str) -> Result<Option<User>, CredentialError> {
        let Some(token) = self.store.unexpired_token(hash).await? else { return Ok(None) };
        if clock::now() - token.last_used_at > NOTE_USE_EVERY_MS {
            self.store.note_token_use(&token.id).await?;
        }
        self.load(&token.user_id, AuthMethod::Token { hash: hash.to_owned(), is_mcp_only: token.is_mcp_only }).await
    }
}
