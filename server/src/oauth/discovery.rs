//! A provider's endpoints and keys, and the check of its ID tokens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::core::{CoreIdToken, CoreIdTokenVerifier, CoreJwsSigningAlgorithm, CoreProviderMetadata};
use openidconnect::{ClaimsVerificationError, ClientId, DiscoveryError, IssuerUrl, Nonce};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use url::Url;

use super::{OAuthError, Provider, Result};
use crate::config::HttpUrl;

const KEEP_FOR: Duration = Duration::from_secs(600);

pub struct Endpoints {
    pub authorize: Url,
    pub token: Url,
    pub userinfo: Option<Url>,
    /// Those of the protected resource through which the provider was found.
    pub scopes: Vec<String>,
    metadata: Option<CoreProviderMetadata>,
}

impl Endpoints {
    pub fn offers_offline_access(&self) -> bool {
        let scopes = self.metadata.as_ref().and_then(|metadata| metadata.scopes_supported());
        scopes.into_iter().flatten().any(|scope| scope.as_str() == super::OFFLINE_ACCESS)
    }
}

/// Discovery waits for the first sign-in, so a provider that is down does not stop the server's start.
pub type Cache = parking_lot::Mutex<Option<(Instant, Arc<Endpoints>)>>;

fn invalid(error: impl std::error::Error + Send + Sync + 'static) -> OAuthError {
    OAuthError::Invalid(format!("{:#}", anyhow::Error::from(error)))
}

impl Provider {
    pub(super) async fn endpoints(&self) -> Result<Arc<Endpoints>> {
        let cached = self.discovered.lock().clone().filter(|(since, _)| since.elapsed() < KEEP_FOR);
        match cached {
            Some((_, endpoints)) => Ok(endpoints),
            None => self.discover().await,
        }
    }

    async fn discover(&self) -> Result<Arc<Endpoints>> {
        let lacking = || OAuthError::Invalid("it names no token endpoint".into());
        let given = |url: &Option<HttpUrl>| url.as_ref().map(|url| url.0.clone());
        let endpoints = Arc::new(match (&self.config.issuer, &self.config.resource) {
            (None, Some(resource)) if self.config.token_url.is_none() => {
                let (server, scopes) = self.authorization_server_of(&resource.0).await?;
                let authorize = server.authorization_endpoint;
                let token = server.token_endpoint;
                Endpoints { authorize, token, userinfo: None, scopes, metadata: None }
            }
            (None, _) => Endpoints {
                scopes: Vec::new(),
                authorize: given(&self.config.authorize_url).ok_or_else(lacking)?,
                token: given(&self.config.token_url).ok_or_else(lacking)?,
                userinfo: given(&self.config.userinfo_url),
                metadata: None,
            },
            (Some(issuer), _) => {
                let metadata = self.fetch_metadata(issuer.without_trailing_slash()).await?;
                Endpoints {
                    authorize: metadata.authorization_endpoint().url().clone(),
                    token: metadata.token_endpoint().ok_or_else(lacking)?.url().clone(),
                    userinfo: metadata.userinfo_endpoint().map(|endpoint| endpoint.url().clone()),
                    scopes: Vec::new(),
                    metadata: Some(metadata),
                }
            }
        });
        *self.discovered.lock() = Some((Instant::now(), endpoints.clone()));
        Ok(endpoints)
    }

    /// The issuer must match to the letter, and providers differ on a trailing slash.
    async fn fetch_metadata(&self, issuer: &str) -> Result<CoreProviderMetadata> {
        let transport = self.transport();
        let url = |text: String| IssuerUrl::new(text).map_err(invalid);
        let outcome = match CoreProviderMetadata::discover_async(url(issuer.to_owned())?, &transport).await {
            Err(DiscoveryError::Validation(_)) => {
                CoreProviderMetadata::discover_async(url(format!("{issuer}/"))?, &transport).await
            }
            other => other,
        };
        outcome.map_err(|error| match error {
            DiscoveryError::Request(error) => error,
            other => invalid(other),
        })
    }

    /// Checks signature, issuer, audience, expiry and nonce, and returns all of the token's claims.
    pub(super) async fn verify(&self, token: &SecretString, nonce: Option<&str>) -> Result<Map<String, Value>> {
        let parsed: CoreIdToken = token.expose_secret().parse().map_err(invalid)?;
        match self.check(&parsed, &*self.endpoints().await?, nonce) {
            // The provider may have rotated its keys.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                self.check(&parsed, &*self.discover().await?, nonce)
            }
            other => other,
        }
        .map_err(invalid)?;
        let payload = token.expose_secret().split('.').nth(1).unwrap_or_default().trim_end_matches('=');
        serde_json::from_slice(&data_encoding::BASE64URL_NOPAD.decode(payload.as_bytes()).map_err(invalid)?)
            .map_err(invalid)
    }

    fn check(
        &self,
        token: &CoreIdToken,
        endpoints: &Endpoints,
        nonce: Option<&str>,
    ) -> Result<(), ClaimsVerificationError> {
        let metadata =
            endpoints.metadata.as_ref().ok_or(ClaimsVerificationError::Other("there is no issuer".into()))?;
        let client = ClientId::new(self.config.client_id.clone());
        let issuer = metadata.issuer().clone();
        let keys = metadata.jwks().clone();
        let verifier = match self.client_secret() {
            Some(secret) => CoreIdTokenVerifier::new_confidential_client(client, secret, issuer, keys),
            None => CoreIdTokenVerifier::new_public_client(client, issuer, keys),
        };
        let algorithms = metadata.id_token_signing_alg_values_supported().iter().cloned();
        let verifier =
            verifier.set_allowed_algs(algorithms.filter(|algorithm| *algorithm != CoreJwsSigningAlgorithm::None));
        match nonce {
            Some(nonce) => token.claims(&verifier, &Nonce::new(nonce.to_owned())),
            None => token.claims(&verifier, |_: Option<&Nonce>| Ok(())),
        }
        .map(drop)
    }
}
