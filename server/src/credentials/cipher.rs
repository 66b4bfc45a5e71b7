//! Encryption at rest, under a key that is generated on first start.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::HEXLOWER_PERMISSIVE;
use secrecy::ExposeSecret;

use crate::id;
use crate::store::{Store, StoreError};

const KEY_FILE: &str = "encryption.key";
const FINGERPRINT_SETTING: &str = "key_fingerprint";
const NONCE_SIZE: usize = 24;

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

impl Cipher {
    pub async fn open(data_dir: &Path, store: &Store) -> Result<Self, KeyError> {
        let path = data_dir.join(KEY_FILE);
        if !path.exists() && store.setting(FINGERPRINT_SETTING).await?.is_none() {
            generate(data_dir, &path).map_err(|error| KeyError::File(path.clone(), error))?;
        }
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(KeyError::File(path, error)),
            other => other.unwrap_or_default(),
        };
        let key = HEXLOWER_PERMISSIVE.decode(text.trim_ascii()).unwrap_or_default();
        let cipher = XChaCha20Poly1305::new_from_slice(&key).map_err(|_| KeyError::Mismatch(path.clone()))?;
        let fingerprint = id::sha256([b"fingerprint:", &key[..]].concat());
        match store.setting_or(FINGERPRINT_SETTING, &fingerprint).await? == fingerprint {
            true => Ok(Self(cipher)),
            false => Err(KeyError::Mismatch(path)),
        }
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

fn generate(folder: &Path, path: &Path) -> io::Result<()> {
    // Readable by its owner alone, and whole before it has its name.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", id::secret().expose_secret())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    std::fs::File::open(folder)?.sync_all()
}
