//! Tells from a connection's first bytes whether the gateway can read it.

use std::io::{self, Cursor};
use std::time::Duration;

use sandbox_network::relay::Stream;
use tokio::io::AsyncReadExt;
use tokio_rustls::rustls::server::Acceptor;

const TLS_HANDSHAKE: u8 = 0x16;
const LONGEST_OPENING: usize = 64 << 10;
/// A client that has begun and then says no more is waiting for an answer, which no HTTP client would.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One end of a connection, with what has been read of it.
pub struct Peer {
    stream: Box<dyn Stream>,
    received: Vec<u8>,
}

impl Peer {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), received: Vec::new() }
    }

    /// Returns whether there was more.
    async fn listen(&mut self) -> io::Result<bool> {
        self.received.reserve(4096);
        Ok(self.stream.read_buf(&mut self.received).await? > 0)
    }

    /// From its first byte.
    pub fn into_stream(self) -> Box<dyn Stream> {
        let (reader, writer) = tokio::io::split(self.stream);
        Box::new(tokio::io::join(Cursor::new(self.received).chain(reader), writer))
    }
}

pub enum Protocol {
    Http,
    /// TLS in which the client is willing to speak HTTP/1, with the name that it asks for.
    Tls(Option<String>),
    Other,
    Closed,
}

/// `None` if it takes more to tell.
pub fn recognise(bytes: &[u8]) -> Option<Protocol> {
    if *bytes.first()? == TLS_HANDSHAKE {
        return recognise_tls(bytes);
    }
    let mut request = httparse::Request::new(&mut []);
    match request.parse(bytes) {
        _ if request.version.is_some() => Some(Protocol::Http),
        Ok(_) if bytes.len() < LONGEST_OPENING => None,
        _ => Some(Protocol::Other),
    }
}

fn recognise_tls(mut bytes: &[u8]) -> Option<Protocol> {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        let (Ok(1..), Ok(accepted)) = (acceptor.read_tls(&mut bytes), acceptor.accept()) else {
            return Some(Protocol::Other);
        };
        if let Some(hello) = accepted.as_ref().map(|accepted| accepted.client_hello()) {
            let speaks_http = hello.alpn().is_none_or(|mut offered| offered.any(|name| name.starts_with(b"http/1")));
            return Some(if speaks_http {
                Protocol::Tls(hello.server_name().map(str::to_owned))
            } else {
                Protocol::Other
            });
        }
    }
    None
}

/// In some protocols the server speaks first, so both ends are heard.
pub async fn detect_protocol(client: &mut Peer, mut server: Option<&mut Peer>) -> io::Result<Protocol> {
    loop {
        if let Some(protocol) = recognise(&client.received) {
            return Ok(protocol);
        }
        let has_begun = !client.received.is_empty();
        let from_server = async {
            let server = server.as_mut()?;
            // A web server may say that it is closing an unused connection.
            Some(server.listen().await.unwrap_or(false) && !server.received.starts_with(b"HTTP/"))
        };
        tokio::select! {
            more = client.listen() => if !more? {
                return Ok(if has_begun { Protocol::Other } else { Protocol::Closed });
            },
            Some(greets) = from_server => return Ok(if greets { Protocol::Other } else { Protocol::Closed }),
            () = tokio::time::sleep(LONGEST_PAUSE), if has_begun => return Ok(Protocol::Other),
        }
    }
}
