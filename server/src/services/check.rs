//! Tries a service from the server, for `doctor`. Only a team's secret can be tried, since nobody is signed in.

use sandbox_protocol::postgres::TlsMode;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection};

use super::sign_in::headers;
use super::{Clients, Kind, Result, ServiceError, mcp};
use crate::config::{Secret, Service, ServiceKind};

const PER_PERSON: &str = "it answers. Each person's own credential is tried when they first use it";
const SUPERUSER: &str = "\nIts user is a superuser. Give Glovebox a role with only the rights that on-call work needs";

impl Clients {
    /// Returns what was found.
    pub async fn check(&self, service: &Service) -> Result<String> {
        let token = service.secret.as_ref().map(Secret::expose);
        let outcome = match service.kind {
            ServiceKind::Postgres => self.check_database(service, token).await,
            ServiceKind::Aws => {
                self.assume_role(service, "not-a-token", "doctor", true).await.map(|_| PER_PERSON.into())
            }
            ServiceKind::Mcp => {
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

    async fn check_http(&self, service: &Service, token: Option<&str>) -> Result<String> {
        let (Some((host, path)), check) = (service.api(), &Kind::of(service).check) else { return Ok(String::new()) };
        let scheme = service.url.as_ref().map_or("https", |url| url.0.scheme());
        let version = if service.kind == ServiceKind::Github && !path.is_empty() { "/v3" } else { "" };
        let mut request = self.http()?.get(format!("{scheme}://{}{path}{version}{check}", host.destination));
        for header in token.into_iter().flat_map(|token| headers(service, token)) {
            request = request.header(header.name, header.value(header.secret));
        }
        let status = request.send().await?.status();
        let said = format!("it answered {status}");
        match status.as_u16() {
            401 | 403 => Err(ServiceError::Unauthorized(said)),
            200..300 => Ok(said),
            // No path is known that such a service must have.
            300..500 if check.is_empty() => Ok(said),
            _ => Err(ServiceError::NoAnswer(format!("{said} at {path}{version}{check}"))),
        }
    }

    async fn check_database(&self, service: &Service, password: Option<&str>) -> Result<String> {
        let (Some(host), Some(tls)) = (service.hosts().pop(), service.tls_mode()) else { return Ok(String::new()) };
        let user = service.user().unwrap_or_else(|| "glovebox".into());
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
            .password(password.unwrap_or_default())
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
