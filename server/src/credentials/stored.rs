//! One credential as it is encrypted in the database.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::config::TokenKind;
use crate::oauth::Tokens;

/// A token is refreshed when it has this long left, or half its life if that is less.
const REFRESH_MARGIN_MS: i64 = 10 * 60 * 1000;
/// Replaced tokens may still be valid, and may lie in a file.
const MOST_RETIRED: usize = 8;

/// It has no `Debug` on purpose.
#[derive(Default, Serialize, Deserialize)]
pub struct StoredTokens {
    /// The name of the account at the provider.
    pub account: Option<String>,
    refresh_at: Option<i64>,
    access: Option<String>,
    id: Option<String>,
    refresh: Option<String>,
    expires_at: Option<i64>,
    id_expires_at: Option<i64>,
    id_refresh_at: Option<i64>,
    #[serde(default)]
    pub without_user_info: bool,
    #[serde(default)]
    pub user_info_suffices: bool,
    /// The user has signed out. It is kept only to ask the provider about them, while their API tokens last.
    #[serde(default)]
    pub is_withheld: bool,
    /// When the refresh that is under way was last seen to advance.
    refreshing_since: Option<i64>,
    /// The last refresh gave no tokens, but may have used the refresh token up.
    #[serde(default)]
    has_failed: bool,
    retired: Vec<String>,
}

impl StoredTokens {
    pub fn replace(&mut self, tokens: Option<&Tokens>) {
        self.retired.extend(self.access.take().into_iter().chain(self.id.take()));
        self.retired.drain(..self.retired.len().saturating_sub(MOST_RETIRED));
        let plain = |secret: &SecretString| secret.expose_secret().to_owned();
        self.access = tokens.map(|tokens| plain(&tokens.access));
        self.id = tokens.and_then(|tokens| tokens.id.as_ref()).map(plain);
        self.refresh = tokens.and_then(|tokens| tokens.refresh.as_ref()).map(plain);
        self.expires_at = tokens.and_then(|tokens| tokens.expires_at);
        self.id_expires_at = tokens.and_then(|tokens| tokens.id_expires_at);
        self.without_user_info = tokens.is_some_and(|tokens| tokens.without_user_info);
        self.user_info_suffices = tokens.is_some_and(|tokens| tokens.user_info_suffices);
        (self.refreshing_since, self.has_failed) = (None, false);
        let time_to_refresh = |expiry: Option<i64>| {
            expiry
                .filter(|_| self.refresh.is_some())
                .map(|at| at - ((at - clock::now()) / 2).clamp(0, REFRESH_MARGIN_MS))
        };
        (self.refresh_at, self.id_refresh_at) = (time_to_refresh(self.expires_at), time_to_refresh(self.id_expires_at));
    }

    pub fn begin_refresh(&mut self) {
        // One that never ended was cut short by a restart.
        self.has_failed |= self.refreshing_since.replace(clock::now()).is_some();
    }

    /// The provider has answered, and takes only this refresh token from now on.
    pub fn rotate(&mut self, tokens: &Tokens) {
        self.refresh = tokens.refresh.as_ref().map(|token| token.expose_secret().to_owned());
        (self.refreshing_since, self.has_failed) = (Some(clock::now()), false);
    }

    /// Ends a refresh that leaves the access token as it is.
    pub fn end_refresh(&mut self) {
        self.refreshing_since = None;
    }

    /// Ends a refresh that has failed, and puts the next off until then.
    pub fn wait_until(&mut self, time: i64) {
        for at in [&mut self.refresh_at, &mut self.id_refresh_at].into_iter().flatten() {
            *at = time.max(*at);
        }
        (self.refreshing_since, self.has_failed) = (None, true);
    }

    pub fn forget_refresh_token(&mut self) {
        (self.refresh, self.refreshing_since) = (None, None);
    }

    /// For tokens whose holder could not be checked against `allow`: they last no longer than the old ones.
    pub fn replace_unchecked(&mut self, tokens: &Tokens, retry_at: i64) {
        let old_expiry = self.expires_at;
        let old_id_expiry = self.id_expires_at;
        self.replace(Some(tokens));
        self.id_expires_at = old_id_expiry;
        self.expires_at = self.expires_at.into_iter().chain(old_expiry).min();
        self.refresh_at = Some(retry_at);
    }

    pub fn refreshing_since(&self) -> Option<i64> {
        self.refreshing_since
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= clock::now())
    }

    /// To ask the provider with. Commands get [`Self::usable`].
    pub fn access_token(&self) -> Option<SecretString> {
        self.access.as_deref().map(Into::into)
    }

    pub fn refresh_token(&self) -> Option<SecretString> {
        self.refresh.as_deref().map(Into::into)
    }

    /// Whether no sign-in, sign-out or refresh lies between the two.
    pub fn has_tokens_of(&self, other: &Self) -> bool {
        self.access == other.access && self.refresh == other.refresh
    }

    /// A provider may take a JWT on its signature alone, without looking its holder up.
    pub fn is_self_contained(&self) -> bool {
        self.access.as_ref().is_some_and(|token| token.starts_with("eyJ"))
    }

    /// Whether it is time to refresh for a token of this kind. A refresh may end the access token that a running
    /// command has, so an ID token that nobody needs is left to expire.
    pub fn is_due(&self, kind: TokenKind) -> bool {
        let times = [self.refresh_at, self.id_refresh_at.filter(|_| kind == TokenKind::Id)];
        self.refresh.is_some() && times.iter().flatten().any(|at| *at <= clock::now())
    }

    pub fn usable(&self, kind: TokenKind) -> Option<SecretString> {
        let (token, own_expiry) =
            if kind == TokenKind::Id { (&self.id, self.id_expires_at) } else { (&self.access, None) };
        let is_current = [self.expires_at, own_expiry].iter().flatten().all(|at| *at > clock::now());
        token.as_deref().filter(|_| is_current && !self.is_withheld).map(Into::into)
    }

    /// Whether it has a token of this kind, even an expired one.
    pub fn has(&self, kind: TokenKind) -> bool {
        if kind == TokenKind::Id { self.id.is_some() } else { self.access.is_some() }
    }

    /// Whether it may work again without the user.
    pub fn is_renewable(&self) -> bool {
        self.refresh.is_some() && !self.is_withheld
    }

    /// All that a command may have been given.
    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.access.iter().chain(&self.id).chain(&self.retired).map(|token| token.as_str().into())
    }
}
