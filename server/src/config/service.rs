//! A `[projects.*.services.*]` table: one thing that the agent investigates.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use sandbox_protocol::postgres::TlsMode;
use sandbox_protocol::secrets::TokenHost;
use sandbox_protocol::{Destination, HostPattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::schema::{TokenKind, Writes};
use super::values::{ReadPattern, Secret};

const POSTGRES_PORT: u16 = 5432;
const GITHUB: &str = "github.com";

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum ServiceKind {
    Http,
    Git,
    Github,
    Gitlab,
    Kubernetes,
    Prometheus,
    Alertmanager,
    Loki,
    Grafana,
    Opensearch,
    Elasticsearch,
    Datadog,
    Postgres,
    Aws,
    Mcp,
}

impl ServiceKind {
    /// The gateway puts the credential in a header. The other kinds each sign in by a way of their own.
    pub fn takes_a_header(self) -> bool {
        !matches!(self, Self::Postgres | Self::Aws | Self::Mcp)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Its table's name.
    #[serde(skip)]
    pub name: String,
    pub kind: ServiceKind,
    /// Only AWS does without.
    pub url: Option<ServiceUrl>,
    pub login: Option<String>,
    pub personal: Option<String>,
    pub secret: Option<Secret>,
    pub token: Option<TokenKind>,
    pub writes: Option<Writes>,
    #[serde(default)]
    pub reads: Vec<ReadPattern>,
    /// The group from which a second person must approve, after the session's owner.
    pub approvers: Option<String>,
    /// Alerts' sessions may read it.
    #[serde(default)]
    pub unattended: bool,
    pub role: Option<String>,
    pub region: Option<String>,
    /// What an MCP server's tools do, where that is not what the server says.
    #[serde(default)]
    pub tools: BTreeMap<String, ToolEffect>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum ToolEffect {
    Read,
    Sensitive,
    Write,
}

/// It has a host, and no password.
#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(try_from = "String")]
pub struct ServiceUrl(#[schemars(with = "String")] pub Url);

impl TryFrom<String> for ServiceUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(text.trim()).ok().filter(|url| token_host(url).is_some());
        match url.ok_or("expected a URL with one host, such as https://prometheus.internal")? {
            url if url.password().is_some() => Err("this URL must not hold a password; move that to `secret`"),
            url => Ok(Self(url)),
        }
    }
}

fn token_host(url: &Url) -> Option<TokenHost> {
    let scheme = if url.scheme() == "http" { "http://" } else { "" };
    format!("{scheme}{}:{}", url.host_str()?, url.port_or_known_default().unwrap_or(POSTGRES_PORT)).try_into().ok()
}

fn decoded(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|text| !text.is_empty())
}

impl Service {
    /// Such as `METRICS_URL`, for the service `metrics`.
    pub fn variable(&self, suffix: &str) -> String {
        format!("{}_{suffix}", self.name.to_ascii_uppercase().replace('-', "_"))
    }

    pub fn has_credential(&self) -> bool {
        self.is_per_person() || self.secret.is_some()
    }

    pub fn is_per_person(&self) -> bool {
        self.login.is_some() || self.personal.is_some()
    }

    pub(super) fn parsed_url(&self) -> Option<&Url> {
        self.url.as_ref().map(|url| &url.0)
    }

    /// Its URL with no user, query or final slash.
    pub fn address(&self) -> String {
        let Some(url) = self.parsed_url() else { return String::new() };
        format!("{}://{}", url.scheme(), url[url::Position::BeforeHost..url::Position::AfterPath].trim_end_matches('/'))
    }

    /// Its URL's path, with no final slash.
    pub fn path(&self) -> &str {
        self.parsed_url().map_or("", |url| url.path().trim_end_matches('/'))
    }

    pub fn host_name(&self) -> &str {
        self.parsed_url().and_then(Url::host_str).unwrap_or_default()
    }

    pub fn user(&self) -> Option<String> {
        decoded(self.parsed_url()?.username())
    }

    pub fn database(&self) -> Option<String> {
        decoded(self.path().trim_start_matches('/'))
    }

    /// `None` if its URL asks for anything but a known `sslmode`.
    pub fn tls_mode(&self) -> Option<TlsMode> {
        match Vec::from_iter(self.parsed_url()?.query_pairs()).as_slice() {
            [] if self.hosts().first()?.destination.host.is_loopback() => Some(TlsMode::Disable),
            [] => Some(TlsMode::VerifyFull),
            [(name, mode)] if name == "sslmode" => serde_json::from_value(mode.as_ref().into()).ok(),
            _ => None,
        }
    }

    /// `aws`, or another such as `aws-cn`.
    pub fn aws_partition(&self) -> &str {
        self.role.as_deref().and_then(|role| role.split(':').nth(1)).unwrap_or("aws")
    }

    pub fn aws_domain(&self) -> &'static str {
        if self.aws_partition() == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" }
    }

    fn is_public_github(&self) -> bool {
        self.kind == ServiceKind::Github && self.host_name() == GITHUB
    }

    /// Where its API is served: a host, and a path there.
    pub fn api(&self) -> Option<(TokenHost, String)> {
        match self.kind {
            _ if self.is_public_github() => Some((self.hosts().into_iter().nth(1)?, String::new())),
            ServiceKind::Github | ServiceKind::Gitlab => {
                Some((token_host(self.parsed_url()?)?, format!("{}/api", self.path())))
            }
            _ => Some((token_host(self.parsed_url()?)?, self.path().to_owned())),
        }
    }

    /// Where its credential may go.
    pub fn hosts(&self) -> Vec<TokenHost> {
        let further = ["api", "uploads"].into_iter().filter(|_| self.is_public_github());
        let further = further.filter_map(|name| format!("{name}.{GITHUB}:443").try_into().ok());
        self.parsed_url().and_then(token_host).into_iter().chain(further).collect()
    }

    /// What commands must be able to reach. An MCP server is called by Glovebox itself.
    pub fn destinations(&self) -> Vec<Destination> {
        let further = match self.kind {
            ServiceKind::Mcp => return Vec::new(),
            ServiceKind::Aws if self.url.is_none() => vec![HostPattern::Subdomains(self.aws_domain().into())],
            _ if self.is_public_github() => {
                vec![
                    HostPattern::Name(format!("codeload.{GITHUB}")),
                    HostPattern::Subdomains("githubusercontent.com".into()),
                ]
            }
            _ => Vec::new(),
        };
        let own = self.hosts().into_iter().map(|host| host.destination);
        own.chain(further.into_iter().map(|host| Destination { host, port: Some(443) })).collect()
    }

    pub fn is_at(&self, host: &HostPattern, port: u16) -> bool {
        self.destinations().iter().any(|own| own.includes(host, port))
    }
}
