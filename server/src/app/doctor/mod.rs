//! `glovebox doctor`: tries each thing that a server needs, and says how to mend what fails.
//! It can run beside a server, and changes no database.

mod checks;
mod sandboxes;

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use tempfile::TempDir;

use self::checks::{Checks, interruption, with_remedy};
use super::install;
use crate::agent::prompt;
use crate::clock;
use crate::config::{self, Config, InstallOptions, ServeOptions};
use crate::credentials::Cipher;
use crate::http::Site;
use crate::id::{CallId, Id};
use crate::model::{Failure, Message, Model, ProviderModel, Request, Stop};
use crate::oauth::{OAuthError, Provider};
use crate::services::Clients;
use crate::slack::SlackApi;
use crate::store::Bucket;
use crate::tools::Catalog;

const SMALL_WINDOW: usize = 16_000;

pub async fn doctor(options: InstallOptions) -> anyhow::Result<ExitCode> {
    let mut checks = Checks::default();
    let mut config = match install::load_config(&ServeOptions { install: options, ..ServeOptions::default() }) {
        Ok(config) => config,
        Err(error) => {
            checks.report("configuration", Err(error.into()));
            return Ok(ExitCode::FAILURE);
        }
    };
    let site = install::site(&config, config.listen)?;
    let file = config
        .lines
        .file()
        .map_or("there is no glovebox.toml here, and the default".into(), |file| file.display().to_string());
    let projects = Vec::from_iter(config.projects.keys().map(String::as_str)).join(", ");
    checks.report("configuration", Ok(format!("{file} is valid, for {}. Its projects: {projects}", site.url("/"))));
    let (finding, _stand_in) = match data_folder(&mut config) {
        Ok((finding, stand_in)) => (Ok(finding), stand_in),
        Err(error) => (Err(error), None),
    };
    checks.report("data folder", finding);
    tokio::select! {
        tried = try_connections(&config, &site, &mut checks) => tried?,
        interrupted = interruption()? => return Err(interrupted),
    }
    for name in config.sandboxes.keys() {
        sandboxes::try_pool(&config, name, &mut checks).await?;
    }
    Ok(if checks.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn try_connections(config: &Config, site: &Site, checks: &mut Checks) -> anyhow::Result<()> {
    checks.check("database", database(config)).await;
    checks.check("blobs", blobs(config)).await;
    if config.models.is_empty() {
        let remedy = "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or add [models.default]";
        checks.report("model", Err(with_remedy("none is connected, so only ! commands work", remedy)));
    }
    for (name, settings) in &config.models {
        // It has its own `timeout`, as in a turn. One on a CPU can take minutes.
        checks.report(&format!("models.{name}"), model(config, settings).await);
    }
    if config.login.is_empty() {
        checks.report("sign-in", Ok("no provider, so one local user signs in with the printed link".into()));
    }
    for (name, provider) in install::providers(config, site)? {
        checks.check(&format!("login.{name}"), login(&provider, site.callback(&name))).await;
    }
    let clients = Clients::new(&config.outbound);
    for (name, project) in &config.projects {
        for service in project.services.values() {
            checks.check(&format!("projects.{name}.services.{}", service.name), try_service(&clients, service)).await;
        }
    }
    for (name, source) in &config.alerts {
        checks
            .report(&format!("alerts.{name}"), Ok(alert_source(config, source, &site.url(&format!("/hooks/{name}")))));
    }
    if let Some(settings) = &config.slack {
        checks.check("slack", slack(config, settings)).await;
    }
    Ok(())
}

/// One that is not there yet is not made. A temporary folder beside it stands in for it, so nothing is left behind.
fn data_folder(config: &mut Config) -> anyhow::Result<(String, Option<TempDir>)> {
    let path = config.data_dir.clone();
    let unusable = install::unusable(&config.data_dir);
    let is_missing = |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let Some(above) = path.ancestors().find(|above| !is_missing(above)).filter(|above| *above != path) else {
        tempfile::tempfile_in(&path).context(unusable)?;
        return Ok((format!("{} is writable", path.display()), None));
    };
    let stand_in = TempDir::with_prefix_in(".doctor-", above).context(unusable)?;
    config.data_dir = stand_in.path().to_owned();
    config.private_paths.push(config.data_dir.clone());
    Ok((format!("{} can be made", path.display()), Some(stand_in)))
}

async fn database(config: &Config) -> anyhow::Result<String> {
    let store = install::connect(config).await?;
    let engine = if store.servers().is_some() { "PostgreSQL" } else { "SQLite" };
    let (applied, known) = store.format().await?;
    if applied == 0 {
        return Ok(format!("{engine}, empty; the first start sets it up"));
    }
    Cipher::check(config, &store).await?;
    let next = if applied < known { format!("; the next start migrates it to {known}") } else { String::new() };
    Ok(format!("{engine}, in format {applied}, and the key matches{next}"))
}

async fn blobs(config: &Config) -> anyhow::Result<String> {
    let remedy =
        "check [blobs]: the folder must be writable, or the bucket exist and the key be able to write and delete in it";
    let probe = async { anyhow::Ok(Bucket::open(config)?.probe().await?) };
    probe.await.map(|()| "written, read and deleted".into()).map_err(|error| with_remedy(error, remedy))
}

/// A turn as the agent makes it: a call, its result, and an answer.
async fn model(config: &Config, settings: &config::Model) -> anyhow::Result<String> {
    let model = ProviderModel::new(settings.clone(), &config.outbound)?;
    let system = prompt::system(&prompt::sections(&Default::default()));
    let tools = Vec::from_iter(Catalog::built_in().schemas().cloned());
    let ask = async |messages: &[Message]| {
        let reply = model.reply(Request { system: &system, messages, tools: &tools, cache: None }, &mut |_| {}).await;
        let reply = reply.map_err(|error| match error.failure {
            Failure::Broken => {
                with_remedy(error, "check `base_url` and `timeout`, that its server is running, and [outbound]")
            }
            Failure::Busy => with_remedy(error, "try again later, or check the account's rate limits"),
            _ => error.into(),
        })?;
        match &reply.stop {
            Stop::Finished => Ok(reply),
            Stop::CutOff => Err(with_remedy("its reply was cut off", "raise `max_output_tokens`")),
            Stop::Refused(reason) => Err(anyhow!("it refused to answer: {reason}")),
        }
    };
    let mut messages = vec![Message::user("Which kernel does the sandbox have? Find out with bash: uname -r")];
    let mut reply = ask(&messages).await?;
    let remedy = "choose a model that can call tools, and have its server parse them; docs/models.md has the flags";
    ensure!(
        reply.calls.first().is_some_and(|call| call.input.is_object()),
        with_remedy("it answers, but calls no tool", remedy)
    );
    reply.calls.iter_mut().filter(|call| call.id.is_empty()).for_each(|call| call.id = CallId::random().to_string());
    let results =
        reply.calls.iter().map(|call| Message::ToolResult { call_id: call.id.clone(), output: "6.1.0\n".into() });
    messages.extend([Message::Assistant(reply.clone())].into_iter().chain(results));
    let answer = ask(&messages).await?;
    ensure!(
        !answer.text.trim().is_empty() || !answer.calls.is_empty(),
        with_remedy("its reply to a result is empty", remedy)
    );
    let window = model.context_window();
    let finding = format!("{} called a tool and read its result. Its window is {window} tokens", settings.name);
    let small =
        (window < SMALL_WINDOW).then(|| format!("That is too little for real work; give it {SMALL_WINDOW} or more"));
    Ok([finding].into_iter().chain(small).chain(settings.warnings()).collect::<Vec<_>>().join("\n"))
}

async fn try_service(clients: &Clients, service: &config::Service) -> anyhow::Result<String> {
    clients.check(service, None).await.map_err(|error| with_remedy(format!("it {error}"), error.remedy()))
}

fn alert_source(config: &Config, source: &config::AlertSource, url: &str) -> String {
    let services =
        config.projects.get(&source.project).map(|project| project.unattended().services).unwrap_or_default();
    match Vec::from_iter(services.into_keys()).join(", ") {
        none if none.is_empty() => {
            format!("it takes POST {url}\nIts sessions reach no service; mark some with unattended = true")
        }
        names => format!("it takes POST {url}, and its sessions read {names}"),
    }
}

async fn slack(config: &Config, settings: &config::Slack) -> anyhow::Result<String> {
    let api = SlackApi::new(settings, &config.outbound)?;
    api.own_user().await.map_err(|error| with_remedy(error, "check `bot_token`, and [outbound] for a proxy"))?;
    api.socket_url()
        .await
        .map_err(|error| with_remedy(error, "check `app_token`, which needs the scope connections:write"))?;
    for source in config.alerts.values() {
        let Some(config::Notify::Slack { channel }) = source.notify() else { continue };
        let remedy = "check the channel's id, and invite the app to it";
        api.find(channel, None, "", clock::now())
            .await
            .map_err(|error| with_remedy(format!("in {channel}, {error}"), remedy))?;
    }
    Ok("it takes both tokens, and the app is in each channel that `notify` names".into())
}

async fn login(provider: &Provider, callback: String) -> anyhow::Result<String> {
    provider.probe().await.map_err(|error| match error {
        OAuthError::Refused(_) => with_remedy(error, "check `client_id`, `client_secret` and `client_auth`"),
        OAuthError::Unreachable(_) => {
            with_remedy(error, "check its address, and [outbound] for a proxy or a private authority")
        }
        OAuthError::Invalid(_) | OAuthError::UserInfo { .. } => {
            with_remedy(error, "`issuer` must be what the provider's /.well-known/openid-configuration names")
        }
    })?;
    let advice = match provider.lacks_offline_access().await? {
        true => "\nAdd offline_access to `scopes`, or people's tokens will soon end",
        false => "",
    };
    Ok(format!("it knows the client. Only a sign-in proves the secret, and the redirect address {callback}{advice}"))
}
