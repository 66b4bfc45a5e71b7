//! The way out of the machine.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use sandbox_protocol::Notice;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;

use crate::{AllowedAddresses, Route};

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Dialer {
    proxies: Matcher,
}

impl Dialer {
    /// With the proxy of `HTTPS_PROXY` and `NO_PROXY`.
    pub fn from_env() -> Self {
        Self { proxies: Matcher::from_env() }
    }

    pub fn with_proxy(url: Option<String>, exemptions: String) -> Self {
        Self { proxies: Matcher::builder().https(url.unwrap_or_default()).no(exemptions).build() }
    }

    /// Dials the very addresses that it checked, so a second DNS answer cannot redirect it.
    pub async fn dial(&self, route: &Route) -> Result<TcpStream, Notice> {
        let failed = |cause: io::Error| Notice::DialFailed { destination: route.authority(), cause: cause.to_string() };
        let uri = format!("https://{}", route.authority()).parse::<Uri>().ok();
        let proxy = uri.filter(|_| !route.host.is_loopback()).and_then(|uri| self.proxies.intercept(&uri));
        if let Some(proxy) = proxy.as_ref().filter(|_| route.reach == AllowedAddresses::Anywhere) {
            return tunnel(proxy, &route.authority()).await.map_err(failed);
        }
        let found = timeout(DIAL_TIMEOUT, tokio::net::lookup_host(route.authority())).await;
        let found = found.unwrap_or_else(|late| Err(late.into())).map_err(failed)?;
        let mut outcome = Err(Notice::NetworkRefused { destination: route.host.to_string() });
        for address in found.filter(|address| route.reach.includes(address.ip())) {
            outcome = connect(proxy.as_ref(), address).await.map_err(failed);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

async fn connect(proxy: Option<&Intercept>, address: SocketAddr) -> io::Result<TcpStream> {
    let stream = match proxy {
        Some(proxy) => tunnel(proxy, &address.to_string()).await?,
        None => timeout(DIAL_TIMEOUT, TcpStream::connect(address)).await??,
    };
    stream.set_nodelay(true).map(|()| stream)
}

async fn tunnel(proxy: &Intercept, authority: &str) -> io::Result<TcpStream> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let target = format!("https://{authority}").parse().map_err(io::Error::other)?;
    let stream = timeout(DIAL_TIMEOUT, tunnel.call(target)).await?;
    Ok(stream.map_err(|error| io::Error::other(format!("the outbound proxy did not connect: {error}")))?.into_inner())
}
