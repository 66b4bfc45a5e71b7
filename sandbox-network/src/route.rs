use std::net::SocketAddr;

use sandbox_protocol::{Destination, HostPattern};
use serde::{Deserialize, Serialize};
use serde_with::{As, DisplayFromStr};

use crate::{AllowedAddresses, Policy};

/// Where one of the gateway's listeners leads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    #[serde(with = "As::<DisplayFromStr>")]
    pub host: HostPattern,
    pub port: u16,
    pub reach: AllowedAddresses,
    /// Nothing goes this way without a verdict.
    pub is_gated: bool,
}

impl Route {
    pub fn new(host: HostPattern, port: u16, reach: AllowedAddresses, policy: &Policy) -> Self {
        Self { is_gated: policy.gates(&host, port), host, port, reach }
    }

    pub fn is_allowed_by(&self, policy: &Policy) -> bool {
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
