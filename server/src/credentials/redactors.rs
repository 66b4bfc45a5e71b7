//! The latest few redactors. A turn needs the same one several times, and building it takes milliseconds.

use std::collections::VecDeque;
use std::sync::Mutex;

use glovebox_redact::{Redactor, TooLarge};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::config::Mode;
use crate::sync::lock;

const MOST_KEPT: usize = 32;

/// Secrets to mask.
#[derive(Default)]
pub struct Known {
    /// Commands have these in their environment.
    pub given: Vec<SecretString>,
    pub withheld: Vec<SecretString>,
}

impl Known {
    pub fn add(&mut self, mode: Mode, secrets: impl IntoIterator<Item = SecretString>) {
        if mode == Mode::Env { &mut self.given } else { &mut self.withheld }.extend(secrets);
    }
}

/// By a digest of their secrets, the latest used first.
#[derive(Default)]
pub struct Redactors(Mutex<VecDeque<([u8; 32], Redactor)>>);

impl Redactors {
    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn for_secrets(&self, Known { given, withheld }: &Known) -> Result<Redactor, TooLarge> {
        let digests = given.iter().chain(withheld).map(|secret| Sha256::digest(secret.expose_secret()));
        let key: [u8; 32] =
            digests.fold(Sha256::new_with_prefix(given.len().to_le_bytes()), Digest::chain_update).finalize().into();
        let known = lock(&self.0).iter().find(|(own, _)| *own == key).map(|(_, redactor)| redactor.clone());
        let redactor = known.map_or_else(|| Redactor::for_text(given, withheld), Ok)?;
        let mut kept = lock(&self.0);
        kept.retain(|(own, _)| *own != key);
        kept.push_front((key, redactor.clone()));
        kept.truncate(MOST_KEPT);
        Ok(redactor)
    }
}
