//! Sign-in, and who may do what.

mod access;
mod admin;
mod people;
mod second_approval;
mod slack_link;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

pub use self::access::{Admin, OwnSession, ReadableSession, Requester, User, WritableSession};
use self::access::{AuthMethod, Identity};
pub use self::people::{Audience, watchers_of};
pub use self::second_approval::SecondApproval;
pub use self::slack_link::{SLACK_CODE_PREFIX, SlackIdentity};
pub use self::tokens::TokenError;
use crate::cluster::Cluster;
use crate::config::{Config, Membership};
use crate::credentials::{CredentialError, CredentialKey, Credentials, Providers};
use crate::current::Current;
use crate::id::{SessionId, UserId};
use crate::oauth::{Attempt, OAuthError, Profile, Provider, Tokens};
use crate::principal::{Actor, Principal};
use crate::store::{AuditEntry, Store, StoreError, UserRow};
use crate::{clock, id};

/// The name, issuer and subject of the one user that there is without a provider.
pub const LOCAL: &str = "local";
pub const SIGNED_IN_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

type Result<T, E = SignInError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("this link is not the current one; use the link that Glovebox printed when it last started")]
    WrongLink,
    #[error("{0} is not allowed to use this Glovebox; ask its administrator to add you to `allow`")]
    NotAllowed(String),
    #[error(
        "{0} is in so many groups that the provider named none; ask the administrator to have it send only the groups \
         that are assigned to Glovebox, or roles"
    )]
    TooManyGroups(String),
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
pub struct CookieData {
    user_id: UserId,
    epoch: i64,
}

pub struct Auth {
    store: Store,
    credentials: Arc<Credentials>,
    providers: Current<Providers>,
    /// New at each start, and only when no provider signs anyone in.
    local_token: Option<SecretString>,
    config: Current<Config>,
    token_revocations: watch::Sender<()>,
    cluster: Arc<Cluster>,
}

pub fn new_local_token(config: &Config) -> Option<SecretString> {
    config.has_local_user().then(id::secret)
}

impl Auth {
    /// `local_token` comes from [`new_local_token`].
    pub fn new(
        store: Store,
        credentials: Arc<Credentials>,
        providers: Current<Providers>,
        cluster: Arc<Cluster>,
        local_token: Option<SecretString>,
        config: Current<Config>,
    ) -> Self {
        Self {
            local_token,
            cluster,
            store,
            credentials,
            providers,
            config,
            token_revocations: watch::Sender::default(),
        }
    }

    pub fn providers(&self) -> Arc<Providers> {
        self.providers.get()
    }

    pub fn local_token(&self) -> Option<&SecretString> {
        self.local_token.as_ref()
    }

    pub async fn sign_in_locally(&self, offered: &str) -> Result<CookieData> {
        let matches = |token: &SecretString| token.expose_secret().as_bytes().ct_eq(offered.as_bytes()).into();
        let printed_elsewhere = match self.store.servers().filter(|_| self.local_token.is_some()) {
            Some(servers) => servers.knows_sign_in_link(&id::sha256(offered)).await?,
            None => false,
        };
        if !self.local_token.as_ref().is_some_and(matches) && !printed_elsewhere {
            return Err(SignInError::WrongLink);
        }
        let profile = Profile { subject: LOCAL.into(), name: LOCAL.into(), ..Profile::default() };
        self.admit(LOCAL, LOCAL, &profile, None).await
    }

    /// Of a stranger whom `allow` does not admit, only the audit trail keeps the name. A user loses what access they had.
    pub async fn sign_in(&self, provider: &Provider, attempt: Attempt, code: String) -> Result<CookieData> {
        let (profile, tokens) = provider.finish(attempt, code).await?;
        if !profile.matches_any(&provider.config.allow) {
            let known = self.store.user_by_subject(provider.issuer(), &profile.subject).await?;
            if let Some(user) = known.filter(|user| user.login == provider.name) {
                self.credentials.readmit(&user, provider, &profile).await?;
            }
            let refusal =
                if profile.has_too_many_groups { SignInError::TooManyGroups } else { SignInError::NotAllowed };
            return self.refuse(Actor::named(&profile.name), &provider.name, refusal(profile.name.clone())).await;
        }
        self.admit(provider.issuer(), &provider.name, &profile, Some(tokens)).await
    }

    /// Gives the user's commands a token from a further provider. It never signs anyone in.
    pub async fn connect(&self, user: &User, provider: &Provider, attempt: Attempt, code: String) -> Result<()> {
        let (profile, tokens) = provider.finish(attempt, code).await?;
        Ok(self.credentials.save(user.id(), &provider.name, &profile, tokens).await?)
    }

    async fn admit(&self, issuer: &str, login: &str, profile: &Profile, tokens: Option<Tokens>) -> Result<CookieData> {
        let text = serde_json::to_string(profile).map_err(StoreError::from)?;
        let until = clock::now() + clock::millis(SIGNED_IN_FOR);
        let user_id = self.store.save_user(issuer, &profile.subject, login, &text, until).await?;
        if self.store.user(&user_id).await?.is_none_or(|row| row.is_disabled()) {
            return self.refuse(Actor::person(&user_id, &profile.name), login, SignInError::Disabled).await;
        }
        if let Some(tokens) = tokens {
            self.credentials.save(&user_id, login, profile, tokens).await?;
        }
        self.store.audit(&Actor::person(&user_id, &profile.name), None, AuditEntry::SignIn { login }).await?;
        // Last, so that it undoes what a recheck of the old tokens has done meanwhile.
        let epoch = self.store.confirm_user(&user_id, until).await?;
        Ok(CookieData { user_id, epoch })
    }

    async fn refuse(&self, actor: Actor, login: &str, error: SignInError) -> Result<CookieData> {
        let cause = if matches!(error, SignInError::Disabled) { "disabled" } else { "not allowed" };
        self.store.audit(&actor, None, AuditEntry::SignInRefused { login, cause }).await?;
        Err(error)
    }

    pub async fn user(&self, cookie: &CookieData) -> Result<Option<User>, CredentialError> {
        self.load(&cookie.user_id, AuthMethod::Cookie { epoch: cookie.epoch }).await
    }

    /// Applies `allow` on every request, so a change to it also holds for those already signed in.
    async fn load(&self, user_id: &UserId, method: AuthMethod) -> Result<Option<User>, CredentialError> {
        let is_valid = |row: &UserRow| {
            !row.is_disabled()
                && !row.must_sign_in_again()
                && !matches!(method, AuthMethod::Cookie { epoch } if epoch != row.epoch)
        };
        let row = self.store.user(user_id).await?.filter(is_valid);
        let identity = row.map(|row| self.identify(row)).transpose()?.flatten();
        Ok(identity.map(|identity| User {
            access_ended: self.credentials.access_ended(user_id, identity.epoch),
            identity: Arc::new(identity),
            method,
        }))
    }

    /// `None` if the present configuration does not admit them.
    fn identify(&self, row: UserRow) -> Result<Option<Identity>, StoreError> {
        let profile: Profile = serde_json::from_str(&row.profile)?;
        let config = self.config.get();
        let providers = self.providers.get();
        let is_admin = match providers.get(&row.login).filter(|provider| provider.issuer() == row.issuer) {
            Some(provider) if profile.matches_any(&provider.config.allow) => {
                profile.matches_any(&provider.config.admins)
            }
            None if row.issuer == LOCAL && self.local_token.is_some() => true,
            _ => return Ok(None),
        };
        let is_member =
            |member: &Membership| member.login == row.login && profile.matches_any(std::slice::from_ref(&member.rule));
        let ours =
            config.groups.iter().filter(|(_, members)| members.iter().any(is_member)).map(|(name, _)| name.clone());
        let theirs = profile.groups.iter().map(|group| format!("{}/group:{group}", row.login));
        let groups: Vec<_> = ours.chain(theirs).collect();
        let admits = |limit: &Option<Vec<String>>| {
            limit.as_ref().is_none_or(|limit| limit.iter().any(|group| groups.contains(group)))
        };
        let (projects, closed_projects) =
            config.projects.keys().cloned().partition(|name| admits(&config.projects[name].groups));
        Ok(Some(Identity {
            id: row.id,
            epoch: row.epoch,
            name: profile.name,
            login: row.login,
            is_admin,
            groups,
            projects,
            closed_projects,
        }))
    }

    /// Everywhere: in all of the user's browsers, and with their commands and their sign-in's token.
    pub async fn sign_out(&self, user: &User) -> Result<(), CredentialError> {
        self.credentials.revoke(user.id()).await?;
        match self.store.has_cookie_or_token(user.id(), clock::now()).await? {
            true => self.credentials.withhold(user.id(), user.login()).await?,
            false => self.credentials.clear(user.id(), CredentialKey::Login(user.login())).await?,
        }
        Ok(self.store.audit(&user.actor(), None, AuditEntry::SignOut {}).await?)
    }

    /// `None` unless the user owns the session, or it is shared with them and they may use its project.
    pub async fn readable_session(
        &self,
        user: User,
        session_id: &SessionId,
    ) -> Result<Option<ReadableSession>, StoreError> {
        self.readable_session_of(async { Ok(user) }, session_id).await
    }

    /// The same, but it reads the session while the user is still being identified.
    pub async fn readable_session_of<E: From<StoreError>>(
        &self,
        user: impl Future<Output = Result<User, E>>,
        session_id: &SessionId,
    ) -> Result<Option<ReadableSession>, E> {
        let (user, session) = tokio::join!(user, self.store.session(session_id));
        let (user, Some(session)) = (user?, session?) else { return Ok(None) };
        let may_see = session.owner.id() == user.id() || {
            let shares = self.store.shares(session_id).await?;
            let audiences = user.audiences();
            user.may_use(&session.project) && shares.iter().any(|share| audiences.contains(&share.audience))
        };
        Ok(may_see.then_some(ReadableSession { user, session }))
    }

    /// Whether the present configuration lets this owner work in the project.
    pub async fn may_work_in(&self, owner: &Principal, project: &str) -> Result<bool, StoreError> {
        if let Some(source) = owner.source_name() {
            let config = self.config.get();
            return Ok(config.alerts.contains_key(source) && config.projects.contains_key(project));
        }
        let identity = self.store.user(owner.id()).await?.map(|row| self.identify(row)).transpose()?.flatten();
        Ok(identity.is_some_and(|identity| identity.projects.iter().any(|own| own == project)))
    }

    /// Whether the same request would still be admitted. If that cannot be told, it would not.
    pub async fn still_sees(&self, readable: &ReadableSession) -> bool {
        let user = match &readable.user.method {
            AuthMethod::Token { hash, .. } => self.user_with_hash(hash).await,
            cookie => self.load(readable.user.id(), cookie.clone()).await,
        };
        let Ok(Some(user)) = user else { return false };
        self.readable_session(user, &readable.session.id).await.is_ok_and(|readable| readable.is_some())
    }
}
