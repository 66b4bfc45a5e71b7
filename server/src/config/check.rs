//! Reads secrets, makes paths absolute, fills in names, and finds the mistakes that types cannot.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::cloud::Cloud;
use super::default_name;
use super::model::Model;
use super::problem::Problem;
use super::schema::*;
use super::values::{Secret, SecretSource};

/// The parameters that protect a sign-in.
const RESERVED_AUTHORIZE_PARAMS: &str =
    "client_id code_challenge code_challenge_method nonce redirect_uri response_type scope state";

/// Relative paths start from `folder`.
pub fn resolve(config: &mut Config, folder: &Path, tools: &[&str]) -> Vec<Problem> {
    let mut check =
        Check { folder, tools, problems: Vec::new(), private_paths: std::mem::take(&mut config.private_paths) };
    check.make_absolute(&mut config.data_dir);
    check.private_paths.push(config.data_dir.clone());
    check.server(config);
    check.storage(config);
    for (name, model) in &mut config.models {
        check.model(&format!("models.{name}"), model);
    }
    super::check_service::point_logins_at_mcp_servers(config);
    for (name, login) in &mut config.login {
        check.login(&format!("login.{name}"), login);
    }
    for (name, pool) in &mut config.sandboxes {
        check.pool(&format!("sandboxes.{name}"), pool, config.login.keys().next());
    }
    let mut projects = std::mem::take(&mut config.projects);
    for (name, project) in &mut projects {
        check.project(&format!("projects.{name}"), project, config);
    }
    for (name, project) in &projects {
        check.nothing_private_is_staged(&format!("projects.{name}"), project);
    }
    config.projects = projects;
    check.alerts_and_slack(config);
    check.table_names(config);
    check.groups(config);
    config.private_paths = check.private_paths;
    check.problems
}

pub(super) struct Check<'a> {
    pub(super) folder: &'a Path,
    pub(super) tools: &'a [&'a str],
    pub(super) problems: Vec<Problem>,
    pub(super) private_paths: Vec<PathBuf>,
}

pub(super) fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

impl Check<'_> {
    pub(super) fn require(&mut self, holds: bool, key: impl Display, mistake: impl Display, remedy: impl Display) {
        if !holds {
            self.problems.push(Problem::new(key, mistake, remedy));
        }
    }

    fn make_absolute(&self, path: &mut PathBuf) {
        let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        *path = in_home.unwrap_or_else(|| self.folder.join(&path));
    }

    pub(super) fn existing(&mut self, key: impl Display, path: &mut PathBuf, kind: &str, is_kind: fn(&Path) -> bool) {
        self.make_absolute(path);
        let remedy = "correct the path; a relative one starts from the configuration file's folder";
        self.require(is_kind(path), key, format!("there is no {kind} at {}", path.display()), remedy);
    }

    pub(super) fn secret(&mut self, key: impl Display, secret: &mut Option<Secret>) {
        if let Some(secret) = secret {
            self.read_secret(key, secret);
        }
    }

    /// Returns whether it has a value.
    pub(super) fn read_secret(&mut self, key: impl Display, secret: &mut Secret) -> bool {
        let read = match &mut secret.origin {
            SecretSource::Literal => Ok(secret.expose().to_owned()),
            SecretSource::Variable(name) => std::env::var(&name)
                .map_err(|_| (format!("the variable {name} is not set"), "set it in the server's environment")),
            SecretSource::File(path) => {
                self.make_absolute(path);
                self.private_paths.push(path.clone());
                let text = std::fs::read(&path).map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
                text.map_err(|error| {
                    (format!("cannot read {}: {error}", path.display()), "put the secret in that file")
                })
            }
        };
        match read {
            Ok(value) => {
                let remedy = "give it a value, or remove the key";
                self.require(!value.trim().is_empty(), key, "the secret is empty", remedy);
                secret.value = value.trim().into();
            }
            Err((mistake, remedy)) => self.problems.push(Problem::new(key, mistake, remedy)),
        }
        !secret.expose().is_empty()
    }

    fn server(&mut self, config: &mut Config) {
        self.secret("database_url", &mut config.database_url);
        if let Some(url) = config.database_url.as_ref().map(Secret::expose).filter(|url| !url.is_empty()) {
            let known = ["postgres://", "postgresql://", "sqlite:"].iter().any(|scheme| url.starts_with(scheme));
            let remedy = "write postgres://…, or remove it to use SQLite";
            self.require(known, "database_url", "this is no database URL", remedy);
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
            let remedy = "write it as https://HOST/PATH";
            self.require(plain, "public_url", "it has more than an origin and a plain path", remedy);
        }
        let taken = [
            "/account",
            "/api",
            "/assets",
            "/healthz",
            "/hooks",
            "/login",
            "/logout",
            "/mcp",
            "/metrics",
            "/readyz",
            "/sessions",
        ];
        let path = config.public_url.as_ref().map(|url| Path::new(url.0.path()));
        let free = path.is_none_or(|path| taken.iter().all(|route| !path.starts_with(route)));
        let remedy = "choose another, such as /glovebox";
        self.require(free, "public_url", "its path is one of Glovebox's own routes", remedy);
        self.secret("outbound.proxy", &mut config.outbound.proxy);
        let proxy = config.outbound.proxy.as_ref().map(Secret::expose).filter(|url| !url.is_empty());
        let plain = proxy.is_none_or(|url| url::Url::parse(url).is_ok_and(|url| url.scheme() == "http"));
        self.require(plain, "outbound.proxy", "this is no HTTP proxy's URL", "write it as http://HOST:PORT");
        if let Some(file) = &mut config.outbound.ca_file {
            self.make_absolute(file);
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let usable = text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY");
            let mistake = format!("{} is not a PEM file of certificates alone", file.display());
            self.require(usable, "outbound.ca_file", mistake, "give the authority's certificate, without its key");
        }
        self.require(config.limits.steps > 0, "limits.steps", "it would allow no work", "give 1 or more");
        let priced = config.models.values().all(|model| model.price(0).is_some());
        for (key, cap) in
            [("limits.session_cost", config.limits.session_cost), ("limits.daily_cost", config.limits.daily_cost)]
        {
            let mistake = "a model has no `price`, so this could never be reached";
            self.require(cap.is_none() || priced, key, mistake, "give every model one");
            self.require(cap.is_none_or(|cap| cap > 0.0), key, "it is out of range", "give an amount above zero");
        }
        let chosen = config.models.is_empty() || default_name(&config.models).is_some();
        self.require(chosen, "models", "there are several models and no default", "name one of them `default`");
    }

    fn storage(&mut self, config: &mut Config) {
        self.secret("metrics_token", &mut config.metrics_token);
        self.secret("encryption_key", &mut config.encryption_key);
        let is_key = |word: &str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let are_keys = config.encryption_key.as_ref().is_none_or(|keys| keys.expose().split_whitespace().all(is_key));
        let remedy = "give 64 hex digits, as from `openssl rand -hex 32`";
        self.require(are_keys, "encryption_key", "this is no key", remedy);
        let is_sound = (1..=3600).contains(&config.lease.as_secs());
        self.require(is_sound, "lease", "it is out of range", r#"give between "1s" and "1h""#);

        let blobs = &mut config.blobs;
        self.secret("blobs.access_key_id", &mut blobs.access_key_id);
        self.secret("blobs.secret_access_key", &mut blobs.secret_access_key);
        let has_keys = [&blobs.access_key_id, &blobs.secret_access_key].map(Option::is_some);
        let remedy = "give both `access_key_id` and `secret_access_key`";
        self.require(has_keys[0] == has_keys[1], "blobs", "a key has two halves", remedy);
        let is_s3 = has_keys[0] || blobs.endpoint.is_some() || blobs.region.is_some() || !blobs.prefix.is_empty();
        self.require(blobs.bucket.is_some() || !is_s3, "blobs.bucket", "it is missing", "name the bucket");
        let is_name = blobs.bucket.as_ref().is_none_or(|name| !name.is_empty() && !name.contains(['/', ':', ' ']));
        let remedy = "give the name alone, and a path in `prefix`";
        self.require(is_name, "blobs.bucket", "this is no bucket's name", remedy);
        if let Some(folder) = &mut blobs.folder {
            self.require(blobs.bucket.is_none(), "blobs", "blobs go in one place", "give one of `folder` and `bucket`");
            self.make_absolute(folder);
            self.private_paths.push(folder.clone());
        }
    }

    fn table_names(&mut self, config: &Config) {
        let names = (config.login.keys().map(|name| ("login", name)))
            .chain(config.sandboxes.keys().map(|name| ("sandboxes", name)))
            .chain(config.alerts.keys().map(|name| ("alerts", name)))
            .chain(config.groups.keys().map(|name| ("groups", name)))
            .chain(config.projects.keys().map(|name| ("projects", name)));
        for (table, name) in names {
            let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            let remedy = "use letters, digits, - and _";
            self.require(plain, format!("{table}.{name}"), "this name goes into URLs and paths", remedy);
        }
        let free = !config.login.contains_key("local");
        self.require(free, "login.local", "`local` is the name of the sign-in link", "choose another name");
    }

    fn groups(&mut self, config: &Config) {
        let signs_in = |login: &str| config.login.get(login).is_some_and(Login::signs_in);
        for (name, members) in &config.groups {
            for (index, member) in members.iter().enumerate() {
                let remedy = format!("name a [login.*] that people sign in with: {}", listed(config.login.keys()));
                let mistake = format!("nobody signs in with `{}`", member.login);
                self.require(signs_in(&member.login), format!("groups.{name}[{index}]"), mistake, remedy);
            }
        }
        for (name, project) in &config.projects {
            let (key, Some(groups)) = (format!("projects.{name}.groups"), &project.groups) else { continue };
            self.require(!groups.is_empty(), &key, "it would admit nobody", "name a group, or remove the key");
            groups.iter().for_each(|group| self.group(&key, group, config));
        }
    }

    pub(super) fn group(&mut self, key: &str, group: &str, config: &Config) {
        let signs_in = |login: &str| config.login.get(login).is_some_and(Login::signs_in);
        let providers_own =
            group.split_once("/group:").is_some_and(|(login, name)| signs_in(login) && !name.is_empty());
        let remedy = format!("write LOGIN/group:NAME, or name one of [groups]: {}", listed(config.groups.keys()));
        let mistake = format!("there is no group `{group}`");
        self.require(providers_own || config.groups.contains_key(group), key, mistake, remedy);
    }

    fn model(&mut self, key: &str, model: &mut Model) {
        let apis = r#"add api = "openai", "openai-responses" or "anthropic""#;
        self.require(model.api.is_some(), format!("{key}.api"), "it is missing", apis);
        let remedy = "add the provider's name for the model";
        self.require(!model.name.is_empty(), format!("{key}.name"), "it is missing", remedy);
        let window = model.window() >= 2000;
        let remedy = "give the model's window in tokens, 2000 or more";
        self.require(window, format!("{key}.context_window"), "it is too small", remedy);
        self.secret(format!("{key}.api_key"), &mut model.api_key);
        let sound = model.price.is_none_or(|price| {
            [price.input, price.output, price.cached_input(), price.cache_write()]
                .iter()
                .all(|rate| (0.0..1e6).contains(rate))
        });
        let remedy = "give each price per million tokens, as zero or more";
        self.require(sound, format!("{key}.price"), "it is out of range", remedy);
        self.cloud(key, model);
        let reachable = model.api_key.is_some() || model.base_url.is_some() || model.cloud.is_some();
        self.require(reachable, format!("{key}.api_key"), "it is missing", "add it, or a `base_url` that needs no key");
    }

    fn cloud(&mut self, key: &str, model: &mut Model) {
        let has_region = matches!(model.cloud, Some(Cloud::Bedrock | Cloud::Vertex));
        let has_project = model.cloud == Some(Cloud::Vertex);
        model.cloud.inspect(|cloud| cloud.complete(model));
        // They become a part of the address.
        let is_plain =
            |text: &String| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c));
        for (name, value, is_needed) in
            [("region", &model.region, has_region), ("project", &model.project, has_project)]
        {
            let key = format!("{key}.{name}");
            self.require(
                is_needed || value.is_none(),
                &key,
                "this model's `cloud` has no use for it",
                "remove it, or set `cloud`",
            );
            self.require(
                !is_needed || value.as_ref().is_some_and(is_plain),
                &key,
                "it is missing or malformed",
                "give its id at the cloud",
            );
        }
        self.require(
            !has_project || is_plain(&model.name),
            format!("{key}.name"),
            "it is no name at Vertex",
            "give the model's id there",
        );
        let remedy = "give the resource's endpoint, such as https://NAME.services.ai.azure.com";
        self.require(
            model.cloud != Some(Cloud::Azure) || model.base_url.is_some(),
            format!("{key}.base_url"),
            "it is missing",
            remedy,
        );
    }

    fn login(&mut self, key: &str, login: &mut Login) {
        let urls = [&login.authorize_url, &login.token_url, &login.userinfo_url].into_iter().flatten().count();
        let remedy =
            "give `issuer` alone for OIDC, or `authorize_url`, `token_url` and `userinfo_url` for plain OAuth2";
        let mistake = "the provider's addresses do not add up";
        let is_discovered = login.issuer.is_some() || login.resource.is_some() && !login.signs_in() && urls == 0;
        self.require(urls == if is_discovered { 0 } else { 3 }, key, mistake, remedy);
        let remedy = "add the id that the provider gave when you registered Glovebox";
        self.require(!login.client_id.is_empty(), format!("{key}.client_id"), "it is missing", remedy);
        let remedy = r#"list who may sign in, such as allow = ["group:ops"]; ["*"] admits everyone"#;
        let mistake = "it is missing or empty";
        self.require(!login.allow.is_empty() || !login.signs_in(), format!("{key}.allow"), mistake, remedy);
        let unruled = login.signs_in() || login.allow.len() + login.admins.len() == 0;
        let remedy = "remove `allow` and `admins`";
        self.require(unruled, format!("{key}.sign_in"), "nobody signs in here, so rules have no effect", remedy);
        for name in login.authorize_params.keys() {
            let free = RESERVED_AUTHORIZE_PARAMS.split(' ').all(|reserved| reserved != name);
            self.require(free, format!("{key}.authorize_params.{name}"), "Glovebox sets this itself", "remove it");
        }
        self.secret(format!("{key}.client_secret"), &mut login.client_secret);
    }
}
