//! The checks on a service, and the credential that it stands for.

use sandbox_client::EnvName;
use sandbox_protocol::{Destination, WEB_PORTS};

use super::check::Check;
use super::schema::*;
use super::service::{Service, ServiceKind};
use super::values::HttpUrl;

/// A login that has no addresses of its own finds them through the MCP server that uses it.
pub(super) fn point_logins_at_mcp_servers(config: &mut Config) {
    let services = config.projects.values().flat_map(|project| project.services.values());
    for service in services.filter(|service| service.kind == ServiceKind::Mcp) {
        let login = service.login.as_ref().and_then(|name| config.login.get_mut(name));
        if let Some(login) = login.filter(|login| login.issuer.is_none() && login.token_url.is_none()) {
            login.resource = login.resource.take().or(service.parsed_url().cloned().map(HttpUrl));
            login.sign_in.get_or_insert(false);
        }
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

impl Check<'_> {
    /// Returns its credential, if it has one.
    pub(super) fn service(
        &mut self,
        key: &str,
        service: &mut Service,
        project: &Project,
        config: &Config,
    ) -> Option<Credential> {
        let remedy = "begin it with a letter, and use letters, digits, - and _";
        self.require(is_word(&service.name), key, "this name goes into variables", remedy);
        self.service_address(key, service);
        self.service_settings(key, service);
        if let Some(group) = &service.approvers {
            self.group(&format!("{key}.approvers"), group, config);
            let mistake = r#"nobody is asked while `writes` is "allow""#;
            let asks = project.writes_at(service) != Writes::Allow;
            self.require(asks, format!("{key}.approvers"), mistake, r#"set writes = "ask" on this service"#);
        }
        let overlaps = |own: &Destination, passed: &Destination| {
            let is_same_port = passed
                .port
                .map_or(own.port.is_some_and(|port| WEB_PORTS.contains(&port)), |port| own.port == Some(port));
            is_same_port && (passed.host.includes(&own.host) || own.host.includes(&passed.host))
        };
        let is_passed =
            service.destinations().iter().any(|own| project.pass_through.iter().any(|passed| overlaps(own, passed)));
        let mistake = "its host is in `pass_through`, so the gate would not see what is sent there";
        self.require(!is_passed, key, mistake, "take it out of that list");

        let login = service.login.as_ref().and_then(|name| config.login.get(name));
        let resource = login.and_then(|login| login.resource.as_ref()).filter(|_| service.kind == ServiceKind::Mcp);
        let is_own =
            resource.is_none_or(|resource| service.parsed_url().is_some_and(|url| url.origin() == resource.0.origin()));
        self.require(
            is_own,
            format!("{key}.login"),
            "its tokens are meant for another server",
            "give this one a login of its own",
        );
        let is_oidc = login.is_some_and(|login| login.issuer.is_some());
        let takes_id_token = service.kind == ServiceKind::Aws || service.kind == ServiceKind::Kubernetes && is_oidc;
        let mut credential = Credential {
            env: EnvName::try_from(service.variable("TOKEN")).ok().filter(|_| service.has_credential())?,
            login: service.login.clone(),
            personal: service.personal.clone(),
            secret: service.secret.clone(),
            token: service.token.unwrap_or(if takes_id_token { TokenKind::Id } else { TokenKind::Access }),
            stated_mode: None,
            mode: Mode::Sealed,
            wire: matches!(service.kind, ServiceKind::Git | ServiceKind::Github | ServiceKind::Gitlab)
                .then_some(Wire::Git),
            hosts: if service.kind.takes_a_header() { service.hosts() } else { Vec::new() },
            writes: service.writes,
            reads: Vec::new(),
            file: None,
            template: None,
            service: Some(service.name.clone()),
        };
        self.credential(key, &mut credential, config);
        service.secret.clone_from(&credential.secret);
        Some(credential)
    }

    fn service_address(&mut self, key: &str, service: &Service) {
        let key = format!("{key}.url");
        let Some(url) = service.parsed_url() else {
            return self.require(service.kind == ServiceKind::Aws, key, "it is missing", "give the service's address");
        };
        if service.kind != ServiceKind::Postgres {
            let is_plain = matches!(url.scheme(), "http" | "https") && url.fragment().is_none();
            let is_plain = is_plain && (url.query().is_none() || service.kind == ServiceKind::Mcp);
            self.require(
                is_plain,
                &key,
                "this is no web address of a service",
                "write it as https://HOST/PATH, with no query",
            );
            let is_used = service.user().is_none() || service.has_credential() && service.kind.takes_a_header();
            return self.require(
                is_used,
                key,
                "it names a user who has no password",
                "remove the user, or add a `secret`",
            );
        }
        let remedy = "write it as postgres://USER@HOST:PORT/DATABASE";
        self.require(matches!(url.scheme(), "postgres" | "postgresql"), &key, "this is no database URL", remedy);
        let remedy = "name one, or have each person paste USER:PASSWORD with `personal`";
        self.require(service.user().is_some() || service.personal.is_some(), &key, "it names no user", remedy);
        let remedy = "its query may only be sslmode=verify-full, sslmode=require or sslmode=disable";
        self.require(service.tls_mode().is_some(), key, "it has an option that is not supported", remedy);
    }

    fn service_settings(&mut self, key: &str, service: &Service) {
        let is_aws = service.kind == ServiceKind::Aws;
        for (name, is_given, is_used) in [
            ("role", service.role.is_some(), is_aws),
            ("region", service.region.is_some(), is_aws),
            ("tools", !service.tools.is_empty(), service.kind == ServiceKind::Mcp),
            ("reads", !service.reads.is_empty(), service.kind.takes_a_header()),
            ("token", service.token.is_some(), service.login.is_some()),
        ] {
            self.require(is_used || !is_given, format!("{key}.{name}"), "this service has no use for it", "remove it");
        }
        let mistake = "its credential is each person's own, and an alert has none";
        let remedy = "give it a `secret` that can only read, in place of `login` or `personal`";
        self.require(!service.is_per_person() || !service.unattended, format!("{key}.unattended"), mistake, remedy);
        if is_aws {
            let is_role = service.role.as_ref().is_some_and(|role| role.starts_with("arn:") && role.contains(":role/"));
            let remedy = "give the role's ARN, such as arn:aws:iam::123456789012:role/oncall";
            self.require(is_role, format!("{key}.role"), "it is missing or malformed", remedy);
            let is_region = service.region.as_deref().is_some_and(is_word);
            self.require(
                is_region,
                format!("{key}.region"),
                "it is missing or malformed",
                "give one such as eu-west-1",
            );
            let remedy = "name the OIDC login that the role trusts";
            self.require(
                service.login.is_some(),
                format!("{key}.login"),
                "the role is assumed with each person's sign-in",
                remedy,
            );
        }
        let is_pair = service.kind != ServiceKind::Datadog || service.user().is_none();
        self.require(
            is_pair,
            format!("{key}.url"),
            "Datadog takes no user",
            "remove it, and give API_KEY:APPLICATION_KEY as the secret",
        );
    }
}
