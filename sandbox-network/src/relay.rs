//! How a host that cannot connect anywhere gets its connections. The server opens a stream to the host and waits. The
//! host names a route on it, the server answers, and from then on the stream leads to that route.

use std::io;

use sandbox_protocol::Notice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Dialer, Policy, Route};

/// The name in the `Upgrade` header.
pub const PROTOCOL: &str = "glovebox-relay";

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The host's side. The outer error means that the stream broke, so another may be tried.
pub async fn ask(stream: &mut impl Stream, route: &Route) -> io::Result<Result<(), Notice>> {
    write(stream, route).await?;
    read(stream).await
}

/// The server's side: it waits until the host needs the stream.
pub async fn wanted_route(stream: &mut impl Stream) -> io::Result<Route> {
    read(stream).await
}

/// The server's side: it returns when the connection is over. The host's word for the route is not enough.
pub async fn connect(mut stream: impl Stream, route: Route, policy: &Policy, dialer: &Dialer) -> io::Result<()> {
    let outer = match route.is_allowed_by(policy) {
        true => dialer.dial(&route).await,
        false => Err(Notice::NetworkRefused { destination: route.authority() }),
    };
    write(&mut stream, &outer.as_ref().map(|_| ())).await?;
    match outer {
        Ok(mut outer) => tokio::io::copy_bidirectional(&mut stream, &mut outer).await.map(drop),
        Err(_) => stream.shutdown().await,
    }
}

async fn write(stream: &mut impl Stream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u16::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes()[..], &json].concat()).await?;
    stream.flush().await
}

async fn read<T: DeserializeOwned>(stream: &mut impl Stream) -> io::Result<T> {
    let mut json = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::AllowedAddresses::{Anywhere, PublicOnly};

    #[tokio::test]
    async fn the_server_connects_only_where_its_own_list_allows() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        for (listed, asked, reach, is_connected) in [
            ("127.0.0.1", "127.0.0.1", Anywhere, true),
            ("other.test", "127.0.0.1", Anywhere, false),
            ("*", "127.0.0.1", Anywhere, false),
            ("*", "localhost", Anywhere, false),
            ("*", "localhost", PublicOnly, false),
        ] {
            let rules = json!({ "rules": [{ "domain": listed, "action": "allow", "port": port }] });
            let policy = Policy::parse(&serde_json::from_value(rules).unwrap()).unwrap();
            let route = Route::new(asked.parse().unwrap(), port, reach, &policy);
            let (mut host, mut server) = tokio::io::duplex(1024);
            let serve = async {
                let route = wanted_route(&mut server).await.unwrap();
                connect(server, route, &policy, &Dialer::with_proxy(None, String::new())).await.ok();
                std::future::pending().await
            };
            let answer = tokio::select! { answer = ask(&mut host, &route) => answer.unwrap(), never = serve => never };
            assert_eq!(answer.is_ok(), is_connected, "{asked} with {listed} listed: {answer:?}");
        }
    }
}
