//! Encryption at rest, under a key that is generated on first start.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::HEXLOWER_PERMISSIVE;
use secrecy::SecretString;

use crate::config::Config;
use crate::id::{self, UserId};
use crate::store::{Store, StoreError};

pub const KEY_FILE: &str = "encryption.key";
const FINGERPRINT_SETTING: &str = "key_fingerprint";
const NONCE_SIZE: usize = 24;

type Key = [u8; 32];

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot use the encryption key {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("{0} is missing or is not the key that this database was encrypted with; restore it from the same backup")]
    Mismatch(String),
    #[error(
        "put a new key in front of the old one in `encryption_key`, with a space between; `openssl rand -hex 32` makes one"
    )]
    NoNewKey,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Cipher {
    sealer: XChaCha20Poly1305,
    /// Derived from the key, for the tokens of sandboxes' pods.
    pub key_for_pods: SecretString,
}

fn fingerprint(key: &[u8]) -> String {
    id::sha256([b"fingerprint:", key].concat())
}

impl Cipher {
    pub async fn open(config: &Config, store: &Store) -> Result<Self, KeyError> {
        let path = config.data_dir.join(KEY_FILE);
        let is_new = store.setting(FINGERPRINT_SETTING).await?.is_none();
        if is_new && config.encryption_key.is_none() && !path.exists() {
            write_keys(&path, &[rand::random()])?;
        }
        Ok(Self::with(current_key(config, store).await?))
    }

    /// As [`Self::open`], but it writes nothing.
    pub async fn check(config: &Config, store: &Store) -> Result<(), KeyError> {
        match store.setting(FINGERPRINT_SETTING).await? {
            Some(wanted) => matching(config, keys(config)?, &wanted).map(drop),
            None => Ok(()),
        }
    }

    /// Puts the key in another data folder.
    pub async fn copy_key(config: &Config, store: &Store, folder: &Path) -> Result<(), KeyError> {
        write_keys(&folder.join(KEY_FILE), &[current_key(config, store).await?])
    }

    fn with(key: Key) -> Self {
        let key_for_pods = HEXLOWER_PERMISSIVE.encode(&id::hmac_sha256(&key, &[b"sandbox pods"])).into();
        Self { sealer: XChaCha20Poly1305::new(&key.into()), key_for_pods }
    }

    /// The file holds both keys until the database has changed, so a crash at any point loses nothing.
    /// A configured key is the operator's to replace.
    pub async fn rotate(config: &Config, store: &Store) -> Result<usize, KeyError> {
        let old_key = current_key(config, store).await?;
        let path = config.data_dir.join(KEY_FILE);
        let save = |keys: &[Key]| if config.encryption_key.is_some() { Ok(()) } else { write_keys(&path, keys) };
        let new_key = match config.encryption_key {
            Some(_) => keys(config)?.first().copied().filter(|first| *first != old_key).ok_or(KeyError::NoNewKey)?,
            None => rand::random(),
        };
        save(&[new_key, old_key])?;
        let old = Self::with(old_key);
        let new = Self::with(new_key);
        let reseal = |user_id: &UserId, name: &str, sealed: &[u8]| {
            let associated_data = associated_data(user_id, name);
            old.unseal(&associated_data, sealed)
                .and_then(|plain| new.seal(&associated_data, &plain))
                .unwrap_or_default()
        };
        let count = store.reseal_credentials((FINGERPRINT_SETTING, &fingerprint(&new_key)), reseal).await?;
        save(&[new_key]).map(|()| count)
    }

    /// `associated_data` is authenticated too, so a value that is moved to another user's row does not open.
    pub fn seal(&self, associated_data: &str, plain: &[u8]) -> Option<Vec<u8>> {
        let nonce: [u8; NONCE_SIZE] = rand::random();
        let sealed =
            self.sealer.encrypt(&nonce.into(), Payload { msg: plain, aad: associated_data.as_bytes() }).ok()?;
        Some([&nonce[..], &sealed].concat())
    }

    pub fn unseal(&self, associated_data: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_SIZE>()?;
        self.sealer.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: associated_data.as_bytes() }).ok()
    }
}

pub fn associated_data(user_id: &UserId, name: &str) -> String {
    format!("{user_id}/{name}")
}

fn keys(config: &Config) -> Result<Vec<Key>, KeyError> {
    let path = config.data_dir.join(KEY_FILE);
    let text = match config
        .encryption_key
        .as_ref()
        .map_or_else(|| std::fs::read_to_string(&path), |key| Ok(key.expose().into()))
    {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(KeyError::File(path, error)),
        other => other.unwrap_or_default(),
    };
    let key = |word: &str| HEXLOWER_PERMISSIVE.decode(word.as_bytes()).ok()?.try_into().ok();
    Ok(text.split_whitespace().filter_map(key).collect())
}

fn matching(config: &Config, keys: Vec<Key>, wanted: &str) -> Result<Key, KeyError> {
    let file = || config.data_dir.join(KEY_FILE).display().to_string();
    let mismatch =
        || KeyError::Mismatch(config.encryption_key.as_ref().map_or_else(file, |_| "`encryption_key`".into()));
    keys.into_iter().find(|key| fingerprint(key) == wanted).ok_or_else(mismatch)
}

/// The one that the database was encrypted with. A new database takes the first.
async fn current_key(config: &Config, store: &Store) -> Result<Key, KeyError> {
    let keys = keys(config)?;
    let Some(first) = keys.first() else { return matching(config, keys, "") };
    let wanted = store.setting_or(FINGERPRINT_SETTING, &fingerprint(first)).await?;
    matching(config, keys, &wanted)
}

fn write_keys(path: &Path, keys: &[Key]) -> Result<(), KeyError> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        // Readable by its owner alone, and whole before it has its name.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        keys.iter().try_for_each(|key| writeln!(file, "{}", HEXLOWER_PERMISSIVE.encode(key)))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        std::fs::File::open(folder)?.sync_all()
    };
    write().map_err(|error| KeyError::File(path.to_owned(), error))
}
