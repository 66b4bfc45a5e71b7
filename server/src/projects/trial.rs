//! Tries a project in a sandbox, as a session would use it. It only reads, and has only the team's secrets.

use std::sync::Arc;
use std::time::Duration;

use sandbox_client::{Command, Exit, Sandbox, quoted};
use sandbox_protocol::{Destination, HostPattern, Notice, WEB_PORTS};
use tokio_util::sync::CancellationToken;

use super::{Program, Progress, Project, ProjectError, Status};
use crate::clock::with_deadline;
use crate::config::{self, Credential, Mode, Service, ServiceKind, Writes};
use crate::credentials::Grant;
use crate::gate::{Gate, Policy, gateway_channel};
use crate::pools::explain;
use crate::services::{check_url, judge_status};

const LONGEST_COMMAND: Duration = Duration::from_secs(60);
const OUTPUT_KEPT: usize = 2000;
/// Clients send these in a database's own protocol.
const DATABASE_PASSWORDS: [&str; 4] = ["PGPASSWORD", "MYSQL_PWD", "REDISCLI_AUTH", "SQLCMDPASSWORD"];
const UNSEAL: &str = r#"for PostgreSQL, use a service with kind = "postgres"; for another protocol, set mode = "env""#;

fn sealed_database_password(key: &str, credential: &Credential) -> Option<Status> {
    let is_useless =
        credential.mode == Mode::Sealed && DATABASE_PASSWORDS.contains(&credential.env.to_string().as_str());
    is_useless.then(|| Status::failing(key, "it is sealed, and a sealed token goes only into HTTP headers", UNSEAL))
}

struct Trial<'a> {
    project: &'a Project,
    sandbox: &'a dyn Sandbox,
    grant: &'a Grant<'a>,
    /// The project's settings, with no write or connection allowed.
    read_only: config::Project,
}

impl Project {
    /// Each status is named by its key. The sandbox is left for the caller to destroy.
    pub async fn try_in_sandbox(self: &Arc<Self>, grant: &Grant<'_>, progress: Progress<'_>) -> Vec<Status> {
        let start = async {
            let version = self.latest_version(progress).await?;
            let spec = self.spec(&self.config, &self.pool.new_name(), version.layer());
            let sandbox = self.pool.create(&spec).await.map_err(ProjectError::from)?;
            self.install_unless_layered(&*sandbox, &version, progress).await?;
            Ok::<_, Arc<ProjectError>>((sandbox, version))
        };
        let (sandbox, version) = match start.await {
            Ok(started) => started,
            Err(error) => return self.explain_failed_start(&error).await,
        };
        let sources = version.sources.iter().map(|source| format!(", with {} ({})", source.name, source.revision));
        let setup = self.config.setup.iter().map(|_| ", and `setup` has run".to_owned());
        let remarks = self.warnings().into_iter().chain(self.left_out(&version)).map(|remark| format!("\n{remark}"));
        let none = self.config.sources.is_empty().then(|| ", with no source".to_owned());
        let found: String = sources.chain(none).chain(setup).chain(remarks).collect();
        let mut all = vec![Status::working("sandbox", format!("it has started{found}"))];

        let read_only = config::Project { writes: Some(Writes::Deny), ..self.config.clone() };
        let trial = Trial { project: self, sandbox: &*sandbox, grant, read_only };
        all.extend(trial.clis().await);
        // One after another, since a notice of a failed connection goes to every command that is running.
        for (key, list) in [("network", &self.config.network), ("pass_through", &self.config.pass_through)] {
            for entry in list {
                all.push(trial.destination(format!("{key}, {entry}"), entry).await);
            }
        }
        for (key, credential) in self.named_credentials() {
            all.push(trial.credential(key, credential).await);
        }
        for service in self.config.services.values().filter(|service| service.kind != ServiceKind::Mcp) {
            all.push(trial.service(format!("services.{}, from a sandbox", service.name), service).await);
        }
        all
    }

    /// Each with the name of its status.
    fn named_credentials(&self) -> impl Iterator<Item = (String, &Credential)> {
        self.config.own_credentials().map(|(key, credential)| (format!("{key}, {}", credential.env), credential))
    }

    /// A build ends at its first failure, so this also checks what it can without a sandbox.
    async fn explain_failed_start(&self, error: &ProjectError) -> Vec<Status> {
        let sources = self.status_of_sources().await.into_iter().take(self.config.sources.len());
        let is_told = |source: &Status| matches!(error, ProjectError::Git { name, .. } if *name == source.name);
        let of_sources = "check its `git`, `ref` and `token`, and [outbound] for a proxy or a private authority";
        let remedy = match error {
            ProjectError::Git { .. } => of_sources,
            ProjectError::Script { .. } => "mend `setup`, and list the hosts that it needs in `network`",
            ProjectError::Download { .. } | ProjectError::Checksum { .. } => "check its `url` and `sha256`",
            _ => "mend that, and try again",
        };
        let others = sources.filter(|source| !source.works && !is_told(source));
        let others =
            others.map(|source| Status::failing(format!("sources, {}", source.name), source.detail, of_sources));
        let sealed =
            self.named_credentials().filter_map(|(key, credential)| sealed_database_password(&key, credential));
        [Status::failing("sandbox", error, remedy)].into_iter().chain(others).chain(sealed).collect()
    }
}

impl Trial<'_> {
    /// Nobody can approve anything, and no output leaves unmasked.
    async fn run(&self, script: &str) -> Result<(Exit, String), String> {
        let project = &self.read_only;
        let Grant { granted, secrets, redactor, .. } = self.grant;
        let (gateway_end, channel) = gateway_channel();
        let mut command = Command { secrets: secrets.clone(), gate: Some(gateway_end), ..self.project.command(script) };
        self.project.add_credentials(&mut command, project, granted);
        let gate =
            Gate::new(Policy { project, credentials: &project.credentials, granted, is_unattended: false }, None);
        let (stop, _deadline) = with_deadline(&CancellationToken::new(), LONGEST_COMMAND);
        let mut printed = Vec::new();
        let mut collect =
            |bytes: &[u8]| printed.extend(bytes.iter().take((64usize << 10).saturating_sub(printed.len())));
        let (exit, _) = tokio::join!(self.sandbox.run(command, &mut collect, &stop), gate.serve_requests(channel));
        let exit = exit.map_err(|error| error.to_string())?;
        let is_failure = |notice: &&Notice| {
            matches!(notice, Notice::DialFailed { .. } | Notice::NetworkRefused { .. } | Notice::ServiceFailed { .. })
        };
        match exit.notices.iter().find(is_failure) {
            Some(notice) => Err(redactor.text(&explain(notice))),
            None => {
                Ok((exit, glovebox_text::cut(redactor.text(&String::from_utf8_lossy(&printed)).trim(), OUTPUT_KEPT)))
            }
        }
    }

    async fn clis(&self) -> Option<Status> {
        let Project { config, cache, .. } = self.project;
        if config.clis.is_empty() || !self.project.capabilities().isolated {
            return None;
        }
        let check = |cli: &config::Cli| {
            let file = cli.path.clone().unwrap_or_else(|| super::download::cached_path(cli, cache));
            Program::at(&file).incompatibility_script(&cli.name)
        };
        let script = Vec::from_iter(config.clis.iter().map(check)).join("\n");
        Some(match self.run(&script).await.map_or_else(|failure| failure, |(_, problems)| problems) {
            none if none.is_empty() => Status::working("clis", "they are built for the sandbox's system"),
            problems => Status::failing("clis", problems, "give a build for Linux, on the sandbox's architecture"),
        })
    }

    /// A host without a port works if either of the web's ports does.
    async fn reach(&self, Destination { host, port }: &Destination) -> Result<String, String> {
        if matches!(host, HostPattern::Any | HostPattern::Subdomains(_)) {
            return Ok("it is a wildcard, so there is no one host to try".into());
        }
        let mut failures = Vec::new();
        for port in port.map_or(Vec::from_iter(WEB_PORTS.into_iter().rev()), |port| vec![port]) {
            let is_gated = self.project.capabilities().gate
                && !self.project.config.pass_through.iter().any(|entry| entry.includes(host, port));
            // The gateway accepts at once, and then dials. It hangs up when that fails, or when the gate has refused these
            // bytes, which never leave. Past the gate nothing is sent, and only a longer wait than the dial's can tell.
            let wait = match (is_gated, self.project.capabilities().gate) {
                (true, _) => {
                    "printf '\\0%.0s' {1..32} >&3; read -t 50 <&3; [ $? -le 128 ] || { echo no answer came; exit 1; }"
                }
                (false, true) => "read -t 11 -n 1 <&3",
                (false, false) => ":",
            };
            let address = quoted(&format!("/dev/tcp/{}/{port}", host.to_string().trim_matches(['[', ']'])));
            match self.run(&format!("trap '' PIPE; exec 3<>{address} || exit; {wait}; :")).await {
                Ok((Exit { code: Some(0), .. }, _)) => return Ok(format!("a sandbox reaches port {port}")),
                Ok((_, printed)) => failures.push(format!("port {port} cannot be reached: {printed}")),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures.join("\n"))
    }

    async fn destination(&self, key: String, destination: &Destination) -> Status {
        match self.reach(destination).await {
            Ok(found) => Status::working(key, found),
            Err(failure) => Status::failing(key, failure, "check the host and the port, and [outbound] for a proxy"),
        }
    }

    async fn credential(&self, key: String, credential: &Credential) -> Status {
        let name = credential.env.to_string();
        let is_sealed = credential.mode == Mode::Sealed;
        if let Some(failure) = sealed_database_password(&key, credential) {
            return failure;
        }
        for host in &credential.hosts {
            let reached = self.destination(key.clone(), &host.destination).await;
            if !reached.works {
                return reached;
            }
            if is_sealed && let Err(error) = self.project.clients.check_speaks_http(host).await {
                let detail =
                    format!("a sealed token goes only into HTTP headers, and over HTTP {} {error}", host.destination);
                let remedy =
                    format!("check the host's certificate, or write http:// before one that has no TLS; {UNSEAL}");
                return Status::failing(key, detail, remedy);
            }
        }
        if credential.secret.is_none() {
            return Status::working(key, "each person brings their own, so it cannot be tried here");
        }
        match self.run(&format!("[ -n \"${name}\" ]")).await {
            Ok((Exit { code: Some(0), .. }, _)) => Status::working(key, "commands get it"),
            other => Status::failing(
                key,
                other.map_or_else(|failure| failure, |_| "commands do not get it".into()),
                "check its `env`",
            ),
        }
    }

    async fn has(&self, program: &str) -> bool {
        self.run(&format!("type {program}")).await.is_ok_and(|(exit, _)| exit.code == Some(0))
    }

    async fn query(&self, service: &Service) -> Result<String, String> {
        match self.run(&format!("psql -XAtc 'SELECT 1' \"${}\"", service.variable("URL"))).await? {
            (Exit { code: Some(0), .. }, _) => Ok("a query ran".into()),
            (_, failure) => Err(failure),
        }
    }

    async fn get(&self, service: &Service, url: &str) -> Result<String, String> {
        let (_, printed) = self.run(&format!("curl -gsSo /dev/null -w '%{{http_code}}' {}", quoted(url))).await?;
        let status = printed.parse().map_err(|_| printed.trim_end_matches("000").to_owned())?;
        judge_status(service, status).map_err(|error| format!("it {error}"))
    }

    /// Without a credential or a client, it can only be connected to.
    async fn read_from(&self, service: &Service) -> Result<String, String> {
        let can_sign_in = !service.is_per_person();
        match (service.kind, check_url(service), service.hosts().first()) {
            (ServiceKind::Postgres, ..) if can_sign_in && self.has("psql").await => self.query(service).await,
            (kind, Some(url), _) if kind.takes_a_header() && can_sign_in && self.has("curl").await => {
                self.get(service, &url).await
            }
            (_, _, Some(host)) => self.reach(&host.destination).await,
            (_, _, None) => Ok("it has no one host to try".into()),
        }
    }

    async fn service(&self, key: String, service: &Service) -> Status {
        let found = match self.read_from(service).await {
            Ok(found) => found,
            Err(failure) => {
                let remedy = "check its `url` and its credential, and [outbound] for a proxy or a private authority";
                return Status::failing(key, failure, remedy);
            }
        };
        let client = match service.kind {
            ServiceKind::Postgres => "psql",
            ServiceKind::Kubernetes => "kubectl",
            ServiceKind::Aws => "aws",
            ServiceKind::Git => "git",
            _ => "curl",
        };
        let install = format!("add {client} to the project's `clis`, or to the sandboxes' system");
        if self.has(client).await {
            Status::working(key, found)
        } else if self.has("python3").await {
            Status::working(
                key,
                format!("{found}\nSandboxes have no {client}, so the agent must use Python; {install}"),
            )
        } else {
            Status::failing(key, format!("sandboxes have no {client}"), install)
        }
    }
}
