//! A server's lease, and the sessions that it holds under it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Cluster;
use crate::id;
use crate::store::{Servers, StoreError};
use crate::sync::lock;

/// One unbroken run of a lease. Once it has ended it never resumes.
pub(super) struct Term {
    pub id: String,
    /// Counted from before the database was asked, so it passes here first.
    deadline: Mutex<Option<Instant>>,
    ended: CancellationToken,
}

impl Term {
    pub fn new(lease: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            id: id::random(),
            deadline: Mutex::new(lease.map(|lease| Instant::now() + lease)),
            ended: CancellationToken::new(),
        })
    }

    pub fn is_running(&self) -> bool {
        if lock(&self.deadline).is_some_and(|deadline| deadline <= Instant::now()) {
            self.end();
        }
        !self.ended.is_cancelled()
    }

    pub fn end(&self) {
        self.ended.cancel();
    }
}

/// The right to work on a session. Dropping it lets any server take the session.
pub struct Claim {
    pub fence: i64,
    session_id: String,
    term: Arc<Term>,
    lost: CancellationToken,
    servers: Option<Servers>,
}

pub enum Claimed {
    Here(Claim),
    /// By the server with this id, or it will be.
    Elsewhere(String),
    /// It changed hands just now, or this server is between two leases.
    NotYet,
    /// This server is stopping, and there is no other.
    Draining,
}

impl Claim {
    pub fn holds(&self) -> bool {
        self.term.is_running() && !self.lost.is_cancelled()
    }

    pub fn lose(&self) {
        self.lost.cancel();
    }

    /// Cancelled when the claim is lost or dropped.
    pub fn until_over(&self) -> CancellationToken {
        self.lost.clone()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.lose();
        if let Some(servers) = self.servers.take() {
            let (session_id, fence) = (std::mem::take(&mut self.session_id), self.fence);
            // If this fails, others go on calling this server, which claims the session anew.
            tokio::spawn(async move { servers.release(&session_id, fence).await });
        }
    }
}

impl Cluster {
    pub async fn claim(&self, session_id: &str) -> Result<Claimed, StoreError> {
        let (term, draining) = (self.term(), self.is_draining());
        let here = |fence| {
            let (session_id, lost) = (session_id.to_owned(), term.ended.child_token());
            Claimed::Here(Claim { fence, session_id, term: term.clone(), lost, servers: self.servers.clone() })
        };
        let Some(servers) = &self.servers else { return Ok(if draining { Claimed::Draining } else { here(0) }) };
        if self.is_ready()
            && let Some(fence) = servers.claim(session_id, &term.id).await?
        {
            return Ok(here(fence));
        }
        let nobody = if draining { Claimed::Draining } else { Claimed::NotYet };
        Ok(servers.other_for(session_id, &term.id, draining).await?.map_or(nobody, Claimed::Elsewhere))
    }

    pub(super) async fn keep_lease(self: Arc<Self>, servers: Servers) {
        let pace = self.lease / 5;
        loop {
            tokio::time::sleep(pace).await;
            let term = self.term();
            if term.is_running() {
                tokio::time::timeout(2 * pace, self.renew(&servers, &term)).await.ok();
            } else if self.is_draining() {
                return;
            } else {
                let begun = async { self.begin_term(servers.leave(&term.id).await.map(|()| &servers)?).await };
                match tokio::time::timeout(self.lease, begun).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(()) => {
                        tracing::warn!("this server's lease ran out, which cut its turns short; it has a new one")
                    }
                    Err(error) => tracing::error!("this server has no lease: {error}"),
                }
            }
        }
    }

    async fn renew(&self, servers: &Servers, term: &Term) {
        let asked_at = Instant::now();
        match servers.renew(&term.id, self.lease, self.is_draining()).await {
            Ok(true) if term.is_running() => *lock(&term.deadline) = Some(asked_at + self.lease),
            Ok(_) => term.end(),
            Err(error) => return tracing::warn!("cannot renew this server's lease: {error}"),
        }
        if let Ok(others) = self.others().await {
            self.has_peers.store(!others.is_empty(), Ordering::Relaxed);
        }
    }
}
