//! The latest few redactors. A turn needs the same one several times, and building it takes milliseconds.

use std::collections::VecDeque;
use std::sync::Mutex;

use glovebox_redact::{Redactor, TooLarge};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::sync::lock;

const MOST_KEPT: usize = 32;

/// By a digest of their secrets, the latest used first.
#[derive(Default)]
pub struct Redactors(Mutex<VecDeque<([u8; 32], Redactor)>>);

impl Redactors {
    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn for_secrets(&self, secrets: &[SecretString]) -> Result<Redactor, TooLarge> {
        let digests = secrets.iter().map(|secret| Sha256::digest(secret.expose_secret()));
        let key: [u8; 32] = digests.fold(Sha256::new(), Digest::chain_update).finalize().into();
        let known = lock(&self.0).iter().find(|(own, _)| *own == key).map(|(_, redactor)| redactor.clone());
        let redactor = known.map_or_else(|| Redactor::with_fragments(secrets), Ok)?;
        let mut kept = lock(&self.0);
        kept.retain(|(own, _)| *own != key);
        kept.push_front((key, redactor.clone()));
        kept.truncate(MOST_KEPT);
        Ok(redactor)
    }
}
