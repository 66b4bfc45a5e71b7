//! Makes bare CLIs use a command's credentials. What goes into the shared layer only ever names a
//! variable or points at a path; the values come with each command.

use std::path::PathBuf;

use sandbox_client::{Command, EnvName};
use sandbox_protocol::secrets::{GATEWAY_CA, GATEWAY_TRUST_STORE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::Project;
use super::install::in_bundle;
use super::listing::{Generated, Plan};
use crate::config::{self, Credential, Service, ServiceKind, Wire};
use crate::credentials::GrantedCredential;
use crate::outbound::SYSTEM_BUNDLES;
use crate::services;

const KUBECONFIG: &str = "/opt/glovebox/kubeconfig";
/// Debian's build reads the second.
const AMTOOL_CONFIGS: [&str; 2] = ["~/.config/amtool/config.yml", "~/.config/prometheus/amtool.yml"];
/// For a user whose provider has verified no address.
const NO_EMAIL: &str = "unknown@glovebox.invalid";
const TEAM_CA: &str = "/opt/glovebox/team-ca.pem";
const TEAM_BUNDLE: &str = "/opt/glovebox/ca-bundle.pem";
const TEAM_TRUST_STORE: &str = "/opt/glovebox/ca-bundle.jks";
const JAVA_OPTION: &str = "-Djavax.net.ssl.trustStore";
/// On a tmpfs that only this command sees.
const PRIVATE: &str = "/dev/shm/glovebox";
const CA_VARIABLES: &str = "SSL_CERT_FILE GIT_SSL_CAINFO CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS AWS_CA_BUNDLE \
    PIP_CERT CARGO_HTTP_CAINFO CONDA_SSL_VERIFY DENO_CERT CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE HTTPLIB2_CA_CERTS";

fn trust(bundle: &str) -> String {
    // wget and apt take the setting only from a file.
    let start = format!(
        "echo ca_certificate={bundle} >{PRIVATE}.wgetrc; echo 'Acquire::https::CaInfo \"{bundle}\";' >{PRIVATE}.apt\n\
         export SYSTEM_WGETRC={PRIVATE}.wgetrc APT_CONFIG=${{APT_CONFIG-{PRIVATE}.apt}}"
    );
    CA_VARIABLES.split(' ').fold(start, |line, name| format!("{line} {name}={bundle}"))
}

/// A kubeconfig's user, who gets the token by running a helper that prints the variable.
fn kubernetes_helper(variable: &str) -> serde_json::Value {
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({ "apiVersion": version, "kind": "ExecCredential", "status": { "token": "%s" } });
    let script = format!(r#"printf '{answer}' "${{{variable}:?is missing}}""#);
    json!({ "exec": { "apiVersion": version, "command": "bash", "args": ["-c", script], "interactiveMode": "Never" } })
}

fn set(command: &mut Command, name: impl ToString, value: impl Into<SecretString>) {
    command.env.extend(EnvName::try_from(name.to_string()).map(|name| (name, value.into())));
}

/// It follows those that the project's `env` has.
fn add_git_setting(command: &mut Command, key: &str, value: &str) {
    let count = command.env.extract_if(.., |(name, _)| name.to_string() == "GIT_CONFIG_COUNT").last();
    let index: u16 = count.and_then(|(_, count)| count.expose_secret().parse().ok()).unwrap_or(0);
    set(command, format!("GIT_CONFIG_KEY_{index}"), key);
    set(command, format!("GIT_CONFIG_VALUE_{index}"), value);
    set(command, "GIT_CONFIG_COUNT", index.saturating_add(1).to_string());
}

impl Project {
    /// The machine itself has its own settings, and a sandbox with no programs has no use for any.
    fn team_ca(&self) -> Option<&PathBuf> {
        self.outbound.ca_file.as_ref().filter(|_| self.capabilities().isolated && self.capabilities().programs)
    }

    fn credentials_wired_to(&self, wire: Wire) -> impl Iterator<Item = &Credential> {
        self.config.credentials.iter().filter(move |credential| credential.wire == Some(wire))
    }

    fn services(&self, kind: ServiceKind) -> impl Iterator<Item = &Service> {
        self.config.services.values().filter(move |service| service.kind == kind)
    }

    fn has_kubeconfig(&self) -> bool {
        self.credentials_wired_to(Wire::Kubernetes).next().is_some()
            || self.services(ServiceKind::Kubernetes).next().is_some()
    }

    pub(super) fn plan_cli_setup(&self, plan: &mut Plan) {
        if let Some(file) = self.team_ca() {
            plan.add_file(TEAM_CA, file.clone());
            plan.add_generated(TEAM_TRUST_STORE, Generated::TrustStore(file.clone()));
        }
        if self.has_kubeconfig() {
            plan.add_generated(KUBECONFIG, Generated::Text(self.kubeconfig()));
        }
        // amtool takes its address from no variable.
        if let Some(service) = self.services(ServiceKind::Alertmanager).next() {
            let text = json!({ "alertmanager.url": service.address() }).to_string();
            for path in AMTOOL_CONFIGS.into_iter().filter(|path| !self.config.files.contains_key(*path)) {
                plan.add_generated(&in_bundle(path), Generated::Text(text.clone()));
            }
        }
        for credential in &self.config.credentials {
            if let Some(file) = &credential.file {
                plan.add_generated(&in_bundle(file), Generated::Link(format!("{PRIVATE}-{}", credential.env)));
            }
        }
    }

    /// Runs once the project's files are unpacked.
    pub(super) fn cli_setup_script(&self) -> String {
        let join = |_| format!("cat {} {TEAM_CA} 2>/dev/null >{TEAM_BUNDLE} || :", SYSTEM_BUNDLES[..2].join(" "));
        self.team_ca().map(join).unwrap_or_default()
    }

    /// A context for each service, and for each host of a credential.
    fn kubeconfig(&self) -> String {
        let mut clusters = Vec::new();
        let mut users = Vec::new();
        let mut contexts = Vec::new();
        for service in self.services(ServiceKind::Kubernetes) {
            let [cluster, context] = services::kubernetes_context(service);
            let variable = service.variable("TOKEN");
            // Over https, kubectl asks for a name unless it has some token.
            let user = if service.has_credential() {
                kubernetes_helper(&variable)
            } else {
                json!({ "username": "anonymous" })
            };
            users.push(json!({ "name": variable, "user": user }));
            clusters.push(cluster);
            contexts.push(context);
        }
        for credential in self.credentials_wired_to(Wire::Kubernetes) {
            let user = credential.env.to_string();
            users.push(json!({ "name": user, "user": kubernetes_helper(&user) }));
            for name in credential.hosts.iter().map(|host| host.destination.to_string()) {
                clusters.push(json!({ "name": name, "cluster": { "server": format!("https://{name}") } }));
                contexts.push(json!({ "name": name, "context": { "cluster": name, "user": user } }));
            }
        }
        let current = contexts.first().map(|context| context["name"].clone());
        json!({ "apiVersion": "v1", "kind": "Config", "current-context": current, "clusters": clusters, "users": users, "contexts": contexts }).to_string()
    }

    /// What holds for every command, with credentials or without.
    pub(super) fn add_settings(&self, command: &mut Command) {
        if self.capabilities().gate && !self.network(&self.config).is_empty() {
            // A sandbox host on another machine need not know the team's authority.
            let joined = self.team_ca().map(|_| format!("{PRIVATE}.pem"));
            let join = joined.iter().map(|joined| format!("\ncat {GATEWAY_CA} {TEAM_CA} >{joined} 2>/dev/null || :"));
            command.prelude.extend(join.chain([
                format!("\n{}", trust(joined.as_deref().unwrap_or(GATEWAY_CA))),
                format!("\nexport JAVA_TOOL_OPTIONS=\"${{JAVA_TOOL_OPTIONS-}} {JAVA_OPTION}={GATEWAY_TRUST_STORE}\""),
            ]));
        } else if self.team_ca().is_some() {
            command.prelude.push_str(&format!("\n{}", trust(TEAM_BUNDLE)));
            // The last one counts, so a store that the project's `env` names stays.
            command.prelude.push_str(&format!(
                "\nexport JAVA_TOOL_OPTIONS=\"{JAVA_OPTION}={TEAM_TRUST_STORE} ${{JAVA_TOOL_OPTIONS-}}\""
            ));
        }
        if self.has_kubeconfig() {
            set(command, "KUBECONFIG", KUBECONFIG);
        }
    }

    /// Commits get the user's name. The machine itself has its own.
    pub fn add_author(&self, command: &mut Command, name: &str, email: Option<&str>) {
        if self.capabilities().isolated && self.capabilities().programs {
            add_git_setting(command, "user.name", name);
            add_git_setting(command, "user.email", email.unwrap_or(NO_EMAIL));
        }
    }

    pub fn add_credentials(&self, command: &mut Command, config: &config::Project, granted: &[GrantedCredential<'_>]) {
        services::add_to_command(command, config, granted);
        for GrantedCredential { credential, value, token, .. } in granted {
            let name = &credential.env;
            command.env.push((name.clone(), value.clone()));
            if let Some(file) = &credential.file {
                set(command, "__link_".to_owned() + &name.to_string(), file.as_str());
                let text =
                    credential.template.as_deref().unwrap_or("{token}").replace("{token}", value.expose_secret());
                set(command, format!("__file_{name}"), text);
                command.prelude.push_str(&format!(
                    "\n(umask 77; printf %s \"$__file_{name}\" >{PRIVATE}-{name}); unset __file_{name}"
                ));
                // A program that saves its settings by renaming replaces the link with a file.
                command.prelude.push_str(&format!(
                    "\n__link=${{__link_{name}/#\\~/$HOME}}; [ -L \"$__link\" ] || ln -sfT {PRIVATE}-{name} \"$__link\" 2>/dev/null; unset __link __link_{name}"
                ));
            }
            for host in credential.hosts.iter().filter(|_| credential.wire == Some(Wire::Git)) {
                for scheme in ["https"].into_iter().chain(host.allows_plain_http().then_some("http")) {
                    let key = format!("credential.{scheme}://{}.helper", host.destination);
                    let user = self
                        .config
                        .service_of(credential)
                        .and_then(|service| services::user_and_password(service, token.expose_secret()));
                    let user = sandbox_client::quoted(&user.map_or("oauth2".into(), |(user, _)| user));
                    // The empty value drops other helpers, which might store the token.
                    add_git_setting(command, &key, "");
                    add_git_setting(
                        command,
                        &key,
                        &format!(r#"!f() {{ echo username={user}; echo "password=${name}"; }}; f"#),
                    );
                }
            }
        }
    }
}
