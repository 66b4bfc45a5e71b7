//! Sends what the outbox holds, to Slack and to webhooks. A destination gets one message at a time.

mod blocks;
mod notices;
mod to_slack;
mod to_webhook;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::clock;
use crate::cluster::Cluster;
use crate::config::{AlertSource, Config};
use crate::slack::SlackApi;
use crate::store::{Destination, OutboxRow, Store, StoreError};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_hours(1);

/// What has become of one attempt.
enum Attempt {
    /// The message has arrived, or needs no sending. The next one waits this long.
    Done(Duration),
    /// A first step has been made, and the rest follows after this long.
    Partly(Duration),
    /// With the pause that the receiver has asked for, if any.
    Failed(String, Option<Duration>),
    /// Sending it again would not help.
    Refused(String),
}

pub struct Outbox {
    store: Store,
    slack: Option<Arc<SlackApi>>,
    sources: BTreeMap<String, AlertSource>,
    /// Only if a source has a webhook.
    http: Option<reqwest::Client>,
    site_url: String,
    /// How long a destination is left alone after its sender has stopped in the middle of an attempt.
    lease: Duration,
}

impl Outbox {
    pub fn new(
        config: &Config,
        store: Store,
        slack: Option<Arc<SlackApi>>,
        site_url: String,
    ) -> anyhow::Result<Arc<Self>> {
        let has_webhook =
            config.alerts.values().any(|source| matches!(source.notify(), Some(crate::config::Notify::Webhook { .. })));
        let http = has_webhook
            .then(|| anyhow::Ok(config.outbound.http_that_sends_once()?.timeout(TIMEOUT).build()?))
            .transpose()?;
        Ok(Arc::new(Self { store, slack, sources: config.alerts.clone(), http, site_url, lease: config.lease }))
    }

    pub async fn run_for_ever(self: &Arc<Self>, cluster: &Cluster) {
        let mut sending = HashMap::<_, AbortOnDropHandle<()>>::new();
        let never = Notify::new();
        while self.slack.is_some() || self.http.is_some() {
            cluster.next_round_as_leader(&never).await;
            sending.retain(|_, task| !task.is_finished());
            for destination in self.store.due_destinations().await.unwrap_or_default() {
                let start = || AbortOnDropHandle::new(tokio::spawn(self.clone().send_all(destination.clone())));
                sending.entry(destination.clone()).or_insert_with(start);
            }
        }
        std::future::pending().await
    }

    /// Until the destination is paused, or has no message left.
    async fn send_all(self: Arc<Self>, destination: Destination) {
        while self
            .send_next(&destination)
            .await
            .inspect_err(|error| tracing::warn!(%destination, "the outbox: {error}"))
            .unwrap_or(false)
        {}
    }

    async fn send_next(&self, destination: &Destination) -> Result<bool, StoreError> {
        let Some(row) = self.store.begin_sending(destination, after(self.lease)).await? else { return Ok(false) };
        let attempt = match destination {
            Destination::Slack { channel } => self.send_to_slack(channel, &row).await?,
            Destination::Webhook { source } => self.send_to_webhook(source, &row).await?,
        };
        let (is_done, pause) = match attempt {
            Attempt::Done(pause) => (true, pause),
            Attempt::Partly(pause) => (false, pause),
            Attempt::Refused(cause) => {
                tracing::error!(%destination, "a message is given up: {cause}");
                (true, Duration::ZERO)
            }
            Attempt::Failed(cause, asked) => {
                tracing::warn!(%destination, "a message will be sent again: {cause}");
                let asked = asked.map(|asked| asked.clamp(Duration::from_secs(1), LONGEST_ASKED_PAUSE));
                (false, asked.unwrap_or(backoff(&row)))
            }
        };
        self.store.finish_sending(destination, is_done.then_some(&row), after(pause)).await?;
        Ok(pause.is_zero())
    }
}

fn after(pause: Duration) -> i64 {
    clock::now() + clock::millis(pause)
}

/// From the stored number of attempts, so that it goes on after a restart.
fn backoff(row: &OutboxRow) -> Duration {
    Duration::from_secs(1 << row.attempts.clamp(0, 16)).min(LONGEST_BACKOFF)
}
