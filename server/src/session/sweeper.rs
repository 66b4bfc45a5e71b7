//! Housekeeping: after a crash, on timers, and wherever the database and a backend disagree.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use sandbox_client::{Listed, Status};

use super::holding::Held;
use super::{Result, SessionError, Sessions};
use crate::clock;
use crate::config::Retention;
use crate::event::{Body, Entry, Removal, SandboxState, Sink};
use crate::store::SandboxRow;
use crate::workspace::{Choice, Pool, WorkspaceError};

/// The actor of what `[retention]` does.
const RETENTION: &str = "retention";
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

fn report(outcome: Result<()>) {
    match outcome {
        Ok(()) | Err(SessionError::Deleted | SessionError::Draining) => {}
        Err(error) => tracing::warn!("housekeeping: {error}"),
    }
}

impl Sessions {
    /// Finishes what a stopped server left: open turns, sandboxes half made, archiving half done.
    pub async fn recover(&self) -> Result<()> {
        for id in self.services.store.sessions_with_open_work().await? {
            if let Held::Here(live) = self.hold(&id).await? {
                live.close_abandoned_turns().await?;
            }
        }
        self.remove_abandoned_copies().await?;
        // While a change of configuration rolls out, another server may know pools that this one does not.
        let is_alone = self.services.cluster.others().await?.is_empty();
        for row in self.services.store.sandboxes().await? {
            if row.state() == SandboxState::Starting || (is_alone && self.services.fleet.pool_of(&row).is_none()) {
                self.remove_if_untouched(&row, Removal::Lost).await?;
            }
        }
        for id in self.services.store.archived_sessions_with_sandboxes().await? {
            if let Some(row) = self.services.store.sandbox_of(&id).await? {
                report(self.remove_if_untouched(&row, Removal::Archived).await);
            }
        }
        Ok(())
    }

    pub async fn sweep_for_ever(self: Arc<Self>) {
        let pools = self
            .services
            .fleet
            .pools
            .values()
            .flat_map(|pool| pool.config.cold_after.into_iter().chain([pool.config.reap_after]));
        let Retention { archive_after, delete_after, audit } = self.services.retention;
        let shortest = pools
            .chain(self.services.cluster.pace().map(|pace| 5 * pace))
            .chain([archive_after, delete_after, audit].into_iter().flatten())
            .chain(self.services.fleet.projects.values().map(|project| project.config.refresh))
            .min();
        let pause = (shortest.unwrap_or(LONGEST_PAUSE) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        loop {
            for id in self.services.store.sessions_with_open_undos().await.unwrap_or_default() {
                report(self.tend(&id, async |live, _| live.finish_undo().await).await);
            }
            report(self.services.blobs.delete_discarded().await.map_err(Into::into));
            for pool in self.services.fleet.pools.values() {
                report(pool.tend().await.map_err(Into::into));
                report(self.reconcile(pool).await);
            }
            self.services.fleet.projects.values().for_each(|project| project.refresh_if_due());
            self.lives.prune();
            self.feeds.prune();
            self.services.credentials.forget_redactors();
            report(self.services.store.delete_expired_browser_sessions().await.map_err(Into::into));
            report(self.apply_retention().await);
            tokio::time::sleep(pause).await;
            report(self.recover().await);
        }
    }

    async fn apply_retention(&self) -> Result<()> {
        let (store, Retention { archive_after, delete_after, audit }) = (&self.services.store, self.services.retention);
        let ago = |age: Duration| clock::now() - clock::millis(age);
        for (age, deletes) in [(delete_after, true), (archive_after, false)] {
            let Some(time) = age.map(ago) else { continue };
            for session in store.sessions_idle_since(time, deletes).await? {
                let ended = self.tend(&session.id, async |live, session| match deletes {
                    _ if session.updated_at >= time => Ok(()),
                    true => live.delete(&session, RETENTION).await,
                    false => live.archive(&session, RETENTION, Some(Choice::Keep)).await,
                });
                report(ended.await);
            }
        }
        if let Some(age) = audit {
            store.forget_audit_before(ago(age)).await?;
        }
        Ok(())
    }

    async fn reconcile(&self, pool: &Pool) -> Result<()> {
        // A row is written before its sandbox is made. So a sandbox is lost only if its row is older
        // than the list, and an orphan only if it has no row after the list.
        let before = self.services.store.sandboxes().await?;
        let listed = pool.list().await?;
        let in_sessions = self.services.store.sandboxes().await?;
        let persistent: HashSet<_> = self.services.store.task_sandboxes().await?.into_iter().collect();
        let after: HashSet<_> = in_sessions.iter().map(|row| &row.name).chain(&persistent).collect();
        for orphan in listed.iter().filter(|sandbox| !after.contains(&sandbox.name)) {
            report(pool.backend.destroy(&orphan.name).await.map_err(|error| WorkspaceError::from(error).into()));
        }
        let listed: HashMap<_, _> = listed.iter().map(|sandbox| (&sandbox.name, sandbox)).collect();
        let mut own: Vec<_> =
            before.iter().filter(|row| row.pool == pool.name && row.state() != SandboxState::Starting).collect();
        own.sort_by_key(|row| -row.last_used_at);
        for (rank, row) in (0..).zip(own) {
            let is_due = clock::now() - row.last_used_at >= clock::millis(pool.config.reap_after)
                && !persistent.contains(&row.name);
            // A backend that keeps its files in memory cannot let any number go cold.
            let is_surplus = rank >= pool.config.max_total && !pool.backend.capabilities().durable;
            report(match listed.get(&row.name) {
                None => self.remove_if_missing(row).await,
                Some(_) if is_surplus || is_due && self.holds_no_work(pool, row).await => {
                    self.remove_if_untouched(row, Removal::Reaped).await
                }
                Some(sandbox) => self.observe(row, sandbox).await,
            });
        }
        Ok(self.services.fleet.remove_unused_layers(pool).await.map_err(WorkspaceError::from)?)
    }

    async fn holds_no_work(&self, pool: &Pool, row: &SandboxRow) -> bool {
        let ask =
            async { Ok::<_, SessionError>(self.look_at(&self.reread(&row.session_id).await?).holds_no_work().await?) };
        !pool.is_known_to_hold_work(&row.name) && ask.await.unwrap_or(false)
    }

    /// A list can lag or skip, so the backend is asked about this one before it is given up.
    async fn remove_if_missing(&self, row: &SandboxRow) -> Result<()> {
        match self.look_at(&self.reread(&row.session_id).await?).steps().await {
            Err(error) if error.is_sandbox_gone() => self.remove_if_untouched(row, Removal::Lost).await,
            other => Ok(other.map(drop)?),
        }
    }

    /// Leaves the sandbox alone if its session is working, or has used it since `row` was read.
    async fn remove_if_untouched(&self, row: &SandboxRow, cause: Removal) -> Result<()> {
        self.tend(&row.session_id, async |live, _| {
            let is_idle = !live.is_working() && !live.workspace.is_in_use();
            if !is_idle || self.services.store.sandbox_of(&row.session_id).await?.as_ref() != Some(row) {
                return Ok(());
            }
            if cause == Removal::Reaped {
                live.workspace.prepare_removal(Some(Choice::Keep)).await?;
            }
            Ok(live.workspace.remove(cause).await?)
        })
        .await
    }

    async fn observe(&self, row: &SandboxRow, sandbox: &Listed) -> Result<()> {
        let store = &self.services.store;
        if let Some(at) = sandbox.rolled_back_at.as_ref().filter(|at| Some(*at) != row.rolled_back_at.as_ref()) {
            self.tend(&row.session_id, async |live, _| {
                // Another server may have been quicker.
                if store.sandbox_of(&row.session_id).await?.is_some_and(|now| now.rolled_back_at == row.rolled_back_at)
                {
                    live.log.append(Entry::new(Body::SandboxRolledBack), None).await?;
                    store.note_rollback(&row.name, at).await?;
                }
                Ok(())
            })
            .await?;
        }
        let cold = sandbox.status == Status::Cold;
        if cold != (row.state() == SandboxState::Cold) && store.observe_sandbox(row, cold).await? {
            self.tend(&row.session_id, async |live, session| {
                if !live.workspace.is_in_use() {
                    live.log.sandbox_state(session.sandbox_state(), None);
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
