//! Gives a command what the services' bare CLIs need. All that it can see of a credential is a stand-in.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sandbox_client::{Command, EnvName};
use sandbox_protocol::postgres::Database;
use sandbox_protocol::secrets::{DefaultHeader, GATEWAY_CA, Sealed};
use sandbox_protocol::{Destination, Notice};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Kind;
use super::sign_in::{headers, user_and_password};
use crate::config::{Project, Service, ServiceKind};
use crate::credentials::{self, GrantedCredential};

/// On a tmpfs that only this command sees.
const AWS_CONFIG: &str = "/dev/shm/glovebox.aws";

/// The variables of one command. Of two with one name the first stays, so a CLI's own lead to the first service of its kind.
struct Variables<'a> {
    command: &'a mut Command,
    taken: BTreeSet<EnvName>,
}

impl Variables<'_> {
    fn set(&mut self, name: &str, value: &str) {
        let name =
            EnvName::try_from(name.to_owned()).ok().filter(|name| !value.is_empty() && self.taken.insert(name.clone()));
        self.command.env.extend(name.map(|name| (name, value.into())));
    }
}

pub fn add_to_command(command: &mut Command, project: &Project, granted: &[GrantedCredential<'_>]) {
    let own = project.credentials.iter().map(|credential| &credential.env);
    let mut variables = Variables { command, taken: project.env.keys().chain(own).cloned().collect() };
    // One for all databases, so that $PGPASSWORD serves whichever a client names.
    let password = credentials::stand_in();
    let mut aws_config = String::new();
    let mut kinds = BTreeSet::new();
    for service in project.services.values() {
        let own = granted.iter().find(|granted| granted.credential.service.as_ref() == Some(&service.name));
        let is_first = kinds.insert(service.kind);
        match (service.kind, own) {
            (ServiceKind::Postgres, _) => {
                add_database(&mut variables, service, own, password.expose_secret(), is_first)
            }
            (ServiceKind::Aws, Some(own)) => {
                let names = [format!("profile {}", service.name)].into_iter().chain(is_first.then(|| "default".into()));
                aws_config.extend(names.map(|name| aws_profile(&name, service, own.value.expose_secret())));
                variables.set(&service.variable("URL"), &service.address());
            }
            (ServiceKind::Aws | ServiceKind::Mcp, _) => {}
            _ => add_http(&mut variables, service, own, is_first),
        }
    }
    if kinds.contains(&ServiceKind::Aws) {
        for (name, value) in
            [("AWS_CONFIG_FILE", AWS_CONFIG), ("AWS_EC2_METADATA_DISABLED", "true"), ("__aws", &aws_config)]
        {
            variables.set(name, value);
        }
        command.prelude.push_str(&format!("\nprintf %s \"${{__aws-}}\" >{AWS_CONFIG}; unset __aws"));
    }
}

fn add_http(variables: &mut Variables<'_>, service: &Service, own: Option<&GrantedCredential<'_>>, is_first: bool) {
    let mut stand_ins = Vec::new();
    if let Some(own) = own {
        for header in headers(service, own.token.expose_secret()) {
            let stand_in = if stand_ins.is_empty() { own.value.clone() } else { credentials::stand_in() };
            let stand_in = stand_in.expose_secret().to_owned();
            // git signs in through its helper, since forges differ in which header they take from it.
            let default_header = service.api().filter(|_| service.kind != ServiceKind::Git).map(|(host, path)| {
                DefaultHeader { host, path, name: header.name.into(), value: header.value(&stand_in).into() }
            });
            variables.command.secrets.sealed.push(Sealed {
                name: own.credential.env.to_string(),
                stand_in: stand_in.clone().into(),
                token: header.secret.to_owned().into(),
                hosts: own.credential.hosts.clone(),
                default_header,
            });
            stand_ins.push(stand_in);
        }
    }
    let address = service.address();
    variables.set(&service.variable("URL"), &address);
    for (name, value) in Kind::of(service).variables.iter().filter(|_| is_first) {
        let value = match value.as_str() {
            "{address}" => &address,
            "{host}" => address.split('/').nth(2).unwrap_or_default(),
            "{token}" => stand_ins.first().map_or("", String::as_str),
            "{second token}" => stand_ins.get(1).map_or("", String::as_str),
            other => other,
        };
        variables.set(name, value);
    }
}

/// Without its credential, a database still gets its address. The gate then refuses the connection, and says why.
fn add_database(
    variables: &mut Variables<'_>,
    service: &Service,
    own: Option<&GrantedCredential<'_>>,
    stand_in: &str,
    is_first: bool,
) {
    let (Some(host), Some(tls)) = (service.hosts().pop(), service.tls_mode()) else { return };
    let (user, password) =
        user_and_password(service, own.map_or("", |own| own.token.expose_secret())).unwrap_or_default();
    let address = &host.destination;
    let name = service.database();
    let user_in_url = utf8_percent_encode(&user, NON_ALPHANUMERIC);
    variables
        .set(&service.variable("URL"), &format!("postgres://{user_in_url}:{stand_in}@{address}{}", service.path()));
    variables.set("PGPASSWORD", stand_in);
    variables.set("PGSSLROOTCERT", GATEWAY_CA);
    if is_first {
        let port = address.port.unwrap_or_default().to_string();
        let values = [&address.host.to_string(), &port, &user, name.as_deref().unwrap_or_default()];
        ["PGHOST", "PGPORT", "PGUSER", "PGDATABASE"]
            .into_iter()
            .zip(values)
            .for_each(|(name, value)| variables.set(name, value));
    }
    if own.is_some() || !service.has_credential() {
        let [password, stand_in] = [password, stand_in].map(|secret| secret.to_owned().into());
        let database = Database { service: service.name.clone(), host, user, name, tls, password, stand_in };
        variables.command.secrets.databases.push(database);
    }
}

/// The key's id tells the gate which service is meant. The signature is thrown away, so the secret half can be anything.
fn aws_profile(name: &str, service: &Service, stand_in: &str) -> String {
    let region = service.region.as_deref().unwrap_or_default();
    let endpoint = service
        .url
        .as_ref()
        .map(|_| format!("endpoint_url = {}\ns3 =\n  addressing_style = path\n", service.address()));
    format!(
        "[{name}]\naws_access_key_id = {stand_in}\naws_secret_access_key = unused\nregion = {region}\n\
         sts_regional_endpoints = regional\n{}",
        endpoint.unwrap_or_default()
    )
}

/// The cluster and the context of a kubeconfig, both under the service's name. Its user has the name of its variable.
pub fn kubernetes_context(service: &Service) -> [Value; 2] {
    let name = &service.name;
    [
        json!({ "name": name, "cluster": { "server": service.address() } }),
        json!({ "name": name, "context": { "cluster": name, "user": service.variable("TOKEN") } }),
    ]
}

/// The gateway knows a service only by its address.
pub fn name_the_service(notice: &mut Notice, project: &Project) {
    let Notice::DialFailed { destination, cause } = notice else { return };
    let Ok(Destination { host, port: Some(port) }) = destination.parse() else { return };
    let at_host = project.services.values().filter(|service| service.is_at(&host, port));
    // AWS's addresses may include another service's.
    if let Some(service) = at_host.min_by_key(|service| service.kind == ServiceKind::Aws) {
        *notice = Notice::ServiceFailed {
            service: service.name.clone(),
            cause: format!("cannot be reached at {destination}: {cause}"),
        };
    }
}
