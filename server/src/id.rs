//! Ids, each with a type of its own, and random secrets and digests.

use std::io;

use bytes::Bytes;
use data_encoding::{BASE32_DNSSEC, HEXLOWER};
use derive_more::{Deref, Display, From};
use futures_util::{Stream, TryStreamExt};
use hmac::{Hmac, Mac};
use secrecy::SecretString;
use sha2::{Digest, Sha256};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(Deref, Display, From, utoipa::ToSchema)]
        #[deref(forward)]
        pub struct $name(String);

        impl Id for $name {
            const PREFIX: &str = $prefix;
        }
    )*};
}

ids! {
    UserId = "",
    TokenId = "",
    SessionId = "",
    ShareId = "",
    /// Names a server for as long as its lease runs.
    ServerId = "",
    TurnId = "turn_",
    /// Names a tool call, or an undo, which can be undone like a call.
    CallId = "call_",
    JobId = "job_",
    /// Names what streams and is then stored: a message, or the output of a call or a job.
    ItemId = "item_",
    /// Names a saved file or a set of kept changes, within its session.
    BlobId = "",
    /// Names a request from one server to another.
    PeerCallId = "",
    /// Its pool's prefix, a hash of where the pool pointed at the time, a dash and a random id.
    SandboxName = "",
    ApprovalId = "approval_",
    /// Names a request that a command has sent through the gate.
    RequestId = "request_",
}

impl From<&CallId> for ItemId {
    fn from(id: &CallId) -> Self {
        Self(id.0.clone())
    }
}

impl From<&JobId> for ItemId {
    fn from(id: &JobId) -> Self {
        Self(id.0.clone())
    }
}

pub trait Id: From<String> {
    const PREFIX: &str;

    fn random() -> Self {
        format!("{}{}", Self::PREFIX, random()).into()
    }

    /// For what a client has sent. PostgreSQL refuses some text outright.
    fn parse(text: &str) -> Option<Self> {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)).then(|| text.to_owned().into())
    }
}

impl SandboxName {
    pub fn new(prefix: &str, location_hash: &str) -> Self {
        Self(format!("{prefix}{location_hash}-{}", random()))
    }

    pub fn location_hash(&self) -> &str {
        self.split('-').nth(2).unwrap_or_default()
    }
}

/// Sixteen characters out of `0-9a-v`.
pub fn random() -> String {
    BASE32_DNSSEC.encode(&rand::random::<[u8; 10]>())
}

pub fn secret() -> SecretString {
    HEXLOWER.encode(&rand::random::<[u8; 32]>()).into()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let start = Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
    parts.iter().fold(start, Mac::chain_update).finalize().into_bytes().into()
}

pub async fn sha256_of_stream(content: impl Stream<Item = io::Result<Bytes>>) -> io::Result<[u8; 32]> {
    let add = |digest: Sha256, chunk| std::future::ready(Ok(digest.chain_update(chunk)));
    Ok(content.try_fold(Sha256::new(), add).await?.finalize().into())
}
