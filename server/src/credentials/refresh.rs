//! Refreshing a token. It happens in a task of its own, for which a command waits briefly and a request never.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::recheck::ProviderAnswer;
use super::stored::StoredTokens;
use super::{CredentialKey, Credentials, Result};
use crate::clock;
use crate::config::TokenKind;
use crate::id::UserId;
use crate::oauth::Provider;

/// Longer than the requests of one refresh can take.
const LEASE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(25);
const RETRY_AFTER_OUTAGE_MS: i64 = 10_000;
/// A provider that works has answered by then. A refresh may end the old token, so it is worth this much to have the new.
const SHORT_WAIT: Duration = Duration::from_secs(2);
const LONG_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Command(TokenKind),
    /// To hear what the provider says of the user.
    Recheck,
}

/// Whether a command that has waited `since` a time should wait on.
fn is_worth_waiting(stored: &StoredTokens, kind: TokenKind, since: i64) -> bool {
    let patience = match (stored.usable(kind).is_some(), stored.has_failed()) {
        (true, true) => Duration::ZERO,
        (false, false) => LONG_WAIT,
        _ => SHORT_WAIT,
    };
    let began_at = stored.refreshing_since().or(stored.is_due(kind).then_some(since));
    let until = began_at.map(|at| (at + clock::millis(patience)).min(since + clock::millis(LONG_WAIT)));
    until.is_some_and(|until| clock::now() < until)
}

impl Credentials {
    /// For a command.
    pub(super) async fn fresh(
        self: &Arc<Self>,
        user_id: &UserId,
        slot: CredentialKey<'_>,
        kind: TokenKind,
    ) -> Result<StoredTokens> {
        let name = slot.name();
        let since = clock::now();
        let mut stored = self.load(user_id, &name).await?;
        let mut has_begun = false;
        while stored.is_renewable() && (stored.is_due(kind) || stored.refreshing_since().is_some()) {
            if stored.is_due(kind) && !has_begun {
                // A stop must not drop this between taking the lease and using it.
                let this = self.clone();
                let user_id = user_id.to_owned();
                let name = name.clone();
                let begun =
                    tokio::spawn(async move { this.begin_refresh(&user_id, &name, Purpose::Command(kind)).await });
                has_begun = begun.await??.is_some();
            }
            stored = self.load(user_id, &name).await?;
            if !is_worth_waiting(&stored, kind, since) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(stored)
    }

    /// For a page. Whether a token that has expired can be renewed shows at a later look.
    pub(super) async fn peek(self: &Arc<Self>, user_id: &UserId, slot: CredentialKey<'_>) -> Result<StoredTokens> {
        let stored = self.load(user_id, &slot.name()).await?;
        if stored.has_expired() && stored.is_renewable() && stored.is_due(TokenKind::Access) {
            let this = self.clone();
            let user_id = user_id.to_owned();
            let name = slot.name();
            tokio::spawn(async move { this.begin_refresh(&user_id, &name, Purpose::Command(TokenKind::Access)).await });
        }
        Ok(stored)
    }

    /// A refresh that is cut short loses the new refresh token, so a server that stops gives them a moment.
    pub async fn finish_refreshes(&self) {
        self.refreshes.close();
        tokio::time::timeout(SHORT_WAIT, self.refreshes.wait()).await.ok();
    }

    /// `None` if one is under way on any server, because a refresh token may work only once.
    pub(super) async fn begin_refresh(
        self: &Arc<Self>,
        user_id: &UserId,
        login: &str,
        purpose: Purpose,
    ) -> Result<Option<JoinHandle<()>>> {
        let until = clock::now() + clock::millis(LEASE);
        let others = self.cluster.others().await?;
        if self.refreshes.is_closed()
            || !self.store.lease_credential(user_id, login, &self.cluster.id(), &others, until).await?
        {
            return Ok(None);
        }
        let begun = self.note_refresh(user_id, login, purpose).await;
        let this = self.clone();
        let user_id = user_id.to_owned();
        let login = login.to_owned();
        Ok(Some(self.refreshes.spawn(async move {
            let refreshed = async {
                let Some((stored, provider)) = begun?.zip(this.providers.get().get(&login).cloned()) else {
                    return Ok(());
                };
                this.refresh(&user_id, &provider, stored, purpose).await
            };
            let refreshed = refreshed.await;
            let released = this.store.release_credential(&user_id, &login, until).await;
            if let Err(error) = refreshed.and(released.map_err(Into::into)) {
                tracing::error!(%user_id, login, "a refresh cannot be stored: {error}");
            }
        })))
    }

    /// `None` if another refresh has made this one needless.
    async fn note_refresh(&self, user_id: &UserId, login: &str, purpose: Purpose) -> Result<Option<StoredTokens>> {
        let stored = self.load(user_id, login).await?;
        match purpose {
            Purpose::Command(kind) if !stored.is_due(kind) => Ok(None),
            _ if stored.refresh_token().is_none() => Ok(None),
            _ => self.change(user_id, login, Some(&stored), StoredTokens::begin_refresh).await,
        }
    }

    async fn refresh(
        &self,
        user_id: &UserId,
        provider: &Provider,
        stored: StoredTokens,
        purpose: Purpose,
    ) -> Result<()> {
        let login = provider.name.as_str();
        let retry_at = || clock::now() + RETRY_AFTER_OUTAGE_MS;
        let mut tokens = match provider.refresh(&stored.refresh_token().unwrap_or_default()).await {
            Ok(tokens) => tokens,
            // The answer to the last attempt may have been lost, so this says nothing about the user.
            Err(error) if error.ends_the_grant() && stored.has_failed() => {
                let left = self.change(user_id, login, Some(&stored), StoredTokens::forget_refresh_token).await?;
                let Some(left) = left else { return Ok(()) };
                return self.check_without_refresh(user_id, provider, &left).await;
            }
            Err(error) if error.ends_the_grant() => {
                return self.apply(user_id, provider, &stored, ProviderAnswer::Refused).await;
            }
            Err(error) => {
                tracing::warn!(login, "a refresh failed, and will be tried again: {error}");
                return self.change(user_id, login, Some(&stored), |now| now.wait_until(retry_at())).await.map(drop);
            }
        };
        let Some(stored) = self.change(user_id, login, Some(&stored), |now| now.rotate(&tokens)).await? else {
            return Ok(());
        };
        (tokens.without_user_info, tokens.user_info_suffices) = (stored.without_user_info, stored.user_info_suffices);
        let profile = match provider.current_profile(&mut tokens).await {
            Ok(profile) => profile,
            Err(error) if error.refuses_the_token() => {
                return self.apply(user_id, provider, &stored, ProviderAnswer::Refused).await;
            }
            Err(error) => {
                tracing::warn!(login, "a refreshed token's holder cannot be checked: {error}");
                let unchecked = |now: &mut StoredTokens| now.replace_unchecked(&tokens, retry_at());
                return self.change(user_id, login, Some(&stored), unchecked).await.map(drop);
            }
        };
        // Only so many replaced tokens are masked, so a mere recheck keeps one that still works.
        let old = stored.access_token().filter(|_| purpose == Purpose::Recheck && !stored.is_due(TokenKind::Access));
        let keeps_old = match old {
            Some(old) => stored.without_user_info || provider.account_of(&old).await.is_ok(),
            None => false,
        };
        let end = |now: &mut StoredTokens| {
            if keeps_old {
                now.end_refresh()
            } else {
                now.replace(Some(&tokens))
            }
            now.user_info_suffices = tokens.user_info_suffices;
        };
        // The answer comes first, so that nobody who is refused is given the new token.
        self.apply(user_id, provider, &stored, ProviderAnswer::Described(profile)).await?;
        self.change(user_id, login, Some(&stored), end).await.map(drop)
    }
}
