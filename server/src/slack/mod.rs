//! Slack, as a second way to send a message. `socket` stores what arrives, and `inbox` passes it on to sessions.
//! All that goes to Slack goes through the outbox.

mod api;
mod inbox;
mod incoming;
mod socket;

use std::sync::Arc;

use tokio::sync::Notify;

pub use self::api::{SlackApi, SlackError};
use crate::auth::Auth;
use crate::cluster::{Cluster, RetryDelays};
use crate::credentials::Credentials;
use crate::sessions::Sessions;
use crate::store::Store;

pub struct Slack {
    pub api: Arc<SlackApi>,
    pub default_project: Option<String>,
    pub store: Store,
    pub auth: Arc<Auth>,
    pub credentials: Arc<Credentials>,
    pub sessions: Arc<Sessions>,
    pub received: Notify,
    pub retry_delays: RetryDelays,
}

impl Slack {
    /// Every server has a socket, since Slack may send any event to any of them.
    pub async fn run_for_ever(self: &Arc<Self>, cluster: &Cluster) {
        let pass_on =
            cluster.repeat_as_leader("Slack's messages", &self.received, async || self.pass_on_messages().await);
        tokio::join!(self.stay_connected(), pass_on);
    }
}
