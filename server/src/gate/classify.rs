//! What kind of thing an action is, and which rule the project has for it. All of this is pure.

use data_encoding::BASE64;
use sandbox_protocol::gate::{Instruction, Request, WhyUnreadable};
use sandbox_protocol::postgres::Query;
use secrecy::ExposeSecret;

use super::action::{Action, ToolUse, WriteTarget};
use super::classify_aws::{AwsCall, aws_call};
use super::classify_http::is_read;
use super::classify_sql::{Statement, obstacle, statements};
use super::local_commands;
use super::secret_reads::hands_out_secrets;
use super::service_rules::{Candidates, host_and_port, services_at};
use crate::config::{Credential, Mode, Project, Service, ServiceKind, ToolEffect, Writes};
use crate::credentials::GrantedCredential;
use crate::services::aws::Scope;

/// In the name of an MCP tool that reads.
const SECRET_WORDS: [&str; 6] = ["secret", "credential", "password", "token", "apikey", "privatekey"];
const NEEDS_CREDENTIAL: &str =
    "a database is reached only with the credential of its service, which this command lacks";
const NEEDS_READING: &str =
    "a second person must judge each change to that service, and the gate cannot read this connection";
const NOT_UNATTENDED: &str = "an alert's session reaches only the services that are marked `unattended`";
const ONLY_PROPOSED: &str = "nobody can approve it in an alert's session. Propose it as the `fix` of your report";

/// From the most harmless to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    pub granted: &'a [GrantedCredential<'a>],
    /// The session is an alert source's.
    pub is_unattended: bool,
}

impl<'a> Policy<'a> {
    fn granted_for(self, service: &Service) -> Option<&'a GrantedCredential<'a>> {
        self.granted.iter().find(|granted| granted.credential.service.as_ref() == Some(&service.name))
    }
}

pub struct Classification<'a> {
    pub action: Action<'a>,
    pub class: Class,
    /// What becomes of it, unless it is a read.
    pub rule: Writes,
    /// The group from which a second person must approve it.
    pub approvers: Option<&'a str>,
    pub service: Option<&'a Service>,
    /// Whom its credentials speak for, if it has any of the project's.
    pub identity: Option<String>,
    /// Why it is no read, where its method does not say so.
    pub reason: String,
    /// Why it cannot happen, whatever the rule.
    pub refused_because: Option<&'static str>,
    /// It is refused only because an alert's session has nobody to approve it.
    pub is_proposed: bool,
    pub parsed: Parsed<'a>,
}

/// What was learnt about an action on the way to its class.
pub enum Parsed<'a> {
    Nothing,
    Aws(AwsCall<'a>, &'a GrantedCredential<'a>),
    Sql(Vec<Statement>),
}

impl<'a> Classification<'a> {
    fn new(action: Action<'a>, class: Class, rule: Writes) -> Self {
        Self {
            action,
            class,
            rule,
            approvers: None,
            service: None,
            identity: None,
            reason: String::new(),
            refused_because: None,
            is_proposed: false,
            parsed: Parsed::Nothing,
        }
    }

    /// For an action that surely goes to this service, with the service's own credential.
    fn at(service: &'a Service, action: Action<'a>, class: Class, policy: Policy<'a>) -> Self {
        let identity = policy.granted_for(service).map(|granted| granted.identity.clone());
        let approvers = service.approvers.as_deref();
        Self {
            approvers,
            service: Some(service),
            identity,
            ..Self::new(action, class, policy.project.writes_at(service))
        }
    }

    /// How the gateway runs it, once it may run.
    pub fn instruction_for_query(&self) -> Instruction {
        match &self.parsed {
            Parsed::Sql(all) if self.class != Class::Write => {
                Instruction::Steps(all.iter().map(|one| one.step.clone()).collect())
            }
            _ => Instruction::Write,
        }
    }

    pub fn identity_in_words(&self) -> String {
        self.identity.as_deref().unwrap_or("an unknown identity").to_owned()
    }
}

pub fn classify<'a>(action: Action<'a>, policy: Policy<'a>) -> Classification<'a> {
    let mut found = classify_for_a_person(action, policy);
    if policy.is_unattended {
        let is_in_reach = found.service.is_some_and(|service| service.unattended) && found.class != Class::Opaque;
        if !is_in_reach {
            found.refused_because = Some(NOT_UNATTENDED);
        } else if found.class != Class::Read && found.refused_because.is_none() {
            found.refused_because = Some(ONLY_PROPOSED);
            found.is_proposed = true;
        }
    }
    found
}

fn classify_for_a_person<'a>(action: Action<'a>, policy: Policy<'a>) -> Classification<'a> {
    let reason_to_ask = match action {
        Action::Http(request) => {
            return classify_aws(request, policy).unwrap_or_else(|| classify_request(request, policy));
        }
        Action::Sql(query) => return classify_query(query, policy),
        Action::Tool(tool) => return Classification::at(tool.service, action, class_of_tool(tool), policy),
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
    Classification { reason: reason_to_ask.unwrap_or_default(), ..Classification::new(action, class, Writes::Ask) }
}

fn classify_connection<'a>(
    destination: &'a str,
    obstacle: &'a WhyUnreadable,
    policy: Policy<'a>,
) -> Classification<'a> {
    // Any token that commands hold may travel on it, so a credential's rule can only be stricter than the project's.
    let own = policy.credentials.iter().filter(|credential| is_for(credential, destination));
    let services = services_at(policy.project, destination);
    let rules = own.map(Some).chain([None]).map(|credential| policy.project.writes_with(credential));
    let rule = rules.chain(services.iter().map(|service| policy.project.writes_at(service))).max().unwrap_or_default();
    let reason = match obstacle {
        WhyUnreadable::NotHttp => {
            "it is not an ordinary web request, and may be a database connection, SSH or gRPC".into()
        }
        WhyUnreadable::Tls(cause) => format!("the gate could not set up TLS with that server ({cause})"),
    };
    let refused_because = services.iter().find_map(|service| match service.kind {
        ServiceKind::Postgres => Some(NEEDS_CREDENTIAL),
        _ => service.approvers.as_ref().map(|_| NEEDS_READING),
    });
    let action = Action::Connection { destination, obstacle };
    Classification {
        reason,
        refused_because,
        service: services.first().copied(),
        ..Classification::new(action, Class::Opaque, rule)
    }
}

fn destination_of(request: &Request) -> String {
    let origin = url::Url::parse(&request.origin).ok();
    origin.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))).unwrap_or_default()
}

/// `None` unless the request has the stand-in key of an AWS service.
fn classify_aws<'a>(request: &'a Request, policy: Policy<'a>) -> Option<Classification<'a>> {
    let scope = Scope::of(request)?;
    let granted = policy.granted.iter().find(|granted| granted.value.expose_secret() == scope.key_id)?;
    let service = policy.project.service_of(granted.credential).filter(|service| service.kind == ServiceKind::Aws)?;
    let is_own_host = services_at(policy.project, &destination_of(request)).iter().any(|own| own.name == service.name);
    let is_own_scheme =
        request.origin.starts_with(if service.address().starts_with("http:") { "http:" } else { "https:" });
    let is_elsewhere = !is_own_host || !is_own_scheme || request.is_misdirected || !request.credentials.is_empty();
    let refused_because =
        is_elsewhere.then_some("the key of an AWS service signs only for that service's own addresses");
    let refused_because = refused_because.or(scope.body_hash(request).err());
    let call = aws_call(request, scope);
    let classification = Classification::at(service, Action::Http(request), call.class, policy);
    Some(Classification { refused_because, parsed: Parsed::Aws(call, granted), ..classification })
}

fn classify_request<'a>(request: &'a Request, policy: Policy<'a>) -> Classification<'a> {
    let project = policy.project;
    let destination = destination_of(request);
    let used: Vec<_> = policy.granted.iter().filter(|granted| carries(request, granted)).collect();
    let services = Candidates::find(project, &destination, request);
    // A credential's settings hold only for its own hosts.
    let mut settings: Vec<_> =
        used.iter().map(|granted| Some(granted.credential).filter(|own| is_for(own, &destination))).collect();
    // Where it is not certain which service is meant, the strictest rule holds.
    let mut concerned = services.certain.map_or_else(|| services.all.clone(), |service| vec![service]);
    concerned.extend(used.iter().filter_map(|granted| project.service_of(granted.credential)));
    let of_project = (used.is_empty() && services.certain.is_none()).then_some(None);
    let rules = settings.iter().copied().chain(of_project).map(|credential| project.writes_with(credential));
    let rule = rules.chain(concerned.iter().map(|service| policy.project.writes_at(service))).max().unwrap_or_default();

    settings.extend(used.is_empty().then_some(None));
    let own_path = services.lists_as_read(request).then(|| request.path());
    let reads = |credential: &Option<&Credential>| {
        let listed = credential.iter().flat_map(|credential| &credential.reads).chain(&project.reads);
        is_read(request, listed.map(|pattern| pattern.0.as_str()).chain(own_path))
    };
    let class = match settings.iter().all(reads) && !services.always_writes(request) {
        true if hands_out_secrets(request) || services.hands_out_secrets(request) => Class::Sensitive,
        true => Class::Read,
        false => Class::Write,
    };
    let identities: Vec<_> = used.iter().map(|granted| granted.identity.as_str()).collect();
    let mut groups = concerned.iter().filter_map(|service| service.approvers.as_deref());
    let approvers = groups.next();
    let is_torn = class != Class::Read && groups.any(|other| Some(other) != approvers);
    Classification {
        approvers,
        refused_because: is_torn.then_some("it may concern services with different `approvers`"),
        service: services.certain,
        identity: (!used.is_empty()).then(|| identities.join(" and ")),
        ..Classification::new(Action::Http(request), class, rule)
    }
}

fn classify_query<'a>(query: &'a Query, policy: Policy<'a>) -> Classification<'a> {
    let Some(service) = policy.project.services.get(&query.service) else {
        return Classification {
            refused_because: Some(NEEDS_CREDENTIAL),
            ..Classification::new(Action::Sql(query), Class::Write, Writes::Deny)
        };
    };
    let statements = statements(query);
    let class = statements.iter().flatten().map(|statement| statement.class).max().unwrap_or(Class::Write);
    let classification = Classification::at(service, Action::Sql(query), class, policy);
    let account = classification.identity.as_ref().map(|identity| format!(" ({identity})")).unwrap_or_default();
    let refused_because = statements.as_deref().and_then(obstacle);
    let parsed = statements.map_or(Parsed::Nothing, Parsed::Sql);
    Classification { identity: Some(format!("{}{account}", query.user)), refused_because, parsed, ..classification }
}

/// The operator has chosen the server, so its own word counts unless the service's `tools` say otherwise.
pub fn class_of_tool(ToolUse { service, tool, .. }: ToolUse<'_>) -> Class {
    let name = tool.name.to_ascii_lowercase().replace(['_', '-'], "");
    match service.tools.get(&tool.name) {
        Some(ToolEffect::Read) => Class::Read,
        Some(ToolEffect::Sensitive) => Class::Sensitive,
        None if tool.annotations["readOnlyHint"] == true && SECRET_WORDS.iter().any(|word| name.contains(word)) => {
            Class::Sensitive
        }
        None if tool.annotations["readOnlyHint"] == true => Class::Read,
        None | Some(ToolEffect::Write) => Class::Write,
    }
}

fn is_for(credential: &Credential, destination: &str) -> bool {
    host_and_port(destination).is_some_and(|(host, port)| credential.hosts.iter().any(|own| own.covers(&host, port)))
}

fn carries(request: &Request, GrantedCredential { credential, value, .. }: &GrantedCredential<'_>) -> bool {
    if credential.mode == Mode::Sealed {
        return request.credentials.contains(&credential.env.to_string());
    }
    let token = value.expose_secret();
    let decoded = |value: &str| String::from_utf8(BASE64.decode(value.strip_prefix("Basic ")?.as_bytes()).ok()?).ok();
    let holds = |value: &str| value.contains(token) || decoded(value).is_some_and(|pair| pair.contains(token));
    request.target.contains(token) || request.headers.iter().any(|(_, value)| holds(value))
}
