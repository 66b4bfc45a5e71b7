//! What a sandbox's gateway asks the server's gate, and what the gate answers.

use serde::{Deserialize, Serialize};

use crate::postgres::{Query, Step};
use crate::secrets::WireSecret;

/// An AWS signature covers the body, so the gateway must hold all of it. S3's clients state the hash themselves.
pub const LARGEST_HASHED_BODY: usize = 1 << 20;

/// The gateway's side of the conversation. It forwards nothing before its verdict.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum GatewayMessage {
    Asked(Request),
    Queried(Query),
    /// A connection whose content the gateway cannot read.
    Connecting {
        id: u64,
        destination: String,
        obstacle: WhyUnreadable,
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
pub enum WhyUnreadable {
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
    pub current: Option<CurrentResource>,
}

impl Request {
    pub fn path_and_query(&self) -> (&str, &str) {
        self.target.split_once('?').unwrap_or((&self.target, ""))
    }

    pub fn path(&self) -> &str {
        self.path_and_query().0
    }

    pub fn query(&self) -> &str {
        self.path_and_query().1
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CurrentResource {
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
