//! Background jobs: commands that outlive their call and their turn.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::bash::{conclude, timeout_schema};
use super::capture::{Capture, for_model};
use super::{Kit, TypedTool, object};
use crate::agent::{CallContext, Journal, Manner};
use crate::event::{Body, Channel, Entry, Outcome};
use crate::id;
use crate::model::ToolSpec;
use crate::sync::lock;
use crate::workspace::{Origin, Ran, WorkspaceError};

const MOST_RUNNING: usize = 8;
const MOST_REMEMBERED: usize = 32;
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const SHOW_EVERY: Duration = Duration::from_millis(250);
const DEFAULT_WAIT_SECONDS: u64 = 60;

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

struct Job {
    id: String,
    stop: CancellationToken,
    /// Cancelled once its end is in the log.
    ended: CancellationToken,
    printed: Mutex<Capture>,
    unread: Mutex<Capture>,
    ending: Mutex<Option<Outcome>>,
}

impl Jobs {
    fn find(&self, id: &str) -> Option<Arc<Job>> {
        lock(&self.0).iter().find(|job| job.id == id).cloned()
    }

    fn find_running(&self, id: &str) -> Option<Arc<Job>> {
        self.find(id).filter(|job| job.is_running())
    }

    pub fn is_running(&self, id: &str) -> bool {
        self.find_running(id).is_some()
    }

    /// What a running job has printed so far. It must pass a fresh redactor.
    pub(super) fn printed(&self, id: &str) -> Option<String> {
        self.find_running(id).map(|job| lock(&job.printed).raw())
    }

    pub(super) fn any_is_running(&self) -> bool {
        lock(&self.0).iter().any(|job| job.is_running())
    }

    /// Returns whether it was running.
    pub async fn stop(&self, id: &str) -> bool {
        let Some(job) = self.find_running(id) else { return false };
        job.stop.cancel();
        tokio::time::timeout(STOP_TIMEOUT, job.ended.cancelled()).await.ok();
        true
    }

    pub async fn stop_all(&self) {
        let ids: Vec<_> = lock(&self.0).iter().map(|job| job.id.clone()).collect();
        futures_util::future::join_all(ids.iter().map(|id| self.stop(id))).await;
    }

    pub(super) async fn start(
        &self,
        kit: &Arc<Kit>,
        call: &CallContext<'_>,
        command: &str,
        timeout: u64,
        credentials: bool,
    ) -> Result<Outcome, WorkspaceError> {
        let job = Arc::new(Job {
            id: id::prefixed("job"),
            stop: kit.signed_in.child_token(),
            ended: CancellationToken::new(),
            printed: Mutex::default(),
            unread: Mutex::default(),
            ending: Mutex::default(),
        });
        {
            let mut jobs = lock(&self.0);
            if jobs.iter().filter(|job| job.is_running()).count() >= MOST_RUNNING {
                return Ok(Outcome::failure(format!("Not started: {MOST_RUNNING} jobs are running. Stop one first.")));
            }
            if let Some(oldest) =
                jobs.iter().position(|job| !job.is_running()).filter(|_| jobs.len() >= MOST_REMEMBERED)
            {
                jobs.remove(oldest);
            }
            jobs.push(job.clone());
        }
        let ended = job.ended.clone().drop_guard();
        let (journal, call_id, command) = (call.turn.journal.clone(), call.id.to_owned(), command.to_owned());
        journal
            .record(Entry::new(Body::JobStarted {
                job_id: job.id.clone(),
                call_id: call_id.clone(),
                command: command.clone(),
                credentials,
            }))
            .await?;
        let started = Outcome::success(format!("Started {}, for at most {timeout} s. Follow it with `job`.", job.id));
        let kit = kit.clone();
        tokio::spawn(async move {
            let _ended = ended;
            let origin = Origin { turn_id: None, call_id: &call_id, command: &command, with_credentials: credentials };
            let outcome = job.run(&kit, &*journal, origin, timeout).await.unwrap_or_else(Outcome::failure);
            *lock(&job.ending) = Some(outcome.clone());
            journal.record(Entry::new(Body::JobFinished { job_id: job.id.clone(), outcome })).await.ok();
        });
        Ok(started)
    }
}

impl Job {
    fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    async fn run(
        &self,
        kit: &Kit,
        journal: &dyn Journal,
        origin: Origin<'_>,
        timeout: u64,
    ) -> Result<Outcome, WorkspaceError> {
        let sandbox = kit.workspace.open(&self.stop).await?;
        let unshown = Mutex::<Capture>::default();
        let mut on_text = |text: &str| {
            for capture in [&self.printed, &self.unread, &unshown] {
                lock(capture).push(text);
            }
        };
        let ran = CancellationToken::new();
        let running = async {
            let _ran = ran.drop_guard_ref();
            sandbox.run(origin, Duration::from_secs(timeout), &mut on_text, &self.stop).await
        };
        let (ran, ()) = tokio::join!(running, self.show(kit, journal, &unshown, &ran));
        sandbox.try_to_save_out(None, &self.stop).await;
        sandbox.keep_if_not_durable().await;
        sandbox.close().await;
        let killed = if self.stop.is_cancelled() {
            "The job was stopped.".into()
        } else {
            format!("The job was killed after {timeout} s.")
        };
        let ran = Ran { redactor: kit.workspace.redactor().await?, ..ran? };
        let capture = std::mem::take(&mut *lock(&self.printed));
        Ok(conclude(kit, &self.id, &capture, ran, killed).await)
    }

    /// A job can come upon a token that is newer than itself, so its output is masked afresh.
    async fn show(&self, kit: &Kit, journal: &dyn Journal, unshown: &Mutex<Capture>, ran: &CancellationToken) {
        while ran.run_until_cancelled(tokio::time::sleep(SHOW_EVERY)).await.is_some() {
            let text = std::mem::take(&mut *lock(unshown)).raw();
            if !text.is_empty()
                && let Ok(redactor) = kit.workspace.redactor().await
            {
                journal.stream(Channel::Job, &self.id, &redactor.text(&text));
            }
        }
    }
}

pub struct JobTool(pub Arc<Kit>);

#[derive(Deserialize)]
pub struct Input {
    id: String,
    action: String,
    timeout: Option<u64>,
}

#[async_trait]
impl TypedTool for JobTool {
    type Input = Input;

    fn spec() -> ToolSpec {
        let action = json!({ "type": "string", "enum": ["read", "wait", "stop"] });
        ToolSpec::new(
            "job",
            "Get a background job's new output: now, after waiting for its end, or after stopping it.",
            object(
                json!({ "id": { "type": "string" }, "action": action, "timeout": timeout_schema() }),
                &["id", "action"],
            ),
        )
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Polls
    }

    async fn run(&self, input: Input, call: &CallContext<'_>) -> anyhow::Result<Outcome> {
        let Some(job) = self.0.jobs.find(&input.id) else {
            // A session that falls idle forgets its jobs, but the log does not.
            let ended = self.0.outputs.find(&input.id, false).await?;
            let Outcome { output, exit_code, .. } = ended.context("There is no such job.")?.1;
            return Ok(Outcome { exit_code, ..Outcome::success(format!("{}\n[Ended.]", output.trim_end())) });
        };
        let patience = Duration::from_secs(input.timeout.unwrap_or(DEFAULT_WAIT_SECONDS));
        match input.action.as_str() {
            "stop" => {
                self.0.jobs.stop(&job.id).await;
            }
            "wait" => {
                call.turn.stop.run_until_cancelled(tokio::time::timeout(patience, job.ended.cancelled())).await;
            }
            _ => {}
        }
        let ending = lock(&job.ending).clone();
        let unread = std::mem::take(&mut *lock(&job.unread));
        let text = for_model(&unread.raw(), &self.0.workspace.redactor().await?);
        let text = unread.excerpt(&text, &job.id).unwrap_or(text);
        let state = match &ending {
            None => "[Still running.]".to_owned(),
            Some(outcome) if !outcome.is_error => "[Ended with exit code 0.]".to_owned(),
            Some(outcome) => format!("[Ended.] {}", outcome.output.lines().last().unwrap_or_default()),
        };
        let output = format!("{}\n{state}", text.trim_end()).trim_start_matches('\n').to_owned();
        Ok(Outcome { exit_code: ending.and_then(|outcome| outcome.exit_code), ..Outcome::success(output) })
    }
}
