//! What a backend is told about a command's credentials.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::postgres::Database;
use crate::{Destination, HostPattern, InvalidDestination};

/// Where a sandbox finds the authority with which its gateway terminates TLS, together with the host's own.
pub const GATEWAY_CA: &str = "/dev/gateway-ca.pem";
/// The same for Java.
pub const GATEWAY_TRUST_STORE: &str = "/dev/gateway-ca.jks";

/// A secret that can go on the exec socket, and still cannot be printed.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct WireSecret(pub SecretString);

impl From<String> for WireSecret {
    fn from(secret: String) -> Self {
        Self(secret.into())
    }
}

impl Serialize for WireSecret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.expose_secret())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// To be masked in the files that the command writes.
    #[serde(rename = "wipe")]
    pub to_mask: Vec<WireSecret>,
    pub sealed: Vec<Sealed>,
    #[serde(default)]
    pub databases: Vec<Database>,
    /// The client gives verdicts on the command's traffic.
    #[serde(default, rename = "has_judge")]
    pub has_gate: bool,
}

/// A token that stays at the gateway, and the stand-in that the command has for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sealed {
    pub name: String,
    pub stand_in: WireSecret,
    pub token: WireSecret,
    pub hosts: Vec<TokenHost>,
    #[serde(default)]
    pub default_header: Option<DefaultHeader>,
}

/// A header with the stand-in, which the gateway adds to the command's requests to a service. So any client is signed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefaultHeader {
    pub host: TokenHost,
    /// It is added at this path and below. It does not end in a slash.
    pub path: String,
    pub name: String,
    pub value: WireSecret,
}

/// `HOST[:PORT]`, where a token may go. It goes over TLS, unless the host is loopback or is written
/// with `http://`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TokenHost {
    pub destination: Destination,
    says_http: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidTokenHost {
    #[error("a token's host must be named exactly, with no wildcard")]
    Wildcard,
    #[error(transparent)]
    Malformed(#[from] InvalidDestination),
}

impl TryFrom<String> for TokenHost {
    type Error = InvalidTokenHost;

    fn try_from(text: String) -> Result<Self, InvalidTokenHost> {
        let bare = text.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let destination: Destination = bare.parse()?;
        match destination.host {
            HostPattern::Any | HostPattern::Subdomains(_) => Err(InvalidTokenHost::Wildcard),
            _ => Ok(Self { destination, says_http: text.starts_with("http://") }),
        }
    }
}

impl From<TokenHost> for String {
    fn from(host: TokenHost) -> Self {
        format!("{}{}", if host.says_http { "http://" } else { "" }, host.destination)
    }
}

impl TokenHost {
    pub fn allows_plain_http(&self) -> bool {
        self.says_http || self.destination.host.is_loopback()
    }

    pub fn covers(&self, host: &HostPattern, port: u16) -> bool {
        self.destination.includes(host, port)
    }
}
