//! Encryption at rest, under a key that is generated on first start.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::HEXLOWER_PERMISSIVE;

use crate::id;
use crate::store::{Store, StoreError};

const KEY_FILE: &str = "encryption.key";
const FINGERPRINT_SETTING: &str = "key_fingerprint";
const NONCE_SIZE: usize = 24;

type Key = [u8; 32];

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot use the encryption key {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("{0} is missing or is not the key that this database was encrypted with; restore it from the same backup")]
    Mismatch(PathBuf),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Cipher(XChaCha20Poly1305);

fn fingerprint(key: &[u8]) -> String {
    id::sha256([b"fingerprint:", key].concat())
}

impl Cipher {
    pub async fn open(data_dir: &Path, store: &Store) -> Result<Self, KeyError> {
        let path = data_dir.join(KEY_FILE);
        if !path.exists() && store.setting(FINGERPRINT_SETTING).await?.is_none() {
            write_keys(&path, &[rand::random()])?;
        }
        Ok(Self::with(current_key(&path, store).await?))
    }

    fn with(key: Key) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    /// The file holds both keys until the database has changed, so a crash at any point loses nothing.
    pub async fn rotate(data_dir: &Path, store: &Store) -> Result<usize, KeyError> {
        let path = data_dir.join(KEY_FILE);
        let (old_key, new_key) = (current_key(&path, store).await?, rand::random());
        write_keys(&path, &[new_key, old_key])?;
        let (old, new) = (Self::with(old_key), Self::with(new_key));
        let reseal = |user_id: &str, name: &str, sealed: &[u8]| {
            let place = place(user_id, name);
            old.unseal(&place, sealed).and_then(|plain| new.seal(&place, &plain)).unwrap_or_default()
        };
        let count = store.reseal_credentials((FINGERPRINT_SETTING, &fingerprint(&new_key)), reseal).await?;
        write_keys(&path, &[new_key]).map(|()| count)
    }

    /// `place` is authenticated too, so a value that is moved to another user's row does not open.
    pub fn seal(&self, place: &str, plain: &[u8]) -> Option<Vec<u8>> {
        let nonce: [u8; NONCE_SIZE] = rand::random();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: place.as_bytes() }).ok()?;
        Some([&nonce[..], &sealed].concat())
    }

    pub fn unseal(&self, place: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_SIZE>()?;
        self.0.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: place.as_bytes() }).ok()
    }
}

pub fn place(user_id: &str, name: &str) -> String {
    format!("{user_id}/{name}")
}

/// The key in the file that the database was encrypted with.
async fn current_key(path: &Path, store: &Store) -> Result<Key, KeyError> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(KeyError::File(path.to_owned(), error)),
        other => other.unwrap_or_default(),
    };
    let keys: Vec<Key> = text
        .split_whitespace()
        .filter_map(|line| HEXLOWER_PERMISSIVE.decode(line.as_bytes()).ok()?.try_into().ok())
        .collect();
    let mismatch = || KeyError::Mismatch(path.to_owned());
    let wanted = store.setting_or(FINGERPRINT_SETTING, &fingerprint(keys.first().ok_or_else(mismatch)?)).await?;
    keys.into_iter().find(|key| fingerprint(key) == wanted).ok_or_else(mismatch)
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
