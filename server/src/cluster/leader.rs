//! Work that one server does for all: passing alerts and Slack's messages on to sessions, and sending the outbox.
//! Two servers can overlap for a moment as the lead changes, so each step of that work is safe to repeat.

use std::time::Duration;

use tokio::sync::Notify;

use super::Cluster;

const POLL: Duration = Duration::from_millis(250);

impl Cluster {
    /// Returns after a short while, or sooner if it is `woken`, but only once this server leads.
    pub async fn next_round_as_leader(&self, woken: &Notify) {
        loop {
            tokio::time::timeout(POLL, woken.notified()).await.ok();
            let leads = match &self.servers {
                _ if !self.is_ready() => false,
                Some(servers) => servers.lead(&self.id()).await.unwrap_or(false),
                None => true,
            };
            if leads {
                return;
            }
        }
    }
}
