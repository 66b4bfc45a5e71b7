//! The checkpoint before each step, what the step changed, and going back.

use std::collections::HashSet;

use sandbox_client::Changes;
use tokio_util::sync::CancellationToken;

use super::files::LONGEST_LOOK;
use super::saved::may_touch_out;
use super::{Open, Workspace, WorkspaceError, despite_a_stop, within};
use crate::event::Outcome;
use crate::store::Step;

/// Words that suggest that a command destroys something.
const DESTRUCTIVE_WORDS: [&str; 29] = [
    "rm",
    "rmdir",
    "mv",
    "cp",
    "dd",
    "ln",
    "tee",
    "shred",
    "truncate",
    "unlink",
    "chmod",
    "chown",
    "rsync",
    "patch",
    "tar",
    "unzip",
    "install",
    "uninstall",
    "remove",
    "purge",
    "reset",
    "checkout",
    "restore",
    "clean",
    "rebase",
    "-delete",
    "--delete",
    "-i",
    "--in-place",
];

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
        let mut words = command.split(|c: char| c.is_whitespace() || ";|&()`'\"".contains(c));
        let destructive = |word: &str| DESTRUCTIVE_WORDS.contains(&word.rsplit('/').next().unwrap_or(word));
        if command.contains('>') || words.any(destructive) { Self::Likely } else { Self::Possible }
    }
}

pub enum Begun<'c> {
    ReadOnly,
    Unprotected,
    Protected { call_id: &'c str, checkpoint: String },
}

impl Open<'_> {
    /// A failed checkpoint does not stop the step; its result says that it cannot be undone.
    pub async fn begin_step<'c>(
        &self,
        call_id: &'c str,
        effect: Effect,
        stop: &CancellationToken,
    ) -> Result<Begun<'c>, WorkspaceError> {
        match effect {
            Effect::None => Ok(Begun::ReadOnly),
            _ if !self.pool.backend.capabilities().checkpoints => Ok(Begun::Unprotected),
            Effect::Possible if !self.pool.backend.capabilities().step_checkpoints => Ok(Begun::Unprotected),
            _ => match despite_a_stop(stop, self.checkpoint(call_id, None)).await {
                Ok(checkpoint) => Ok(Begun::Protected { call_id, checkpoint }),
                Err(error) if error.is_sandbox_gone() || stop.is_cancelled() => Err(error),
                Err(error) => {
                    tracing::warn!(sandbox = self.row.name, "a checkpoint failed: {error}");
                    self.pool.note_work(&self.row.name);
                    Ok(Begun::Unprotected)
                }
            },
        }
    }

    pub async fn end_step(&self, begun: Begun<'_>, outcome: &mut Outcome, stop: &CancellationToken) {
        let may_have_written = !matches!(begun, Begun::ReadOnly);
        // One waits for the sandbox, and the other for the disk.
        tokio::join!(self.note_changes(begun, outcome, stop), self.touch());
        if may_have_written && may_touch_out(outcome.changes.as_ref()) {
            self.try_to_save_out(outcome.changes.as_ref(), stop).await;
        }
        if may_have_written && outcome.changes.as_ref().is_none_or(|changes| !changes.files.is_empty()) {
            self.keep_if_not_durable().await;
        }
    }

    async fn note_changes(&self, begun: Begun<'_>, outcome: &mut Outcome, stop: &CancellationToken) {
        let Begun::Protected { call_id, checkpoint } = begun else {
            outcome.undoable = matches!(begun, Begun::Unprotected).then_some(false);
            return;
        };
        let changes = despite_a_stop(stop, self.changes_since(&checkpoint)).await;
        outcome.undoable = Some(!changes.as_ref().is_err_and(WorkspaceError::is_sandbox_gone));
        outcome.changes = changes.ok();
        if outcome.changes.as_ref().is_none_or(|changes| !changes.files.is_empty())
            && let Err(error) = self.workspace.fleet.store.mark_step_changed(&self.row.name, call_id).await
        {
            tracing::error!("{error}");
        }
    }

    async fn changes_since(&self, checkpoint: &str) -> Result<Changes, WorkspaceError> {
        let mut changes = self.sandbox.changes_since(checkpoint).await?;
        if !changes.files.is_empty() {
            let redactor = self.redactor().await?;
            for change in &mut changes.files {
                change.path = redactor.text(&change.path);
                // A diff's line prefixes would hide a wrapped secret, so one that touches any is dropped.
                change.diff.take_if(|diff| {
                    let sides = ['+', '-'].map(|other| {
                        diff.lines()
                            .filter(|line| !line.starts_with(other))
                            .filter_map(|line| line.get(1..))
                            .collect::<Vec<_>>()
                            .join("\n")
                    });
                    sides.iter().any(|side| redactor.text(side) != *side)
                });
            }
        }
        Ok(changes)
    }

    pub async fn checkpoint(&self, call_id: &str, label: Option<&str>) -> Result<String, WorkspaceError> {
        let Workspace { fleet, owner_id, .. } = self.workspace;
        let wipe = fleet.credentials.to_wipe(owner_id, &self.workspace.project()?.config.credentials).await?;
        let checkpoint = self.sandbox.checkpoint(&wipe).await?;
        fleet.store.add_step(&self.row.name, call_id, &checkpoint, label).await?;
        Ok(checkpoint)
    }

    pub async fn steps(&self) -> Result<Vec<Step>, WorkspaceError> {
        self.workspace.steps().await
    }

    /// Attachments that came after the step are put back before the next call.
    pub async fn restore(&self, step: &Step) -> Result<(), WorkspaceError> {
        let _changing = self.workspace.changing.lock().await;
        self.workspace.fleet.store.set_attachments_version(&self.row.name, step.attachments_version).await?;
        self.workspace.sink.check_hold()?;
        Ok(self.sandbox.restore(&step.checkpoint).await?)
    }
}

impl Workspace {
    /// Whether it is sure that no command has changed a file anywhere in the sandbox.
    pub async fn holds_no_work(&self) -> Result<bool, WorkspaceError> {
        let Some(open) = self.open_for_keeping().await? else { return Ok(false) };
        let steps = self.fleet.store.steps(&open.row.name).await?;
        let holds_work = match steps.last() {
            _ if steps.iter().any(Step::changed_files) => true,
            // A job or a crash can leave changes that no step lists.
            Some(first) => {
                !open.sandbox.changes_since(&first.checkpoint).await.is_ok_and(|changes| changes.files.is_empty())
            }
            None => false,
        };
        if holds_work {
            open.pool.note_work(&open.row.name);
        }
        Ok(!holds_work)
    }

    /// The steps that can still be undone, newest first.
    pub async fn steps(&self) -> Result<Vec<Step>, WorkspaceError> {
        let Some(row) = self.row().await? else { return Ok(Vec::new()) };
        let sandbox = match self.pool_of(&row) {
            Err(WorkspaceError::TaskLeftBehind(_)) => return Ok(Vec::new()),
            pool => pool?.backend.open(&row.name),
        };
        let never = CancellationToken::new();
        let kept = within(LONGEST_LOOK, &never, async { Ok(sandbox.checkpoints().await?) });
        let (steps, kept) = tokio::join!(self.fleet.store.steps(&row.name), kept);
        let (mut steps, kept): (_, HashSet<_>) = (steps?, kept?.into_iter().collect());
        steps.retain(|step| kept.contains(&step.checkpoint));
        Ok(steps)
    }
}
