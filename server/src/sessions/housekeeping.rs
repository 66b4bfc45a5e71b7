//! Housekeeping: after a crash, on timers, and wherever the database and a backend disagree.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandbox_client::SandboxInfo;
use sandbox_protocol::Status;

use super::routing::Holder;
use super::{Result, Router, SessionDeps, SessionError};
use crate::clock;
use crate::config::Retention;
use crate::event::{EventKind, EventSink, Removal, SandboxState, StoredEvent};
use crate::id::SessionId;
use crate::pools::Pool;
use crate::sandbox::{ChangesChoice, SandboxError};
use crate::store::SandboxRow;

/// Of an alert for its investigation, and of a message in the outbox.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) fn report(outcome: Result<()>) {
    match outcome {
        Ok(()) | Err(SessionError::Deleted | SessionError::Draining) => {}
        Err(error) => tracing::warn!("housekeeping: {error}"),
    }
}

pub struct Housekeeping {
    pub(super) deps: Arc<SessionDeps>,
    pub(super) router: Arc<Router>,
    /// Sessions that could not be reaped or archived, and when to try again.
    pub(super) put_off: Mutex<HashMap<SessionId, Instant>>,
}

impl Housekeeping {
    pub fn new(router: Arc<Router>) -> Self {
        Self { deps: router.deps.clone(), router, put_off: Mutex::default() }
    }

    /// Removes the copies that a server was making when it stopped.
    async fn remove_abandoned_copies(&self) -> Result<()> {
        let SessionDeps { store, cluster, .. } = &*self.deps;
        for (id, server_id) in store.unfinished_copies().await? {
            if server_id != cluster.id() && !cluster.others().await?.contains(&server_id) {
                store.delete_unfinished_copy(&id).await?;
            }
        }
        Ok(())
    }

    /// Finishes what a stopped server left: open turns, sandboxes half made, archiving half done.
    pub async fn recover(&self) -> Result<()> {
        for id in self.deps.store.sessions_with_open_work().await? {
            if let Holder::Here(active) = self.router.find_holder(&id).await? {
                active.close_abandoned_turns().await?;
            }
        }
        self.remove_abandoned_copies().await?;
        // While a change of configuration rolls out, another server may know pools that this one does not.
        let is_alone = self.deps.cluster.others().await?.is_empty();
        for row in self.deps.store.sandboxes().await? {
            if row.state() == SandboxState::Starting || (is_alone && self.deps.sandboxes.pools.pool_of(&row).is_none())
            {
                self.remove_if_untouched(&row, Removal::Lost).await?;
            }
        }
        for id in self.deps.store.archived_sessions_with_sandboxes().await? {
            if let Some(row) = self.deps.store.sandbox_of(&id).await? {
                report(self.remove_if_untouched(&row, Removal::Archived).await);
            }
        }
        Ok(())
    }

    fn pause(&self) -> Duration {
        let config = self.deps.config.get();
        let pools = self.deps.sandboxes.pools.by_name.values();
        let pools = pools.flat_map(|pool| pool.config.cold_after.into_iter().chain([pool.config.reap_after]));
        let Retention { archive_after, delete_after, audit } = config.retention;
        let shortest = pools
            .chain(self.deps.cluster.poll_interval().map(|poll_interval| 5 * poll_interval))
            .chain([archive_after, delete_after, audit].into_iter().flatten())
            .chain(config.projects.values().map(|project| project.refresh))
            .min();
        (shortest.unwrap_or(LONGEST_PAUSE) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// Any call on a sandbox may wait minutes for a pod, so each kind of work has a loop of its own.
    pub async fn run_for_ever(&self) {
        let pools = || self.deps.sandboxes.pools.by_name.values();
        let undos = self.repeat(async || {
            for id in self.deps.store.sessions_with_open_undos().await.unwrap_or_default() {
                report(self.router.run_if_held(&id, async |active, _| active.finish_undo().await).await);
            }
        });
        let backends = self.repeat(async || {
            for pool in pools() {
                report(pool.backend.maintain(&pool.prefix).await.map_err(|error| SandboxError::from(error).into()));
                report(self.reconcile(pool).await);
            }
        });
        let expiry = self.repeat(async || {
            for pool in pools() {
                report(self.reap(pool).await);
            }
            report(self.apply_retention().await);
        });
        let rest = self.repeat(async || {
            report(self.recover().await);
            report(self.deps.blobs.delete_discarded().await.map_err(Into::into));
            self.deps.sandboxes.projects.get().by_name.values().for_each(|project| project.refresh_if_due());
            self.router.forget_unused();
            self.deps.credentials.forget_redactors();
            report(self.deps.store.delete_expired_browser_sessions().await.map_err(Into::into));
            report(self.end_long_waits().await);
        });
        tokio::join!(undos, backends, expiry, rest);
    }

    async fn repeat(&self, work: impl AsyncFn()) {
        loop {
            work().await;
            tokio::time::sleep(self.pause()).await;
        }
    }

    async fn end_long_waits(&self) -> Result<()> {
        let store = &self.deps.store;
        let time = clock::now() - clock::millis(LONGEST_WAIT);
        for id in store.alerts_queued_before(time).await? {
            store.skip_investigation(&id).await?;
        }
        if let count @ 1.. = store.forget_outbox_before(time).await? {
            tracing::error!("{count} message(s) to a chat or a webhook could not be sent for a day, and are given up");
        }
        Ok(())
    }

    async fn reconcile(&self, pool: &Pool) -> Result<()> {
        // A row is written before its sandbox is made. So a sandbox is lost only if its row is older
        // than the list, and an orphan only if it has no row after the list.
        let before = self.deps.store.sandboxes().await?;
        let listed = pool.list::<SandboxError>().await?;
        let in_sessions = self.deps.store.sandboxes().await?;
        let persistent: HashSet<_> = self.deps.store.task_sandboxes().await?.into_iter().collect();
        let after: HashSet<_> =
            in_sessions.iter().map(|row| &row.name).chain(&persistent).map(|name| &**name).collect();
        for orphan in listed.iter().filter(|sandbox| !after.contains(sandbox.name.as_str())) {
            report(pool.backend.destroy(&orphan.name).await.map_err(|error| SandboxError::from(error).into()));
        }
        let listed: HashMap<_, _> = listed.iter().map(|sandbox| (sandbox.name.as_str(), sandbox)).collect();
        for row in before.iter().filter(|row| row.pool == pool.name && row.state() != SandboxState::Starting) {
            report(match listed.get(&*row.name) {
                None => self.remove_if_missing(row).await,
                Some(sandbox) => self.observe(row, sandbox).await,
            });
        }
        Ok(self.deps.sandboxes.projects.get().remove_unused_layers(pool).await.map_err(SandboxError::from)?)
    }

    /// A list can lag or skip, so the backend is asked about this one before it is given up.
    async fn remove_if_missing(&self, row: &SandboxRow) -> Result<()> {
        match self.deps.view(&self.deps.session(&row.session_id).await?).steps().await {
            Err(error) if error.is_sandbox_gone() => self.remove_if_untouched(row, Removal::Lost).await,
            other => Ok(other.map(drop)?),
        }
    }

    /// Leaves the sandbox alone if its session is working, or has used it since `row` was read.
    pub(super) async fn remove_if_untouched(&self, row: &SandboxRow, cause: Removal) -> Result<()> {
        self.router
            .run_if_held(&row.session_id, async |active, _| {
                let is_idle = !active.is_working() && !active.sandbox.is_in_use();
                if !is_idle || self.deps.store.sandbox_of(&row.session_id).await?.as_ref() != Some(row) {
                    return Ok(());
                }
                if cause == Removal::Reaped {
                    active.sandbox.prepare_removal(Some(ChangesChoice::Keep)).await?;
                }
                Ok(active.sandbox.remove(cause).await?)
            })
            .await
    }

    async fn observe(&self, row: &SandboxRow, sandbox: &SandboxInfo) -> Result<()> {
        let store = &self.deps.store;
        if let Some(at) = sandbox.rolled_back_at.as_ref().filter(|at| Some(*at) > row.rolled_back_at.as_ref()) {
            self.router
                .run_if_held(&row.session_id, async |active, _| {
                    // Another server may have been quicker.
                    if store
                        .sandbox_of(&row.session_id)
                        .await?
                        .is_some_and(|now| now.rolled_back_at == row.rolled_back_at)
                    {
                        active.log.append(StoredEvent::new(EventKind::SandboxRolledBack), None).await?;
                        store.note_rollback(&row.name, at).await?;
                    }
                    Ok(())
                })
                .await?;
        }
        let cold = sandbox.status == Status::Cold;
        // Without the session's lock, which an undo or an archiving holds while it waits for a pod.
        if cold != (row.state() == SandboxState::Cold)
            && store.observe_sandbox(row, cold).await?
            && let Holder::Here(active) = self.router.find_holder(&row.session_id).await?
        {
            let session = active.reread().await?;
            if !active.sandbox.is_in_use() {
                active.log.sandbox_state(session.sandbox_state(), None);
            }
        }
        Ok(())
    }
}
