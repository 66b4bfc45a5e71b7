//! Reads secrets, anchors paths, fills in names, and finds the mistakes that types cannot.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;

use super::default_name;
use super::problem::Problem;
use super::schema::*;
use super::values::{Origin, Secret};

/// Folders of `/workspace` that Glovebox uses itself.
const RESERVED_SOURCE_NAMES: [&str; 2] = ["attachments", "out"];
/// The parameters that protect a sign-in.
const RESERVED_AUTHORIZE_PARAMS: [&str; 8] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

/// Relative paths start from `folder`.
pub fn resolve(config: &mut Config, folder: &Path) -> Result<(), Vec<Problem>> {
    let mut check = Check { folder, problems: Vec::new(), private_paths: std::mem::take(&mut config.private_paths) };
    check.anchor(&mut config.data_dir);
    check.private_paths.push(config.data_dir.clone());
    check.server(config);
    for (name, model) in &mut config.models {
        check.model(&format!("models.{name}"), model);
    }
    for (name, login) in &mut config.login {
        check.login(&format!("login.{name}"), login);
    }
    for (name, pool) in &mut config.sandboxes {
        check.pool(&format!("sandboxes.{name}"), pool);
    }
    let mut projects = std::mem::take(&mut config.projects);
    for (name, project) in &mut projects {
        check.project(&format!("projects.{name}"), project, config);
    }
    for (name, project) in &projects {
        check.nothing_private_is_staged(&format!("projects.{name}"), project);
    }
    config.projects = projects;
    check.table_names(config);
    config.private_paths = check.private_paths;
    if check.problems.is_empty() { Ok(()) } else { Err(check.problems) }
}

struct Check<'a> {
    folder: &'a Path,
    problems: Vec<Problem>,
    private_paths: Vec<PathBuf>,
}

fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(|c: char| c == '/' || c.is_control())
}

fn file_name(path: &Path) -> String {
    let real = || path.canonicalize().ok()?.file_name().map(ToOwned::to_owned);
    path.file_name().map(ToOwned::to_owned).or_else(real).unwrap_or_default().to_string_lossy().into_owned()
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

impl Check<'_> {
    fn require(&mut self, holds: bool, key: impl Display, mistake: impl Display, remedy: impl Display) {
        if !holds {
            self.problems.push(Problem::new(key, mistake, remedy));
        }
    }

    fn anchor(&self, path: &mut PathBuf) {
        let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        *path = in_home.unwrap_or_else(|| self.folder.join(&path));
    }

    fn existing(&mut self, key: impl Display, path: &mut PathBuf, kind: &str, is_kind: fn(&Path) -> bool) {
        self.anchor(path);
        let remedy = "correct the path; a relative one starts from the configuration file's folder";
        self.require(is_kind(path), key, format!("there is no {kind} at {}", path.display()), remedy);
    }

    fn secret(&mut self, key: impl Display, secret: &mut Option<Secret>) {
        let Some(secret) = secret else { return };
        let read = match &mut secret.origin {
            Origin::Literal => Ok(secret.expose().to_owned()),
            Origin::Variable(name) => std::env::var(&name)
                .map_err(|_| (format!("the variable {name} is not set"), "set it in the server's environment")),
            Origin::File(path) => {
                self.anchor(path);
                self.private_paths.push(path.clone());
                let text = std::fs::read(&path).map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
                text.map_err(|error| {
                    (format!("cannot read {}: {error}", path.display()), "put the secret in that file")
                })
            }
        };
        match read {
            Ok(value) => {
                self.require(
                    !value.trim().is_empty(),
                    key,
                    "the secret is empty",
                    "give it a value, or remove the key",
                );
                secret.value = value.trim().into();
            }
            Err((mistake, remedy)) => self.problems.push(Problem::new(key, mistake, remedy)),
        }
    }

    fn server(&mut self, config: &mut Config) {
        self.secret("database_url", &mut config.database_url);
        if let Some(url) = config.database_url.as_ref().map(Secret::expose).filter(|url| !url.is_empty()) {
            let known = ["postgres://", "postgresql://", "sqlite:"].iter().any(|scheme| url.starts_with(scheme));
            self.require(
                known,
                "database_url",
                "this is no database URL",
                "write postgres://…, or remove it to use SQLite",
            );
            if let Some(file) =
                url.strip_prefix("sqlite:").and_then(|rest| rest.trim_start_matches("//").split('?').next())
            {
                self.private_paths
                    .extend(["", "-wal", "-shm"].map(|suffix| super::absolute(Path::new(&format!("{file}{suffix}")))));
            }
        }
        if let Some(url) = config.public_url.as_ref().map(|url| &url.0) {
            let plain_path = url.path().chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
            let plain = plain_path && url.query().is_none() && url.fragment().is_none() && !url.path().contains("//");
            self.require(
                plain,
                "public_url",
                "it has more than an origin and a plain path",
                "write it as https://HOST/PATH",
            );
        }
        let chosen = config.models.is_empty() || default_name(&config.models).is_some();
        self.require(chosen, "models", "there are several models and no default", "name one of them `default`");
    }

    fn table_names(&mut self, config: &Config) {
        let names = (config.login.keys().map(|name| ("login", name)))
            .chain(config.sandboxes.keys().map(|name| ("sandboxes", name)))
            .chain(config.projects.keys().map(|name| ("projects", name)));
        for (table, name) in names {
            let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            self.require(
                plain,
                format!("{table}.{name}"),
                "this name goes into URLs and paths",
                "use letters, digits, - and _",
            );
        }
        let free = !config.login.contains_key("local");
        self.require(free, "login.local", "`local` is the name of the sign-in link", "choose another name");
    }

    fn model(&mut self, key: &str, model: &mut Model) {
        let apis = r#"add api = "openai", "openai-responses" or "anthropic""#;
        self.require(model.api.is_some(), format!("{key}.api"), "it is missing", apis);
        self.require(
            !model.name.is_empty(),
            format!("{key}.name"),
            "it is missing",
            "add the provider's name for the model",
        );
        let window = model.context_window >= 2000;
        self.require(
            window,
            format!("{key}.context_window"),
            "it is too small",
            "give the model's window in tokens, 2000 or more",
        );
        self.secret(format!("{key}.api_key"), &mut model.api_key);
        let reachable = model.api_key.is_some() || model.base_url.is_some();
        self.require(reachable, format!("{key}.api_key"), "it is missing", "add it, or a `base_url` that needs no key");
    }

    fn login(&mut self, key: &str, login: &mut Login) {
        let urls = [&login.authorize_url, &login.token_url, &login.userinfo_url].into_iter().flatten().count();
        let remedy =
            "give `issuer` alone for OIDC, or `authorize_url`, `token_url` and `userinfo_url` for plain OAuth2";
        self.require(
            urls == if login.issuer.is_some() { 0 } else { 3 },
            key,
            "the provider's addresses do not add up",
            remedy,
        );
        let remedy = "add the id that the provider gave when you registered Glovebox";
        self.require(!login.client_id.is_empty(), format!("{key}.client_id"), "it is missing", remedy);
        let remedy = r#"list who may sign in, such as allow = ["group:ops"]; ["*"] admits everyone"#;
        self.require(!login.allow.is_empty(), format!("{key}.allow"), "it is missing or empty", remedy);
        for name in login.authorize_params.keys() {
            let free = !RESERVED_AUTHORIZE_PARAMS.contains(&name.as_str());
            self.require(free, format!("{key}.authorize_params.{name}"), "Glovebox sets this itself", "remove it");
        }
        self.secret(format!("{key}.client_secret"), &mut login.client_secret);
    }

    fn pool(&mut self, key: &str, pool: &mut Pool) {
        let remote = pool.backend == BackendKind::Sprites;
        let remedy = r#"remove it, or add backend = "sprites""#;
        for (name, set) in [("url", pool.url.is_some()), ("token", pool.token.is_some())] {
            self.require(remote || !set, format!("{key}.{name}"), "the embedded host has no use for it", remedy);
        }
        self.require(
            !remote || pool.token.is_some(),
            format!("{key}.token"),
            "it is missing",
            "add the service's bearer token",
        );
        self.secret(format!("{key}.token"), &mut pool.token);
        let host_settings = [
            ("base", pool.base.as_ref().map(|_| true), ""),
            ("cold_after", pool.cold_after.map(|_| true), ""),
            ("memory", pool.memory.map(|size| size >= ByteSize::mib(16)), r#"give "16MiB" or more"#),
            ("disk", pool.disk.map(|size| size >= ByteSize::mib(1)), r#"give "1MiB" or more"#),
            ("processes", pool.processes.map(|count| count >= 8), "give 8 or more"),
            (
                "cpus",
                pool.cpus.map(|cores| (0.01..=4096.0).contains(&cores)),
                "give a number of cores, such as 0.5 or 2",
            ),
            ("checkpoints", pool.checkpoints.map(|count| count >= 2), "give 2 or more"),
        ];
        for (name, in_range, remedy) in host_settings {
            let key = format!("{key}.{name}");
            let elsewhere = "remove it, and set it on the sandbox host's own command line";
            self.require(!remote || in_range.is_none(), &key, "it applies only to the embedded host", elsewhere);
            self.require(in_range != Some(false), key, "it is out of range", remedy);
        }
        for (name, count) in [("max_per_user", pool.max_per_user), ("max_total", pool.max_total)] {
            self.require(count > 0, format!("{key}.{name}"), "it would allow no sandbox", "give 1 or more");
        }
        if let Some(base) = &mut pool.base {
            self.existing(format!("{key}.base"), base, "folder or tarball", Path::exists);
        }
    }

    fn project(&mut self, key: &str, project: &mut Project, config: &Config) {
        if project.sandbox.is_empty() {
            project.sandbox = default_name(&config.sandboxes).unwrap_or(super::DEFAULT_NAME).to_owned();
        }
        let mistake = format!("there is no [sandboxes.{}]", project.sandbox);
        let remedy = format!("add that table, or name one that exists: {}", listed(config.sandboxes.keys()));
        self.require(config.sandboxes.contains_key(&project.sandbox), format!("{key}.sandbox"), mistake, remedy);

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
            let path = Path::new(target.strip_prefix('~').unwrap_or(target));
            let plain = path.is_absolute()
                && !target.ends_with('/')
                && path.components().all(|part| part != Component::ParentDir);
            let mistake = format!("`{target}` is not the full path of a file");
            self.require(plain, format!("{key}.files"), mistake, "start it with / or ~/, and leave out `..`");
            self.existing(format!("{key}.files"), file, "file", Path::is_file);
        }
        let mut variables: BTreeSet<_> = project.env.keys().cloned().collect();
        for (index, credential) in project.credentials.iter_mut().enumerate() {
            let key = format!("{key}.credentials[{index}]");
            let mistake = format!("{} is set twice", credential.env);
            self.require(variables.insert(credential.env.clone()), format!("{key}.env"), mistake, "keep one of them");
            self.credential(&key, credential, config);
        }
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
                self.require(
                    plain,
                    key,
                    "a folder has no `ref` or `token`",
                    "remove them, or use `git` in place of `path`",
                );
                self.existing(format!("{key}.path"), path, "folder", Path::is_dir);
                file_name(path)
            }
            (None, Some(git)) => {
                let url = url::Url::parse(git).ok().filter(|url| url.scheme().starts_with("http"));
                let bare = url.as_ref().is_none_or(|url| url.password().is_none() && url.username().is_empty());
                self.require(
                    bare,
                    format!("{key}.git"),
                    "sandboxes would see the sign-in in this URL",
                    "move it to `token`",
                );
                let fits = url.is_some() || source.token.is_none();
                self.require(fits, format!("{key}.token"), "a token works only over HTTP", "use an https:// URL");
                let sound = source
                    .reference
                    .as_ref()
                    .is_none_or(|name| !name.is_empty() && !name.starts_with(['-', '+']) && !name.contains([':', '*']));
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
        self.require(
            cli.path.is_some() != cli.url.is_some(),
            key,
            "a CLI is a file or a download",
            "give one of `path` and `url`",
        );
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

    fn credential(&mut self, key: &str, credential: &mut Credential, config: &Config) {
        let one = credential.login.is_some() != credential.secret.is_some();
        self.require(one, key, "a credential comes from exactly one place", "give one of `login` and `secret`");
        self.secret(format!("{key}.secret"), &mut credential.secret);
        let login = credential.login.as_ref().map(|name| (name, config.login.get(name)));
        if let Some((name, None)) = login {
            let remedy = format!("add that table, or name one that exists: {}", listed(config.login.keys()));
            self.problems.push(Problem::new(format!("{key}.login"), format!("there is no [login.{name}]"), remedy));
        }
        let oidc = login.is_some_and(|(_, login)| login.is_none_or(|login| login.issuer.is_some()));
        let remedy = "remove it, or use a login that has an `issuer`";
        self.require(
            oidc || credential.token == TokenKind::Access,
            format!("{key}.token"),
            "only OIDC gives an ID token",
            remedy,
        );
    }

    /// Private paths inside a source are left out while staging. Naming one outright is a mistake.
    fn nothing_private_is_staged(&mut self, key: &str, project: &Project) {
        let private: Vec<_> = self.private_paths.iter().flat_map(|path| path.canonicalize()).collect();
        let staged = (project.files.values().map(|path| ("files", path)))
            .chain(project.clis.iter().flat_map(|cli| &cli.path).map(|path| ("clis", path)))
            .chain(project.sources.iter().flat_map(|source| &source.path).map(|path| ("sources", path)));
        for (table, path) in staged {
            let exposed = path.canonicalize().is_ok_and(|path| private.iter().any(|private| path.starts_with(private)));
            let mistake = format!("{} is Glovebox's own configuration, secret or data", path.display());
            self.require(
                !exposed,
                format!("{key}.{table}"),
                mistake,
                "remove it; commands get secrets through `credentials`",
            );
        }
    }
}
