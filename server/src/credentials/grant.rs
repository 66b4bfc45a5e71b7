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
    pub granted: Vec<GrantedCredential<'a>>,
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

#[derive(Clone)]
pub struct GrantedCredential<'a> {
    pub credential: &'a Credential,
    /// The token, or in `sealed` mode its stand-in.
    pub value: SecretString,
    /// It never goes in a command unless it is `value` too.
    pub token: SecretString,
    /// The name of the account at its provider, if it has one.
    pub account: Option<String>,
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
    account: Option<String>,
}

/// What a command has in the place of a sealed token.
pub fn stand_in() -> SecretString {
    format!("sealed_{}", id::secret().expose_secret()).into()
}

fn key_of(credential: &Credential) -> Option<CredentialKey<'_>> {
    let login = credential.login.as_deref().map(CredentialKey::Login);
    login.or(credential.personal.as_deref().map(CredentialKey::Personal))
}

impl Credentials {
    async fn find(self: &Arc<Self>, owner: &Principal, credential: &Credential, waits: bool) -> Result<TokenLookup> {
        let Some(slot) = key_of(credential) else {
            let token = credential.secret.as_ref().map(|secret| secret.value());
            let what = if credential.service.is_some() { "account".into() } else { credential.env.to_string() };
            let identity = format!("the team's {what}");
            return Ok(TokenLookup { token, status: CredentialStatus::Ready, identity, account: None });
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
            CredentialKey::Login(login) => {
                let name = stored.account.as_deref().filter(|name| !name.is_empty());
                format!("{} at {login}", name.unwrap_or("the owner's account"))
            }
            CredentialKey::Personal(label) => format!("the owner's {label}"),
        };
        Ok(TokenLookup { token, status, identity, account: stored.account })
    }

    pub async fn status(self: &Arc<Self>, owner: &Principal, credential: &Credential) -> Result<CredentialStatus> {
        Ok(self.find(owner, credential, false).await?.status)
    }

    /// Of a project's credentials, only the wanted ones are given, but all are masked.
    pub async fn grant<'a>(
        self: &Arc<Self>,
        owner: &Principal,
        all: &'a [Credential],
        is_wanted: impl Fn(&Credential) -> bool,
    ) -> Result<Grant<'a>> {
        let mut granted = Vec::new();
        let mut secrets = Secrets::default();
        let mut missing = Vec::new();
        let wanted = Vec::from_iter(all.iter().filter(|credential| is_wanted(credential)));
        // These come first, since a refresh may end the access token.
        let with_id_token = wanted.iter().copied().filter(|credential| credential.token == TokenKind::Id);
        for slot in Vec::from_iter(with_id_token.filter_map(key_of)) {
            self.fresh(owner.id(), slot, TokenKind::Id).await?;
        }
        for credential in wanted {
            let TokenLookup { token, status, identity, account } = self.find(owner, credential, true).await?;
            let Some(token) = token else {
                let lack = match &credential.service {
                    Some(service) => format!("The service `{service}` has no credential"),
                    None => format!("{} is not set", credential.env),
                };
                missing.push(match status {
                    CredentialStatus::Unavailable => format!("{lack}: its provider cannot refresh it just now."),
                    _ => format!("{lack}: the page is asking the user for it."),
                });
                continue;
            };
            let value = if credential.mode == Mode::Sealed {
                let stand_in = stand_in();
                let name = credential.env.to_string();
                let hosts = credential.hosts.clone();
                let [own, token] = [&stand_in, &token].map(|secret| WireSecret(secret.clone()));
                // A service's kind says how its credential is sent.
                let sealed = Sealed { name, hosts, stand_in: own, token, default_header: None };
                secrets.sealed.extend(credential.service.is_none().then_some(sealed));
                stand_in
            } else {
                secrets.to_mask.push(WireSecret(token.clone()));
                token.clone()
            };
            granted.push(GrantedCredential { credential, value, token, identity, account });
        }
        Ok(Grant { granted, secrets, missing, redactor: self.redactor(owner, all).await? })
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
