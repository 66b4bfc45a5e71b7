//! The shape of `glovebox.toml`. An unknown key is an error, so a typo never switches off a guard.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use sandbox_client::EnvName;
use sandbox_protocol::Destination;
use sandbox_protocol::secrets::TokenHost;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::alerts::{AlertSource, Slack};
use super::model::Model;
use super::pool::Pool;
use super::problem::Lines;
use super::service::Service;
use super::values::{HttpUrl, Membership, ReadPattern, Rule, Secret, duration, optional_duration};

#[derive(Clone, Debug, Deserialize, SmartDefault, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[default(([127, 0, 0, 1], 8080).into())]
    pub listen: SocketAddr,
    pub public_url: Option<HttpUrl>,
    #[default("data".into())]
    pub data_dir: PathBuf,
    pub database_url: Option<Secret>,
    pub encryption_key: Option<Secret>,
    pub metrics_token: Option<Secret>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(15))]
    pub lease: Duration,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(25))]
    pub drain_timeout: Duration,
    pub blobs: Blobs,
    pub models: BTreeMap<String, Model>,
    pub login: BTreeMap<String, Login>,
    pub limits: Limits,
    pub groups: BTreeMap<String, Vec<Membership>>,
    pub retention: Retention,
    pub outbound: Outbound,
    pub sandboxes: BTreeMap<String, Pool>,
    pub projects: BTreeMap<String, Project>,
    pub alerts: BTreeMap<String, AlertSource>,
    pub slack: Option<Slack>,
    /// This file, its secret files and the data folder, none of which may enter a sandbox.
    #[serde(skip)]
    pub private_paths: Vec<PathBuf>,
    #[serde(skip)]
    pub lines: Lines,
}

impl Config {
    /// Then there is one user, who signs in with the link that the server prints.
    pub fn has_local_user(&self) -> bool {
        !self.login.values().any(Login::signs_in)
    }

    /// The tokens that projects ask users to paste.
    pub fn personal_labels(&self) -> BTreeSet<String> {
        let wanted = self.projects.values().flat_map(|project| &project.credentials);
        wanted.flat_map(|credential| credential.personal.clone()).collect()
    }

    pub fn blob_folder(&self) -> PathBuf {
        self.blobs.folder.clone().unwrap_or_else(|| self.data_dir.join("blobs"))
    }
}

/// A folder, or a bucket of an S3 service.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Blobs {
    pub folder: Option<PathBuf>,
    pub bucket: Option<String>,
    pub prefix: String,
    pub endpoint: Option<HttpUrl>,
    pub region: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    pub issuer: Option<HttpUrl>,
    pub authorize_url: Option<HttpUrl>,
    pub token_url: Option<HttpUrl>,
    pub userinfo_url: Option<HttpUrl>,
    /// What the token is asked for. Without other addresses, its provider is the one that this names.
    pub resource: Option<HttpUrl>,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    pub client_auth: ClientAuth,
    pub scopes: Option<Vec<String>>,
    pub authorize_params: BTreeMap<String, String>,
    pub fields: UserFields,
    pub allow: Vec<Rule>,
    pub admins: Vec<Rule>,
    pub(super) sign_in: Option<bool>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub recheck: Option<Duration>,
}

impl Login {
    /// Otherwise users can only connect it to their account.
    pub fn signs_in(&self) -> bool {
        self.sign_in != Some(false)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    /// A secret, because its URL may hold a password.
    pub proxy: Option<Secret>,
    pub no_proxy: Vec<String>,
    pub ca_file: Option<PathBuf>,
}

/// How the client's secret goes to the token endpoint.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

/// Where the provider's answer has each fact. A dot leads into a nested object.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserFields {
    pub subject: Option<String>,
    pub name: Option<String>,
    pub email: Option<String>,
    pub email_verified: Option<String>,
    pub groups: Option<String>,
}

#[derive(Clone, Debug, Deserialize, SmartDefault, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    pub sandbox: String,
    pub instructions: String,
    /// If it is set, only their members may use or watch it.
    pub groups: Option<Vec<String>>,
    pub sources: Vec<Source>,
    pub clis: Vec<Cli>,
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: BTreeMap<EnvName, String>,
    /// From a path in the sandbox to a file here.
    pub files: BTreeMap<String, PathBuf>,
    pub setup: Option<String>,
    /// Folders of skills, besides those in the sources.
    pub runbooks: Vec<PathBuf>,
    pub disabled_tools: Vec<String>,
    pub deny_commands: Vec<String>,
    #[schemars(with = "Vec<String>")]
    pub network: Vec<Destination>,
    /// Further destinations, which the gate leaves alone.
    #[schemars(with = "Vec<String>")]
    pub pass_through: Vec<Destination>,
    pub writes: Option<Writes>,
    pub reads: Vec<ReadPattern>,
    pub docker_network: Option<String>,
    pub lifetime: Lifetime,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_mins(5))]
    pub refresh: Duration,
    /// Once the file is checked, those of the services are among them.
    pub credentials: Vec<Credential>,
    pub services: BTreeMap<String, Service>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_mins(10))]
    pub approval_timeout: Duration,
    /// Only `glovebox eval` sets it.
    #[serde(skip)]
    pub case: Option<CaseSettings>,
}

/// What a project that stands for a case of `glovebox eval` has beyond others.
#[derive(Clone, Debug, PartialEq)]
pub struct CaseSettings {
    /// Commands and relative paths start here, and not in `/workspace`.
    pub work_dir: String,
    /// Shell code that sets the case's variables.
    pub exports: String,
    /// The model gets a shell and nothing else: no method, no `triage` and no other tool.
    pub is_bare: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Lifetime {
    #[default]
    Session,
    Persistent,
}

impl Project {
    /// `network`, `pass_through`, and the hosts of its credentials and services.
    pub fn destinations(&self) -> Vec<Destination> {
        let mut all = self.network.clone();
        let hosts = self.credentials.iter().flat_map(|credential| &credential.hosts).map(|host| &host.destination);
        let of_services = Vec::from_iter(self.services.values().flat_map(Service::destinations));
        for destination in self.pass_through.iter().chain(hosts).chain(&of_services) {
            all.extend((!all.contains(destination)).then(|| destination.clone()));
        }
        all
    }

    /// Those of no service, each with its key in the project's table.
    pub fn own_credentials(&self) -> impl Iterator<Item = (String, &Credential)> {
        let own = self.credentials.iter().filter(|credential| credential.service.is_none());
        own.enumerate().map(|(index, credential)| (format!("credentials[{index}]"), credential))
    }

    /// Whether a command without credentials can still send all that it could under `earlier`.
    pub fn allows_all_of(&self, earlier: &Self) -> bool {
        fn keeps<T: PartialEq>(later: &[T], earlier: &[T]) -> bool {
            earlier.iter().all(|item| later.contains(item))
        }
        let reached = earlier.destinations();
        let allows_at = |service: &Service| match earlier.services.get(&service.name) {
            Some(old) => {
                (old.kind, &old.url, &old.approvers) == (service.kind, &service.url, &service.approvers)
                    && self.writes_at(service) <= earlier.writes_at(old)
                    && keeps(&service.reads, &old.reads)
            }
            // It brings rules of its own to a host that may have had none.
            None => !service
                .destinations()
                .iter()
                .any(|new| reached.iter().any(|old| old.host.includes(&new.host) || new.host.includes(&old.host))),
        };
        self.docker_network == earlier.docker_network
            && self.writes_with(None) <= earlier.writes_with(None)
            && keeps(&self.destinations(), &reached)
            && keeps(&self.pass_through, &earlier.pass_through)
            && keeps(&self.reads, &earlier.reads)
            && earlier.services.keys().all(|name| self.services.contains_key(name))
            && self.services.values().all(allows_at)
    }

    /// What is left of it for an alert's session: the `unattended` services with their credentials, and no other way out.
    pub fn unattended(&self) -> Self {
        let is_kept = |credential: &&Credential| self.service_of(credential).is_some_and(|service| service.unattended);
        Self {
            credentials: self.credentials.iter().filter(is_kept).cloned().collect(),
            services: self.services.clone().into_iter().filter(|(_, service)| service.unattended).collect(),
            network: Vec::new(),
            pass_through: Vec::new(),
            docker_network: None,
            ..self.clone()
        }
    }

    /// What becomes of a write with that credential to its hosts, or else of any other.
    pub fn writes_with(&self, credential: Option<&Credential>) -> Writes {
        credential.and_then(|credential| credential.writes).or(self.writes).unwrap_or_default()
    }

    pub fn writes_at(&self, service: &Service) -> Writes {
        service.writes.or(self.writes).unwrap_or_default()
    }

    pub fn service_of(&self, credential: &Credential) -> Option<&Service> {
        self.services.get(credential.service.as_ref()?)
    }

    pub fn is_bare(&self) -> bool {
        self.case.as_ref().is_some_and(|case| case.is_bare)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.disabled_tools.iter().all(|disabled| disabled != tool)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub name: String,
    pub path: Option<PathBuf>,
    pub git: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub token: Option<Secret>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cli {
    pub name: String,
    pub path: Option<PathBuf>,
    pub url: Option<HttpUrl>,
    pub sha256: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    #[schemars(with = "String")]
    pub env: EnvName,
    pub login: Option<String>,
    /// The label under which each user pastes a token.
    pub personal: Option<String>,
    pub secret: Option<Secret>,
    #[serde(default)]
    pub token: TokenKind,
    #[serde(rename = "mode")]
    pub(super) stated_mode: Option<Mode>,
    /// With its default filled in.
    #[serde(skip)]
    pub mode: Mode,
    pub wire: Option<Wire>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<TokenHost>,
    pub writes: Option<Writes>,
    #[serde(default)]
    pub reads: Vec<ReadPattern>,
    /// A path in the sandbox at which each command finds the token.
    pub file: Option<String>,
    /// That file's text, with `{token}` in it.
    pub template: Option<String>,
    /// The name of the service that it belongs to.
    #[serde(skip)]
    pub service: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Env,
    Sealed,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Wire {
    Git,
    Kubernetes,
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Writes {
    Allow,
    #[default]
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum TokenKind {
    #[default]
    Access,
    Id,
}

#[derive(Clone, Copy, Debug, Deserialize, SmartDefault, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Requests to the model in one turn.
    #[default(100)]
    pub steps: u32,
    pub session_tokens: Option<u64>,
    pub session_cost: Option<f64>,
    pub daily_tokens: Option<u64>,
    pub daily_cost: Option<f64>,
    #[default(const { NonZeroU32::new(6000).unwrap() })]
    pub requests_per_minute: NonZeroU32,
    #[default(const { NonZeroU32::new(256).unwrap() })]
    pub sockets_per_user: NonZeroU32,
}

/// Whatever has no time here is kept.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub archive_after: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub delete_after: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub audit: Option<Duration>,
}
