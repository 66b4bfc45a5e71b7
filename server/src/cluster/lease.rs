//! A server's lease, and the sessions that it holds under it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Cluster;
use crate::id::{Id, ServerId, SessionId};
use crate::store::{Servers, StoreError};

/// One unbroken run of a lease. Once it has ended it never resumes.
pub(super) struct ServerLease {
    pub id: ServerId,
    /// Counted from before the database was asked, so it passes here first.
    deadline: Mutex<Option<Instant>>,
    ended: CancellationToken,
}

impl ServerLease {
    pub fn new(lease: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            id: ServerId::random(),
            deadline: Mutex::new(lease.map(|lease| Instant::now() + lease)),
            ended: CancellationToken::new(),
        })
    }

    pub fn is_running(&self) -> bool {
        if self.deadline.lock().is_some_and(|deadline| deadline <= Instant::now()) {
            self.end();
        }
        !self.ended.is_cancelled()
    }

    pub fn end(&self) {
        self.ended.cancel();
    }
}

/// The right to work on a session. Dropping it lets any server take the session.
pub struct SessionLease {
    pub fence: i64,
    session_id: SessionId,
    current: Arc<ServerLease>,
    lost: CancellationToken,
    servers: Option<Servers>,
}

pub enum LeaseOutcome {
    Here(SessionLease),
    /// By the server with this id, or it will be.
    Elsewhere(ServerId),
    /// It changed hands just now, or this server is between two leases.
    NotYet,
    /// This server is stopping, and there is no other.
    Draining,
}

impl SessionLease {
    pub fn holds(&self) -> bool {
        self.current.is_running() && !self.lost.is_cancelled()
    }

    pub fn lose(&self) {
        self.lost.cancel();
    }

    /// Cancelled when the lease is lost or dropped.
    pub fn ended(&self) -> CancellationToken {
        self.lost.clone()
    }
}

impl Drop for SessionLease {
    fn drop(&mut self) {
        self.lose();
        if let Some(servers) = self.servers.take() {
            let session_id = std::mem::take(&mut self.session_id);
            let fence = self.fence;
            // If this fails, others go on calling this server, which takes the lease anew.
            tokio::spawn(async move { servers.release(&session_id, fence).await });
        }
    }
}

impl Cluster {
    pub async fn take_lease(&self, session_id: &SessionId) -> Result<LeaseOutcome, StoreError> {
        let current = self.current_lease();
        let draining = self.is_draining();
        let here = |fence| {
            let session_id = session_id.to_owned();
            let lost = current.ended.child_token();
            LeaseOutcome::Here(SessionLease {
                fence,
                session_id,
                current: current.clone(),
                lost,
                servers: self.servers.clone(),
            })
        };
        let Some(servers) = &self.servers else { return Ok(if draining { LeaseOutcome::Draining } else { here(0) }) };
        if self.is_ready()
            && let Some(fence) = servers.take_lease(session_id, &current.id).await?
        {
            return Ok(here(fence));
        }
        let nobody = if draining { LeaseOutcome::Draining } else { LeaseOutcome::NotYet };
        Ok(servers.peer_for_session(session_id, &current.id, draining).await?.map_or(nobody, LeaseOutcome::Elsewhere))
    }

    pub(super) async fn keep_lease(self: Arc<Self>, servers: Servers) {
        let poll_interval = self.lease / 5;
        loop {
            tokio::time::sleep(poll_interval).await;
            let current = self.current_lease();
            if current.is_running() {
                tokio::time::timeout(2 * poll_interval, self.renew(&servers, &current)).await.ok();
            } else if self.is_draining() {
                return;
            } else {
                let begun = async { self.begin_lease(servers.leave(&current.id).await.map(|()| &servers)?).await };
                match tokio::time::timeout(self.lease, begun).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(()) => {
                        tracing::warn!("this server's lease ran out, which cut its turns short; it has a new one")
                    }
                    Err(error) => tracing::error!("this server has no lease: {error}"),
                }
            }
        }
    }

    async fn renew(&self, servers: &Servers, current: &ServerLease) {
        let asked_at = Instant::now();
        match servers.renew(&current.id, self.lease, self.is_draining()).await {
            Ok(true) if current.is_running() => *current.deadline.lock() = Some(asked_at + self.lease),
            Ok(_) => current.end(),
            Err(error) => return tracing::warn!("cannot renew this server's lease: {error}"),
        }
        if let Ok(others) = self.others().await {
            self.has_peers.store(!others.is_empty(), Ordering::Relaxed);
        }
    }
}
