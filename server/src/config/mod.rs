//! `glovebox.toml`, the command line and the environment, merged and checked at the start and at each reload.

mod alerts;
mod check;
mod check_alerts;
mod check_pool;
mod check_project;
mod check_service;
mod choices;
mod cloud;
mod environment;
#[cfg(test)]
mod json_schema;
mod model;
mod parse;
mod pool;
mod problem;
mod reload;
mod schema;
mod service;
mod values;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use sandbox_protocol::Destination;

pub use self::alerts::{AlertSource, Notify, SenderKind, Slack, signing_key};
pub use self::check_project::is_file_name;
pub use self::cloud::Cloud;
pub use self::environment::variable;
pub use self::model::{Api, KnownModel, Model};
pub use self::pool::{BackendKind, FLY_API, Pool, SpritesService};
pub use self::problem::{ConfigError, Problem};
pub use self::schema::*;
pub use self::service::{Service, ServiceKind, ServiceUrl, ToolEffect};
pub use self::values::{HttpUrl, Membership, Rule, Secret};

pub const DEFAULT_NAME: &str = "default";
pub const DEFAULT_FILE: &str = "glovebox.toml";
/// The test in `json_schema.rs` writes it.
pub const JSON_SCHEMA: &str = include_str!("../../../glovebox.schema.json");

/// Which install a command is about.
#[derive(Debug, Default, clap::Args)]
pub struct InstallOptions {
    /// The configuration [default: glovebox.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the database, the key and sandboxes are kept [default: data]
    #[arg(long, value_name = "DIR", env = "GLOVEBOX_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
}

#[derive(Debug, Default, clap::Args)]
pub struct ServeOptions {
    #[command(flatten)]
    pub install: InstallOptions,
    /// Where to listen [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// A folder to put in each sandbox's /workspace
    #[arg(long, value_name = "DIR")]
    pub source: Vec<PathBuf>,
    /// A destination that sandboxes may reach
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow: Vec<Destination>,
    /// After a restore or a move: destroy the sandboxes of the install that this one was copied from
    #[arg(long)]
    pub reap_original: bool,
    /// Start although sessions have sandboxes that no [sandboxes.*] table leads to, and give those up
    #[arg(long)]
    pub abandon_sandboxes: bool,
}

impl Config {
    /// `tools` are the names that `disabled_tools` may hold.
    pub fn load(options: &ServeOptions, tools: &[&str]) -> Result<Self, ConfigError> {
        let file = options.install.config.clone().or_else(|| {
            Some(PathBuf::from(environment::variable("GLOVEBOX_CONFIG_DIR").unwrap_or_default()).join(DEFAULT_FILE))
                .filter(|file| file.exists())
        });
        let text = file.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let (mut config, mut mistakes) = parse::parse(file.as_deref().unwrap_or(Path::new("")), &text);
        let of_options = config.apply(options).err();
        let folder = absolute(file.as_deref().and_then(Path::parent).unwrap_or(Path::new("")));
        config.private_paths.extend(file.iter().map(|file| absolute(file)));
        for problem in of_options.into_iter().chain(check::resolve(&mut config, &folder, tools)) {
            mistakes.add(problem, &config.lines);
        }
        config.lines.explain(mistakes.all).map(|()| config)
    }

    fn apply(&mut self, options: &ServeOptions) -> Result<(), Problem> {
        self.listen = options.listen.unwrap_or(self.listen);
        if let Some(data_dir) = &options.install.data_dir {
            self.data_dir = absolute(data_dir);
        }
        if self.sandboxes.is_empty() {
            self.sandboxes.insert(DEFAULT_NAME.to_owned(), Pool::default());
        }
        if self.projects.is_empty() {
            self.projects.insert(DEFAULT_NAME.to_owned(), Project::default());
        }
        for (name, model) in &mut self.models {
            model.table = Some(format!("models.{name}"));
        }
        environment::apply(self)?;
        if options.source.is_empty() && options.allow.is_empty() {
            return Ok(());
        }
        if let Some(absent) = options.source.iter().find(|path| !path.is_dir()) {
            let mistake = format!("there is no folder at {}", absolute(absent).display());
            return Err(Problem::new("--source", mistake, "correct the path"));
        }
        let name = default_name(&self.projects).map(str::to_owned);
        let project = name.and_then(|name| self.projects.get_mut(&name)).ok_or_else(|| {
            let remedy = "name one project `default`, or put the values in a project's `sources` and `network`";
            Problem::new("projects", "--source and --allow need to know which project they add to", remedy)
        })?;
        project
            .sources
            .extend(options.source.iter().map(|path| Source { path: Some(absolute(path)), ..Source::default() }));
        project.network.extend(options.allow.iter().cloned());
        Ok(())
    }
}

/// The entry that is meant when none is named: the only one, or the one called `default`.
pub fn default_name<T>(table: &std::collections::BTreeMap<String, T>) -> Option<&str> {
    table.keys().map(String::as_str).find(|name| table.len() == 1 || *name == DEFAULT_NAME)
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned())
}

/// Follows a byte order mark, as Windows editors write one.
fn read_text(file: &Path) -> Result<String, ConfigError> {
    let unreadable = |cause: String| ConfigError::Unreadable { file: file.to_owned(), cause };
    let bytes = std::fs::read(file).map_err(|error| unreadable(error.to_string()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(unreadable("it is not UTF-8 text; save it as UTF-8".into())),
    }
}
