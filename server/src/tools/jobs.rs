//! Background jobs: commands that outlive their call and their turn.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::bash::{Seconds, outcome_of};
use super::capture::{Capture, for_model};
use super::{ToolCall, ToolContext, ToolSpec};
use crate::agent::{AgentLog, CallKind, LONGEST_RESULT};
use crate::event::{Channel, EventKind, Outcome, StoredEvent};
use crate::gate::CallContext;
use crate::id::{Id, JobId};
use crate::sandbox::{CommandResult, Result, Script};

const MOST_RUNNING: usize = 8;
const MOST_REMEMBERED: usize = 32;
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const SHOW_EVERY: Duration = Duration::from_millis(250);
const DEFAULT_WAIT: Seconds = Seconds(60);

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

#[derive(Default)]
struct Job {
    id: JobId,
    stop: CancellationToken,
    /// Cancelled once its end is in the log.
    ended: CancellationToken,
    printed: Mutex<Capture>,
    unread: Mutex<Capture>,
    ending: Mutex<Option<Outcome>>,
}

impl Jobs {
    fn find(&self, id: &str) -> Option<Arc<Job>> {
        self.0.lock().iter().find(|job| *job.id == *id).cloned()
    }

    fn find_running(&self, id: &str) -> Option<Arc<Job>> {
        self.find(id).filter(|job| job.is_running())
    }

    pub fn is_running(&self, id: &JobId) -> bool {
        self.find_running(id).is_some()
    }

    /// What a running job has printed so far. It must pass a fresh redactor.
    pub(super) fn printed(&self, id: &str) -> Option<String> {
        self.find_running(id).map(|job| job.printed.lock().raw())
    }

    pub fn any_is_running(&self) -> bool {
        self.0.lock().iter().any(|job| job.is_running())
    }

    /// Returns whether it was running.
    pub async fn stop(&self, id: &JobId) -> bool {
        let Some(job) = self.find_running(id) else { return false };
        job.stop.cancel();
        timeout(STOP_TIMEOUT, job.ended.cancelled()).await.ok();
        true
    }

    pub async fn stop_all(&self) {
        let ids: Vec<_> = self.0.lock().iter().map(|job| job.id.clone()).collect();
        futures_util::future::join_all(ids.iter().map(|id| self.stop(id))).await;
    }

    pub(super) async fn start(
        &self,
        call: &ToolCall<'_>,
        command: &str,
        timeout: u64,
        credentials: bool,
    ) -> Result<Outcome> {
        let job =
            Arc::new(Job { id: JobId::random(), stop: call.context.access_ended.child_token(), ..Job::default() });
        {
            let mut jobs = self.0.lock();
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
        let log = call.turn.log.clone();
        let call_id = call.id.to_owned();
        let command = command.to_owned();
        let job_id = job.id.clone();
        let begun = EventKind::JobStarted { job_id, call_id: call_id.clone(), command: command.clone(), credentials };
        log.record(StoredEvent::new(begun)).await?;
        let started = Outcome::success(format!("Started {}, for at most {timeout} s. Follow it with `job`.", job.id));
        let context = call.context.clone();
        let timeout = Duration::from_secs(timeout);
        tokio::spawn(async move {
            let _ended = ended;
            let call = CallContext { turn_id: None, call_id: &call_id, command: &command };
            let script = Script { call, with_credentials: credentials, timeout, stop: &job.stop };
            let outcome = job.run(&context, &*log, script).await.unwrap_or_else(Outcome::failure);
            *job.ending.lock() = Some(outcome.clone());
            log.record(StoredEvent::new(EventKind::JobFinished { job_id: job.id.clone(), outcome })).await.ok();
        });
        Ok(started)
    }
}

impl Job {
    fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    async fn run(&self, context: &ToolContext, log: &dyn AgentLog, script: Script<'_>) -> Result<Outcome> {
        let sandbox = context.sandbox.open(&self.stop).await?;
        let unshown = Mutex::<Capture>::default();
        let timeout = script.timeout.as_secs();
        let mut on_text = |text: &str| {
            for capture in [&self.printed, &self.unread, &unshown] {
                capture.lock().push(text);
            }
        };
        let exited = CancellationToken::new();
        let running = async {
            let _exited = exited.drop_guard_ref();
            sandbox.run(script, &mut on_text).await
        };
        let (result, ()) = tokio::join!(running, self.show(context, log, &unshown, &exited));
        sandbox.try_to_save_out(None, &self.stop).await;
        sandbox.keep_if_not_durable().await;
        sandbox.close().await;
        let killed = match self.stop.is_cancelled() {
            true => "The job was stopped.".into(),
            false => format!("The job was killed after {timeout} s."),
        };
        let result = CommandResult { redactor: context.sandbox.redactor().await?, ..result? };
        let capture = std::mem::take(&mut *self.printed.lock());
        Ok(outcome_of(context, &(&self.id).into(), &capture, result, killed).await)
    }

    /// A job can come upon a token that is newer than itself, so its output is masked afresh.
    async fn show(
        &self,
        context: &ToolContext,
        log: &dyn AgentLog,
        unshown: &Mutex<Capture>,
        exited: &CancellationToken,
    ) {
        while exited.run_until_cancelled(tokio::time::sleep(SHOW_EVERY)).await.is_some() {
            let text = std::mem::take(&mut *unshown.lock()).raw();
            if !text.is_empty()
                && let Ok(redactor) = context.sandbox.redactor().await
            {
                log.stream(Channel::Job, &(&self.id).into(), &redactor.text(&text));
            }
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    id: String,
    action: JobAction,
    timeout: Option<Seconds>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum JobAction {
    Read,
    Wait,
    Stop,
}

pub fn spec() -> ToolSpec {
    let description = "Get a background job's new output: now, after waiting for its end, or after stopping it.";
    let spec = ToolSpec::new("job", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { kind: |_| CallKind::Polls, is_evidence: true, subject_arguments: vec!["action".into()], ..spec }
}

async fn run(input: Input, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let Some(job) = call.context.jobs.find(&input.id) else {
        // A session that falls idle forgets its jobs, but the log does not.
        let ended = call.context.outputs.find(&input.id, false).await?;
        let Outcome { output, exit_code, .. } = ended.context("There is no such job.")?.1;
        return Ok(Outcome { exit_code, ..Outcome::success(format!("{}\n[Ended.]", output.trim_end())) });
    };
    let patience = Duration::from_secs(input.timeout.unwrap_or(DEFAULT_WAIT).0);
    match input.action {
        JobAction::Read => {}
        JobAction::Wait => _ = call.turn.stop.run_until_cancelled(timeout(patience, job.ended.cancelled())).await,
        JobAction::Stop => _ = call.context.jobs.stop(&job.id).await,
    }
    let ending = job.ending.lock().clone();
    let unread = std::mem::take(&mut *job.unread.lock());
    let text = for_model(&unread.raw(), &call.context.sandbox.redactor().await?);
    let text = unread.excerpt(&text, LONGEST_RESULT, Some(&job.id)).unwrap_or(text);
    let state = match &ending {
        None => "[Still running.]".to_owned(),
        Some(outcome) if !outcome.is_error => "[Ended with exit code 0.]".to_owned(),
        Some(outcome) => format!("[Ended.] {}", outcome.output.lines().last().unwrap_or_default()),
    };
    let output = format!("{}\n{state}", text.trim_end()).trim_start_matches('\n').to_owned();
    Ok(Outcome { exit_code: ending.and_then(|outcome| outcome.exit_code), ..Outcome::success(output) })
}
