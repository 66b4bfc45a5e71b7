//! Tries a service from the server, for `doctor` and for a project's page.

use reqwest::StatusCode;
use sandbox_protocol::postgres::TlsMode;
use sandbox_protocol::secrets::TokenHost;
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection};

use super::sign_in::{headers, user_and_password};
use super::{CONNECT_TIMEOUT, Clients, Kind, Result, ServiceError, body_of, mcp};
use crate::config::{Secret, Service, ServiceKind};
use crate::credentials::GrantedCredential;

const LARGEST_ANSWER: usize = 8 << 20;
const PER_PERSON: &str = "it answers. Each person's own credential is tried when they first use it";
const SUPERUSER: &str = "\nIts user is a superuser. Give Glovebox a role with only the rights that on-call work needs";

/// Of a read that any such service answers.
pub fn check_url(service: &Service) -> Option<String> {
    let (host, path) = service.api()?;
    let check = &Kind::of(service).check;
    let version = if service.kind == ServiceKind::Github && !path.is_empty() { "/v3" } else { "" };
    Some(format!("{}://{}{path}{version}{check}", service.url.as_ref()?.0.scheme(), host.destination))
}

/// Of the answer at [`check_url`].
pub fn judge_status(service: &Service, status: StatusCode) -> Result<String> {
    let said = format!("it answered {status}");
    match status.as_u16() {
        401 | 403 => Err(ServiceError::Unauthorized(said)),
        // No path is known that such a service must have, or that needs a credential.
        200..500 if Kind::of(service).check.is_empty() => {
            Ok(said + if service.has_credential() { ", which may not prove the credential" } else { "" })
        }
        200..300 => Ok(said),
        _ => Err(ServiceError::NoAnswer(format!("{said} at {}", check_url(service).unwrap_or_default()))),
    }
}

impl ServiceError {
    /// For whoever edits the configuration.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "check its `url`, and [outbound] for a proxy or a private authority",
            Self::Unauthorized(_) => "give it a `secret`, `login` or `personal` that it accepts",
            Self::Refused(_) | Self::NoAnswer(_) => "check its `url` and its `kind`",
        }
    }
}

impl Clients {
    /// Returns what was found. Without a person's credential, it is enough that the service asks for one.
    pub async fn check(&self, service: &Service, own: Option<&GrantedCredential<'_>>) -> Result<String> {
        let token = own.map(|own| own.token.expose_secret()).or(service.secret.as_ref().map(Secret::expose));
        let outcome = match (service.kind, own) {
            (ServiceKind::Postgres, _) => self.check_database(service, token).await,
            (ServiceKind::Aws, Some(own)) => {
                self.aws_session(service, own, true).await.map(|_| "its role was assumed".into())
            }
            (ServiceKind::Aws, None) => {
                self.assume_role(service, "not-a-token", "doctor", true).await.map(|_| PER_PERSON.into())
            }
            (ServiceKind::Mcp, _) => {
                let listing = mcp::Server { clients: self, service, token }.tools().await;
                listing.map(|listing| format!("it has {} tools", listing.tools.len()))
            }
            _ => self.check_http(service, token).await,
        };
        match outcome {
            Err(ServiceError::Unauthorized(_)) if service.has_credential() && token.is_none() => Ok(PER_PERSON.into()),
            other => other,
        }
    }

    /// Any answer will do.
    pub async fn check_speaks_http(&self, host: &TokenHost) -> Result<()> {
        let ask = async |scheme| {
            Ok(self
                .http()?
                .head(format!("{scheme}://{}/", host.destination))
                .timeout(CONNECT_TIMEOUT)
                .send()
                .await
                .map(drop)?)
        };
        match ask("https").await {
            Err(_) if host.allows_plain_http() => ask("http").await,
            other => other,
        }
    }

    async fn check_http(&self, service: &Service, token: Option<&str>) -> Result<String> {
        let Some(url) = check_url(service) else { return Ok(String::new()) };
        let mut request = self.http()?.get(&url);
        for header in token.into_iter().flat_map(|token| headers(service, token)) {
            request = request.header(header.name, header.value(header.secret));
        }
        let response = request.send().await?;
        let said = judge_status(service, response.status())?;
        // Many a server answers 200 to any path.
        let is_json = |body: &[u8]| serde_json::from_slice::<IgnoredAny>(body).is_ok();
        match Kind::of(service).check.is_empty() || is_json(&body_of(response, LARGEST_ANSWER).await?) {
            true => Ok(said),
            false => Err(ServiceError::NoAnswer(format!(
                "{said} at {url}, but not with JSON, as a service of its kind would"
            ))),
        }
    }

    async fn check_database(&self, service: &Service, token: Option<&str>) -> Result<String> {
        let (Some(host), Some(tls)) = (service.hosts().pop(), service.tls_mode()) else { return Ok(String::new()) };
        let (user, password) = user_and_password(service, token.unwrap_or_default()).unwrap_or(("glovebox".into(), ""));
        let mode = match tls {
            TlsMode::Disable => PgSslMode::Disable,
            TlsMode::Require => PgSslMode::Require,
            TlsMode::VerifyFull => PgSslMode::VerifyFull,
        };
        let options = PgConnectOptions::new_without_pgpass()
            .host(&host.destination.host.to_string())
            .port(host.destination.port.unwrap_or_default())
            .database(&service.database().unwrap_or_else(|| "postgres".into()))
            .username(&user)
            .password(password)
            .ssl_mode(mode);
        let options = self.outbound.ca_file.iter().fold(options, PgConnectOptions::ssl_root_cert);
        let is_superuser = async {
            let mut connection = PgConnection::connect_with(&options).await?;
            sqlx::query_scalar("SELECT current_setting('is_superuser') = 'on'").fetch_one(&mut connection).await
        };
        match is_superuser.await {
            Ok(is_superuser) => Ok(format!("signed in as {user}{}", if is_superuser { SUPERUSER } else { "" })),
            // The class of errors for a wrong user or password.
            Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| code.starts_with("28")) => {
                Err(ServiceError::Unauthorized(error.message().to_owned()))
            }
            Err(sqlx::Error::Database(error)) => Err(ServiceError::Refused(error.message().to_owned())),
            Err(error) => Err(ServiceError::Unreachable(error.to_string())),
        }
    }
}
