//! Asks providers, in the background, whether their users are still welcome, and ends the access of those who are not.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, future, stream};

use super::refresh::Purpose;
use super::stored::StoredTokens;
use super::{Credentials, Providers, Result};
use crate::clock;
use crate::id::UserId;
use crate::oauth::{OAuthError, Profile, Provider};
use crate::principal::Actor;
use crate::store::{AuditEntry, StoreError, UserRow};

const DEFAULT_RECHECK: Duration = Duration::from_secs(5 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_AT_ONCE: usize = 8;
/// Work that was begun with a cookie or an API token may go on for this long after that has expired.
const LAST_WORK: Duration = Duration::from_secs(24 * 3600);

pub(super) enum ProviderAnswer {
    Described(Profile),
    /// The user may be gone, or only their grant. Signing in tells which.
    Refused,
    /// The user has no way in left, so nothing needs their token.
    Needless,
}

impl Credentials {
    pub async fn recheck_for_ever(self: &Arc<Self>) {
        let recheck = async |providers: Arc<Providers>| {
            let signing_in = providers.values().filter(|provider| provider.config.signs_in());
            future::join_all(signing_in.map(|provider| self.recheck_users_of(provider))).await;
        };
        self.providers.run_for_ever(recheck).await
    }

    async fn recheck_users_of(self: &Arc<Self>, provider: &Provider) {
        let every = provider.config.recheck.unwrap_or(DEFAULT_RECHECK);
        let pause = (every / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let report = |outcome: Result<()>| {
            outcome.unwrap_or_else(|error| tracing::warn!(login = provider.name, "a recheck failed: {error}"))
        };
        loop {
            let time = clock::now() - clock::millis(every.saturating_sub(pause));
            match self.store.users_to_check(provider.issuer(), &provider.name, time).await {
                Ok(users) => {
                    let recheck = |user| async move { report(self.recheck(&user, provider).await) };
                    stream::iter(users).for_each_concurrent(MOST_AT_ONCE, recheck).await
                }
                Err(error) => report(Err(error.into())),
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// A refresh may end the token that a running command has, so the user info endpoint is asked where that will do.
    async fn recheck(self: &Arc<Self>, user: &UserRow, provider: &Provider) -> Result<()> {
        if !self.store.begin_check(user).await? {
            return Ok(());
        }
        let stored = self.load(&user.id, &provider.name).await?;
        if !self.store.has_cookie_or_token(&user.id, clock::now() - clock::millis(LAST_WORK)).await? {
            return self.apply(&user.id, provider, &stored, ProviderAnswer::Needless).await;
        }
        if stored.refresh_token().is_none() {
            return self.check_without_refresh(&user.id, provider, &stored).await;
        }
        if user_info_suffices(provider, &stored)
            && (!stored.is_self_contained() || self.store.is_at_work(&user.id).await?)
        {
            match provider.account_of(&stored.access_token().unwrap_or_default()).await {
                Ok(Some(profile)) => return self.apply_user_info(&user.id, provider, &stored, profile).await,
                // Perhaps it has only expired.
                Ok(None) | Err(OAuthError::UserInfo { .. }) => {}
                Err(error) => return keep_for_now(provider, &error),
            }
        }
        if let Some(refresh) = self.begin_refresh(&user.id, &provider.name, Purpose::Recheck).await? {
            refresh.await?;
        }
        Ok(())
    }

    /// Without a refresh token, the provider's word lasts no longer than the access token.
    pub(super) async fn check_without_refresh(
        &self,
        user_id: &UserId,
        provider: &Provider,
        stored: &StoredTokens,
    ) -> Result<()> {
        let Some(access) = stored.access_token() else {
            return self.apply(user_id, provider, stored, ProviderAnswer::Refused).await;
        };
        let is_refused = match if stored.without_user_info { Ok(None) } else { provider.account_of(&access).await } {
            Ok(Some(profile)) if user_info_suffices(provider, stored) => {
                return self.apply_user_info(user_id, provider, stored, profile).await;
            }
            Ok(_) => stored.has_expired(),
            Err(OAuthError::UserInfo { .. }) if stored.has_expired() => true,
            Err(error) if error.refuses_the_token() => true,
            Err(error) => return keep_for_now(provider, &error),
        };
        if is_refused { self.apply(user_id, provider, stored, ProviderAnswer::Refused).await } else { Ok(()) }
    }

    /// The ID token may have had a better name for the user.
    async fn apply_user_info(
        &self,
        user_id: &UserId,
        provider: &Provider,
        stored: &StoredTokens,
        told: Profile,
    ) -> Result<()> {
        let profile = Profile { name: stored.account.clone().unwrap_or(told.name), ..told };
        self.apply(user_id, provider, stored, ProviderAnswer::Described(profile)).await
    }

    /// Acts on a answer about the tokens `asked`, unless a sign-in has overtaken it. Only the provider that the user
    /// signed in with can end their access.
    pub(super) async fn apply(
        &self,
        user_id: &UserId,
        provider: &Provider,
        asked: &StoredTokens,
        answer: ProviderAnswer,
    ) -> Result<()> {
        let login = provider.name.as_str();
        // Read before the tokens are compared, so that a sign-in shows in one or the other.
        let user = self.store.user(user_id).await?.filter(|user| user.login == login);
        match (answer, user) {
            (ProviderAnswer::Described(profile), Some(user)) => match self.load(user_id, login).await? {
                now if now.has_tokens_of(asked) => self.readmit(&user, provider, &profile).await,
                _ => Ok(()),
            },
            (ProviderAnswer::Described(_), None) => Ok(()),
            (answer, user) => {
                let cleared = self.change(user_id, login, Some(asked), |stored| stored.replace(None)).await?;
                let cause = matches!(answer, ProviderAnswer::Refused).then_some("not confirmed");
                match cleared.and(user) {
                    Some(user) => self.end_access_of(&user, cause).await,
                    None => Ok(()),
                }
            }
        }
    }

    /// Applies `allow` to what the provider now says of a user. One whom it refuses loses their API tokens for good.
    pub async fn readmit(&self, user: &UserRow, provider: &Provider, profile: &Profile) -> Result<()> {
        let is_same_person = user.subject == profile.subject;
        let text = serde_json::to_string(profile).map_err(StoreError::from)?;
        if is_same_person && text != user.profile {
            self.store.save_profile(&user.id, &text).await?;
        }
        if is_same_person && profile.matches_any(&provider.config.allow) {
            return Ok(());
        }
        self.store.delete_tokens_of(&user.id).await?;
        self.change(&user.id, &provider.name, None, |stored| stored.replace(None)).await?;
        self.end_access_of(user, Some("not allowed")).await
    }

    /// With a `cause`, it is audited.
    async fn end_access_of(&self, user: &UserRow, cause: Option<&str>) -> Result<()> {
        let Some(epoch) = self.store.require_new_sign_in(user).await? else { return Ok(()) };
        self.begin_epoch(&user.id, epoch);
        let Some(cause) = cause else { return Ok(()) };
        let name = serde_json::from_str::<Profile>(&user.profile).unwrap_or_default().name;
        let entry = AuditEntry::AccessEnded { login: &user.login, cause };
        Ok(self.store.audit(&Actor::person(&user.id, &name), None, entry).await?)
    }
}

/// Plain OAuth2 has no other source.
fn user_info_suffices(provider: &Provider, stored: &StoredTokens) -> bool {
    stored.user_info_suffices || provider.config.issuer.is_none()
}

/// A provider that fails has said nothing about the user.
fn keep_for_now(provider: &Provider, error: &OAuthError) -> Result<()> {
    tracing::warn!(login = provider.name, "a user cannot be rechecked, and keeps their access: {error}");
    Ok(())
}
