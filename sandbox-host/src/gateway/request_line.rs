//! curl and scripts send a query such as `up{job="web"}` as it was typed, which servers accept and hyper does not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::TryStreamExt;
use percent_encoding::{AsciiSet, percent_encode};
use sandbox_network::relay::Stream;
use tokio_util::io::{ReaderStream, StreamReader};

const REFUSED: &AsciiSet = &AsciiSet::EMPTY.add(b'"').add(b'<').add(b'>').add(b'`');
const CHUNK: usize = 64 << 10;

/// Whether the client's next bytes belong to a request's first line. A body is never altered.
#[derive(Clone)]
pub struct ExpectsRequestLine(Arc<AtomicBool>);

impl ExpectsRequestLine {
    pub fn set(&self, is_next: bool) {
        self.0.store(is_next, Ordering::Relaxed);
    }
}

/// Goes with a body, which is dropped once it has been read.
pub struct AfterBody(pub ExpectsRequestLine);

impl Drop for AfterBody {
    fn drop(&mut self) {
        self.0.set(true);
    }
}

/// Percent-encodes such characters in each request line that the stream brings.
pub fn encoding(client: Box<dyn Stream>) -> (impl Stream, ExpectsRequestLine) {
    let (reader, writer) = tokio::io::split(client);
    let is_next = ExpectsRequestLine(Arc::new(true.into()));
    let shared = is_next.clone();
    let chunks = ReaderStream::with_capacity(reader, CHUNK).map_ok(move |chunk| {
        if !shared.0.load(Ordering::Relaxed) {
            return chunk;
        }
        let end = chunk.iter().position(|byte| *byte == b'\n');
        shared.set(end.is_none());
        let (line, rest) = chunk.split_at(end.unwrap_or(chunk.len()));
        [percent_encode(line, REFUSED).to_string().as_bytes(), rest].concat().into()
    });
    (tokio::io::join(StreamReader::new(chunks), writer), is_next)
}
