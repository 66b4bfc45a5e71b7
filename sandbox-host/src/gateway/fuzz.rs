//! What the gateway parses by itself, for the fuzzer.

use std::io::Cursor;
use std::net::Ipv4Addr;

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use sandbox_protocol::secrets::Sealed;
use tokio::io::AsyncReadExt;

pub use super::postgres::fuzz::{postgres_opening, postgres_session};
use super::{dns, first_bytes, ranges, request_line, seal};

const TOKEN: &str = "dummy-token-0123456789";

/// Takes the bytes for a connection's start, for a question to DNS, and for the lines of headers.
pub async fn gateway(input: &[u8]) {
    first_bytes::recognise(input);
    dns::Query::parse(input).map(|query| query.reply(Some(Ipv4Addr::LOCALHOST)));

    let client = tokio::io::join(Cursor::new(input.to_vec()), tokio::io::sink());
    let mut encoded = Vec::new();
    let rest = input.iter().position(|byte| *byte == b'\n').map(|end| &input[end..]);
    request_line::encoding(Box::new(client)).0.read_to_end(&mut encoded).await.expect("it is in memory");
    assert!(encoded.ends_with(rest.unwrap_or_default()), "only the first line is altered");

    let [stand_in, token] = ["sealed_1", TOKEN].map(|secret| secret.to_owned().into());
    let sealed = Sealed { name: String::new(), stand_in, token, hosts: Vec::new(), default_header: None };
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value[1..].trim_ascii()).ok()?))
    };
    let headers = HeaderMap::from_iter(input.split(|byte| *byte == b'\n').filter_map(header));
    for (name, value) in &headers {
        assert!(seal::swap(name, value, &sealed).is_none_or(|swapped| swapped.is_sensitive() && name != "host"));
    }
    let redactor = glovebox_redact::Redactor::new([&sealed.token.0]).expect("it is short");
    for cut in ranges::cuts(&headers).into_iter().flatten() {
        let around = ranges::BoundaryRange::new(cut, TOKEN.len());
        assert!(around.size() <= 1 + 8 * TOKEN.len(), "the check of a range is small");
        around.cuts_a_secret(input, &redactor);
    }
}
