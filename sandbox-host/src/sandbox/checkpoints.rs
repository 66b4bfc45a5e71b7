//! Taking, restoring and comparing checkpoints.

use std::sync::Arc;
use std::time::SystemTime;

use glovebox_redact::Redactor;
use sandbox_protocol::secrets::WireSecret;
use sandbox_protocol::{Changes, Notice};

use super::record::{Checkpoint, LayerId};
use super::{Sandbox, State};
use crate::error::{Context, Error, Result};
use crate::layers;

impl State {
    fn find(&self, id: &str) -> Result<Checkpoint> {
        let all = &self.storage.record.checkpoints;
        all.iter().find(|checkpoint| checkpoint.id() == id).cloned().ok_or(Error::NoSuchCheckpoint)
    }

    fn under_top(&self) -> Option<LayerId> {
        self.storage.record.parent(self.storage.record.top)
    }
}

impl Sandbox {
    pub async fn checkpoints(self: &Arc<Self>) -> Result<Vec<Checkpoint>> {
        self.with_state(|sandbox, state| {
            let all = &state.storage.record.checkpoints;
            Ok(all[all.len().saturating_sub(sandbox.machine.limits.checkpoints)..].to_vec())
        })
        .await
    }

    pub async fn checkpoint(self: &Arc<Self>, comment: Option<String>, to_mask: Vec<WireSecret>) -> Result<Checkpoint> {
        self.with_state(move |sandbox, state| {
            let needed = state.top_is_unmasked || !sandbox.leases.is_empty();
            let secrets = Redactor::for_files(to_mask.iter().filter(|_| needed).map(|secret| &secret.0));
            let secrets = secrets.map_err(|error| Error::Invalid(error.to_string()))?;
            if state.top_is_unmasked {
                layers::mask_files(&state.storage.top_path(), &secrets, SystemTime::UNIX_EPOCH)
                    .and_then(|search| search.check_whole())
                    .context("mask secrets")?;
                state.top_is_unmasked = false;
            }
            let layer = sandbox.save_top(state, &secrets)?;
            let checkpoint = state.storage.add_checkpoint(layer, comment).context("record the checkpoint")?;
            state.storage.expire_for_snapshot().context("expire checkpoints")?;
            Ok(checkpoint)
        })
        .await
    }

    /// Leaves what was deleted to the checkpoints alone, so that their expiry can free it. Nothing expires here.
    pub(super) fn merge_for_expiry(&self, state: &mut State) -> Result<()> {
        let storage = &mut state.storage;
        if self.leases.is_empty()
            && storage
                .top_is_empty()
                .and_then(|empty| Ok(empty && storage.has_hidden_data()?))
                .context("measure layers")?
        {
            self.unmount(state)?;
            state.storage.flatten().context("merge layers")?;
        }
        Ok(())
    }

    /// There must be no lease.
    pub(super) fn freeze_top(&self, state: &mut State) -> Result<()> {
        self.unmount(state)?;
        Ok(state.storage.freeze_top().context("freeze the top layer")?)
    }

    /// Returns the layer that holds the present state.
    fn save_top(&self, state: &mut State, secrets: &Redactor) -> Result<Option<LayerId>> {
        if state.storage.top_is_empty().context("read the top layer")? {
            return Ok(state.under_top());
        }
        if self.leases.is_empty() {
            self.freeze_top(state)?;
            return Ok(state.under_top());
        }
        // A live mount cannot be given new layers, so its commands pause while it is copied.
        let sessions = self.sessions();
        sessions.iter().for_each(|session| session.signaller.send(libc::SIGSTOP));
        let copy = state.storage.snapshot_top(secrets);
        sessions.iter().for_each(|session| session.signaller.send(libc::SIGCONT));
        Ok(Some(copy.context("copy the files of running commands")?))
    }

    pub async fn restore(self: &Arc<Self>, id: String) -> Result<()> {
        self.with_state(move |sandbox, state| {
            let target = state.find(&id)?;
            // It runs nothing, and the top that it keeps mounted is dropped. So only a failure need wait for its end.
            let leaving = sandbox.take_waiting_process().map(|process| tokio::spawn(process.end()));
            let restored = sandbox.go_back(state, &target);
            sandbox.activity().leaving = leaving;
            restored.or_else(|error| sandbox.end_waiting_process().and(Err(error)))
        })
        .await
    }

    fn go_back(&self, state: &mut State, target: &Checkpoint) -> Result<()> {
        self.evict(state, Some(Notice::SandboxRestored))?;
        self.unmount(state)?;
        self.activity().expects_a_step = true;
        Ok(state.storage.reset_to(target).context("restore the checkpoint")?)
    }

    pub async fn changes_since(self: &Arc<Self>, id: String) -> Result<Changes> {
        self.with_state(move |_, state| {
            let layer = state.find(&id)?.layer;
            let storage = &state.storage;
            if layer == state.under_top() && storage.top_is_empty().context("read the top layer")? {
                return Ok(Changes::default());
            }
            Ok(layers::changes(&storage.stack(layer), &storage.stack(Some(storage.record.top)))
                .context("compare layers")?)
        })
        .await
    }
}
