//! Putting a sealed token in the place of its stand-in, and taking it out of what comes back.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use data_encoding::BASE64;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use glovebox_redact::Redactor;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use sandbox_network::Route;
use sandbox_protocol::secrets::{DefaultHeader, Sealed};
use secrecy::ExposeSecret;

/// After this much silence, the peer may be waiting for the bytes that the mask holds back.
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub(super) fn carries(headers: &HeaderMap, credential: &Sealed) -> bool {
    headers.iter().any(|(name, value)| swap(name, value, credential).is_some())
}

/// Of several services on one host, the one with the longest path comes first. A header that the client has set stays.
pub(super) fn add_default_headers<'a>(
    headers: &mut HeaderMap,
    path: &str,
    route: &Route,
    credentials: impl Iterator<Item = &'a Sealed>,
) {
    let is_for_request = |added: &&DefaultHeader| {
        let rest = path.strip_prefix(&added.path);
        added.host.covers(&route.host, route.port) && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let unused = credentials.filter(|credential| !carries(headers, credential));
    let mut all =
        Vec::from_iter(unused.filter_map(|credential| credential.default_header.as_ref()).filter(is_for_request));
    all.sort_by_key(|added| std::cmp::Reverse(added.path.len()));
    for DefaultHeader { name, value, .. } in all {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.0.expose_secret().try_into()) {
            headers.entry(name).or_insert(value);
        }
    }
}

/// The header's value with the token in place of the stand-in, if it holds that.
pub(super) fn swap(name: &HeaderName, value: &HeaderValue, credential: &Sealed) -> Option<HeaderValue> {
    // Servers log these, and show them back in ways that no filter would recognise.
    let reflected = [header::HOST, header::USER_AGENT, header::REFERER, header::ORIGIN].contains(name)
        || ["accept", "content-", "if-", "x-forwarded-", "sec-"].iter().any(|prefix| name.as_str().starts_with(prefix));
    let text = value.to_str().ok().filter(|_| !reflected)?;
    let stand_in = credential.stand_in.0.expose_secret();
    let token = credential.token.0.expose_secret();
    let swapped = match text.split_once(' ') {
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") && !encoded.contains(stand_in) => {
            let pair = String::from_utf8(BASE64.decode(encoded.trim().as_bytes()).ok()?).ok()?;
            pair.contains(stand_in)
                .then(|| format!("{scheme} {}", BASE64.encode(pair.replace(stand_in, token).as_bytes())))?
        }
        // A Fly.io token comes with its own scheme.
        Some((_, rest)) if rest == stand_in && token.contains(' ') => token.to_owned(),
        _ => text.contains(stand_in).then(|| text.replace(stand_in, token))?,
    };
    let mut value = HeaderValue::try_from(swapped).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(super) fn masked(
    chunks: BoxStream<'static, io::Result<Bytes>>,
    redactor: &Redactor,
) -> BoxStream<'static, io::Result<Bytes>> {
    let start = Some((chunks, redactor.stream_of_same_length(), false));
    let pieces = stream::try_unfold(start, async |state| {
        let Some((mut chunks, mut mask, is_holding)) = state else { return Ok(None) };
        let next = match is_holding {
            true => tokio::time::timeout(LONGEST_HOLD, chunks.try_next()).await,
            false => Ok(chunks.try_next().await),
        };
        Ok(Some(match next.ok().transpose()? {
            None => (Bytes::from(mask.flush()), Some((chunks, mask, false))),
            Some(Some(chunk)) => (mask.push(&chunk).into(), Some((chunks, mask, true))),
            Some(None) => (mask.finish().into(), None),
        }))
    });
    pieces.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed()
}
