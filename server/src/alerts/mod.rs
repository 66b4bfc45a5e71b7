//! Alerts. A delivery is checked and stored at once. Later, `episodes` passes it on to its group's session, and `queue`
//! starts the investigation.

mod episodes;
mod formats;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod intake;
mod notification;
mod queue;
mod senders;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::Bytes;
use futures_util::future;
use glovebox_redact::Redactor;
use tokio::sync::{Notify, Semaphore};

use self::intake::Intake;
use crate::auth::watchers_of;
use crate::cluster::{Cluster, RetryDelays};
use crate::config::{AlertSource, Config};
use crate::principal::Principal;
use crate::sessions::Sessions;
use crate::store::{NewDelivery, Store, StoreError};

pub const LARGEST_DELIVERY: usize = 8 << 20;
/// Of one source, so that a storm leaves CPU time and memory for people.
const MOST_READ_AT_ONCE: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{0}")]
    Malformed(String),
    #[error("too many of this source's alerts are waiting; send this again in a moment")]
    Backlog,
    #[error(transparent)]
    Store(#[from] Arc<StoreError>),
    #[error("reading an alert was cut short: {0}")]
    Task(#[from] tokio::task::JoinError),
}

/// One `[alerts.*]` table at work.
pub struct Source {
    config: AlertSource,
    owner: Principal,
    store: Store,
    sessions: Arc<Sessions>,
    redactor: Redactor,
    reading: Semaphore,
    intake: Intake,
    delivered: Arc<Notify>,
    retry_delays: RetryDelays,
}

pub struct Alerts {
    pub sources: BTreeMap<String, Source>,
}

impl Alerts {
    pub fn new(config: &Config, store: &Store, sessions: &Arc<Sessions>) -> anyhow::Result<Self> {
        let mut sources = BTreeMap::new();
        for (name, source) in &config.alerts {
            let owner = Principal::of_source(name);
            let delivered = Arc::new(Notify::new());
            let source = Source {
                config: source.clone(),
                owner,
                store: store.clone(),
                sessions: sessions.clone(),
                redactor: Redactor::for_text(&[], &config.secrets_near_alerts())?,
                reading: Semaphore::new(MOST_READ_AT_ONCE),
                intake: Intake::start(store.clone(), source.name.clone(), delivered.clone()),
                delivered,
                retry_delays: RetryDelays::default(),
            };
            sources.insert(name.clone(), source);
        }
        Ok(Self { sources })
    }

    /// Stores each source as an owner of sessions, with the groups that watch those.
    pub async fn register(&self) -> Result<(), StoreError> {
        for Source { store, owner, config, .. } in self.sources.values() {
            store.register_source(owner, &config.actor_name(), &watchers_of(config)).await?;
        }
        Ok(())
    }

    pub async fn run_for_ever(self: Arc<Self>, cluster: &Cluster) {
        future::join_all(self.sources.values().map(|source| source.run_for_ever(cluster))).await;
    }
}

impl Source {
    /// Refuses what its headers alone show to be a stranger's, so that its body need not be read.
    pub fn check_headers(&self, headers: &HeaderMap) -> Result<(), HookError> {
        senders::check(&self.config, headers, None).map_err(HookError::Unauthorized)
    }

    /// Once this returns, the delivery cannot be lost.
    pub async fn accept(&self, headers: &HeaderMap, body: Bytes) -> Result<(), HookError> {
        senders::check(&self.config, headers, Some(&body)).map_err(HookError::Unauthorized)?;
        let reading = self.reading.acquire().await;
        let kind = self.config.kind;
        let redactor = self.redactor.clone();
        let parsed = tokio::task::spawn_blocking(move || formats::parse(kind, &body, &redactor)).await?;
        let Some(notification) = parsed.map_err(HookError::Malformed)? else { return Ok(()) };
        let body = serde_json::to_string(&notification).map_err(|error| Arc::new(StoreError::from(error)))?;
        let stored = self.intake.add(NewDelivery { group_key: notification.group_key, body }).await;
        drop(reading);
        stored.await
    }

    async fn run_for_ever(&self, cluster: &Cluster) {
        // The first alert must not wait for a clone, or for `setup`.
        self.sessions.prepare_project(&self.config.project);
        let round = async || self.pass_on_deliveries().await.and(self.work_through_queue().await);
        cluster.repeat_as_leader(&format!("the alerts of `{}`", self.config.name), &self.delivered, round).await;
    }
}
