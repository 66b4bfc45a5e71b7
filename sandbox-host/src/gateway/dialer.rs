//! The gateway's way out of the machine.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use sandbox_protocol::{Destination, HostPattern, Notice};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;

use super::policy::{Policy, Reach};
use super::tls::Tls;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Dialer {
    pub tls: Tls,
    proxies: Matcher,
}

/// Where one of the gateway's listeners leads.
#[derive(Clone)]
pub struct Route {
    pub host: HostPattern,
    pub port: u16,
    pub reach: Reach,
    /// Nothing goes this way without a verdict.
    pub is_gated: bool,
}

impl Route {
    pub(super) fn new(host: HostPattern, port: u16, reach: Reach, policy: &Policy) -> Self {
        Self { is_gated: policy.gates(&host, port), host, port, reach }
    }

    pub(super) fn is_allowed_by(&self, policy: &Policy) -> bool {
        let is_listed = match &self.host {
            HostPattern::Address(address) => policy.addresses().contains(&SocketAddr::new(*address, self.port)),
            name => policy.ports_for(&name.to_string()).iter().any(|own| own.0 == self.port && own.1 >= self.reach),
        };
        is_listed && (self.is_gated || !policy.gates(&self.host, self.port))
    }

    pub fn authority(&self) -> String {
        Destination { host: self.host.clone(), port: Some(self.port) }.to_string()
    }
}

impl Dialer {
    pub fn new(ca_file: Option<&Path>) -> io::Result<Self> {
        Ok(Self { tls: Tls::new(ca_file)?, proxies: Matcher::from_env() })
    }

    /// Dials the very addresses that it checked, so a second DNS answer cannot redirect it.
    pub(super) async fn dial(&self, route: &Route) -> Result<TcpStream, Notice> {
        let failed = |cause: io::Error| Notice::DialFailed { destination: route.authority(), cause: cause.to_string() };
        let uri = format!("https://{}", route.authority()).parse::<Uri>().ok();
        let proxy = uri.filter(|_| !route.host.is_loopback()).and_then(|uri| self.proxies.intercept(&uri));
        if let Some(proxy) = proxy.as_ref().filter(|_| route.reach == Reach::Anywhere) {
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
