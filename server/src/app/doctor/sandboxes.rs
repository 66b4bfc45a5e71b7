//! Tries a pool and its projects on a server of their own, which listens nowhere and has an empty database and cache.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use parking_lot::Mutex;
use sandbox_client::{Command, NetworkAccess, Sandbox, SandboxSpec};
use tokio_util::sync::CancellationToken;

use super::checks::{Checks, interruption, printable, with_remedy};
use crate::app::install::{lock_data_dir, site};
use crate::app::parts::Parts;
use crate::config::{Config, ServeOptions};
use crate::id::{self, Id, UserId};
use crate::pools::Pool;
use crate::principal::Principal;
use crate::projects::{Project, Status};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// It fails only if it is interrupted.
pub async fn try_pool(real: &Config, name: &str, checks: &mut Checks) -> anyhow::Result<()> {
    let interruption = interruption()?;
    let mut config = Config {
        data_dir: real.data_dir.join(format!("doctor-{}", id::random())),
        outbound: real.outbound.clone(),
        sandboxes: [(name.to_owned(), real.sandboxes[name].without_warm_pods())].into(),
        projects: real.projects.clone(),
        private_paths: real.private_paths.clone(),
        lines: real.lines.clone(),
        ..Config::default()
    };
    config.projects.retain(|_, project| project.sandbox == name);
    let start = async {
        let lock = lock_data_dir(&config.data_dir)?;
        anyhow::Ok((lock, Parts::start(&config, &ServeOptions::default(), site(&config, config.listen)?).await?))
    };
    let (_lock, (parts, _messages)) = match start.await {
        Ok(started) => started,
        Err(error) => {
            std::fs::remove_dir_all(&config.data_dir).ok();
            checks.report(&format!("sandboxes.{name}"), Err(error));
            return Ok(());
        }
    };
    let all = async {
        checks.check(&format!("sandboxes.{name}"), isolation(real, &parts.sandboxes.pools.by_name[name])).await;
        for project in parts.sandboxes.projects.get().by_name.values() {
            try_project(&parts, project, checks).await;
        }
    };
    let outcome = tokio::select! { () = all => Ok(()), interrupted = interruption => Err(interrupted) };
    parts.discard().await;
    outcome
}

async fn try_project(parts: &Parts, project: &Arc<Project>, checks: &mut Checks) {
    let key = format!("projects.{}", project.name);
    let said_at = Mutex::new(Instant::now());
    let progress = |text: &str| {
        let mut said_at = said_at.lock();
        if said_at.elapsed() >= PROGRESS_EVERY {
            let (what, output) = text.split_once('\n').unwrap_or((text, ""));
            let latest = output.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default();
            writeln!(std::io::stderr(), "...   {key}: {}", printable(&format!("{what}  {latest}"))).ok();
            *said_at = Instant::now();
        }
    };
    let nobody = Principal::Person(UserId::random());
    let grant = match parts.app.credentials.grant(&nobody, &project.config.credentials, |_| true).await {
        Ok(grant) => grant,
        Err(error) => return checks.report(&key, Err(error.into())),
    };
    for Status { name, detail, remedy, .. } in project.try_in_sandbox(&grant, &progress).await {
        checks.report(
            &format!("{key}.{name}"),
            remedy.map_or(Ok(detail.clone()), |remedy| Err(with_remedy(detail, &remedy))),
        );
    }
    if project.config.sources.len() + project.config.runbooks.len() > 0 {
        let runbooks = project.runbooks().await;
        let outcome = match runbooks.problems.is_empty() {
            true => Ok(format!("{} are offered", runbooks.by_name.len())),
            false => Err(anyhow::anyhow!(runbooks.problems.join("\n"))),
        };
        checks.report(&format!("runbooks of {key}"), outcome);
    }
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

async fn isolation(config: &Config, pool: &Pool) -> anyhow::Result<String> {
    let sandbox = pool.create(&SandboxSpec { name: pool.new_name().to_string(), ..SandboxSpec::default() }).await?;
    if pool.backend.capabilities().reach == NetworkAccess::Listed {
        run(&*sandbox, "type cp find tar").await?;
    }
    let outside = tempfile::Builder::new().prefix(".glovebox-").tempfile_in(&config.data_dir)?;
    let path = sandbox_client::quoted(&outside.path().display().to_string());
    let is_isolated = pool.backend.capabilities().isolated;
    let seen = run(&*sandbox, &format!("if [ -e {path} ]; then echo seen; fi")).await?;
    ensure!(seen.is_empty() || !is_isolated, with_remedy("a sandbox sees the data folder", "take it out of `base`"));
    Ok(match is_isolated {
        true => "a sandbox ran a command, and cannot see the data folder".into(),
        false => "it ran a command; nothing is isolated".into(),
    })
}
