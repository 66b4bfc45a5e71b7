//! Sign-in, and who may do what.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use crate::credentials::{CredentialError, Credentials, Providers, Slot};
use crate::oauth::{Attempt, OAuthError, Profile, Provider};
use crate::store::{SessionRow, Store, StoreError};
use crate::{clock, id};

/// The name, issuer and subject of the one user that there is without a provider.
pub const LOCAL: &str = "local";

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("this link is not the current one; use the link that Glovebox printed when it last started")]
    WrongLink,
    #[error("{0} is not allowed to use this Glovebox; ask its administrator to add you to `allow`")]
    NotAllowed(String),
    #[error("an administrator has disabled this account")]
    Disabled,
    #[error(transparent)]
    Provider(#[from] OAuthError),
    #[error(transparent)]
    Credentials(#[from] CredentialError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a browser's session holds.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    user_id: String,
    epoch: i64,
}

/// Someone who is signed in, and whom the present configuration admits.
#[derive(Clone, Debug)]
pub struct User {
    id: String,
    name: String,
    login: String,
    is_admin: bool,
    presence: CancellationToken,
}

/// Proof that a user is an administrator.
pub struct Admin(User);

/// A user, as an administrator sees them.
#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub name: String,
    pub login: String,
    pub disabled: bool,
}

impl User {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The provider that they signed in with.
    pub fn login(&self) -> &str {
        &self.login
    }

    pub fn as_admin(&self) -> Option<Admin> {
        self.is_admin.then(|| Admin(self.clone()))
    }

    /// A token that is cancelled when their access ends.
    pub fn while_signed_in(&self) -> CancellationToken {
        self.presence.child_token()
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
    /// New at each start, and only when no provider signs anyone in.
    local_token: Option<SecretString>,
}

impl Auth {
    pub fn new(store: Store, credentials: Arc<Credentials>, providers: Arc<Providers>) -> Self {
        let is_local = !providers.values().any(|provider| provider.config.signs_in());
        Self { local_token: is_local.then(id::secret), store, credentials, providers }
    }

    pub fn providers(&self) -> &Providers {
        &self.providers
    }

    pub fn local_token(&self) -> Option<&SecretString> {
        self.local_token.as_ref()
    }

    pub async fn sign_in_locally(&self, offered: &str) -> Result<Ticket, SignInError> {
        let matches = |token: &SecretString| token.expose_secret().as_bytes().ct_eq(offered.as_bytes()).into();
        if !self.local_token.as_ref().is_some_and(matches) {
            return Err(SignInError::WrongLink);
        }
        self.admit(LOCAL, LOCAL, &Profile { subject: LOCAL.into(), name: LOCAL.into(), ..Profile::default() }).await
    }

    /// Nothing is stored of a person whom `allow` does not admit.
    pub async fn sign_in(&self, provider: &Provider, attempt: Attempt, code: String) -> Result<Ticket, SignInError> {
        let (profile, tokens) = provider.finish(attempt, code).await?;
        if !profile.matches_any(&provider.config.allow) {
            return Err(SignInError::NotAllowed(profile.name));
        }
        let ticket = self.admit(provider.issuer(), &provider.name, &profile).await?;
        self.credentials.save(&ticket.user_id, &provider.name, &profile, tokens).await?;
        Ok(ticket)
    }

    /// Gives the user's commands a token from a further provider. It never signs anyone in.
    pub async fn connect(
        &self,
        user: &User,
        provider: &Provider,
        attempt: Attempt,
        code: String,
    ) -> Result<(), SignInError> {
        let (profile, tokens) = provider.finish(attempt, code).await?;
        Ok(self.credentials.save(&user.id, &provider.name, &profile, tokens).await?)
    }

    async fn admit(&self, issuer: &str, login: &str, profile: &Profile) -> Result<Ticket, SignInError> {
        let text = serde_json::to_string(profile).map_err(StoreError::from)?;
        let user_id = self.store.save_user(issuer, &profile.subject, login, &text).await?;
        let row = self.store.user(&user_id).await?.filter(|row| !row.is_disabled()).ok_or(SignInError::Disabled)?;
        Ok(Ticket { user_id, epoch: row.epoch })
    }

    /// Applies `allow` on every request, so a change to it also holds for those already signed in.
    pub async fn user(&self, ticket: &Ticket) -> Result<Option<User>, CredentialError> {
        // Taken first, so that a revocation during the checks below still cancels it.
        let presence = self.credentials.presence(&ticket.user_id);
        let mut row = self.store.user(&ticket.user_id).await?;
        if let Some(due) =
            row.as_ref().filter(|row| row.epoch == ticket.epoch && row.refresh_at.is_some_and(|at| at <= clock::now()))
        {
            self.credentials.refresh_if_due(&due.id, &due.login).await?;
            row = self.store.user(&ticket.user_id).await?;
        }
        let Some(row) = row.filter(|row| row.epoch == ticket.epoch && !row.is_disabled()) else { return Ok(None) };
        let profile: Profile = serde_json::from_str(&row.profile).map_err(StoreError::from)?;
        let provider = self.providers.get(&row.login).filter(|provider| provider.issuer() == row.issuer);
        let admitted = match provider {
            Some(provider) => profile.matches_any(&provider.config.allow),
            None => row.issuer == LOCAL && self.local_token.is_some(),
        };
        let is_admin = provider.is_some_and(|provider| profile.matches_any(&provider.config.admins));
        Ok(admitted.then_some(User { id: row.id, name: profile.name, login: row.login, is_admin, presence }))
    }

    /// Everywhere: in all of the user's browsers, and with their commands and their sign-in's token.
    pub async fn sign_out(&self, user: &User) -> Result<(), CredentialError> {
        self.credentials.revoke(&user.id).await?;
        self.credentials.clear(&user.id, Slot::Login(&user.login)).await
    }

    pub async fn members(&self, _: &Admin) -> Result<Vec<Member>, StoreError> {
        let member = |row: crate::store::UserRow| {
            let profile: Profile = serde_json::from_str(&row.profile)?;
            Ok(Member { disabled: row.is_disabled(), id: row.id, name: profile.name, login: row.login })
        };
        self.store.users().await?.into_iter().map(member).collect()
    }

    /// Returns whether there is such a user besides the administrator, who must not lock themselves out.
    pub async fn set_disabled(&self, Admin(admin): &Admin, user_id: &str, disabled: bool) -> Result<bool, StoreError> {
        let found =
            id::is_plausible(user_id) && user_id != admin.id && self.store.set_disabled(user_id, disabled).await?;
        if found && disabled {
            self.credentials.revoke(user_id).await?;
        }
        Ok(found)
    }

    pub async fn owned(&self, user: User, session_id: &str) -> Result<Option<Owned>, StoreError> {
        if !id::is_plausible(session_id) {
            return Ok(None);
        }
        let session = self.store.session(session_id).await?.filter(|session| session.owner_id == user.id);
        Ok(session.map(|session| Owned { user, session }))
    }
}
