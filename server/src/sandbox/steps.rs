//! The checkpoint before each step, what the step changed, and going back.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use sandbox_client::Error;
use sandbox_protocol::Changes;
use tokio_util::sync::CancellationToken;

use super::saved_files::may_touch_out;
use super::time_limits::{with_grace_after_stop, with_short_timeout};
use super::{Result, SandboxError, SandboxHandle, SandboxView};
use crate::event::Outcome;
use crate::id::CallId;
use crate::shell;
use crate::store::Step;

/// Words that suggest that a command destroys something.
const DESTRUCTIVE_WORDS: &str = "rm rmdir mv cp dd ln tee shred truncate unlink chmod chown rsync patch tar unzip install \
    uninstall remove purge reset checkout restore clean rebase -delete --delete -i --in-place";

/// Whether a call changes files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// Worth a checkpoint only where those are cheap.
    Possible,
    Likely,
}

impl Effect {
    /// A guess. A wrong one costs a slow checkpoint or an undo, never safety.
    pub fn of_command(command: &str) -> Self {
        let harmless = ["2>&1", ">&2", "> /dev/null", ">/dev/null"];
        let command =
            harmless.iter().fold(command.to_owned(), |command, redirection| command.replace(redirection, " "));
        let is_destructive =
            |word: &String| DESTRUCTIVE_WORDS.split(' ').any(|own| word.rsplit('/').next() == Some(own));
        if command.contains('>') || shell::commands(&command).iter().flatten().any(is_destructive) {
            Self::Likely
        } else {
            Self::Possible
        }
    }
}

pub enum StepCheckpoint<'c> {
    ReadOnly,
    Unprotected,
    Protected { call_id: &'c CallId, checkpoint: String },
}

impl SandboxHandle<'_> {
    /// A failed checkpoint does not stop the step; its result says that it cannot be undone.
    pub async fn begin_step<'c>(
        &self,
        call_id: &'c CallId,
        effect: Effect,
        stop: &CancellationToken,
    ) -> Result<StepCheckpoint<'c>> {
        match effect {
            Effect::None => Ok(StepCheckpoint::ReadOnly),
            _ if !self.pool.backend.capabilities().checkpoints => Ok(StepCheckpoint::Unprotected),
            Effect::Possible if !self.pool.backend.capabilities().step_checkpoints => Ok(StepCheckpoint::Unprotected),
            _ => match with_grace_after_stop(stop, self.checkpoint(call_id, None)).await {
                Ok(checkpoint) => Ok(StepCheckpoint::Protected { call_id, checkpoint }),
                Err(error) if error.is_sandbox_gone() || stop.is_cancelled() => Err(error),
                Err(error) => {
                    tracing::warn!(sandbox = %self.row.name, "a checkpoint failed: {error}");
                    self.pool.note_work(&self.row.name);
                    Ok(StepCheckpoint::Unprotected)
                }
            },
        }
    }

    pub async fn end_step(&self, before: StepCheckpoint<'_>, outcome: &mut Outcome, stop: &CancellationToken) {
        let may_have_written = !matches!(before, StepCheckpoint::ReadOnly);
        self.has_ended_step.store(may_have_written, Ordering::Relaxed);
        self.note_changes(before, outcome, stop).await;
        if may_have_written && may_touch_out(outcome.changes.as_ref()) {
            self.try_to_save_out(outcome.changes.as_ref(), stop).await;
        }
        if may_have_written && outcome.changes.as_ref().is_none_or(|changes| !changes.files.is_empty()) {
            self.keep_if_not_durable().await;
        }
    }

    async fn note_changes(&self, before: StepCheckpoint<'_>, outcome: &mut Outcome, stop: &CancellationToken) {
        let StepCheckpoint::Protected { call_id, checkpoint } = before else {
            outcome.undoable = matches!(before, StepCheckpoint::Unprotected).then_some(false);
            return;
        };
        let changes = with_grace_after_stop(stop, self.changes_since(&checkpoint)).await;
        outcome.undoable = Some(!changes.as_ref().is_err_and(SandboxError::is_sandbox_gone));
        outcome.changes = changes.ok();
        if outcome.changes.as_ref().is_none_or(|changes| !changes.files.is_empty())
            && let Err(error) = self.session.deps.store.mark_step_changed(&self.row.name, call_id).await
        {
            tracing::error!("{error}");
        }
    }

    /// With secrets masked.
    pub async fn changes_since(&self, checkpoint: &str) -> Result<Changes> {
        self.session.masked(self.sandbox()?.changes_since(checkpoint).await?).await
    }

    pub async fn checkpoint(&self, call_id: &CallId, label: Option<&str>) -> Result<String> {
        let SandboxView { deps, owner, .. } = &self.session.view;
        let to_mask = deps.credentials.secrets_to_mask(owner, &self.session.project()?.config.credentials).await?;
        let checkpoint = self.sandbox()?.checkpoint(&to_mask).await?;
        deps.store.add_step(&self.row.name, call_id, &checkpoint, label).await?;
        Ok(checkpoint)
    }

    /// Attachments that came after the step are put back before the next call.
    pub async fn restore(&self, step: &Step) -> Result<()> {
        let _lifecycle_lock = self.session.lifecycle_lock.lock().await;
        self.session.deps.store.set_attachments_version(&self.row.name, step.attachments_version).await?;
        Ok(self.sandbox()?.restore(&step.checkpoint).await?)
    }
}

impl SandboxView {
    async fn masked(&self, mut changes: Changes) -> Result<Changes> {
        if !changes.files.is_empty() {
            let redactor = self.redactor().await?;
            for change in &mut changes.files {
                change.path = redactor.text(&change.path);
                // A diff's line prefixes would hide a wrapped secret, so one that touches any is dropped.
                change.diff.take_if(|diff| {
                    let sides = ['+', '-'].map(|other| {
                        let lines = diff.lines().filter(|line| !line.starts_with(other));
                        Vec::from_iter(lines.filter_map(|line| line.get(1..))).join("\n")
                    });
                    sides.iter().any(|side| redactor.text(side) != *side)
                });
            }
        }
        Ok(changes)
    }

    /// What an undo to before that step would take back. `None` if the backend cannot tell.
    pub async fn changes_since(&self, step: &Step) -> Result<Option<Changes>> {
        let Some(row) = self.row().await? else { return Ok(None) };
        let sandbox = self.pool_of(&row)?.backend.open(&row.name);
        self.wake().await?;
        match with_short_timeout(sandbox.changes_since(&step.checkpoint)).await {
            Ok(changes) => self.masked(changes).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    /// Whether it is sure that no command has changed a file anywhere in the sandbox.
    pub async fn holds_no_work(&self) -> Result<bool> {
        let Some(row) = self.row().await? else { return Ok(false) };
        let Some(pool) = self.deps.pools.pool_of(&row) else { return Ok(false) };
        let steps = self.deps.store.steps(&row.name).await?;
        let holds_work = match steps.last() {
            _ if steps.iter().any(|step| step.changed) => true,
            // A job or a crash can leave changes that no step lists.
            Some(first) => {
                let sandbox = pool.backend.open(&row.name);
                sandbox.wake().await?;
                let changes = sandbox.changes_since(&first.checkpoint).await;
                if let Err(error @ (Error::Unreachable(_) | Error::Pod(_))) = changes {
                    return Err(error.into());
                }
                !changes.is_ok_and(|changes| changes.files.is_empty())
            }
            None => false,
        };
        if holds_work {
            pool.note_work(&row.name);
        }
        Ok(!holds_work)
    }

    /// For work that must not be left half done by a sandbox that cannot start.
    pub async fn wake(&self) -> Result<()> {
        let Some(row) = self.row().await? else { return Ok(()) };
        let Ok(pool) = self.pool_of(&row) else { return Ok(()) };
        match pool.backend.open(&row.name).wake().await {
            Err(Error::Gone) => Ok(()),
            other => Ok(other?),
        }
    }

    /// A sandbox that is gone has none.
    pub async fn undoable_steps(&self) -> Result<Vec<Step>> {
        self.steps().await.or_else(|error| if error.is_sandbox_gone() { Ok(Vec::new()) } else { Err(error) })
    }

    /// The steps that can still be undone, newest first.
    pub async fn steps(&self) -> Result<Vec<Step>> {
        let Some(row) = self.row().await? else { return Ok(Vec::new()) };
        let sandbox = match self.pool_of(&row) {
            Err(SandboxError::TaskLeftBehind(_)) => return Ok(Vec::new()),
            pool => pool?.backend.open(&row.name),
        };
        // Opening a page must not start a pod. If a step has expired after all, the undo itself says so.
        let kept = async { if sandbox.is_asleep().await? { Ok(None) } else { sandbox.checkpoints().await.map(Some) } };
        let (steps, kept) = tokio::join!(self.deps.store.steps(&row.name), with_short_timeout(kept));
        let mut steps = steps?;
        let kept = kept?.map(HashSet::<_>::from_iter);
        steps.retain(|step| kept.as_ref().is_none_or(|kept| kept.contains(&step.checkpoint)));
        Ok(steps)
    }
}
