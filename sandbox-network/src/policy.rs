//! What a network policy permits, as pure functions.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sandbox_protocol::wire::{Action, NetworkPolicy};
use sandbox_protocol::{Destination, HostPattern, InvalidDestination, WEB_PORTS};
use serde::{Deserialize, Serialize};

const MOST_RULES: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum InvalidPolicy {
    #[error("a policy has at most {MOST_RULES} rules")]
    TooManyRules,
    #[error("each rule needs `domain` and `action`; `include` is not supported")]
    IncompleteRule,
    #[error(transparent)]
    Destination(#[from] InvalidDestination),
}

struct Rule {
    host: HostPattern,
    port: Option<u16>,
    action: Action,
}

pub struct Policy {
    rules: Vec<Rule>,
    gated_except: Option<Vec<Destination>>,
}

/// How far an allowed name may lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AllowedAddresses {
    /// Anyone can point a name under a wildcard at an internal address.
    PublicOnly,
    Anywhere,
}

impl AllowedAddresses {
    pub fn includes(self, address: IpAddr) -> bool {
        self == Self::Anywhere || is_public(address)
    }
}

impl Rule {
    fn ports(&self) -> Vec<u16> {
        self.port.map_or(WEB_PORTS.to_vec(), |port| vec![port])
    }

    /// Greater is more specific.
    fn matches(&self, name: &str) -> Option<usize> {
        match &self.host {
            HostPattern::Any => Some(0),
            HostPattern::Subdomains(parent) => name.strip_suffix(parent)?.ends_with('.').then_some(parent.len()),
            HostPattern::Name(exact) => (exact == name).then_some(usize::MAX),
            HostPattern::Address(_) => None,
        }
    }
}

impl Policy {
    pub fn parse(policy: &NetworkPolicy) -> Result<Self, InvalidPolicy> {
        if policy.rules.len() > MOST_RULES {
            return Err(InvalidPolicy::TooManyRules);
        }
        let mut rules = Vec::new();
        for rule in &policy.rules {
            let (Some(domain), Some(action), None) = (&rule.domain, rule.action, &rule.include) else {
                return Err(InvalidPolicy::IncompleteRule);
            };
            rules.push(Rule { host: domain.parse()?, port: rule.port, action });
        }
        if rules.is_empty() {
            rules.push(Rule { host: HostPattern::Any, port: None, action: Action::Allow });
        }
        let gated_except = policy.gated_except.as_ref().map(|all| all.iter().map(|entry| entry.parse()).collect());
        Ok(Self { rules, gated_except: gated_except.transpose()? })
    }

    pub fn gates(&self, host: &HostPattern, port: u16) -> bool {
        self.gated_except.as_ref().is_some_and(|exempt| !exempt.iter().any(|entry| entry.includes(host, port)))
    }

    /// The ports on which `name` may be reached. A denial beats any rule that is no more specific.
    pub fn ports_for(&self, name: &str) -> Vec<(u16, AllowedAddresses)> {
        let matching = || self.rules.iter().filter_map(|rule| Some((rule, rule.matches(name)?)));
        let mut ports = Vec::new();
        for (rule, rank) in matching().filter(|(rule, _)| rule.action == Action::Allow) {
            let reach = if matches!(rule.host, HostPattern::Name(_)) {
                AllowedAddresses::Anywhere
            } else {
                AllowedAddresses::PublicOnly
            };
            let denied = |port: &u16| {
                matching().any(|(other, other_rank)| {
                    other.action == Action::Deny && other_rank >= rank && other.port.is_none_or(|own| own == *port)
                })
            };
            ports.extend(rule.ports().into_iter().filter(|port| !denied(port)).map(|port| (port, reach)));
        }
        ports.sort_by(|a, b| b.cmp(a));
        ports.dedup_by_key(|(port, _)| *port);
        ports
    }

    /// The allowed destinations that a command reaches without asking DNS.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let listed = |action| {
            self.rules.iter().filter(move |rule| rule.action == action).flat_map(|rule| {
                let address = match &rule.host {
                    HostPattern::Address(address) => Some(*address),
                    HostPattern::Name(name) if name == "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
                    _ => None,
                };
                rule.ports().into_iter().filter_map(move |port| Some(SocketAddr::new(address?, port)))
            })
        };
        let mut addresses: Vec<_> =
            listed(Action::Allow).filter(|allowed| listed(Action::Deny).all(|denied| denied != *allowed)).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                // GKE has its Services there.
                | [34, 118, 224..=239, _]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 168, ..]
                | [198, 18..=19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 leads to the IPv4 address in its last bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            // Teredo, documentation and 6to4.
            [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..=0x3ffe).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::AllowedAddresses::{Anywhere, PublicOnly};
    use super::*;

    #[test]
    fn wildcards_reach_only_public_addresses() {
        let internal = "0.0.0.0 127.0.0.1 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
                        34.118.224.1 \
                        :: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 fe80::1 fd00:ec2::254 64:ff9b::a00:1 2002:7f00:1::";
        let public = "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808";
        for (addresses, expected) in [(internal, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(PublicOnly.includes(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn the_most_specific_rule_wins() {
        let rules = serde_json::json!({"rules": [
            {"domain": "*", "action": "deny"},
            {"domain": "*.example.com", "action": "allow"},
            {"domain": "*.secret.example.com", "action": "deny"},
            {"domain": "db.example.com", "action": "allow", "port": 5432},
        ]});
        let policy = Policy::parse(&serde_json::from_value(rules).unwrap()).unwrap();
        let web = [(443, PublicOnly), (80, PublicOnly)];
        for (name, expected) in [
            ("docs.example.com", &web[..]),
            ("db.example.com", &[(5432, Anywhere), web[0], web[1]]),
            ("example.com", &[]),
            ("badexample.com", &[]),
            ("a.secret.example.com", &[]),
        ] {
            assert_eq!(policy.ports_for(name), expected, "{name}");
        }
    }
}
