//! `glovebox doctor`: tries each thing that a server needs, and says how to mend what fails.
//! It can run beside a server, and changes no database.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use sandbox_client::{Backend, Command, NetworkAccess, Sandbox, SandboxSpec};
use tokio_util::sync::CancellationToken;

use super::install;
use crate::agent::prompt;
use crate::config::{self, Config, InstallOptions, ServeOptions};
use crate::credentials::Cipher;
use crate::id::{CallId, Id};
use crate::model::{Failure, Message, Model, ProviderModel, Request, Stop};
use crate::oauth::{OAuthError, Provider};
use crate::projects::{Program, Runbooks, check_backend_support};
use crate::services::{Clients, ServiceError};
use crate::slack::SlackApi;
use crate::store::Bucket;
use crate::tools::Catalog;
use crate::{clock, id, pools};

const TIMEOUT: Duration = Duration::from_secs(120);
const SMALL_WINDOW: usize = 16_000;

#[derive(Default)]
struct Checks {
    failed: bool,
}

impl Checks {
    async fn check(&mut self, what: &str, work: impl Future<Output = anyhow::Result<String>>) {
        let silent =
            |_| Err(with_remedy("no answer came in two minutes", "check its address, the network and [outbound]"));
        self.report(what, tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(silent));
    }

    fn report(&mut self, what: &str, outcome: anyhow::Result<String>) {
        self.failed |= outcome.is_err();
        let line = outcome
            .map_or_else(|error| format!("FAIL  {what}: {error:#}"), |finding| format!("ok    {what}: {finding}"));
        writeln!(std::io::stdout(), "{}", line.replace('\n', "\n      ")).ok();
    }
}

fn with_remedy(failure: impl std::fmt::Display, remedy: &str) -> anyhow::Error {
    anyhow!("{failure:#}\n  To mend it: {remedy}")
}

pub async fn doctor(options: InstallOptions) -> anyhow::Result<ExitCode> {
    let mut checks = Checks::default();
    let config = match install::load_config(&ServeOptions { install: options, ..ServeOptions::default() }) {
        Ok(config) => config,
        Err(error) => {
            checks.report("configuration", Err(error.into()));
            return Ok(ExitCode::FAILURE);
        }
    };
    let site = install::site(&config, config.listen)?;
    checks.report("configuration", Ok(format!("valid, for {}", site.url("/"))));
    checks.report("data folder", data_folder(&config));
    checks.check("database", database(&config)).await;
    checks.check("blobs", blobs(&config)).await;
    if config.models.is_empty() {
        let remedy = "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or add [models.default]";
        checks.report("model", Err(with_remedy("none is connected, so only ! commands work", remedy)));
    }
    for (name, settings) in &config.models {
        // It has its own `timeout`, as in a turn. One on a CPU can take minutes.
        checks.report(&format!("models.{name}"), model(&config, settings).await);
    }
    if config.login.is_empty() {
        checks.report("sign-in", Ok("no provider, so one local user signs in with the printed link".into()));
    }
    for (name, provider) in install::providers(&config, &site)? {
        checks.check(&format!("login.{name}"), login(&provider, site.callback(&name))).await;
    }
    for (name, project) in
        config.projects.iter().filter(|(_, project)| project.sources.len() + project.runbooks.len() > 0)
    {
        checks.report(&format!("runbooks of projects.{name}"), runbooks(&config, project));
    }
    let clients = Clients::new(&config.outbound);
    for (name, project) in &config.projects {
        for service in project.services.values() {
            checks.check(&format!("projects.{name}.services.{}", service.name), try_service(&clients, service)).await;
        }
    }
    for (name, source) in &config.alerts {
        checks
            .report(&format!("alerts.{name}"), Ok(alert_source(&config, source, &site.url(&format!("/hooks/{name}")))));
    }
    if let Some(settings) = &config.slack {
        checks.check("slack", slack(&config, settings)).await;
    }
    for name in config.sandboxes.keys() {
        checks.check(&format!("sandboxes.{name}"), pool(&config, name)).await;
    }
    Ok(if checks.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn data_folder(config: &Config) -> anyhow::Result<String> {
    install::create_data_dir(&config.data_dir)?;
    tempfile::tempfile_in(&config.data_dir).with_context(|| install::unusable(&config.data_dir))?;
    Ok(format!("{} is writable", config.data_dir.display()))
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
        let reply = model.reply(Request { system: &system, messages, tools: &tools }, &mut |_| {}).await;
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

/// Those of git sources are checked when they are fetched, and reported in the server's log.
fn runbooks(config: &Config, project: &config::Project) -> anyhow::Result<String> {
    let runbooks = Runbooks::collect(project, &Default::default(), &config.private_paths, true);
    ensure!(runbooks.problems.is_empty(), "{}", runbooks.problems.join("\n"));
    Ok(format!("{} in its folders", runbooks.by_name.len()))
}

async fn try_service(clients: &Clients, service: &config::Service) -> anyhow::Result<String> {
    clients.check(service).await.map_err(|error| {
        let remedy = match error {
            ServiceError::Unreachable(_) => "check its `url`, and [outbound] for a proxy or a private authority",
            ServiceError::Unauthorized(_) => "give it a `secret`, `login` or `personal` that it accepts",
            ServiceError::Refused(_) | ServiceError::NoAnswer(_) => "check its `url` and its `kind`",
        };
        with_remedy(format!("it {error}"), remedy)
    })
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

async fn pool(config: &Config, name: &str) -> anyhow::Result<String> {
    // Beside the real host's folder, which may be in use.
    let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(&config.data_dir)?;
    let (backend, host) = pools::connect(&config.sandboxes[name], config, folder.path(), "gb-doctor-").await?;
    let spec = SandboxSpec { name: format!("gb-doctor-{}", id::random()), ..SandboxSpec::default() };
    let examined = async { examine(config, name, &*backend, &*backend.create(&spec).await?).await };
    // Sooner than the check's own deadline, which would leave the sandbox behind.
    let outcome =
        tokio::time::timeout(TIMEOUT / 2, examined).await.unwrap_or_else(|_| Err(anyhow!("a sandbox gave no answer")));
    backend.destroy(&spec.name).await.ok();
    if let Some(host) = host {
        host.stop().await;
    }
    outcome
}

async fn run(sandbox: &dyn Sandbox, script: &str) -> anyhow::Result<String> {
    let mut output = Vec::new();
    let exit = sandbox.run(Command::new(script), &mut |bytes| output.extend(bytes), &CancellationToken::new()).await?;
    let output = String::from_utf8_lossy(&output).trim().to_owned();
    ensure!(
        exit.code == Some(0),
        with_remedy(format!("a command failed: {output}"), "the base needs bash, coreutils, findutils and GNU tar")
    );
    Ok(output)
}

async fn examine(config: &Config, pool: &str, backend: &dyn Backend, sandbox: &dyn Sandbox) -> anyhow::Result<String> {
    let mark = format!(".glovebox-{}", id::random());
    if backend.capabilities().reach == NetworkAccess::Listed {
        run(sandbox, "type cp find tar").await?;
    }
    let outside = tempfile::Builder::new().prefix(&mark).rand_bytes(0).tempfile_in(&config.data_dir)?;
    let path = sandbox_client::quoted(&outside.path().display().to_string());
    let is_isolated = backend.capabilities().isolated;
    let seen = run(sandbox, &format!("if [ -e {path} ]; then echo seen; fi")).await?;
    ensure!(seen.is_empty() || !is_isolated, with_remedy("a sandbox sees the data folder", "take it out of `base`"));
    for (name, project) in config.projects.iter().filter(|(_, project)| project.sandbox == pool) {
        check_backend_support(name, project, backend).await?;
        let check = |cli: &config::Cli| Some(Program::at(cli.path.as_ref()?).incompatibility_script(&cli.name));
        let checks = project.clis.iter().filter_map(check);
        let problems = run(sandbox, &checks.collect::<Vec<_>>().join("\n")).await?;
        ensure!(problems.is_empty() || !is_isolated, "projects.{name}: {problems}");
    }
    Ok(match is_isolated {
        true => "a sandbox ran a command, and cannot see the data folder".into(),
        false => "it ran a command; nothing is isolated".into(),
    })
}
