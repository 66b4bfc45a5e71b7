//! The latest few redactors. A turn needs the same one several times, and building it takes milliseconds.

use std::time::Duration;

use glovebox_redact::{Redactor, TooLarge};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::cache::Cache;
use crate::config::Mode;

const MOST_KEPT: u64 = 32;
const KEPT_FOR: Duration = Duration::from_secs(10);

/// Secrets to mask.
#[derive(Default)]
pub struct SecretsToMask {
    /// Commands have these in their environment.
    pub in_commands: Vec<SecretString>,
    pub server_only: Vec<SecretString>,
}

impl SecretsToMask {
    pub fn add(&mut self, mode: Mode, secrets: impl IntoIterator<Item = SecretString>) {
        if mode == Mode::Env { &mut self.in_commands } else { &mut self.server_only }.extend(secrets);
    }
}

/// By a digest of their secrets.
pub struct Redactors(Cache<Redactor>);

impl Redactors {
    pub fn new() -> Self {
        Self(Cache::new(MOST_KEPT, KEPT_FOR))
    }

    pub fn drop_expired(&self) {
        self.0.drop_expired();
    }

    pub fn for_secrets(
        &self,
        SecretsToMask { in_commands, server_only }: &SecretsToMask,
    ) -> Result<Redactor, TooLarge> {
        let digests = in_commands.iter().chain(server_only).map(|secret| Sha256::digest(secret.expose_secret()));
        let key =
            digests.fold(Sha256::new_with_prefix(in_commands.len().to_le_bytes()), Digest::chain_update).finalize();
        self.0.get_or_make(format!("{key:x}"), 1, || Redactor::for_text(in_commands, server_only))
    }
}
