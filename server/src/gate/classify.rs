//! What kind of thing an action is, and which rule the project has for it. All of this is pure.

use data_encoding::BASE64;
use sandbox_protocol::Destination;
use sandbox_protocol::secrets::{Obstacle, Request};
use secrecy::ExposeSecret;

use super::action::{Action, WriteTarget};
use super::classify_http::is_read;
use super::local_commands;
use super::secret_reads::hands_out_secrets;
use crate::config::{Credential, Mode, Project, Writes};
use crate::credentials::Granted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Read,
    /// A read that hands out secrets.
    Sensitive,
    Write,
    /// A connection that the gate cannot read.
    Opaque,
}

/// What decides about one command's actions.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub project: &'a Project,
    /// Those that any command in the sandbox may have had. A project's `setup` runs with none.
    pub credentials: &'a [Credential],
    /// Those that this command has.
    pub granted: &'a [Granted<'a>],
}

pub struct Classification<'a> {
    pub action: Action<'a>,
    pub class: Class,
    /// What becomes of it, unless it is a read.
    pub rule: Writes,
    /// Whom its credentials speak for, if it has any of the project's.
    pub identity: Option<String>,
    /// Why it is no read, where its method does not say so.
    pub reason: String,
}

impl Classification<'_> {
    pub fn identity_in_words(&self) -> String {
        self.identity.as_deref().unwrap_or("an unknown identity").to_owned()
    }
}

pub fn classify<'a>(action: Action<'a>, policy: Policy<'_>) -> Classification<'a> {
    let reason_to_ask = match action {
        Action::Http(request) => return classify_request(request, policy),
        Action::Connection { destination, obstacle } => return classify_connection(destination, obstacle, policy),
        Action::LocalShell(script) => local_commands::reason_to_ask(script),
        Action::LocalPython => Some("a Python program can do anything".into()),
        Action::LocalWrite(WriteTarget::InProject) => None,
        Action::LocalWrite(WriteTarget::ThroughLink) => {
            Some("a link may lead it outside the project's own files".into())
        }
        Action::LocalWrite(WriteTarget::Outside) => Some("it writes outside the project's own files".into()),
    };
    let class = if reason_to_ask.is_some() { Class::Write } else { Class::Read };
    Classification { action, class, rule: Writes::Ask, identity: None, reason: reason_to_ask.unwrap_or_default() }
}

fn classify_connection<'a>(destination: &'a str, obstacle: &'a Obstacle, policy: Policy<'_>) -> Classification<'a> {
    // Any token that commands hold may travel on it, so a credential's rule can only be stricter than the project's.
    let own = policy.credentials.iter().filter(|credential| is_for(credential, destination));
    let rule = own.map(Some).chain([None]).map(|credential| policy.project.writes_with(credential)).max();
    let reason = match obstacle {
        Obstacle::NotHttp => "it is not an ordinary web request, and may be a database connection, SSH or gRPC".into(),
        Obstacle::Tls(cause) => format!("the gate could not set up TLS with that server ({cause})"),
    };
    let action = Action::Connection { destination, obstacle };
    Classification { action, class: Class::Opaque, rule: rule.unwrap_or_default(), identity: None, reason }
}

fn classify_request<'a>(request: &'a Request, Policy { project, granted, .. }: Policy<'_>) -> Classification<'a> {
    let used: Vec<_> = granted.iter().filter(|granted| carries(request, granted)).collect();
    let origin = url::Url::parse(&request.origin).ok();
    let destination = origin.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    // A credential's settings hold only for its own hosts.
    let mut settings: Vec<_> = (used.iter().map(|granted| granted.credential))
        .map(|credential| Some(credential).filter(|own| destination.as_ref().is_some_and(|to| is_for(own, to))))
        .collect();
    settings.extend(used.is_empty().then_some(None));
    let reads = |credential: &Option<&Credential>| {
        let listed = credential.iter().flat_map(|credential| &credential.reads).chain(&project.reads);
        is_read(request, listed.map(|pattern| pattern.0.as_str()))
    };
    let class = match settings.iter().all(reads) {
        true if hands_out_secrets(request) => Class::Sensitive,
        true => Class::Read,
        false => Class::Write,
    };
    let identities: Vec<_> = used.iter().map(|granted| granted.identity.as_str()).collect();
    Classification {
        action: Action::Http(request),
        class,
        reason: String::new(),
        rule: settings.into_iter().map(|credential| project.writes_with(credential)).max().unwrap_or_default(),
        identity: (!used.is_empty()).then(|| identities.join(" and ")),
    }
}

fn is_for(credential: &Credential, destination: &str) -> bool {
    let Ok(Destination { host, port: Some(port) }) = destination.parse() else { return false };
    credential.hosts.iter().any(|own| own.covers(&host, port))
}

fn carries(request: &Request, Granted { credential, value, .. }: &Granted<'_>) -> bool {
    if credential.mode == Mode::Sealed {
        return request.credentials.contains(&credential.env.to_string());
    }
    let token = value.expose_secret();
    let decoded = |value: &str| String::from_utf8(BASE64.decode(value.strip_prefix("Basic ")?.as_bytes()).ok()?).ok();
    let holds = |value: &str| value.contains(token) || decoded(value).is_some_and(|pair| pair.contains(token));
    request.target.contains(token) || request.headers.iter().any(|(_, value)| holds(value))
}
