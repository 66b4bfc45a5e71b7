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
pub struct Stored {
    /// The name of the account at the provider.
    pub account: Option<String>,
    pub refresh_at: Option<i64>,
    access: Option<String>,
    id: Option<String>,
    refresh: Option<String>,
    expires_at: Option<i64>,
    id_expires_at: Option<i64>,
    id_refresh_at: Option<i64>,
    #[serde(default)]
    pub without_user_info: bool,
    retired: Vec<String>,
}

impl Stored {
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
        let time_to_refresh = |expiry: Option<i64>| {
            expiry
                .filter(|_| self.refresh.is_some())
                .map(|at| at - ((at - clock::now()) / 2).clamp(0, REFRESH_MARGIN_MS))
        };
        (self.refresh_at, self.id_refresh_at) = (time_to_refresh(self.expires_at), time_to_refresh(self.id_expires_at));
    }

    /// Puts the next refresh off until then.
    pub fn wait_until(&mut self, time: i64) {
        self.refresh_at = Some(time);
        self.id_refresh_at = None;
    }

    /// For tokens whose holder could not be checked against `allow`: they last no longer than the old ones.
    pub fn replace_unchecked(&mut self, tokens: &Tokens) {
        let (old_expiry, old_id_expiry) = (self.expires_at, self.id_expires_at);
        self.replace(Some(tokens));
        self.id_expires_at = old_id_expiry;
        self.expires_at = self.expires_at.into_iter().chain(old_expiry).min();
    }

    /// The refresh token, if it is time to use it for a token of this kind. A refresh may end the access token that
    /// a running command has, so an ID token that nobody needs is left to expire.
    pub fn due(&self, kind: TokenKind) -> Option<SecretString> {
        let times = [self.refresh_at, self.id_refresh_at.filter(|_| kind == TokenKind::Id)];
        self.refresh.as_deref().filter(|_| times.iter().flatten().any(|at| *at <= clock::now())).map(Into::into)
    }

    pub fn usable(&self, kind: TokenKind) -> Option<SecretString> {
        let (token, own_expiry) =
            if kind == TokenKind::Id { (&self.id, self.id_expires_at) } else { (&self.access, None) };
        let is_current = [self.expires_at, own_expiry].iter().flatten().all(|at| *at > clock::now());
        token.as_deref().filter(|_| is_current).map(Into::into)
    }

    /// Whether it has a token of this kind, even an expired one.
    pub fn has(&self, kind: TokenKind) -> bool {
        if kind == TokenKind::Id { self.id.is_some() } else { self.access.is_some() }
    }

    /// Whether it may work again without the user.
    pub fn is_renewable(&self) -> bool {
        self.refresh.is_some()
    }

    /// All that a command may have been given.
    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.access.iter().chain(&self.id).chain(&self.retired).map(|token| token.as_str().into())
    }
}
