//! Users' tokens. They rest only in the database, encrypted, and leave this module only as a grant
//! for one command or inside a redactor.

mod cipher;
mod grant;
mod recheck;
mod redactors;
mod refresh;
mod stored;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use data_encoding::BASE64;
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::cipher::{Cipher, KEY_FILE};
pub use self::grant::{CredentialStatus, Grant, GrantedCredential, stand_in};
use self::redactors::Redactors;
use self::stored::StoredTokens;
use crate::cluster::{Cluster, PeerMessage};
use crate::config::TokenKind;
use crate::current::Current;
use crate::id::UserId;
use crate::oauth::{Profile, Provider, Tokens};
use crate::store::{Store, StoreError};

const BETWEEN_SERVERS: &str = "between servers";
const MOST_SWAPS: usize = 20;

pub type Providers = BTreeMap<String, Arc<Provider>>;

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
pub enum CredentialKey<'a> {
    Login(&'a str),
    Personal(&'a str),
}

impl CredentialKey<'_> {
    /// A login's name has no colon, so the two cannot collide.
    fn name(self) -> String {
        match self {
            Self::Login(login) => login.to_owned(),
            Self::Personal(label) => format!("personal:{label}"),
        }
    }
}

pub struct Credentials {
    store: Store,
    cipher: Cipher,
    providers: Current<Providers>,
    cluster: Arc<Cluster>,
    /// Each user's latest known epoch, and the token that ends with it.
    epochs: Mutex<HashMap<UserId, (i64, CancellationToken)>>,
    redactors: Redactors,
    refreshes: TaskTracker,
}

impl Credentials {
    pub fn new(store: Store, cipher: Cipher, providers: Current<Providers>, cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            store,
            cipher,
            providers,
            cluster,
            epochs: Mutex::default(),
            redactors: Redactors::new(),
            refreshes: TaskTracker::new(),
        })
    }

    /// Call it regularly, so that tokens do not stay in memory once they are out of use.
    pub fn forget_redactors(&self) {
        self.redactors.drop_expired();
    }

    pub fn seal_for_peer(&self, plain: &[u8]) -> Option<String> {
        self.cipher.seal(BETWEEN_SERVERS, plain).map(|sealed| BASE64.encode(&sealed))
    }

    pub fn unseal_from_peer(&self, sealed: &str) -> Option<Vec<u8>> {
        self.cipher.unseal(BETWEEN_SERVERS, &BASE64.decode(sealed.as_bytes()).ok()?)
    }

    /// Cancelled when the user's access in `epoch` ends. Their sockets and turns end with it.
    pub fn access_ended(&self, user_id: &UserId, epoch: i64) -> CancellationToken {
        let mut epochs = self.epochs.lock();
        let (known, token) = epochs.entry(user_id.to_owned()).or_default();
        if epoch > *known {
            std::mem::take(token).cancel();
            *known = epoch;
        }
        let access_ended = token.child_token();
        if epoch < *known {
            access_ended.cancel();
        }
        access_ended
    }

    /// Ends the user's cookies, sockets and commands, on every server.
    pub async fn revoke(&self, user_id: &UserId) -> std::result::Result<(), StoreError> {
        self.store.advance_epoch(user_id).await.map(|epoch| self.begin_epoch(user_id, epoch))
    }

    fn begin_epoch(&self, user_id: &UserId, epoch: i64) {
        self.access_ended(user_id, epoch);
        self.cluster.announce(PeerMessage::AccessEnded { user_id: user_id.to_owned(), epoch });
    }

    /// Ends the access that a lost message would have ended.
    pub async fn catch_up(&self) -> std::result::Result<(), StoreError> {
        self.store.epochs().await?.iter().for_each(|(user_id, epoch)| drop(self.access_ended(user_id, *epoch)));
        Ok(())
    }

    pub async fn save(&self, user_id: &UserId, login: &str, profile: &Profile, tokens: Tokens) -> Result<()> {
        self.set(user_id, CredentialKey::Login(login), Some(&profile.name), &tokens).await
    }

    pub async fn save_personal(&self, user_id: &UserId, label: &str, token: SecretString) -> Result<()> {
        let tokens = Tokens { access: token, ..Tokens::default() };
        self.set(user_id, CredentialKey::Personal(label), None, &tokens).await
    }

    async fn set(
        &self,
        user_id: &UserId,
        slot: CredentialKey<'_>,
        account: Option<&str>,
        tokens: &Tokens,
    ) -> Result<()> {
        let set = |stored: &mut StoredTokens| {
            stored.replace(Some(tokens));
            (stored.account, stored.is_withheld) = (account.map(str::to_owned), false);
        };
        self.change(user_id, &slot.name(), None, set).await.map(drop)
    }

    /// The token is no longer given out, and is remembered only to be masked.
    pub async fn clear(&self, user_id: &UserId, slot: CredentialKey<'_>) -> Result<()> {
        self.change(user_id, &slot.name(), None, |stored| stored.replace(None)).await.map(drop)
    }

    /// The token is no longer given out, but still serves to ask the provider about the user.
    pub async fn withhold(&self, user_id: &UserId, login: &str) -> Result<()> {
        self.change(user_id, login, None, |stored| stored.is_withheld = true).await.map(drop)
    }

    /// `None` if the slot is empty, and otherwise the account's name where there is one.
    pub async fn account_of(&self, user_id: &UserId, slot: CredentialKey<'_>) -> Result<Option<String>> {
        let stored = self.load(user_id, &slot.name()).await?;
        let filled = stored.is_renewable() || stored.usable(TokenKind::Access).is_some();
        Ok(filled.then(|| stored.account.unwrap_or_default()))
    }

    async fn load(&self, user_id: &UserId, name: &str) -> Result<StoredTokens> {
        Ok(self.unseal(user_id, name, self.store.credential(user_id, name).await?.as_deref()))
    }

    fn unseal(&self, user_id: &UserId, name: &str, sealed: Option<&[u8]>) -> StoredTokens {
        let Some(sealed) = sealed else { return StoredTokens::default() };
        let plain = self.cipher.unseal(&cipher::associated_data(user_id, name), sealed);
        plain.and_then(|plain| serde_json::from_slice(&plain).ok()).unwrap_or_else(|| {
            tracing::error!(%user_id, name, "a stored token cannot be decrypted, and counts as missing");
            StoredTokens::default()
        })
    }

    /// Returns the result. A change that is `based_on` tokens which have since been replaced is not made.
    /// It takes no lease, so that signing in or out never waits for a refresh.
    async fn change(
        &self,
        user_id: &UserId,
        name: &str,
        based_on: Option<&StoredTokens>,
        change: impl Fn(&mut StoredTokens),
    ) -> Result<Option<StoredTokens>> {
        for _ in 0..MOST_SWAPS {
            let old = self.store.credential(user_id, name).await?;
            let mut stored = self.unseal(user_id, name, old.as_deref());
            if based_on.is_some_and(|base| !stored.has_tokens_of(base)) {
                return Ok(None);
            }
            change(&mut stored);
            let plain = serde_json::to_vec(&stored).ok();
            let new = plain.and_then(|plain| self.cipher.seal(&cipher::associated_data(user_id, name), &plain));
            let new = new.ok_or(CredentialError::Encryption)?;
            if self.store.swap_credential(user_id, name, &old.unwrap_or_default(), &new).await? {
                return Ok(Some(stored));
            }
        }
        Err(CredentialError::Busy)
    }
}
