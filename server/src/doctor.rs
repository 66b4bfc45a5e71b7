//! `glovebox doctor`: tries each thing that a server needs, and says how to mend what fails.
//! It can run beside a server, and changes no database.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use sandbox_client::{Backend, Command, Reach, Sandbox, Spec};
use tokio_util::sync::CancellationToken;

use crate::config::{self, Config, InstallOptions};
use crate::credentials::Cipher;
use crate::model::{Message, Model, ProviderModel, Request};
use crate::oauth::{OAuthError, Provider};
use crate::store::Blobs;
use crate::workspace::{self, Program};
use crate::{id, install};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Examination {
    failed: bool,
}

impl Examination {
    async fn check(&mut self, what: &str, work: impl Future<Output = anyhow::Result<String>>) {
        let outcome = tokio::time::timeout(PATIENCE, work).await;
        let outcome = outcome.unwrap_or_else(|_| {
            Err(mend("no answer came in two minutes", "check its address, the network and [outbound]"))
        });
        self.failed |= outcome.is_err();
        let line = outcome
            .map_or_else(|error| format!("FAIL  {what}: {error:#}"), |finding| format!("ok    {what}: {finding}"));
        writeln!(std::io::stdout(), "{}", line.replace('\n', "\n      ")).ok();
    }
}

fn mend(failure: impl std::fmt::Display, remedy: &str) -> anyhow::Error {
    anyhow!("{failure:#}\n  To mend it: {remedy}")
}

pub async fn doctor(options: InstallOptions) -> anyhow::Result<ExitCode> {
    let mut examination = Examination::default();
    let config = match Config::of_install(options) {
        Ok(config) => config,
        Err(error) => {
            examination.check("configuration", async { Err(error.into()) }).await;
            return Ok(ExitCode::FAILURE);
        }
    };
    let site = install::site(&config, config.listen)?;
    examination.check("configuration", async { Ok(format!("valid, for {}", site.url("/"))) }).await;
    examination.check("data folder", async { data_folder(&config) }).await;
    examination.check("database", database(&config)).await;
    let probe = async { Ok::<_, anyhow::Error>(Blobs::open(&config)?.probe().await?) };
    let remedy =
        "check [blobs]: the folder must be writable, or the bucket exist and the key be able to write and delete in it";
    examination
        .check("blobs", async {
            probe.await.map(|()| "written, read and deleted".into()).map_err(|error| mend(error, remedy))
        })
        .await;
    if config.models.is_empty() {
        let remedy = "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or add [models.default]";
        examination.check("model", async { Err(mend("none is connected, so only ! commands work", remedy)) }).await;
    }
    for (name, settings) in &config.models {
        examination.check(&format!("models.{name}"), model(&config, settings)).await;
    }
    if config.login.is_empty() {
        examination
            .check("sign-in", async { Ok("no provider, so one local user signs in with the printed link".into()) })
            .await;
    }
    for (name, provider) in install::providers(&config, &site)? {
        examination.check(&format!("login.{name}"), login(&provider, site.callback(&name))).await;
    }
    for name in config.sandboxes.keys() {
        examination.check(&format!("sandboxes.{name}"), pool(&config, name)).await;
    }
    Ok(if examination.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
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

async fn model(config: &Config, settings: &config::Model) -> anyhow::Result<String> {
    let model = ProviderModel::new(settings.clone(), config.outbound.http()?.build()?)?;
    let request = Request {
        system: "This is a test of the connection.",
        messages: &[Message::User("Say OK.".into())],
        tools: &[],
    };
    let remedy = |status| match status {
        Some(401 | 403) => "check `api_key`",
        Some(400 | 404) => "check `name`, `api` and `base_url`, which usually ends in /v1",
        Some(429) => "check the account's quota",
        _ => "check `base_url`, that its server is running, and [outbound]",
    };
    model.reply(request, &mut |_| {}).await.map_err(|error| mend(&error, remedy(error.status)))?;
    Ok(format!("{} answers", settings.name))
}

async fn login(provider: &Provider, callback: String) -> anyhow::Result<String> {
    provider.probe().await.map_err(|error| match error {
        OAuthError::Refused(_) => mend(error, "check `client_id`, `client_secret` and `client_auth`"),
        OAuthError::Unreachable(_) => {
            mend(error, "check its address, and [outbound] for a proxy or a private authority")
        }
        OAuthError::Invalid(_) => {
            mend(error, "`issuer` must be what the provider's /.well-known/openid-configuration names")
        }
    })?;
    Ok(format!("it knows the client. Only a sign-in proves the secret, and the redirect address {callback}"))
}

async fn pool(config: &Config, name: &str) -> anyhow::Result<String> {
    // Beside the real host's folder, which may be in use.
    let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(&config.data_dir)?;
    let (backend, host) = workspace::connect(&config.sandboxes[name], config, folder.path(), "gb-doctor-").await?;
    let spec = Spec { name: format!("gb-doctor-{}", id::random()), ..Spec::default() };
    let examined = async { examine(config, name, &*backend, &*backend.create(&spec).await?).await };
    // Sooner than the check's own deadline, which would leave the sandbox behind.
    let outcome =
        tokio::time::timeout(PATIENCE / 2, examined).await.unwrap_or_else(|_| Err(anyhow!("a sandbox gave no answer")));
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
        mend(format!("a command failed: {output}"), "the base needs bash, coreutils, findutils and GNU tar")
    );
    Ok(output)
}

async fn examine(config: &Config, pool: &str, backend: &dyn Backend, sandbox: &dyn Sandbox) -> anyhow::Result<String> {
    let mark = format!(".glovebox-{}", id::random());
    if backend.capabilities().reach == Reach::Listed {
        run(sandbox, "type cp find tar").await?;
    }
    let outside = tempfile::Builder::new().prefix(&mark).rand_bytes(0).tempfile_in(&config.data_dir)?;
    let path = sandbox_client::quoted(&outside.path().display().to_string());
    let is_isolated = backend.capabilities().isolated;
    let seen = run(sandbox, &format!("if [ -e {path} ]; then echo seen; fi")).await?;
    ensure!(seen.is_empty() || !is_isolated, mend("a sandbox sees the data folder", "take it out of `base`"));
    for (name, project) in config.projects.iter().filter(|(_, project)| project.sandbox == pool) {
        workspace::check_fit(name, project, backend).await?;
        let checks =
            project.clis.iter().filter_map(|cli| Some(Program::at(cli.path.as_ref()?).misfit_script(&cli.name)));
        let misfits = run(sandbox, &checks.collect::<Vec<_>>().join("\n")).await?;
        ensure!(misfits.is_empty() || !is_isolated, "projects.{name}: {misfits}");
    }
    Ok(if is_isolated {
        "a sandbox ran a command, and cannot see the data folder"
    } else {
        "it ran a command; nothing is isolated"
    }
    .into())
}
