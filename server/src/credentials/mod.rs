//! Users' tokens. They rest only in the database, encrypted, and leave this module only as a grant
//! for one command or inside a redactor.

mod cipher;
mod grant;
mod redactors;
mod stored;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use data_encoding::BASE64;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

pub use self::cipher::Cipher;
pub use self::grant::{Grant, Granted, Standing};
use self::redactors::Redactors;
use self::stored::Stored;
use crate::clock;
use crate::cluster::{Cluster, Notice};
use crate::config::TokenKind;
use crate::oauth::{Profile, Provider, Tokens};
use crate::store::{Store, StoreError};
use crate::sync::lock;

const BETWEEN_SERVERS: &str = "between servers";
/// Longer than the requests of one refresh can take.
const LEASE: Duration = Duration::from_secs(120);
const LEASE_POLL: Duration = Duration::from_millis(50);
const RETRY_AFTER_OUTAGE_MS: i64 = 10_000;

pub type Providers = BTreeMap<String, Provider>;

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a token cannot be encrypted")]
    Encryption,
    #[error("a token is being changed elsewhere, and that does not end")]
    Busy,
    #[error(transparent)]
    TooLarge(#[from] glovebox_redact::TooLarge),
    #[error("a change to a token was cut short")]
    Interrupted(#[from] tokio::task::JoinError),
}

type Result<T> = std::result::Result<T, CredentialError>;

/// One of a user's credentials.
#[derive(Clone, Copy)]
pub enum Slot<'a> {
    Login(&'a str),
    Personal(&'a str),
}

impl Slot<'_> {
    /// A login's name has no colon, so the two cannot collide.
    fn name(self) -> String {
        match self {
            Self::Login(login) => login.to_owned(),
            Self::Personal(label) => format!("personal:{label}"),
        }
    }
}

enum Change {
    Set { tokens: Tokens, account: Option<String> },
    Clear,
    RefreshIfDue(TokenKind),
}

pub struct Credentials {
    store: Store,
    cipher: Cipher,
    providers: Arc<Providers>,
    cluster: Arc<Cluster>,
    /// Each user's latest known epoch, and the token that ends with it.
    presences: Mutex<HashMap<String, (i64, CancellationToken)>>,
    redactors: Redactors,
}

impl Credentials {
    pub fn new(store: Store, cipher: Cipher, providers: Arc<Providers>, cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            store,
            cipher,
            providers,
            cluster,
            presences: Mutex::default(),
            redactors: Redactors::default(),
        })
    }

    /// Call it regularly, so that tokens do not stay in memory once they are out of use.
    pub fn forget_redactors(&self) {
        self.redactors.clear();
    }

    pub fn seal_for_peer(&self, plain: &[u8]) -> Option<String> {
        self.cipher.seal(BETWEEN_SERVERS, plain).map(|sealed| BASE64.encode(&sealed))
    }

    pub fn unseal_from_peer(&self, sealed: &str) -> Option<Vec<u8>> {
        self.cipher.unseal(BETWEEN_SERVERS, &BASE64.decode(sealed.as_bytes()).ok()?)
    }

    /// Cancelled when the user's access in `epoch` ends. Their sockets and turns hang from it.
    pub fn presence(&self, user_id: &str, epoch: i64) -> CancellationToken {
        let mut presences = lock(&self.presences);
        let (known, token) = presences.entry(user_id.to_owned()).or_default();
        if epoch > *known {
            std::mem::take(token).cancel();
            *known = epoch;
        }
        let presence = token.child_token();
        if epoch < *known {
            presence.cancel();
        }
        presence
    }

    /// Ends the user's cookies, sockets and commands, on every server.
    pub async fn revoke(&self, user_id: &str) -> std::result::Result<(), StoreError> {
        let epoch = self.store.advance_epoch(user_id).await?;
        self.presence(user_id, epoch);
        self.cluster.announce(Notice::AccessEnded { user_id: user_id.to_owned(), epoch });
        Ok(())
    }

    /// Ends the access that a lost notice would have ended.
    pub async fn catch_up(&self) -> std::result::Result<(), StoreError> {
        self.store.epochs().await?.iter().for_each(|(user_id, epoch)| drop(self.presence(user_id, *epoch)));
        Ok(())
    }

    pub async fn save(self: &Arc<Self>, user_id: &str, login: &str, profile: &Profile, tokens: Tokens) -> Result<()> {
        self.change(user_id, Slot::Login(login), Change::Set { tokens, account: Some(profile.name.clone()) })
            .await
            .map(drop)
    }

    pub async fn save_personal(self: &Arc<Self>, user_id: &str, label: &str, token: SecretString) -> Result<()> {
        let tokens = Tokens {
            access: token,
            id: None,
            refresh: None,
            expires_at: None,
            id_expires_at: None,
            without_user_info: false,
        };
        self.change(user_id, Slot::Personal(label), Change::Set { tokens, account: None }).await.map(drop)
    }

    /// The token is no longer given out, and is remembered only to be masked.
    pub async fn clear(self: &Arc<Self>, user_id: &str, slot: Slot<'_>) -> Result<()> {
        self.change(user_id, slot, Change::Clear).await.map(drop)
    }

    /// `None` if the slot is empty, and otherwise the account's name where there is one.
    pub async fn holder(&self, user_id: &str, slot: Slot<'_>) -> Result<Option<String>> {
        let stored = self.load(user_id, &slot.name()).await?;
        let filled = stored.is_renewable() || stored.usable(TokenKind::Access).is_some();
        Ok(filled.then(|| stored.account.unwrap_or_default()))
    }

    pub async fn refresh_if_due(self: &Arc<Self>, user_id: &str, login: &str) -> Result<()> {
        self.fresh(user_id, Slot::Login(login), TokenKind::Access).await.map(drop)
    }

    async fn fresh(self: &Arc<Self>, user_id: &str, slot: Slot<'_>, kind: TokenKind) -> Result<Stored> {
        match self.load(user_id, &slot.name()).await? {
            stored if stored.due(kind).is_none() => Ok(stored),
            _ => self.change(user_id, slot, Change::RefreshIfDue(kind)).await,
        }
    }

    async fn load(&self, user_id: &str, name: &str) -> Result<Stored> {
        let Some(sealed) = self.store.credential(user_id, name).await? else { return Ok(Stored::default()) };
        let plain = self.cipher.unseal(&cipher::place(user_id, name), &sealed);
        Ok(plain.and_then(|plain| serde_json::from_slice(&plain).ok()).unwrap_or_else(|| {
            tracing::error!(user_id, name, "a stored token cannot be decrypted, and counts as missing");
            Stored::default()
        }))
    }

    /// In a task of its own, because a refresh that is dropped half way loses the new refresh token.
    async fn change(self: &Arc<Self>, user_id: &str, slot: Slot<'_>, change: Change) -> Result<Stored> {
        let (credentials, user_id, name) = (self.clone(), user_id.to_owned(), slot.name());
        tokio::spawn(async move { credentials.change_under_lease(&user_id, &name, change).await }).await?
    }

    async fn change_under_lease(&self, user_id: &str, name: &str, change: Change) -> Result<Stored> {
        let lease = self.lease(user_id, name).await?;
        let mut stored = self.load(user_id, name).await?;
        let profile = match change {
            Change::Set { tokens, account } => {
                stored.replace(Some(&tokens));
                stored.account = account;
                None
            }
            Change::Clear => {
                stored.replace(None);
                None
            }
            Change::RefreshIfDue(kind) => self.refresh(name, kind, &mut stored).await,
        };
        let admitted = match profile {
            Some(profile) => self.readmit(user_id, name, &profile).await,
            None => Ok(true),
        };
        if matches!(admitted, Ok(false)) {
            stored.replace(None);
        }
        let plain = serde_json::to_vec(&stored).ok();
        let sealed = plain.and_then(|plain| self.cipher.seal(&cipher::place(user_id, name), &plain));
        self.store
            .save_credential(user_id, name, lease, &sealed.ok_or(CredentialError::Encryption)?, stored.refresh_at)
            .await?;
        admitted.map(|_| stored)
    }

    /// Changes take turns across all servers. Returns when this one's lease runs out.
    async fn lease(&self, user_id: &str, name: &str) -> Result<i64> {
        let give_up_at = clock::now() + 2 * clock::millis(LEASE);
        while clock::now() < give_up_at {
            let until = clock::now() + clock::millis(LEASE);
            if self.store.lease_credential(user_id, name, until).await? {
                return Ok(until);
            }
            tokio::time::sleep(LEASE_POLL).await;
        }
        Err(CredentialError::Busy)
    }

    /// Returns what the provider now says of the user, if it says anything.
    async fn refresh(&self, login: &str, kind: TokenKind, stored: &mut Stored) -> Option<Profile> {
        let (token, provider) = stored.due(kind).zip(self.providers.get(login))?;
        let failure = match provider.refresh(&token).await {
            Ok(mut tokens) => {
                tokens.without_user_info = stored.without_user_info;
                let profile = provider.current_profile(&mut tokens).await;
                match profile {
                    Ok(profile) => {
                        stored.replace(Some(&tokens));
                        return Some(profile);
                    }
                    Err(error) => {
                        stored.replace_unchecked(&tokens);
                        error
                    }
                }
            }
            Err(error) if error.ends_the_grant() => {
                stored.replace(None);
                return None;
            }
            Err(error) => error,
        };
        tracing::warn!(login, "a refresh failed, and will be tried again: {failure}");
        stored.wait_until(clock::now() + RETRY_AFTER_OUTAGE_MS);
        None
    }

    /// Applies `allow` again if this is the provider that the user signed in with.
    async fn readmit(&self, user_id: &str, login: &str, profile: &Profile) -> Result<bool> {
        let user = self.store.user(user_id).await?.filter(|user| user.login == login);
        let Some((user, provider)) = user.zip(self.providers.get(login)) else { return Ok(true) };
        let same_person = user.subject == profile.subject;
        if same_person {
            self.store
                .save_user(
                    &user.issuer,
                    &user.subject,
                    login,
                    &serde_json::to_string(profile).map_err(StoreError::from)?,
                )
                .await?;
        }
        let admitted = same_person && profile.matches_any(&provider.config.allow);
        if !admitted {
            self.revoke(user_id).await?;
        }
        Ok(admitted)
    }
}
