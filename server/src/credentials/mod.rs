//! Users' tokens. They rest only in the database, encrypted, and leave this module only as a grant
//! for one command or inside a redactor.

mod cipher;
mod redact;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use sandbox_client::EnvName;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

pub use self::cipher::Cipher;
pub use self::redact::{MASK, Redacting, Redactor};
use crate::clock;
use crate::config::{Credential, TokenKind};
use crate::oauth::{OAuthError, Provider, Tokens};
use crate::store::{Store, StoreError};

/// A token is refreshed when it has this long left, or half its life if that is less.
const REFRESH_MARGIN_MS: i64 = 10 * 60 * 1000;
/// Replaced tokens may still be valid, and may lie in a file.
const MOST_RETIRED: usize = 8;

pub type Providers = BTreeMap<String, Provider>;

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a token cannot be encrypted")]
    Encryption,
    #[error(transparent)]
    TooLarge(#[from] redact::TooLarge),
    #[error("a refresh was cut short")]
    Interrupted(#[from] tokio::task::JoinError),
}

/// What one command gets.
pub struct Grant {
    pub env: Vec<(EnvName, SecretString)>,
    pub redactor: Redactor,
    /// Why each variable that is absent is so.
    pub missing: Vec<String>,
}

/// The encrypted record. It has no `Debug` on purpose.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    access: Option<String>,
    id: Option<String>,
    refresh: Option<String>,
    expires_at: Option<i64>,
    refresh_at: Option<i64>,
    retired: Vec<String>,
}

impl Stored {
    fn replace(&mut self, tokens: Option<&Tokens>) {
        self.retired.extend(self.access.take().into_iter().chain(self.id.take()));
        self.retired.drain(..self.retired.len().saturating_sub(MOST_RETIRED));
        let plain = |secret: &SecretString| secret.expose_secret().to_owned();
        self.access = tokens.map(|tokens| plain(&tokens.access));
        self.id = tokens.and_then(|tokens| tokens.id.as_ref()).map(plain);
        self.refresh = tokens.and_then(|tokens| tokens.refresh.as_ref()).map(plain);
        self.expires_at = tokens.and_then(|tokens| tokens.expires_at);
        self.refresh_at = self.expires_at.map(|at| at - ((at - clock::now()) / 2).clamp(0, REFRESH_MARGIN_MS));
    }

    fn wants_refresh(&self) -> bool {
        self.refresh.is_some() && self.refresh_at.is_some_and(|at| at <= clock::now())
    }

    fn usable(&self, kind: TokenKind) -> Option<SecretString> {
        let token = if kind == TokenKind::Id { &self.id } else { &self.access };
        token.as_deref().filter(|_| self.expires_at.is_none_or(|at| at > clock::now())).map(Into::into)
    }

    fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.access.iter().chain(&self.id).chain(&self.retired).map(|token| token.as_str().into())
    }
}

pub struct Credentials {
    store: Store,
    cipher: Cipher,
    providers: Arc<Providers>,
    /// A refresh token may work only once, so changes to a record take turns.
    turns: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Credentials {
    pub fn new(store: Store, cipher: Cipher, providers: Arc<Providers>) -> Arc<Self> {
        Arc::new(Self { store, cipher, providers, turns: Mutex::default() })
    }

    async fn take_turn(&self, user_id: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, lock| lock.strong_count() > 0);
            let lock = turns.get(user_id).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(user_id.to_owned(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    async fn load(&self, user_id: &str, name: &str) -> Result<Stored, CredentialError> {
        let Some(sealed) = self.store.credential(user_id, name).await? else { return Ok(Stored::default()) };
        let plain = self.cipher.unseal(&format!("{user_id}/{name}"), &sealed);
        Ok(plain.and_then(|plain| serde_json::from_slice(&plain).ok()).unwrap_or_else(|| {
            tracing::error!(user_id, name, "a stored token cannot be decrypted, and counts as missing");
            Stored::default()
        }))
    }

    async fn store(&self, user_id: &str, name: &str, stored: &Stored) -> Result<(), CredentialError> {
        let plain = serde_json::to_vec(stored).ok();
        let sealed = plain.and_then(|plain| self.cipher.seal(&format!("{user_id}/{name}"), &plain));
        Ok(self.store.save_credential(user_id, name, &sealed.ok_or(CredentialError::Encryption)?).await?)
    }

    pub async fn save(&self, user_id: &str, login: &str, tokens: &Tokens) -> Result<(), CredentialError> {
        let _turn = self.take_turn(user_id).await;
        let mut stored = self.load(user_id, login).await?;
        stored.replace(Some(tokens));
        self.store(user_id, login, &stored).await
    }

    async fn fresh(self: &Arc<Self>, user_id: &str, login: &str) -> Result<Stored, CredentialError> {
        let stored = self.load(user_id, login).await?;
        if !stored.wants_refresh() {
            return Ok(stored);
        }
        // A task of its own, because a refresh that is dropped half way loses the new refresh token.
        let (credentials, user_id, login) = (self.clone(), user_id.to_owned(), login.to_owned());
        tokio::spawn(async move { credentials.refresh(&user_id, &login).await }).await?
    }

    async fn refresh(&self, user_id: &str, login: &str) -> Result<Stored, CredentialError> {
        let _turn = self.take_turn(user_id).await;
        let mut stored = self.load(user_id, login).await?;
        let token = stored.refresh.as_deref().filter(|_| stored.wants_refresh()).map(SecretString::from);
        let Some((token, provider)) = token.zip(self.providers.get(login)) else { return Ok(stored) };
        match provider.refresh(&token).await {
            Ok(tokens) => stored.replace(Some(&tokens)),
            Err(OAuthError::Refused(_)) => stored.replace(None),
            Err(error) => {
                tracing::warn!(login, "cannot refresh a token: {error}");
                return Ok(stored);
            }
        }
        self.store(user_id, login, &stored).await?;
        Ok(stored)
    }

    pub async fn grant(self: &Arc<Self>, user_id: &str, wanted: &[Credential]) -> Result<Grant, CredentialError> {
        let (mut env, mut secrets, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for credential in wanted {
            let mut value = credential.secret.as_ref().map(|secret| secret.value());
            if let Some(login) = &credential.login {
                let stored = self.fresh(user_id, login).await?;
                secrets.extend(stored.secrets());
                value = stored.usable(credential.token);
                if value.is_none() {
                    missing.push(format!("{} is not set: the user must sign in with {login} again.", credential.env));
                }
            }
            secrets.extend(value.clone());
            env.extend(value.map(|value| (credential.env.clone(), value)));
        }
        Ok(Grant { env, redactor: Redactor::new(&secrets)?, missing })
    }

    /// Masks all that commands with these credentials have been given.
    pub async fn redactor(&self, user_id: &str, wanted: &[Credential]) -> Result<Redactor, CredentialError> {
        let mut secrets: Vec<_> =
            wanted.iter().flat_map(|credential| &credential.secret).map(|secret| secret.value()).collect();
        for login in wanted.iter().flat_map(|credential| &credential.login) {
            secrets.extend(self.load(user_id, login).await?.secrets());
        }
        Ok(Redactor::new(&secrets)?)
    }
}
