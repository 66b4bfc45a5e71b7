//! One attempt: a new session, the case's instruction, and then its verifier in the same sandbox.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, stream};
use regex::Regex;
use sandbox_client::{Sandbox, quoted};
use serde_json::Value;

use super::case::{Case, read_text};
use super::results::Attempt;
use crate::auth::{Auth, User, WritableSession};
use crate::event::{Event, EventKind, Reason, StoredEvent};
use crate::projects::Project;
use crate::sessions::{NewMessage, NewSession, Sessions, Task};
use crate::store::Store;

const POLL_EVERY: Duration = Duration::from_millis(50);
const LARGEST_TESTS: usize = 256 << 20;
const REWARD_FOLDER: &str = "/logs/verifier";

static INSTALLS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[^#]*\b(apt-get|apt|pip3?|uvx?|curl|wget) ").expect("it is valid"));

/// The parts of a server that has only the cases.
pub struct Runner {
    pub sessions: Arc<Sessions>,
    pub auth: Arc<Auth>,
    pub store: Store,
    pub user: User,
}

/// A session whose sandbox has been built.
struct Started<'a> {
    runner: &'a Runner,
    case: &'a Case,
    session: WritableSession,
}

impl Runner {
    async fn in_session<T>(
        &self,
        case: &Case,
        work: impl AsyncFnOnce(&Started<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let new =
            NewSession { project: Some(&case.project_name()), title: "", model: "", task: Task::None, thread: None };
        let id = self.sessions.create(&self.user, new).await?.id;
        let readable = self.auth.readable_session(self.user.clone(), &id).await?;
        let session =
            readable.and_then(|readable| readable.into_own()?.into_writable()).context("the new session is gone")?;
        let started = Started { runner: self, case, session };
        let outcome = async {
            self.sessions
                .open_sandbox(&started.session)
                .await
                .context("its environment was not built. If that needs a host, give --allow")?;
            work(&started).await
        };
        let outcome = outcome.await;
        self.sessions.delete(&started.session).await?;
        outcome
    }

    /// A case whose own solution fails here would count against the model, and cost tokens for nothing.
    pub async fn check(&self, case: &Case) -> anyhow::Result<()> {
        let check = async |started: &Started<'_>| {
            if !case.has_solution() {
                return Ok(());
            }
            let (project, sandbox) = started.sandbox().await?;
            upload(&*sandbox, &case.folder, "solution").await?;
            let solve = project.command(&format!("{}bash /solution/solve.sh", case.solution_exports));
            tokio::time::timeout(case.agent_timeout, project.run(&*sandbox, solve, "Its solution", &|_| {}))
                .await
                .context("its solution took too long")??;
            let (reward, output) = started.verify().await?;
            ensure!(reward > Some(0.0), "its own solution gets no reward. The verifier printed:\n{output}");
            Ok(())
        };
        self.in_session(case, check).await
    }

    /// An error means that the attempt says nothing about the model.
    pub async fn attempt(&self, case: &Case, number: u16) -> anyhow::Result<(Attempt, Vec<Event>)> {
        let attempt = async |started: &Started<'_>| {
            let began = Instant::now();
            let (events, timed_out) = started.ask().await?;
            let seconds = began.elapsed().as_secs_f64();
            let ended = events.iter().rev().find_map(|stored| match &stored.event.kind {
                EventKind::TurnFinished { reason, detail, usage } => {
                    Some((*reason, detail.clone(), *usage, stored.model_state.provider_failed))
                }
                _ => None,
            });
            let (ending, detail, usage, provider_failed) = ended.context("the turn has no end")?;
            if provider_failed || ending == Reason::Interrupted {
                bail!("{}", detail.unwrap_or("the turn was cut short".to_owned()));
            }
            let mut from_provider = events.iter().map(|stored| &stored.event.kind).filter(|kind| {
                matches!(
                    kind,
                    EventKind::ModelRetry { .. } | EventKind::AssistantMessage { .. } | EventKind::ToolStarted { .. }
                )
            });
            ensure!(
                !timed_out || !matches!(from_provider.next_back(), Some(EventKind::ModelRetry { .. })),
                "the time ran out while the provider was failing"
            );
            let calls =
                events.iter().filter(|stored| matches!(stored.event.kind, EventKind::ToolStarted { .. })).count();
            let (reward, verifier_output) = match started.verify().await? {
                (Some(reward), output) => (reward, output),
                // It has given one for the case's own solution, so the agent's work is why it gives none.
                (None, output) if case.has_solution() => (0.0, output),
                (None, output) => bail!("the verifier gave no reward from 0 to 1. It printed:\n{output}"),
            };
            let digest = case.digest.clone();
            let case = case.name.clone();
            let usage = usage.unwrap_or_default();
            let attempt =
                Attempt { case, digest, number, reward, ending, timed_out, calls, usage, seconds, verifier_output };
            Ok((attempt, events.into_iter().map(|stored| stored.event).collect()))
        };
        self.in_session(case, attempt).await
    }
}

impl Started<'_> {
    /// Returns the session's events, and whether the time ran out.
    async fn ask(&self) -> anyhow::Result<(Vec<StoredEvent>, bool)> {
        let Runner { sessions, store, .. } = self.runner;
        let id = &self.session.session().id;
        sessions
            .send(&self.session, NewMessage { text: self.case.instruction.clone(), ..NewMessage::default() })
            .await?;
        let ended = async {
            while !store.open_turns(id).await?.is_empty() {
                tokio::time::sleep(POLL_EVERY).await;
            }
            anyhow::Ok(())
        };
        let timed_out = tokio::time::timeout(self.case.agent_timeout, ended).await.ok().transpose()?.is_none();
        sessions.stop(&self.session, None).await?;
        // A job that went on could read the tests.
        for (job_id, _) in store.open_jobs(id).await? {
            sessions.stop_job(&self.session, &job_id).await.ok();
        }
        Ok((store.stored_events(id, 0).await?, timed_out))
    }

    async fn sandbox(&self) -> anyhow::Result<(Arc<Project>, Arc<dyn Sandbox>)> {
        let Runner { sessions, store, .. } = self.runner;
        let project = sessions.project(&self.case.project_name()).context("the case has no project")?;
        let row = store.sandbox_of(&self.session.session().id).await?.context("the sandbox was lost")?;
        Ok((project.clone(), project.pool.backend.open(&row.name)))
    }

    /// Returns the reward, if there is one, and the end of what the verifier printed.
    async fn verify(&self) -> anyhow::Result<(Option<f64>, String)> {
        let (project, sandbox) = self.sandbox().await?;
        let run =
            async |script: &str| project.output_of(&*sandbox, project.command(script), "The verifier", &|_| {}).await;
        // Nothing that the agent has put there may count.
        run(&format!("rm -rf /tests {REWARD_FOLDER} && mkdir -p {REWARD_FOLDER}")).await?;
        upload(&*sandbox, &self.case.folder, "tests").await?;
        let tests = self.case.folder.join("tests");
        let script = read_text(&tests.join("test.sh"))?;
        let cannot_install =
            project.config.network.is_empty() && INSTALLS.is_match(&script) && tests.join("test_outputs.py").exists();
        let command = match cannot_install {
            true => format!("python3 -I -c {}", quoted(include_str!("run-tests.py"))),
            // As it was read, so that its line ends do not matter.
            false => format!("printf %s {} >/tests/test.sh; bash /tests/test.sh", quoted(&script)),
        };
        let verify = format!("{}{command}\ntrue", self.case.verifier_exports);
        let Ok(output) = tokio::time::timeout(self.case.verifier_timeout, run(&verify)).await else {
            return Ok((None, "[The time ran out.]".to_owned()));
        };
        let written = run(&format!(
            "cat {REWARD_FOLDER}/reward.json 2>/dev/null || cat {REWARD_FOLDER}/reward.txt 2>/dev/null; true"
        ))
        .await?;
        Ok((reward_in(&written), output?))
    }
}

/// A number, or an object with one: under `reward`, or alone.
fn reward_in(text: &str) -> Option<f64> {
    let reward = match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(Value::Object(rewards)) => {
            rewards.get("reward").or(rewards.values().next().filter(|_| rewards.len() == 1))?.as_f64()
        }
        _ => text.trim().parse().ok(),
    };
    reward.filter(|reward| (0.0..=1.0).contains(reward))
}

/// To a folder of the same name at the sandbox's root.
async fn upload(sandbox: &dyn Sandbox, case: &Path, name: &str) -> anyhow::Result<()> {
    let size: u64 = ignore::WalkBuilder::new(case.join(name))
        .standard_filters(false)
        .build()
        .flatten()
        .flat_map(|entry| entry.metadata())
        .map(|file| file.len())
        .sum();
    ensure!(size <= LARGEST_TESTS as u64, "its {name} take more than {}", bytesize::ByteSize(LARGEST_TESTS as u64));
    let mut tar = tar::Builder::new(Vec::new());
    tar.mode(tar::HeaderMode::Deterministic);
    tar.append_dir_all(name, case.join(name))?;
    Ok(sandbox.unpack(stream::iter([Ok(tar.into_inner()?.into())]).boxed()).await?)
}
