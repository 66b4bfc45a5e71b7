//! Which Slack account acts as which user. The user gets a code while signed in, and sends it to the app from that account.
//! A link from Slack to a page would not do: whoever got someone else to confirm it could act as them.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::access::AuthMethod;
use super::{Auth, TokenError, User};
use crate::credentials::CredentialError;
use crate::store::{AuditEntry, StoreError};
use crate::{clock, id};

pub const SLACK_CODE_PREFIX: &str = "glovebox-link-";
const CODE_LASTS: Duration = Duration::from_mins(10);

pub enum SlackIdentity {
    Linked(User),
    /// Their sign-in has ended.
    Lapsed,
    Unknown,
}

impl Auth {
    pub async fn new_slack_code(&self, user: &User) -> Result<SecretString, TokenError> {
        if user.has_api_token() {
            return Err(TokenError::MadeByToken);
        }
        let code = SecretString::from(format!("{SLACK_CODE_PREFIX}{}{}", id::random(), id::random()));
        let expires_at = clock::now() + clock::millis(CODE_LASTS);
        self.store.save_slack_code(user.id(), &id::sha256(code.expose_secret()), expires_at).await?;
        Ok(code)
    }

    /// `channel` holds the account's direct messages with the app. Returns whom it now acts as.
    pub async fn link_slack(&self, code: &str, account: &str, channel: &str) -> Result<Option<User>, CredentialError> {
        let Some(user_id) = self.store.use_slack_code(&id::sha256(code), account).await? else { return Ok(None) };
        let Some(user) = self.load(&user_id, AuthMethod::Slack).await? else { return Ok(None) };
        self.store.audit(&user.actor(), None, AuditEntry::SlackLinked { account }).await?;
        self.store.link_slack(account, &user_id, channel).await?;
        Ok(Some(user))
    }

    /// For a code that others may have seen. Returns whether it would have worked before `message`.
    pub async fn void_slack_code(&self, code: &str, message: &str) -> Result<bool, StoreError> {
        Ok(self.store.use_slack_code(&id::sha256(code), &format!("exposed in {message}")).await?.is_some())
    }

    pub async fn unlink_slack(&self, user: &User) -> Result<(), StoreError> {
        match self.store.unlink_slack(user.id()).await? {
            true => self.store.audit(&user.actor(), None, AuditEntry::SlackUnlinked {}).await,
            false => Ok(()),
        }
    }

    pub async fn slack_account_of(&self, user: &User) -> Result<Option<String>, StoreError> {
        self.store.slack_account_of(user.id()).await
    }

    /// A link counts only while the user has another way in, since only then is their provider asked about them.
    pub async fn identify_slack(&self, account: &str) -> Result<SlackIdentity, CredentialError> {
        let Some(user_id) = self.store.user_of_slack_account(account).await? else { return Ok(SlackIdentity::Unknown) };
        if !self.store.has_cookie_or_token(&user_id, clock::now()).await? {
            return Ok(SlackIdentity::Lapsed);
        }
        Ok(self.load(&user_id, AuthMethod::Slack).await?.map_or(SlackIdentity::Lapsed, SlackIdentity::Linked))
    }
}
