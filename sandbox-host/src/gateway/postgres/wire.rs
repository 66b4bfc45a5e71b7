//! PostgreSQL's messages, on either side of the gateway. Each has a tag, a length and a body.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use sandbox_network::relay::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

pub const PROTOCOL_3: u32 = 3 << 16;
pub const CANCEL_REQUEST: u32 = 80_877_102;
pub const TLS_REQUEST: u32 = 80_877_103;
pub const GSS_REQUEST: u32 = 80_877_104;
const CHUNK: usize = 64 << 10;

/// The tags of what a client sends.
pub mod ask {
    pub const BIND: u8 = b'B';
    pub const CLOSE: u8 = b'C';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_DONE: u8 = b'c';
    pub const COPY_FAIL: u8 = b'f';
    pub const DESCRIBE: u8 = b'D';
    pub const EXECUTE: u8 = b'E';
    pub const FLUSH: u8 = b'H';
    pub const FUNCTION_CALL: u8 = b'F';
    pub const PARSE: u8 = b'P';
    pub const PASSWORD: u8 = b'p';
    pub const QUERY: u8 = b'Q';
    pub const SYNC: u8 = b'S';
    pub const TERMINATE: u8 = b'X';
}

/// The tags of what a database sends.
pub mod reply {
    pub const AUTHENTICATION: u8 = b'R';
    pub const BOUND: u8 = b'2';
    pub const CLOSED: u8 = b'3';
    pub const COLUMNS: u8 = b'T';
    pub const COMPLETE: u8 = b'C';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_IN: u8 = b'G';
    pub const EMPTY_QUERY: u8 = b'I';
    pub const ERROR: u8 = b'E';
    pub const KEY: u8 = b'K';
    pub const NO_COLUMNS: u8 = b'n';
    pub const NOTIFICATION: u8 = b'A';
    pub const OLDER_PROTOCOL: u8 = b'v';
    pub const PARAMETER_TYPES: u8 = b't';
    pub const PARSED: u8 = b'1';
    pub const READY: u8 = b'Z';
    pub const ROW: u8 = b'D';
    pub const SETTING: u8 = b'S';
    pub const SUSPENDED: u8 = b's';
}

/// Why a connection ends.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the client has gone")]
    ClientGone,
    /// The client has asked for what it cannot have.
    #[error("{0}")]
    Refused(String),
    /// This follows the service's name in a sentence.
    #[error("{0}")]
    Service(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

pub fn malformed() -> Failure {
    Failure::Refused("a message is not PostgreSQL's protocol".into())
}

#[derive(Clone)]
pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

/// Takes a string with its closing zero off the front.
pub fn take_text(body: &mut Bytes) -> Result<Bytes> {
    let text = body.split_to(body.iter().position(|byte| *byte == 0).ok_or_else(malformed)?);
    body.advance(1);
    Ok(text)
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The code and the text of an error.
pub fn error_fields(body: &[u8]) -> [String; 2] {
    [b"C", b"M"]
        .map(|name| lossy(body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(name)).unwrap_or_default()))
}

pub struct Side {
    pub from: Reader,
    pub to: Writer,
}

impl Side {
    /// `lost` is what it means if this side breaks off.
    pub fn new(stream: Box<dyn Stream>, lost: Failure) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        let from = Reader { stream: reader, buffer: BytesMut::new(), lost: lost.clone() };
        Self { from, to: Writer { stream: writer, buffer: BytesMut::new(), lost } }
    }
}

/// Only `pass_on` loses bytes if it is cancelled.
pub struct Reader {
    stream: ReadHalf<Box<dyn Stream>>,
    buffer: BytesMut,
    lost: Failure,
}

impl Reader {
    async fn fill(&mut self) -> Result<()> {
        self.buffer.reserve(CHUNK);
        let length = self.stream.read_buf(&mut self.buffer).await.unwrap_or(0);
        if length > 0 { Ok(()) } else { Err(self.lost.clone()) }
    }

    /// The next message's tag and its whole size, if they have arrived.
    pub fn peek(&self) -> Option<(u8, usize)> {
        let [tag, length @ ..] = *self.buffer.first_chunk::<5>()?;
        Some((tag, 1 + u32::from_be_bytes(length).max(4) as usize))
    }

    pub async fn wait(&mut self) -> Result<(u8, usize)> {
        loop {
            match self.peek() {
                Some(next) => return Ok(next),
                None => self.fill().await?,
            }
        }
    }

    pub async fn message(&mut self, limit: usize) -> Result<Message> {
        let (tag, size) = self.wait().await?;
        if size > limit {
            return Err(Failure::Refused(format!("a message of {size} bytes is over the limit of {limit}")));
        }
        while self.buffer.len() < size {
            self.fill().await?;
        }
        Ok(Message { tag, body: self.buffer.split_to(size).freeze().slice(5..) })
    }

    /// Sends on a message of any size, without holding it whole.
    pub async fn pass_on(&mut self, mut size: usize, to: &mut Writer) -> Result<()> {
        loop {
            let piece = size.min(self.buffer.len());
            to.buffer.extend_from_slice(&self.buffer[..piece]);
            self.buffer.advance(piece);
            size -= piece;
            if size == 0 {
                return Ok(());
            }
            to.flush().await?;
            self.fill().await?;
        }
    }

    /// Returns at the limit. Until then, it notices if the peer hangs up.
    pub async fn read_ahead(&mut self, limit: usize) -> Result<()> {
        while self.buffer.len() < limit {
            self.fill().await?;
        }
        Ok(())
    }
}

pub struct Writer {
    stream: WriteHalf<Box<dyn Stream>>,
    buffer: BytesMut,
    lost: Failure,
}

impl Writer {
    pub fn push(&mut self, tag: u8, parts: &[&[u8]]) {
        self.buffer.put_u8(tag);
        self.push_untagged(parts);
    }

    /// A connection's first message has no tag.
    pub fn push_untagged(&mut self, parts: &[&[u8]]) {
        self.buffer.put_u32(parts.iter().fold(4, |length, part| length + part.len() as u32));
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
    }

    pub fn push_error(&mut self, severity: &str, code: &str, text: &str) {
        let fields = format!("S{severity}\0V{severity}\0C{code}\0MGlovebox: {}\0\0", text.replace('\0', ""));
        self.push(reply::ERROR, &[fields.as_bytes()]);
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.stream.write_all_buf(&mut self.buffer).await.map_err(|_| self.lost.clone())?;
        self.stream.flush().await.map_err(|_| self.lost.clone())
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn messages_arrive_whole_however_they_are_cut_and_junk_stays_within_the_limit(
            messages in prop::collection::vec((any::<u8>(), prop::collection::vec(any::<u8>(), 0..20)), 0..5),
            junk in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..30),
            piece in 1..9usize,
        ) {
            let (near, far) = tokio::io::duplex(piece);
            let [mut sender, mut receiver] = [near, far].map(|end| Side::new(Box::new(end), Failure::ClientGone));
            messages.iter().for_each(|(tag, body)| sender.to.push(*tag, &[body]));
            sender.to.buffer.extend_from_slice(&junk);
            // Each side is dropped whole when it is done, so that the other sees the end.
            let send = async move {
                sender.to.flush().await.ok();
                drop(sender);
            };
            let receive = async move {
                let mut all = Vec::new();
                while let Ok(Message { tag, body }) = receiver.from.message(25).await {
                    all.push((tag, body.to_vec()));
                }
                drop(receiver);
                all
            };
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            let ((), received) = runtime.block_on(async { tokio::join!(send, receive) });
            prop_assert!(received.starts_with(&messages) && received.iter().all(|(_, body)| body.len() <= 20));
        }
    }
}
