//! How a request proves whose it is: with a key, or with the credentials that a cloud's own tools would find.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::http::{ClientOptions, Transport};
use azure_identity as azure;
use reqsign_core::{Context, OsEnv, Signer};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use super::{Failure, ModelError};
use crate::config::{self, Api, Cloud, Outbound, variable};
use crate::id;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Machines ask these for their own identity. Through a proxy, they would get the proxy's.
const METADATA_HOSTS: [&str; 4] = ["169.254.0.0/16", "fd00:ec2::/64", "metadata.google.internal", "127.0.0.1"];
const AZURE_SCOPE: &str = "https://ai.azure.com/.default";
const RENEW_BEFORE: Duration = Duration::from_secs(300);

pub enum SignIn {
    Key(HeaderName, String),
    Aws(Signer<reqsign_aws_v4::Credential>),
    Google(Signer<reqsign_google::Credential>),
    /// With the last token, since the `az` command keeps none.
    Azure(Arc<dyn TokenCredential>, tokio::sync::Mutex<Option<AccessToken>>),
}

impl SignIn {
    pub fn new(model: &config::Model, outbound: &Outbound) -> anyhow::Result<Self> {
        let Some(cloud) = model.cloud.filter(|_| model.api_key.is_none()) else {
            let key = model.api_key.as_ref().map_or("none", |key| key.expose());
            return Ok(match model.api() == Api::Anthropic && model.cloud != Some(Cloud::Vertex) {
                true => Self::Key(HeaderName::from_static("x-api-key"), key.to_owned()),
                false => Self::Key(AUTHORIZATION, format!("Bearer {key}")),
            });
        };
        let mut outbound = outbound.clone();
        outbound.no_proxy.extend(METADATA_HOSTS.map(str::to_owned));
        let http = outbound.http()?.connect_timeout(Duration::from_secs(5)).timeout(TIMEOUT).build()?;
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(reqsign_file_read_tokio::TokioFileRead)
            .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
            .with_crypto(reqsign_crypto_rustcrypto::RustCryptoProvider)
            .with_http_send(reqsign_http_send_reqwest::ReqwestHttpSend::new(http.clone()));
        Ok(match cloud {
            Cloud::Bedrock => {
                // A private endpoint need not say which of the two it leads to.
                let is_mantle = model.url().contains("bedrock-mantle")
                    || model.api() != config::Api::Anthropic && !model.url().contains("bedrock-runtime");
                let service = if is_mantle { "bedrock-mantle" } else { "bedrock" };
                let signer = reqsign_aws_v4::RequestSigner::new(service, model.region.as_deref().unwrap_or_default());
                Self::Aws(Signer::new(context, reqsign_aws_v4::DefaultCredentialProvider::new(), signer))
            }
            Cloud::Vertex => {
                let signer = reqsign_google::RequestSigner::new("aiplatform");
                Self::Google(Signer::new(context, reqsign_google::DefaultCredentialProvider::new(), signer))
            }
            Cloud::Azure => Self::Azure(azure_credential(http)?, Default::default()),
        })
    }

    pub async fn sign(&self, request: &mut Parts, body: &[u8]) -> Result<(), ModelError> {
        let signing = async {
            match self {
                Self::Key(name, value) => set(request, name.clone(), value),
                Self::Aws(signer) => {
                    set(request, HeaderName::from_static("x-amz-content-sha256"), &id::sha256(body))?;
                    signer.sign(request, None).await.map_err(|error| failure(error.is_retryable(), "AWS", &error))
                }
                Self::Google(signer) => {
                    signer.sign(request, None).await.map_err(|error| failure(error.is_retryable(), "Google", &error))
                }
                Self::Azure(credential, last) => {
                    let mut last = last.lock().await;
                    let token = match last
                        .take()
                        .filter(|token| token.expires_on > time::OffsetDateTime::now_utc() + RENEW_BEFORE)
                    {
                        Some(token) => token,
                        None => credential
                            .get_token(&[AZURE_SCOPE], None)
                            .await
                            .map_err(|error| failure(may_pass(&error), "Azure", &error))?,
                    };
                    set(request, AUTHORIZATION, &format!("Bearer {}", last.insert(token).token.secret()))
                }
            }
        };
        tokio::time::timeout(TIMEOUT, signing).await.map_err(|late| failure(true, "the cloud", &late))?
    }
}

fn set(request: &mut Parts, name: HeaderName, value: &str) -> Result<(), ModelError> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| ModelError::new(Failure::Unauthorized, "the key cannot be sent in a header"))?;
    value.set_sensitive(true);
    request.headers.insert(name, value);
    Ok(())
}

fn may_pass(error: &azure_core::Error) -> bool {
    use azure_core::error::ErrorKind::{Connection, Io};
    matches!(error.kind(), Connection | Io) || error.http_status().is_some_and(|status| status.is_server_error())
}

fn failure(may_pass: bool, cloud: &str, error: &dyn std::error::Error) -> ModelError {
    let failure = if may_pass { Failure::Broken } else { Failure::Unauthorized };
    ModelError::new(failure, format!("no credentials for {cloud} were found: {error}"))
}

/// In the order of Azure's other SDKs, whose chain the one for Rust lacks.
fn azure_credential(http: reqwest::Client) -> azure_core::Result<Arc<dyn TokenCredential>> {
    let client_options = ClientOptions { transport: Some(Transport::new(Arc::new(http))), ..ClientOptions::default() };
    let [tenant, client, secret] = ["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"].map(variable);
    let has_signed_in = std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
    Ok(match (tenant, client, secret) {
        (Some(tenant), Some(client), Some(secret)) => {
            let options = azure::ClientSecretCredentialOptions { client_options };
            azure::ClientSecretCredential::new(&tenant, client, secret.into(), Some(options))?
        }
        _ if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() => {
            let credential_options = azure::ClientAssertionCredentialOptions { client_options };
            azure::WorkloadIdentityCredential::new(Some(azure::WorkloadIdentityCredentialOptions {
                credential_options,
                ..Default::default()
            }))?
        }
        _ if has_signed_in && variable("IDENTITY_ENDPOINT").is_none() => azure::AzureCliCredential::new(None)?,
        (_, client, _) => {
            let user_assigned_id = client.map(azure::UserAssignedId::ClientId);
            azure::ManagedIdentityCredential::new(Some(azure::ManagedIdentityCredentialOptions {
                user_assigned_id,
                client_options,
            }))?
        }
    })
}
