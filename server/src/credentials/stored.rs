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
        let renewable_until = self.expires_at.filter(|_| self.refresh.is_some());
        self.refresh_at = renewable_until.map(|at| at - ((at - clock::now()) / 2).clamp(0, REFRESH_MARGIN_MS));
    }

    /// For tokens whose holder could not be checked against `allow`: they last no longer than the old ones.
    pub fn replace_unchecked(&mut self, tokens: &Tokens) {
        let old_expiry = self.expires_at;
        self.replace(Some(tokens));
        self.expires_at = self.expires_at.into_iter().chain(old_expiry).min();
    }

    /// The refresh token, if it is time to use it.
    pub fn due(&self) -> Option<SecretString> {
        self.refresh.as_deref().filter(|_| self.refresh_at.is_some_and(|at| at <= clock::now())).map(Into::into)
    }

    pub fn usable(&self, kind: TokenKind) -> Option<SecretString> {
        let token = if kind == TokenKind::Id { &self.id } else { &self.access };
        token.as_deref().filter(|_| self.expires_at.is_none_or(|at| at > clock::now())).map(Into::into)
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
