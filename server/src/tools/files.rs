//! Reading a sandbox's file as text. Decoding and searching block, so they run on a thread of their own.

use std::io::{self, Read};

use glovebox_text::{NotText, TextFile};
use sandbox_client::ByteStream;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

/// Fails once `stop` is cancelled, also while it waits for the sandbox.
struct Stoppable<R> {
    bytes: R,
    stop: CancellationToken,
}

impl<R: Read> Read for Stoppable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        if self.stop.is_cancelled() { Err(io::Error::other("the time ran out")) } else { Ok(length) }
    }
}

/// Call it on the runtime, and what it returns on a blocking thread.
pub fn text_of(
    content: ByteStream,
    stop: &CancellationToken,
) -> impl FnOnce() -> Result<TextFile<'static>, NotText> + Send + use<> {
    let content = futures_util::StreamExt::take_until(content, stop.clone().cancelled_owned());
    let bytes = Stoppable { bytes: SyncIoBridge::new(StreamReader::new(Box::pin(content))), stop: stop.clone() };
    move || TextFile::open(bytes)
}
