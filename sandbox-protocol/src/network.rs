//! A network list, and its entries.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;

use crate::wire::{Action, NetworkPolicy, Rule};

/// What a destination without a port stands for.
pub const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    /// All that the sandbox may reach. Empty means nothing.
    pub allowed: Vec<Destination>,
    /// With this, nothing leaves without the gate's verdict, but for what goes to these destinations.
    pub gated_except: Option<Vec<Destination>>,
}

impl From<&Network> for NetworkPolicy {
    fn from(Network { allowed, gated_except }: &Network) -> Self {
        let rule =
            |host: &HostPattern, action, port| Rule { domain: Some(host.to_string()), action, port, include: None };
        let mut rules: Vec<_> =
            allowed.iter().map(|entry| rule(&entry.host, Some(Action::Allow), entry.port)).collect();
        if !allowed.iter().any(|entry| entry.host == HostPattern::Any) {
            rules.push(rule(&HostPattern::Any, Some(Action::Deny), None));
        }
        Self { rules, gated_except: gated_except.as_ref().map(|all| all.iter().map(ToString::to_string).collect()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    /// `*`
    Any,
    /// `*.example.com`, held as `example.com`.
    Subdomains(String),
    Name(String),
    Address(IpAddr),
}

/// `HOST[:PORT]`. Without a port it stands for the web's ports.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub struct Destination {
    pub host: HostPattern,
    pub port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a destination; write a host with no scheme or path, such as \
     git.example.com, *.example.com, db.internal:5432, [fd00::1]:443 or *"
)]
pub struct InvalidDestination(String);

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

impl FromStr for HostPattern {
    type Err = InvalidDestination;

    fn from_str(text: &str) -> Result<Self, InvalidDestination> {
        let name = text.trim_end_matches('.').to_ascii_lowercase();
        if let Ok(address) = name.trim_matches(['[', ']']).parse() {
            return Ok(Self::Address(address));
        }
        match name.strip_prefix("*.") {
            _ if name == "*" => Ok(Self::Any),
            Some(parent) if is_host_name(parent) => Ok(Self::Subdomains(parent.to_owned())),
            None if is_host_name(&name) => Ok(Self::Name(name)),
            _ => Err(InvalidDestination(text.to_owned())),
        }
    }
}

impl FromStr for Destination {
    type Err = InvalidDestination;

    fn from_str(text: &str) -> Result<Self, InvalidDestination> {
        if let Ok(host) = text.parse() {
            return Ok(Self { host, port: None });
        }
        let with_port = text.rsplit_once(':').and_then(|(host, port)| {
            let port = port.parse().ok().filter(|port| *port != 0)?;
            Some(Self { host: host.parse().ok()?, port: Some(port) })
        });
        with_port.ok_or_else(|| InvalidDestination(text.to_owned()))
    }
}

impl TryFrom<String> for Destination {
    type Error = InvalidDestination;

    fn try_from(text: String) -> Result<Self, InvalidDestination> {
        text.parse()
    }
}

impl HostPattern {
    /// The name and the address that mean the same inside a sandbox.
    pub fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost") || *self == Self::Address([127, 0, 0, 1].into())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self == other || (self.is_localhost() && other.is_localhost())
    }

    /// Whether that name or address is one that this stands for.
    pub fn includes(&self, host: &Self) -> bool {
        match (self, host) {
            (Self::Any, _) => true,
            (Self::Subdomains(parent), Self::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|own| own.ends_with('.'))
            }
            _ => self.is_same_as(host),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.is_localhost() || matches!(self, Self::Address(address) if address.is_loopback())
    }
}

impl Destination {
    pub fn includes(&self, host: &HostPattern, port: u16) -> bool {
        self.host.includes(host) && self.port.map_or(WEB_PORTS.contains(&port), |own| own == port)
    }

    /// Plain Sprites filters by DNS name alone.
    pub fn needs_port_rules(&self) -> bool {
        self.port.is_some() || matches!(self.host, HostPattern::Address(_))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Subdomains(parent) => write!(f, "*.{parent}"),
            Self::Name(name) => f.write_str(name),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, self.port) {
            (HostPattern::Address(address), Some(port)) => SocketAddr::new(*address, port).fmt(f),
            (host, Some(port)) => write!(f, "{host}:{port}"),
            (host, None) => host.fmt(f),
        }
    }
}
