//! The `[outbound]` settings, applied to everything that leaves the server.

use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};

use crate::config::Outbound;

const USER_AGENT: &str = concat!("glovebox/", env!("CARGO_PKG_VERSION"));
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const EXEMPTION_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// Where systems keep the authorities that they trust.
pub const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

fn first_set(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

impl Outbound {
    fn exemptions(&self) -> String {
        self.no_proxy.iter().cloned().chain(first_set(&EXEMPTION_VARIABLES)).collect::<Vec<_>>().join(",")
    }

    fn proxy_url(&self) -> Option<String> {
        self.proxy.as_ref().map(|url| url.expose().to_owned()).or_else(|| first_set(&PROXY_VARIABLES))
    }

    pub fn http(&self) -> anyhow::Result<ClientBuilder> {
        let mut builder = reqwest::Client::builder().user_agent(USER_AGENT);
        if let Some(url) = self.proxy_url().filter(|_| self.proxy.is_some() || !self.no_proxy.is_empty()) {
            let proxy = if self.proxy.is_some() { Proxy::all(url) } else { Proxy::https(url) };
            builder = builder
                .proxy(proxy.map_err(reqwest::Error::without_url)?.no_proxy(NoProxy::from_string(&self.exemptions())));
        }
        if let Some(file) = &self.ca_file {
            builder = builder.tls_certs_merge(Certificate::from_pem_bundle(&std::fs::read(file)?)?);
        }
        Ok(builder)
    }

    /// It follows no redirect, and never sends a request twice. On a connection that has lain idle, a failure would leave the
    /// outcome unknown, so it keeps none.
    pub fn http_that_sends_once(&self) -> anyhow::Result<ClientBuilder> {
        Ok(self
            .http()?
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(0))
    }

    /// For the connections that the server makes for a sandbox.
    pub fn dialer(&self) -> sandbox_network::Dialer {
        sandbox_network::Dialer::with_proxy(self.proxy_url(), self.exemptions())
    }

    /// The certificates of `ca_file` in PEM, without a key that may lie beside them.
    pub fn authorities_alone(&self) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.ca_file else { return Ok(None) };
        let mut blocks = pem::parse_many(std::fs::read(file)?)?;
        blocks.retain(|block| block.tag() == "CERTIFICATE");
        Ok(Some(pem::encode_many(&blocks)))
    }

    /// The proxy, as variables for a child process.
    pub fn proxy_variables(&self) -> Vec<(&'static str, String)> {
        let Some(url) = self.proxy_url() else { return Vec::new() };
        let plain = self.proxy.is_some().then(|| ("http_proxy", url.clone()));
        let exemptions = EXEMPTION_VARIABLES.map(|name| (name, self.exemptions()));
        [("https_proxy", url.clone()), ("HTTPS_PROXY", url)].into_iter().chain(plain).chain(exemptions).collect()
    }

    /// The machine's authorities with ours added, for a program that takes one file.
    pub fn ca_bundle(&self) -> std::io::Result<Option<Vec<u8>>> {
        let own = first_set(&["GIT_SSL_CAINFO", "SSL_CERT_FILE"]);
        let system = own.as_deref().into_iter().chain(SYSTEM_BUNDLES).find_map(|file| std::fs::read(file).ok());
        let own = self.ca_file.as_ref().map(std::fs::read).transpose()?;
        Ok(own.map(|own| [system.unwrap_or_default(), own].join(&b'\n')))
    }
}
