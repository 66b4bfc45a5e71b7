//! The services of a Compose file that Glovebox has a kind for, at the ports that they publish.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use serde_norway::Value;

use super::found::{Found, FoundService, read_text};

/// In Compose's own order.
const FILES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
/// The last parts of images' names, their kind, and the port inside the container.
const IMAGES: [(&str, &str, u16); 8] = [
    ("prometheus", "prometheus", 9090),
    ("victoria-metrics", "prometheus", 8428),
    ("alertmanager", "alertmanager", 9093),
    ("loki", "loki", 3100),
    ("grafana grafana-oss grafana-enterprise", "grafana", 3000),
    ("opensearch", "opensearch", 9200),
    ("elasticsearch", "elasticsearch", 9200),
    ("postgres postgresql postgis pgvector timescaledb timescaledb-ha", "postgres", 5432),
];
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
const LISTEN_FLAG: &str = "--web.listen-address=";

/// As Compose writes one: `$A`, `${A}`, `${A:-default}` or `${A:?message}`, perhaps without the colon. A default may
/// hold another.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\$|(?<bare>\w+)|\{(?<braced>\w+)(?::?-(?<default>(?:\$\{[^}]*\}|[^}])*)|:?\?[^}]*)?\})")
        .expect("it is valid")
});

/// One service, as the override file and then the main file have it.
struct Container<'a> {
    parts: Vec<&'a Value>,
    variables: &'a BTreeMap<String, String>,
    folder: &'a Path,
}

pub fn discover(folder: &Path, found: &mut Found) {
    let Some(origin) = FILES.into_iter().find(|name| folder.join(name).exists()) else { return };
    let overriding =
        FILES.map(|name| folder.join(name.replace('.', ".override."))).into_iter().find(|file| file.exists());
    let files =
        Vec::from_iter(overriding.into_iter().chain([folder.join(origin)]).filter_map(|file| found.read_yaml(&file)));
    let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables = variables_in(&folder.join(".env")).chain(own).filter(|(_, value)| !value.is_empty()).collect();
    let mut containers = BTreeMap::<&str, Vec<&Value>>::new();
    for (name, part) in files.iter().filter_map(|file| file["services"].as_mapping()).flatten() {
        name.as_str().into_iter().for_each(|name| containers.entry(name).or_default().push(part));
    }
    for (name, parts) in containers {
        let container = Container { parts, variables: &variables, folder };
        let Some((kind, port)) = container.kind() else { continue };
        let Some(address) = container.address(port) else {
            found.notes.push(format!(
                "{name} ({kind}) in {origin} has no fixed port on this machine. Publish one, and add it as a service."
            ));
            continue;
        };
        let (url, personal) = match kind {
            "postgres" => (container.database_url(&address), Some("password")),
            _ => (format!("http://{address}"), (kind == "grafana").then_some("token")),
        };
        found.add(FoundService { name: name.to_owned(), kind, url, personal, origin });
    }
}

fn variables_in(file: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    dotenvy::from_read_iter(std::io::Cursor::new(read_text(file).unwrap_or_default())).flatten()
}

impl Container<'_> {
    /// `None` if it names a variable that has no value.
    fn text(&self, value: &Value) -> Option<String> {
        let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_u64()?.to_string()))?;
        let mut is_whole = true;
        let expanded = VARIABLE.replace_all(&text, |found: &Captures<'_>| {
            let name = found.name("braced").or(found.name("bare")).map(|name| name.as_str());
            let value = name.map_or(Some("$".to_owned()), |name| self.variables.get(name).cloned());
            let value = value.or_else(|| self.text(&found.name("default")?.as_str().into()));
            is_whole &= value.is_some();
            value.unwrap_or_default()
        });
        // Deeper defaults leave a brace over.
        (is_whole && expanded.matches('{').count() == expanded.matches('}').count()).then(|| expanded.into_owned())
    }

    fn field(&self, key: &str) -> Option<String> {
        self.parts.iter().find_map(|part| self.text(&part[key]))
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &Value> {
        Vec::from_iter(self.parts.iter().filter_map(|part| part[key].as_sequence()).flatten()).into_iter()
    }

    /// Of the container's environment. A name without a value takes that of Compose's own.
    fn variable(&self, name: &str) -> Option<String> {
        let inherited = || self.variables.get(name).cloned();
        let in_table = |part: &&Value| match part["environment"].get(name)? {
            Value::Null => inherited(),
            value => self.text(value),
        };
        let in_list = |item: &Value| match item.as_str()?.strip_prefix(name)? {
            "" => inherited(),
            rest => self.text(&rest.strip_prefix('=')?.into()),
        };
        let in_files = || {
            let listed = self.items("env_file").filter_map(|item| self.text(item.get("path").unwrap_or(item)));
            let files = self.field("env_file").into_iter().chain(listed);
            files.flat_map(|file| variables_in(&self.folder.join(file))).filter(|(own, _)| own == name).last()
        };
        let given = self.parts.iter().find_map(in_table).or_else(|| self.items("environment").find_map(in_list));
        given.or_else(|| Some(in_files()?.1))
    }

    fn kind(&self) -> Option<(&'static str, u16)> {
        // A tag that is not known does not matter.
        let image = self
            .field("image")
            .or_else(|| self.parts.iter().find_map(|part| part["image"].as_str().map(str::to_owned)))?;
        let name = image.rsplit('/').next()?.split([':', '@']).next()?.to_ascii_lowercase();
        IMAGES
            .into_iter()
            .find(|(names, ..)| names.split(' ').any(|own| own == name))
            .map(|(_, kind, port)| (kind, port))
    }

    fn address(&self, usual_port: u16) -> Option<String> {
        let command = Vec::from_iter(
            self.field("command").into_iter().chain(self.items("command").filter_map(|item| self.text(item))),
        )
        .join(" ");
        let listens_at = command.split_whitespace().find_map(|word| word.strip_prefix(LISTEN_FLAG)?.rsplit_once(':'));
        let (host, inner) = listens_at.map_or(("", usual_port.to_string()), |(host, port)| (host, port.to_owned()));
        let published = |entry: &Value| {
            let Some(short) = self.text(entry) else {
                let host = self.text(&entry["host_ip"]).unwrap_or_default();
                return (self.text(&entry["target"])? == inner).then_some((host, self.text(&entry["published"])?));
            };
            let outer = short.trim_end_matches("/tcp").strip_suffix(&inner)?.strip_suffix(':')?;
            Some(
                outer
                    .rsplit_once(':')
                    .map_or((String::new(), outer.to_owned()), |(host, port)| (host.to_owned(), port.to_owned())),
            )
        };
        let (host, port) = match self.field("network_mode").as_deref() {
            Some("host") => (host.to_owned(), inner.clone()),
            _ => self.items("ports").find_map(published)?,
        };
        let host = if ["", "0.0.0.0", "[::]", "::"].contains(&&*host) { "127.0.0.1" } else { &host };
        Some(format!("{host}:{}", port.parse::<std::num::NonZeroU16>().ok()?))
    }

    fn database_url(&self, address: &str) -> String {
        let setting = |names: [&str; 2]| names.into_iter().find_map(|name| self.variable(name));
        let user = setting(["POSTGRES_USER", "POSTGRESQL_USERNAME"]).unwrap_or_else(|| "postgres".into());
        let database = setting(["POSTGRES_DB", "POSTGRESQL_DATABASE"]).unwrap_or_else(|| user.clone());
        let [user, database] = [user, database].map(|name| utf8_percent_encode(&name, IN_URL).to_string());
        format!("postgres://{user}@{address}/{database}")
    }
}
