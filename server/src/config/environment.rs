//! The settings that can come from the environment, so that a container needs no file. The file wins over them.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::model::{Api, Model};
use super::pool::BackendKind;
use super::problem::Problem;
use super::schema::*;
use super::values::{Secret, SecretSource};
use super::{DEFAULT_NAME, absolute, default_name};

const LOGIN_NAME: &str = "sso";

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn parse<T: DeserializeOwned>(name: &str, value: impl Into<toml::Value>) -> Result<T, Problem> {
    T::deserialize(value.into())
        .map_err(|error| Problem::new(name, error.message(), "correct the variable, or unset it"))
}

fn one<T: DeserializeOwned>(name: &str) -> Result<Option<T>, Problem> {
    variable(name).map(|value| parse(name, value)).transpose()
}

fn list<T: DeserializeOwned>(name: &str) -> Result<Vec<T>, Problem> {
    let text = variable(name).unwrap_or_default();
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| parse(name, item)).collect()
}

/// From `NAME`, or from the file that `NAME_FILE` names.
fn secret(name: &str) -> Option<Secret> {
    let in_file =
        |path: String| Secret { origin: SecretSource::File(absolute(Path::new(&path))), value: Default::default() };
    variable(name).map(Secret::literal).or_else(|| variable(&format!("{name}_FILE")).map(in_file))
}

pub fn apply(config: &mut Config) -> Result<(), Problem> {
    config.public_url = config.public_url.take().or(one("GLOVEBOX_PUBLIC_URL")?);
    config.database_url = config.database_url.take().or_else(|| secret("GLOVEBOX_DATABASE_URL"));
    config.metrics_token = config.metrics_token.take().or_else(|| secret("GLOVEBOX_METRICS_TOKEN"));
    if config.models.is_empty() {
        config.models.extend(model()?.map(|model| (DEFAULT_NAME.to_owned(), model)));
    }
    let base = variable("GLOVEBOX_BASE");
    let url = one("GLOVEBOX_SANDBOX_URL")?;
    for pool in config.sandboxes.values_mut().filter(|pool| pool.backend == BackendKind::Embedded) {
        match &url {
            Some(_) => {
                (pool.backend, pool.url, pool.token) =
                    (BackendKind::Sprites, url.clone(), secret("GLOVEBOX_SANDBOX_TOKEN"))
            }
            None => pool.base = pool.base.take().or(base.as_ref().map(|base| absolute(Path::new(base)))),
        }
    }
    let login = login()?.filter(|_| config.login.is_empty());
    let name = variable("GLOVEBOX_LOGIN_NAME").unwrap_or(LOGIN_NAME.to_owned());
    if let Some(project) =
        default_name(&config.projects).map(str::to_owned).and_then(|name| config.projects.get_mut(&name))
    {
        project.network.extend(list("GLOVEBOX_NETWORK")?);
        if project.sources.is_empty() {
            project.sources =
                folders().into_iter().map(|path| Source { path: Some(path), ..Source::default() }).collect();
        }
        if let Some(env) = variable("GLOVEBOX_LOGIN_TOKEN_ENV").filter(|_| login.is_some()) {
            let table = toml::Table::from_iter([("env".into(), env.into()), ("login".into(), name.clone().into())]);
            project.credentials.push(parse("GLOVEBOX_LOGIN_TOKEN_ENV", table)?);
        }
    }
    config.login.extend(login.map(|login| (name, login)));
    Ok(())
}

fn folders() -> Vec<PathBuf> {
    let entries =
        variable("GLOVEBOX_SOURCES_DIR").and_then(|folder| std::fs::read_dir(absolute(Path::new(&folder))).ok());
    let shown =
        entries.into_iter().flatten().flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    // A link that leads out of a container is kept, so that the check names it.
    let mut folders: Vec<_> = shown.map(|entry| entry.path()).filter(|path| !path.is_file()).collect();
    folders.sort();
    folders
}

fn login() -> Result<Option<Login>, Problem> {
    let issuer = one("GLOVEBOX_LOGIN_ISSUER")?;
    let client_id = variable("GLOVEBOX_LOGIN_CLIENT_ID");
    let allow = list("GLOVEBOX_LOGIN_ALLOW")?;
    let scopes = variable("GLOVEBOX_LOGIN_SCOPES");
    let given = [("ISSUER", issuer.is_some()), ("CLIENT_ID", client_id.is_some()), ("ALLOW", !allow.is_empty())];
    match given.iter().find(|(_, is_set)| !is_set) {
        _ if given.iter().all(|(_, is_set)| !is_set) => Ok(None),
        Some((name, _)) => {
            let remedy = "a provider takes GLOVEBOX_LOGIN_ISSUER, _CLIENT_ID and _ALLOW; .env.example shows them";
            Err(Problem::new(format!("GLOVEBOX_LOGIN_{name}"), "it is not set", remedy))
        }
        None => Ok(Some(Login {
            issuer,
            client_id: client_id.unwrap_or_default(),
            client_secret: secret("GLOVEBOX_LOGIN_CLIENT_SECRET"),
            scopes: scopes.map(|scopes| scopes.replace(',', " ").split_whitespace().map(str::to_owned).collect()),
            allow,
            admins: list("GLOVEBOX_LOGIN_ADMINS")?,
            ..Login::default()
        })),
    }
}

fn model() -> Result<Option<Model>, Problem> {
    let (api, api_key, url_variable) = match (secret("ANTHROPIC_API_KEY"), secret("OPENAI_API_KEY")) {
        (Some(key), _) => (Api::Anthropic, Some(key), "ANTHROPIC_BASE_URL"),
        (None, None) if variable("OPENAI_BASE_URL").is_none() => return Ok(None),
        (None, key) => (Api::OpenaiResponses, key, "OPENAI_BASE_URL"),
    };
    let mut model = Model { api: Some(api), base_url: one(url_variable)?, api_key, ..Model::default() };
    let name = variable("GLOVEBOX_MODEL");
    if api == Api::OpenaiResponses && !model.is_at_maker() {
        model.api = Some(Api::Openai);
        if name.is_none() {
            let mistake = "it is not set, and OPENAI_BASE_URL names a server other than OpenAI's";
            return Err(Problem::new("GLOVEBOX_MODEL", mistake, "set it to that server's name for the model"));
        }
    }
    Ok(Some(Model { name: name.unwrap_or_else(|| api.default_model().to_owned()), ..model }))
}
