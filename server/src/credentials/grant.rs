//! What a project's credentials come to for one user.

use std::sync::Arc;

use glovebox_redact::Redactor;
use sandbox_protocol::secrets::{Sealed, Secrets, WireSecret};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

use super::redactors::SecretsToMask;
use super::{CredentialKey, Credentials, Result};
use crate::config::{Credential, Mode, TokenKind};
use crate::id;
use crate::principal::Principal;

/// What one command gets.
pub struct Grant<'a> {
    pub granted: Vec<Granted<'a>>,
    pub secrets: Secrets,
    pub redactor: Redactor,
    /// Why each variable that is absent is so.
    pub missing: Vec<String>,
}

impl Grant<'_> {
    /// Output is still masked, since files may hold a token.
    pub fn nothing(redactor: Redactor) -> Self {
        Self { granted: Vec::new(), secrets: Secrets::default(), redactor, missing: Vec::new() }
    }
}

pub struct Granted<'a> {
    pub credential: &'a Credential,
    /// The token, or in `sealed` mode its stand-in.
    pub value: SecretString,
    /// Whom the token speaks for, in words.
    pub identity: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialStatus {
    Ready,
    /// The user must sign in, connect or paste it.
    Missing,
    /// Its provider cannot refresh it just now.
    Unavailable,
}

struct TokenLookup {
    token: Option<SecretString>,
    status: CredentialStatus,
    identity: String,
}

fn key_of(credential: &Credential) -> Option<CredentialKey<'_>> {
    let login = credential.login.as_deref().map(CredentialKey::Login);
    login.or(credential.personal.as_deref().map(CredentialKey::Personal))
}

impl Credentials {
    async fn find(self: &Arc<Self>, owner: &Principal, credential: &Credential, waits: bool) -> Result<TokenLookup> {
        let Some(slot) = key_of(credential) else {
            let token = credential.secret.as_ref().map(|secret| secret.value());
            let identity = format!("the team's {}", credential.env);
            return Ok(TokenLookup { token, status: CredentialStatus::Ready, identity });
        };
        let stored = if waits {
            self.fresh(owner.id(), slot, TokenKind::Access).await?
        } else {
            self.peek(owner.id(), slot).await?
        };
        let token = stored.usable(credential.token);
        let status = match token {
            Some(_) => CredentialStatus::Ready,
            None if !stored.is_renewable() || !stored.has(credential.token) => CredentialStatus::Missing,
            // The next command that needs it refreshes it.
            None if stored.is_due(credential.token) => CredentialStatus::Ready,
            None => CredentialStatus::Unavailable,
        };
        let identity = match slot {
            CredentialKey::Login(login) => format!("{} at {login}", stored.account.as_deref().unwrap_or("you")),
            CredentialKey::Personal(label) => format!("your {label}"),
        };
        Ok(TokenLookup { token, status, identity })
    }

    pub async fn status(self: &Arc<Self>, owner: &Principal, credential: &Credential) -> Result<CredentialStatus> {
        Ok(self.find(owner, credential, false).await?.status)
    }

    pub async fn grant<'a>(self: &Arc<Self>, owner: &Principal, wanted: &'a [Credential]) -> Result<Grant<'a>> {
        let (mut granted, mut secrets, mut missing) = (Vec::new(), Secrets::default(), Vec::new());
        // These come first, since a refresh may end the access token.
        for slot in wanted.iter().filter(|credential| credential.token == TokenKind::Id).filter_map(key_of) {
            self.fresh(owner.id(), slot, TokenKind::Id).await?;
        }
        for credential in wanted {
            let TokenLookup { token, status, identity } = self.find(owner, credential, true).await?;
            let Some(token) = token else {
                missing.push(match status {
                    CredentialStatus::Unavailable => {
                        format!("{} is not set: its provider cannot refresh it just now.", credential.env)
                    }
                    _ => format!("{} is not set: the page is asking the user for it.", credential.env),
                });
                continue;
            };
            let value = if credential.mode == Mode::Sealed {
                let stand_in = SecretString::from(format!("sealed_{}", id::secret().expose_secret()));
                let (name, hosts) = (credential.env.to_string(), credential.hosts.clone());
                let sealed = Sealed { name, hosts, stand_in: WireSecret(stand_in.clone()), token: WireSecret(token) };
                secrets.sealed.push(sealed);
                stand_in
            } else {
                secrets.to_mask.push(WireSecret(token.clone()));
                token
            };
            granted.push(Granted { credential, value, identity });
        }
        Ok(Grant { granted, secrets, missing, redactor: self.redactor(owner, wanted).await? })
    }

    /// The team's secrets in `wanted`, and all of the user's tokens with those that they have replaced.
    async fn all_secrets(&self, owner: &Principal, wanted: &[Credential]) -> Result<SecretsToMask> {
        let mut known = SecretsToMask::default();
        for credential in wanted {
            known.add(credential.mode, credential.secret.as_ref().map(|secret| secret.value()));
        }
        for (name, sealed) in
            self.store.credentials_of(owner.id()).await?.iter().filter(|(_, sealed)| !sealed.is_empty())
        {
            let is_given =
                |own: &Credential| own.mode == Mode::Env && key_of(own).is_some_and(|slot| slot.name() == *name);
            let mode = if wanted.iter().any(is_given) { Mode::Env } else { Mode::Sealed };
            known.add(mode, self.unseal(owner.id(), name, Some(sealed)).secrets());
        }
        Ok(known)
    }

    /// Masks what is known, and whatever has the shape of a secret.
    pub async fn redactor(&self, owner: &Principal, wanted: &[Credential]) -> Result<Redactor> {
        Ok(self.redactors.for_secrets(&self.all_secrets(owner, wanted).await?)?)
    }

    /// For files, in which a short secret such as `postgres` would ruin what has nothing to do with it.
    pub async fn file_redactor(&self, owner: &Principal, wanted: &[Credential]) -> Result<Redactor> {
        let SecretsToMask { in_commands, server_only } = self.all_secrets(owner, wanted).await?;
        Ok(Redactor::for_files(in_commands.iter().chain(&server_only))?)
    }

    /// What commands have had in their environment, for a checkpoint to leave out.
    pub async fn secrets_to_mask(&self, owner: &Principal, wanted: &[Credential]) -> Result<Vec<WireSecret>> {
        if wanted.iter().all(|credential| credential.mode != Mode::Env) {
            return Ok(Vec::new());
        }
        Ok(self.all_secrets(owner, wanted).await?.in_commands.into_iter().map(WireSecret).collect())
    }
}
