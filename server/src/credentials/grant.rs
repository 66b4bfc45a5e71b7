//! What a project's credentials come to for one user.

use std::sync::Arc;

use glovebox_redact::Redactor;
use sandbox_client::secrets::{Sealed, Secrets, WireSecret};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

use super::{Credentials, Result, Slot};
use crate::config::{Credential, Mode, TokenKind};
use crate::id;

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
pub enum Standing {
    Ready,
    /// The user must sign in, connect or paste it.
    Missing,
    /// Its provider cannot refresh it just now.
    Unavailable,
}

struct Found {
    token: Option<SecretString>,
    standing: Standing,
    identity: String,
    /// The token and those before it.
    secrets: Vec<SecretString>,
}

fn slot(credential: &Credential) -> Option<Slot<'_>> {
    credential.login.as_deref().map(Slot::Login).or(credential.personal.as_deref().map(Slot::Personal))
}

impl Credentials {
    async fn find(self: &Arc<Self>, user_id: &str, credential: &Credential) -> Result<Found> {
        let Some(slot) = slot(credential) else {
            let (token, identity) =
                (credential.secret.as_ref().map(|secret| secret.value()), format!("the team's {}", credential.env));
            return Ok(Found { secrets: Vec::from_iter(token.clone()), token, standing: Standing::Ready, identity });
        };
        let stored = self.fresh(user_id, slot, TokenKind::Access).await?;
        let token = stored.usable(credential.token);
        let standing = match token {
            Some(_) => Standing::Ready,
            None if !stored.is_renewable() || !stored.has(credential.token) => Standing::Missing,
            // The next command that needs it refreshes it.
            None if stored.due(credential.token).is_some() => Standing::Ready,
            None => Standing::Unavailable,
        };
        let identity = match slot {
            Slot::Login(login) => format!("{} at {login}", stored.account.as_deref().unwrap_or("you")),
            Slot::Personal(label) => format!("your {label}"),
        };
        Ok(Found { token, standing, identity, secrets: stored.secrets().collect() })
    }

    pub async fn standing(self: &Arc<Self>, user_id: &str, credential: &Credential) -> Result<Standing> {
        Ok(self.find(user_id, credential).await?.standing)
    }

    pub async fn grant<'a>(self: &Arc<Self>, user_id: &str, wanted: &'a [Credential]) -> Result<Grant<'a>> {
        let (mut granted, mut secrets, mut all, mut missing) = (Vec::new(), Secrets::default(), Vec::new(), Vec::new());
        // These come first, since a refresh may end the access token.
        for slot in wanted.iter().filter(|credential| credential.token == TokenKind::Id).filter_map(slot) {
            self.fresh(user_id, slot, TokenKind::Id).await?;
        }
        for credential in wanted {
            let Found { token, standing, identity, secrets: known } = self.find(user_id, credential).await?;
            all.extend(known);
            let Some(token) = token else {
                missing.push(match standing {
                    Standing::Unavailable => {
                        format!("{} is not set: its provider cannot refresh it just now.", credential.env)
                    }
                    _ => format!("{} is not set: the page is asking the user for it.", credential.env),
                });
                continue;
            };
            let value = if credential.mode == Mode::Sealed {
                let stand_in = SecretString::from(format!("sealed_{}", id::secret().expose_secret()));
                let (name, hosts) = (credential.env.to_string(), credential.hosts.clone());
                secrets.sealed.push(Sealed {
                    name,
                    hosts,
                    stand_in: WireSecret(stand_in.clone()),
                    token: WireSecret(token),
                });
                stand_in
            } else {
                secrets.wipe.push(WireSecret(token.clone()));
                token
            };
            granted.push(Granted { credential, value, identity });
        }
        Ok(Grant { granted, secrets, missing, redactor: self.redactors.for_secrets(&all)? })
    }

    async fn known<'a>(
        &self,
        user_id: &str,
        wanted: impl Iterator<Item = &'a Credential>,
    ) -> Result<Vec<SecretString>> {
        let mut secrets = Vec::new();
        for credential in wanted {
            secrets.extend(credential.secret.as_ref().map(|secret| secret.value()));
            if let Some(slot) = slot(credential) {
                secrets.extend(self.load(user_id, &slot.name()).await?.secrets());
            }
        }
        Ok(secrets)
    }

    /// Masks these credentials, and the tokens that they have replaced.
    pub async fn redactor(&self, user_id: &str, wanted: &[Credential]) -> Result<Redactor> {
        Ok(self.redactors.for_secrets(&self.known(user_id, wanted.iter()).await?)?)
    }

    /// For files, in which a short secret such as `postgres` would ruin what has nothing to do with it.
    pub async fn file_redactor(&self, user_id: &str, wanted: &[Credential]) -> Result<Redactor> {
        Ok(Redactor::for_files(&self.known(user_id, wanted.iter()).await?)?)
    }

    /// What commands have had in their environment, for a checkpoint to leave out.
    pub async fn to_wipe(&self, user_id: &str, wanted: &[Credential]) -> Result<Vec<WireSecret>> {
        let exposed: Vec<_> = wanted.iter().filter(|credential| credential.mode == Mode::Env).collect();
        Ok(self.known(user_id, exposed.into_iter()).await?.into_iter().map(WireSecret).collect())
    }
}
