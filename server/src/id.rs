//! Random identifiers and secrets, and digests.

use std::io;

use bytes::Bytes;
use data_encoding::{BASE32_DNSSEC, HEXLOWER};
use futures_util::{Stream, TryStreamExt};
use secrecy::SecretString;
use sha2::{Digest, Sha256};

/// Sixteen characters out of `0-9a-v`.
pub fn random() -> String {
    BASE32_DNSSEC.encode(&rand::random::<[u8; 10]>())
}

/// PostgreSQL refuses some text outright, so what a client sends as an id is checked first.
pub fn is_plausible(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub fn prefixed(prefix: &str) -> String {
    format!("{prefix}_{}", random())
}

pub fn secret() -> SecretString {
    HEXLOWER.encode(&rand::random::<[u8; 32]>()).into()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

pub async fn sha256_of_stream(content: impl Stream<Item = io::Result<Bytes>>) -> io::Result<[u8; 32]> {
    let add = |digest: Sha256, chunk| std::future::ready(Ok(digest.chain_update(chunk)));
    Ok(content.try_fold(Sha256::new(), add).await?.finalize().into())
}
