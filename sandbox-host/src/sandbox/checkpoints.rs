//! Taking, restoring and comparing checkpoints.

use std::sync::Arc;

use sandbox_client::{Changes, Notice};

use super::record::{Checkpoint, LayerId};
use super::{Sandbox, State};
use crate::error::{Context, Error};
use crate::layers;

impl State {
    fn layer_of(&self, id: &str) -> Result<Option<LayerId>, Error> {
        let found = self.storage.record.checkpoints.iter().find(|checkpoint| checkpoint.id() == id);
        found.map(|checkpoint| checkpoint.layer).ok_or(Error::NoSuchCheckpoint)
    }

    fn under_top(&self) -> Option<LayerId> {
        self.storage.record.parent(self.storage.record.top)
    }
}

impl Sandbox {
    pub async fn checkpoints(self: &Arc<Self>) -> Result<Vec<Checkpoint>, Error> {
        self.with_state(|sandbox, state| {
            let all = &state.storage.record.checkpoints;
            Ok(all[all.len().saturating_sub(sandbox.machine.limits.checkpoints)..].to_vec())
        })
        .await
    }

    pub async fn checkpoint(self: &Arc<Self>, comment: Option<String>) -> Result<Checkpoint, Error> {
        self.with_state(|sandbox, state| {
            let layer = sandbox.save_top(state)?;
            Ok(state.storage.add_checkpoint(layer, comment).context("record the checkpoint")?)
        })
        .await
    }

    /// Runs before a use of the sandbox, not with a checkpoint, so an undo never expires its own target.
    pub(super) fn make_room(&self, state: &mut State) -> Result<(), Error> {
        if state.storage.wants_room() && self.leases.is_empty() {
            self.save_top(state)?;
            state.unmount()?;
            state.storage.make_room().context("expire checkpoints")?;
        }
        Ok(())
    }

    /// Returns the layer that holds the present state.
    fn save_top(&self, state: &mut State) -> Result<Option<LayerId>, Error> {
        if state.storage.top_is_empty().context("read the top layer")? {
            return Ok(state.under_top());
        }
        if self.leases.is_empty() {
            state.unmount()?;
            state.storage.freeze_top().context("freeze the top layer")?;
            return Ok(state.under_top());
        }
        // A live mount cannot be given new layers, so its commands pause while it is copied.
        let sessions = self.sessions();
        sessions.iter().for_each(|session| session.signaller.send(libc::SIGSTOP));
        let copy = state.storage.snapshot_top();
        sessions.iter().for_each(|session| session.signaller.send(libc::SIGCONT));
        Ok(Some(copy.context("copy the files of running commands")?))
    }

    pub async fn restore(self: &Arc<Self>, id: String) -> Result<(), Error> {
        self.with_state(move |sandbox, state| {
            let layer = state.layer_of(&id)?;
            sandbox.evict(state, Some(Notice::SandboxRestored))?;
            Ok(state.storage.reset_to(layer).context("restore the checkpoint")?)
        })
        .await
    }

    pub async fn changes_since(self: &Arc<Self>, id: String) -> Result<Changes, Error> {
        self.with_state(move |_, state| {
            let (layer, storage) = (state.layer_of(&id)?, &state.storage);
            if layer == state.under_top() && storage.top_is_empty().context("read the top layer")? {
                return Ok(Changes::default());
            }
            Ok(layers::changes(&storage.stack(layer), &storage.stack(Some(storage.record.top)))
                .context("compare layers")?)
        })
        .await
    }
}
