//! Where a ranged answer cuts its file, and whether a token lies across such a cut.

use glovebox_redact::Redactor;
use hyper::header::{self, HeaderMap};

/// A token's longest form is percent-encoded, and may be wrapped.
const GROWTH: u64 = 4;

/// Some APIs answer 206 with a page of whole rows.
pub fn is_of_bytes(answer: &HeaderMap) -> bool {
    let starts = |name, word: &str| {
        answer.get_all(name).iter().any(|value| value.as_bytes().to_ascii_lowercase().starts_with(word.as_bytes()))
    };
    starts(header::CONTENT_RANGE, "bytes") || starts(header::CONTENT_TYPE, "multipart/byteranges")
}

/// The first and last byte, and the size if it is known.
fn content_range(answer: &HeaderMap) -> Option<(u64, u64, Option<u64>)> {
    let (range, size) = answer.get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?, size.parse().ok()))
}

/// Each is the offset of the byte after it. `None` unless the answer is one range.
pub fn cuts(answer: &HeaderMap) -> Option<Vec<u64>> {
    let (first, last, size) = content_range(answer)?;
    Some([first, last.checked_add(1)?].into_iter().filter(|cut| *cut != 0 && Some(*cut) != size).collect())
}

/// Whether an AWS signature covers the request's `Range`.
pub fn is_signed(request: &HeaderMap) -> bool {
    let authorization = request.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let signed = authorization.strip_prefix("AWS4-").and_then(|rest| rest.split_once("SignedHeaders="));
    signed.is_some_and(|(_, names)| names.split([';', ',']).any(|name| name == "range"))
}

/// The bytes on both sides of a cut.
pub struct BoundaryRange {
    first: u64,
    cut: u64,
    last: u64,
}

impl BoundaryRange {
    pub fn new(cut: u64, longest_token: usize) -> Self {
        let margin = GROWTH * longest_token as u64;
        Self { first: cut.saturating_sub(margin), cut, last: cut.saturating_add(margin) }
    }

    pub fn header(&self) -> String {
        format!("bytes={}-{}", self.first, self.last)
    }

    pub fn size(&self) -> usize {
        (self.last - self.first + 1) as usize
    }

    pub fn is_answered_by(&self, answer: &HeaderMap) -> bool {
        let is_plain = answer.get(header::CONTENT_ENCODING).is_none_or(|encoding| encoding == "identity");
        is_plain && content_range(answer).is_some_and(|(first, ..)| first == self.first)
    }

    /// It does if the two sides, each masked alone, differ from the whole masked.
    pub fn cuts_a_secret(&self, bytes: &[u8], redactor: &Redactor) -> bool {
        let (before, after) = bytes.split_at(bytes.len().min((self.cut - self.first) as usize));
        [before, after].map(|side| redactor.bytes_of_same_length(side)).concat() != redactor.bytes_of_same_length(bytes)
    }
}
