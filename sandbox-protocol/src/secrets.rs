//! What a backend is told about a command's credentials, and what its gateway asks in return.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::postgres::{Database, Query, Step};
use crate::{Destination, HostPattern, InvalidDestination};

/// Where a sandbox finds the authority with which its gateway terminates TLS, together with the host's own.
pub const GATEWAY_CA: &str = "/dev/gateway-ca.pem";
/// The same for Java.
pub const GATEWAY_TRUST_STORE: &str = "/dev/gateway-ca.jks";
/// An AWS signature covers the body, so the gateway must hold all of it. S3's clients state the hash themselves.
pub const LARGEST_HASHED_BODY: usize = 1 << 20;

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

/// The gateway's side of the conversation. It forwards nothing before its verdict.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Traffic {
    Asked(Request),
    Queried(Query),
    /// A connection whose content the gateway cannot read.
    Connecting {
        id: u64,
        destination: String,
        obstacle: Obstacle,
    },
    /// The sender hung up before the verdict.
    Withdrawn {
        id: u64,
    },
    /// Without a status, the request failed and may or may not have arrived.
    Answered {
        id: u64,
        status: Option<u16>,
    },
    /// What the database said to a write.
    Executed {
        id: u64,
        outcome: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    NotHttp,
    /// The gateway's own TLS to the destination failed, for this reason.
    Tls(String),
}

/// The gateway has read the start of its body, and sends exactly that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    /// The names of the sealed credentials that it uses.
    pub credentials: Vec<String>,
    pub method: String,
    /// The scheme and authority.
    pub origin: String,
    /// The path and query, as they were sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body_start: Vec<u8>,
    /// Its `Host` or its TLS names another site than `origin`, and one address often serves many.
    #[serde(default)]
    pub is_misdirected: bool,
    /// Of a long body that does not state its size, as much as has arrived.
    pub body_size: usize,
    /// Only for a request with an AWS signature, and only if the gateway holds the whole body.
    #[serde(default)]
    pub body_sha256: Option<String>,
    /// What a `GET` of the same path gives. The gateway looks it up when the gate asks for it.
    #[serde(default)]
    pub current: Option<Current>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Current {
    Found(String),
    Absent,
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub id: u64,
    /// Why it is refused, or `None` to let it through.
    pub refusal: Option<String>,
    #[serde(default)]
    pub instruction: Option<Instruction>,
}

/// What the gateway must do besides sending or refusing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// Send nothing yet. Look up what a person needs to judge this, and ask again. It comes with a refusal.
    LookUp,
    /// Send the request with these headers in the place of its signature.
    Sign(Vec<(String, WireSecret)>),
    /// Run the query in these steps.
    Steps(Vec<Step>),
    /// Run the query as it is, with the right to write.
    Write,
}
