//! Reaps the sandboxes, and archives and deletes the sessions, that have been idle for too long.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::Result;
use super::housekeeping::{Housekeeping, report};
use crate::clock;
use crate::config::Retention;
use crate::event::{Removal, SandboxState};
use crate::id::SessionId;
use crate::pools::Pool;
use crate::principal::Actor;
use crate::sandbox::ChangesChoice;
use crate::store::SandboxRow;

/// The actor of what `[retention]` does.
const RETENTION: &str = "retention";
/// Each may have to start a pod.
const MOST_AT_ONCE: usize = 8;
/// A failure is not tried again for this many times as long as it took, since its session's owner waits meanwhile.
const PAUSE_AFTER_FAILURE: u32 = 20;

fn ago(age: Duration) -> i64 {
    clock::now() - clock::millis(age)
}

impl Housekeeping {
    async fn attempt(&self, session_id: &SessionId, work: impl Future<Output = Result<()>>) {
        let began = Instant::now();
        self.put_off.lock().retain(|_, until| *until > began);
        if !self.put_off.lock().contains_key(session_id) {
            let put_off = || (session_id.clone(), Instant::now() + PAUSE_AFTER_FAILURE * began.elapsed());
            report(work.await.inspect_err(|_| self.put_off.lock().extend([put_off()])));
        }
    }

    pub(super) async fn reap(&self, pool: &Pool) -> Result<()> {
        let persistent: HashSet<_> = self.deps.store.task_sandboxes().await?.into_iter().collect();
        let mut own = self.deps.store.sandboxes().await?;
        own.retain(|row| row.pool == pool.name && row.state() != SandboxState::Starting);
        own.sort_by_key(|row| -row.last_used_at);
        let reap = async |(rank, row): (u32, SandboxRow)| {
            let is_due = row.last_used_at <= ago(pool.config.reap_after) && !persistent.contains(&row.name);
            // A backend that keeps its files in memory cannot let any number go cold.
            let is_surplus = rank >= pool.config.max_total && !pool.backend.capabilities().durable;
            let remove = async {
                match is_surplus || is_due && self.holds_no_work(pool, &row).await? {
                    true => self.remove_if_untouched(&row, Removal::Reaped).await,
                    false => Ok(()),
                }
            };
            self.attempt(&row.session_id, remove).await;
        };
        stream::iter((0..).zip(own)).for_each_concurrent(MOST_AT_ONCE, &reap).await;
        Ok(())
    }

    async fn holds_no_work(&self, pool: &Pool, row: &SandboxRow) -> Result<bool> {
        Ok(!pool.is_known_to_hold_work(&row.name)
            && self.deps.view(&self.deps.session(&row.session_id).await?).holds_no_work().await?)
    }

    pub(super) async fn apply_retention(&self) -> Result<()> {
        let store = &self.deps.store;
        let Retention { archive_after, delete_after, audit } = self.deps.config.get().retention;
        for (age, deletes) in [(delete_after, true), (archive_after, false)] {
            let Some(time) = age.map(ago) else { continue };
            let end = async |id: SessionId| {
                let ended = self.router.run_if_held(&id, async |active, session| match deletes {
                    _ if session.updated_at >= time => Ok(()),
                    true => active.delete(&Actor::named(RETENTION)).await,
                    false => active.archive(&session, &Actor::named(RETENTION), Some(ChangesChoice::Keep)).await,
                });
                // Deleting needs no sandbox, so one that cannot start must not put it off.
                if deletes { report(ended.await) } else { self.attempt(&id, ended).await }
            };
            let idle = stream::iter(store.sessions_idle_since(time, deletes).await?);
            idle.for_each_concurrent(MOST_AT_ONCE, |session| end(session.id)).await;
        }
        if let Some(age) = audit {
            store.forget_audit_before(ago(age)).await?;
        }
        Ok(())
    }
}
