//! What is particular to a sandbox host in a Kubernetes pod.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub const PORT: u16 = 8081;
/// The name in the host's certificate.
pub const TLS_NAME: &str = "sandbox-host";
/// Starts the line of the host's log that holds its certificate, in Base64. The host listens by then.
pub const CERTIFICATE_PREFIX: &str = "Sandbox host certificate: ";

/// Asks the host to connect by itself, to this address and to its DNS. The answer is whether it could.
#[derive(Serialize, Deserialize)]
pub struct TryConnection {
    pub address: SocketAddr,
}
