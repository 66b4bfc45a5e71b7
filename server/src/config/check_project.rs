//! The checks on a `[projects.*]` table.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use sandbox_protocol::{Destination, WEB_PORTS};

use super::check::{Check, listed};
use super::default_name;
use super::pool::Pool;
use super::problem::Problem;
use super::schema::*;
use super::service::ServiceKind;

/// Folders of `/workspace` that Glovebox uses itself.
const RESERVED_SOURCE_NAMES: [&str; 2] = ["attachments", "out"];

pub fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(|c: char| c == '/' || c.is_control())
}

fn file_name(path: &Path) -> String {
    let real = || path.canonicalize().ok()?.file_name().map(ToOwned::to_owned);
    path.file_name().map(ToOwned::to_owned).or_else(real).unwrap_or_default().to_string_lossy().into_owned()
}

fn is_sandbox_file(target: &str) -> bool {
    let path = Path::new(target.strip_prefix('~').unwrap_or(target));
    path.is_absolute() && !target.ends_with('/') && path.components().all(|part| part != Component::ParentDir)
}

impl Check<'_> {
    pub(super) fn project(&mut self, key: &str, project: &mut Project, config: &Config) {
        if project.sandbox.is_empty() {
            project.sandbox = default_name(&config.sandboxes).unwrap_or(super::DEFAULT_NAME).to_owned();
        }
        let mistake = format!("there is no [sandboxes.{}]", project.sandbox);
        let remedy = format!("add that table, or name one that exists: {}", listed(config.sandboxes.keys()));
        self.require(config.sandboxes.contains_key(&project.sandbox), format!("{key}.sandbox"), mistake, remedy);

        for (index, tool) in project.disabled_tools.iter().enumerate() {
            let mistake = format!("there is no tool `{tool}`; expected one of {}", self.tools.join(", "));
            let is_known = self.tools.contains(&tool.as_str());
            self.require(is_known, format!("{key}.disabled_tools[{index}]"), mistake, "correct the name");
        }
        let mut names = BTreeSet::from(RESERVED_SOURCE_NAMES.map(str::to_owned));
        for (index, source) in project.sources.iter_mut().enumerate() {
            let key = format!("{key}.sources[{index}]");
            self.source(&key, source);
            self.distinct_name(&key, &source.name, &mut names);
        }
        names.clear();
        for (index, cli) in project.clis.iter_mut().enumerate() {
            let key = format!("{key}.clis[{index}]");
            self.cli(&key, cli);
            self.distinct_name(&key, &cli.name, &mut names);
        }
        for (target, file) in &mut project.files {
            let mistake = format!("`{target}` is not the full path of a file");
            let remedy = "start it with / or ~/, and leave out `..`";
            self.require(is_sandbox_file(target), format!("{key}.files"), mistake, remedy);
            self.existing(format!("{key}.files"), file, "file", Path::is_file);
        }
        for (index, folder) in project.runbooks.iter_mut().enumerate() {
            self.existing(format!("{key}.runbooks[{index}]"), folder, "folder", Path::is_dir);
        }
        let patterned = project.deny_commands.iter().all(|pattern| !pattern.trim().is_empty());
        let remedy = r#"write one such as "kubectl * delete""#;
        self.require(patterned, format!("{key}.deny_commands"), "a pattern is empty", remedy);
        let has_gate = config.sandboxes.get(&project.sandbox).is_some_and(Pool::has_gate);
        let mut variables: BTreeSet<_> = project.env.keys().cloned().collect();
        for (index, credential) in project.credentials.iter_mut().enumerate() {
            let key = format!("{key}.credentials[{index}]");
            let mistake = format!("{} is set twice", credential.env);
            self.require(variables.insert(credential.env.clone()), format!("{key}.env"), mistake, "keep one of them");
            self.credential(&key, credential, config);
            let can_seal = has_gate && !credential.hosts.is_empty();
            credential.mode = credential.stated_mode.unwrap_or(if can_seal { Mode::Sealed } else { Mode::Env });
            self.credential_use(&key, credential, &project.pass_through);
        }
        let mut services = std::mem::take(&mut project.services);
        let mut addresses = BTreeSet::new();
        for (name, service) in &mut services {
            let key = format!("{key}.services.{name}");
            name.clone_into(&mut service.name);
            let credential = self.service(&key, service, project, config);
            project.credentials.extend(credential);
            for variable in ["URL", "TOKEN"].into_iter().flat_map(|suffix| service.variable(suffix).try_into()) {
                let mistake = format!("its variable {variable} is set twice");
                self.require(variables.insert(variable), &key, mistake, "rename the service, or remove the other");
            }
            // A request tells them apart by nothing else.
            let is_shared = service.kind == ServiceKind::Aws
                || addresses
                    .insert((service.address(), service.user().filter(|_| service.kind == ServiceKind::Postgres)));
            self.require(is_shared, format!("{key}.url"), "another service has this address", "keep one of them");
        }
        project.services = services;
    }

    fn distinct_name(&mut self, key: &str, name: &str, taken: &mut BTreeSet<String>) {
        let usable = is_file_name(name) && taken.insert(name.to_owned());
        let mistake = format!("its name, `{name}`, is taken or is no file name");
        self.require(usable, format!("{key}.name"), mistake, r#"give it one of its own with name = "…""#);
    }

    fn source(&mut self, key: &str, source: &mut Source) {
        let natural_name = match (&mut source.path, &mut source.git) {
            (Some(path), None) => {
                let plain = source.reference.is_none() && source.token.is_none();
                let remedy = "remove them, or use `git` in place of `path`";
                self.require(plain, key, "a folder has no `ref` or `token`", remedy);
                self.existing(format!("{key}.path"), path, "folder", Path::is_dir);
                file_name(path)
            }
            (None, Some(git)) => {
                let url = url::Url::parse(git).ok().filter(|url| url.scheme().starts_with("http"));
                let bare = url.as_ref().is_none_or(|url| url.password().is_none() && url.username().is_empty());
                let remedy = "move it to `token`";
                self.require(bare, format!("{key}.git"), "sandboxes would see the sign-in in this URL", remedy);
                let fits = url.is_some() || source.token.is_none();
                self.require(fits, format!("{key}.token"), "a token works only over HTTP", "use an https:// URL");
                let is_ref =
                    |name: &str| !name.is_empty() && !name.starts_with(['-', '+']) && !name.contains([':', '*']);
                let sound = source.reference.as_deref().is_none_or(is_ref);
                self.require(sound, format!("{key}.ref"), "this is no ref", "name a branch, a tag or a full commit id");
                if !git.contains(':') {
                    *git = self.folder.join(&git).display().to_string();
                }
                let last = git.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
                last.trim_end_matches(".git").to_owned()
            }
            _ => {
                self.problems.push(Problem::new(
                    key,
                    "a source is a folder or a repository",
                    "give one of `path` and `git`",
                ));
                key.to_owned()
            }
        };
        if source.name.is_empty() {
            source.name = natural_name;
        }
        self.secret(format!("{key}.token"), &mut source.token);
    }

    fn cli(&mut self, key: &str, cli: &mut Cli) {
        let remedy = "give one of `path` and `url`";
        self.require(cli.path.is_some() != cli.url.is_some(), key, "a CLI is a file or a download", remedy);
        if let Some(path) = &mut cli.path {
            self.existing(format!("{key}.path"), path, "file", Path::is_file);
            self.require(cli.sha256.is_empty(), format!("{key}.sha256"), "only a download is checked", "remove it");
            if cli.name.is_empty() {
                cli.name = file_name(path);
            }
        } else {
            cli.sha256 = cli.sha256.trim().to_ascii_lowercase();
            let digest = cli.sha256.len() == 64 && cli.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
            let remedy = "give the 64 digits that `sha256sum` prints for the download";
            self.require(digest, format!("{key}.sha256"), "it is missing or malformed", remedy);
        }
    }

    pub(super) fn credential(&mut self, key: &str, credential: &mut Credential, config: &Config) {
        let sources = [credential.login.is_some(), credential.personal.is_some(), credential.secret.is_some()];
        let one = sources.into_iter().filter(|given| *given).count() == 1;
        let labelled = credential.personal.as_deref().is_none_or(is_file_name);
        let remedy = r#"name the token for its users, such as "Fly.io token", with no /"#;
        self.require(labelled, format!("{key}.personal"), "this is no label", remedy);
        let remedy = "give one of `login`, `personal` and `secret`";
        self.require(one, key, "a credential comes from exactly one place", remedy);
        self.secret(format!("{key}.secret"), &mut credential.secret);
        let login = credential.login.as_ref().map(|name| (name, config.login.get(name)));
        if let Some((name, None)) = login {
            let remedy = format!("add that table, or name one that exists: {}", listed(config.login.keys()));
            self.problems.push(Problem::new(format!("{key}.login"), format!("there is no [login.{name}]"), remedy));
        }
        let oidc = login.is_some_and(|(_, login)| login.is_none_or(|login| login.issuer.is_some()));
        let remedy = "remove it, or use a login that has an `issuer`";
        let mistake = "only OIDC gives an ID token";
        self.require(oidc || credential.token == TokenKind::Access, format!("{key}.token"), mistake, remedy);
    }

    fn credential_use(&mut self, key: &str, credential: &Credential, pass_through: &[Destination]) {
        let needs_gate = credential.mode == Mode::Sealed || credential.writes.is_some() || !credential.reads.is_empty();
        let mistake = "it is missing";
        let remedy = "list the hosts that the token is for";
        let needs_hosts = needs_gate || credential.wire.is_some();
        self.require(!credential.hosts.is_empty() || !needs_hosts, format!("{key}.hosts"), mistake, remedy);
        for Destination { host, port } in credential.hosts.iter().map(|host| &host.destination).filter(|_| needs_gate) {
            let mut ports = port.map_or(WEB_PORTS.to_vec(), |port| vec![port]).into_iter();
            let mistake =
                format!("{host} is in `pass_through`, so the gate can neither seal the token nor judge its use");
            let remedy = r#"take it out of that list, or set mode = "env" with no `writes` or `reads`"#;
            let is_passed_through = ports.any(|port| pass_through.iter().any(|entry| entry.includes(host, port)));
            self.require(!is_passed_through, format!("{key}.hosts"), mistake, remedy);
        }
        let path = credential.file.as_deref().is_none_or(is_sandbox_file);
        let remedy = "start it with / or ~/, and leave out `..`";
        self.require(path, format!("{key}.file"), "it is not the full path of a file", remedy);
        let fits =
            credential.template.as_ref().is_none_or(|text| credential.file.is_some() && text.contains("{token}"));
        let remedy = "add what is missing";
        self.require(fits, format!("{key}.template"), "it needs a `file`, and {token} in its text", remedy);
    }

    /// Private paths inside a source are left out while staging. Naming one outright is a mistake.
    pub(super) fn nothing_private_is_staged(&mut self, key: &str, project: &Project) {
        let private: Vec<_> = self.private_paths.iter().flat_map(|path| path.canonicalize()).collect();
        let staged = (project.files.values().map(|path| ("files", path)))
            .chain(project.clis.iter().flat_map(|cli| &cli.path).map(|path| ("clis", path)))
            .chain(project.sources.iter().flat_map(|source| &source.path).map(|path| ("sources", path)));
        for (table, path) in staged {
            let exposed = path.canonicalize().is_ok_and(|path| private.iter().any(|private| path.starts_with(private)));
            let mistake = format!("{} is Glovebox's own configuration, secret or data", path.display());
            let remedy = "remove it; commands get secrets through `credentials`";
            self.require(!exposed, format!("{key}.{table}"), mistake, remedy);
        }
    }
}
