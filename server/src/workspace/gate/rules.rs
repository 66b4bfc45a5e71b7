//! What a project's settings make of a request or a connection.

use data_encoding::BASE64;
use sandbox_client::Destination;
use sandbox_client::secrets::Request;
use secrecy::ExposeSecret;

use super::reads::is_read;
use super::sensitive::hands_out_secrets;
use crate::config::{Credential, Mode, Project, Writes};
use crate::credentials::Granted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Read,
    /// A read that hands out secrets.
    Sensitive,
    Write,
    /// A connection that the gate cannot read.
    Opaque,
}

pub struct Assessment {
    pub class: Class,
    /// What becomes of it, unless it is a read.
    pub rule: Writes,
    /// Whom its credentials speak for, if it has any of the project's.
    pub identity: Option<String>,
}

pub fn assess(request: &Request, project: &Project, granted: &[Granted<'_>]) -> Assessment {
    let used: Vec<_> = granted.iter().filter(|granted| carries(request, granted)).collect();
    let origin = url::Url::parse(&request.origin).ok();
    let destination = origin.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    // A credential's settings hold only for its own hosts.
    let mut settings: Vec<_> = (used.iter().map(|granted| granted.credential))
        .map(|credential| Some(credential).filter(|own| destination.as_ref().is_some_and(|to| is_for(own, to))))
        .collect();
    settings.extend(used.is_empty().then_some(None));
    let reads = |credential: &Option<&Credential>| {
        let listed = credential.iter().flat_map(|credential| &credential.reads).chain(&project.reads);
        is_read(request, listed.map(|pattern| pattern.0.as_str()))
    };
    let class = match settings.iter().all(reads) {
        true if hands_out_secrets(request) => Class::Sensitive,
        true => Class::Read,
        false => Class::Write,
    };
    let identities: Vec<_> = used.iter().map(|granted| granted.identity.as_str()).collect();
    Assessment {
        class,
        rule: settings.into_iter().map(|credential| project.writes_with(credential)).max().unwrap_or_default(),
        identity: (!used.is_empty()).then(|| identities.join(" and ")),
    }
}

/// Any token that commands hold may travel on it, so a credential's rule can only be stricter than the project's.
pub fn rule_for_connection(destination: &str, project: &Project) -> Writes {
    let own = project.credentials.iter().filter(|credential| is_for(credential, destination));
    own.map(Some).chain([None]).map(|credential| project.writes_with(credential)).max().unwrap_or_default()
}

fn is_for(credential: &Credential, destination: &str) -> bool {
    let Ok(Destination { host, port: Some(port) }) = destination.parse() else { return false };
    credential.hosts.iter().any(|own| own.covers(&host, port))
}

fn carries(request: &Request, Granted { credential, value, .. }: &Granted<'_>) -> bool {
    if credential.mode == Mode::Sealed {
        return request.credentials.contains(&credential.env.to_string());
    }
    let token = value.expose_secret();
    let decoded = |value: &str| String::from_utf8(BASE64.decode(value.strip_prefix("Basic ")?.as_bytes()).ok()?).ok();
    let holds = |value: &str| value.contains(token) || decoded(value).is_some_and(|pair| pair.contains(token));
    request.target.contains(token) || request.headers.iter().any(|(_, value)| holds(value))
}
