//! Sign-in, and who may do what.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use crate::credentials::{CredentialError, Credentials, Providers};
use crate::id;
use crate::oauth::{Attempt, OAuthError, Profile, Provider};
use crate::store::{SessionRow, Store, StoreError, UserRow};

/// The name, issuer and subject of the one user that there is without a provider.
pub const LOCAL: &str = "local";

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("this link is not the current one; use the link that Glovebox printed when it last started")]
    WrongLink,
    #[error("{0} is not allowed to use this Glovebox; ask its administrator to add you to `allow`")]
    NotAllowed(String),
    #[error(transparent)]
    Provider(#[from] OAuthError),
    #[error(transparent)]
    Credentials(#[from] CredentialError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Someone who is signed in, and whom the present configuration admits.
#[derive(Clone, Debug)]
pub struct User {
    id: String,
    name: String,
}

impl User {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Proof that a user owns a session. Only this module can make one.
#[derive(Clone, Debug)]
pub struct Owned {
    user: User,
    session: SessionRow,
}

impl Owned {
    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn session(&self) -> &SessionRow {
        &self.session
    }
}

pub struct Auth {
    store: Store,
    credentials: Arc<Credentials>,
    providers: Arc<Providers>,
    /// New at each start, and only when no provider is configured.
    local_token: Option<SecretString>,
    presences: Mutex<HashMap<String, CancellationToken>>,
}

impl Auth {
    pub fn new(store: Store, credentials: Arc<Credentials>, providers: Arc<Providers>) -> Self {
        Self {
            local_token: providers.is_empty().then(id::secret),
            store,
            credentials,
            providers,
            presences: Mutex::default(),
        }
    }

    pub fn providers(&self) -> &Providers {
        &self.providers
    }

    pub fn local_token(&self) -> Option<&SecretString> {
        self.local_token.as_ref()
    }

    /// Returns the user's id.
    pub async fn sign_in_locally(&self, offered: &str) -> Result<String, SignInError> {
        let matches = |token: &SecretString| token.expose_secret().as_bytes().ct_eq(offered.as_bytes()).into();
        if !self.local_token.as_ref().is_some_and(matches) {
            return Err(SignInError::WrongLink);
        }
        let profile = Profile { subject: LOCAL.into(), name: LOCAL.into(), ..Profile::default() };
        Ok(self.save_user(LOCAL, LOCAL, &profile).await?)
    }

    /// Returns the user's id. Nothing is stored of a person whom `allow` does not admit.
    pub async fn sign_in(&self, provider: &Provider, attempt: Attempt, code: String) -> Result<String, SignInError> {
        let (profile, tokens) = provider.finish(attempt, code).await?;
        if !profile.matches_any(&provider.config.allow) {
            return Err(SignInError::NotAllowed(profile.name));
        }
        let user_id = self.save_user(provider.issuer(), &provider.name, &profile).await?;
        self.credentials.save(&user_id, &provider.name, &tokens).await?;
        Ok(user_id)
    }

    async fn save_user(&self, issuer: &str, login: &str, profile: &Profile) -> Result<String, StoreError> {
        self.store.save_user(issuer, &profile.subject, login, &serde_json::to_string(profile)?).await
    }

    /// Applies `allow` on every request, so a change to it also holds for those already signed in.
    pub async fn user(&self, id: &str) -> Result<Option<User>, StoreError> {
        let Some(UserRow { id, issuer, login, profile }) = self.store.user(id).await? else { return Ok(None) };
        let profile: Profile = serde_json::from_str(&profile)?;
        let admitted = match self.providers.get(&login) {
            Some(provider) => provider.issuer() == issuer && profile.matches_any(&provider.config.allow),
            None => issuer == LOCAL && self.local_token.is_some(),
        };
        Ok(admitted.then_some(User { id, name: profile.name }))
    }

    /// Cancelled when the user next signs out. Sockets in their other browsers just reconnect.
    pub fn presence(&self, user: &User) -> CancellationToken {
        self.presences.lock().unwrap_or_else(PoisonError::into_inner).entry(user.id.clone()).or_default().clone()
    }

    pub fn signed_out(&self, user: &User) {
        if let Some(presence) = self.presences.lock().unwrap_or_else(PoisonError::into_inner).remove(&user.id) {
            presence.cancel();
        }
    }

    pub async fn owned(&self, user: User, session_id: &str) -> Result<Option<Owned>, StoreError> {
        if !session_id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(None);
        }
        let session = self.store.session(session_id).await?.filter(|session| session.owner_id == user.id);
        Ok(session.map(|session| Owned { user, session }))
    }
}
