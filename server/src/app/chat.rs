//! Slack and the outbox, which a reload replaces together.

use std::sync::Arc;

use futures_util::future::OptionFuture;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::http::App;
use crate::outbox::Outbox;
use crate::slack::{Slack, SlackApi};
use crate::store::Store;

pub struct SlackAndOutbox {
    slack: Option<Arc<Slack>>,
    outbox: Arc<Outbox>,
}

impl SlackAndOutbox {
    pub fn new(config: &Config, store: &Store, app: &App) -> anyhow::Result<Self> {
        let api =
            config.slack.as_ref().map(|slack| SlackApi::new(slack, &config.outbound).map(Arc::new)).transpose()?;
        let outbox = Outbox::new(config, store.clone(), api.clone(), app.site.url(""))?;
        let slack = api.map(|api| {
            Arc::new(Slack {
                api,
                default_project: config.slack.as_ref().and_then(|slack| slack.project.clone()),
                store: store.clone(),
                auth: app.auth.clone(),
                credentials: app.credentials.clone(),
                sessions: app.sessions.clone(),
                received: Default::default(),
                retry_delays: Default::default(),
            })
        });
        Ok(Self { slack, outbox })
    }

    pub async fn run_for_ever(self: Arc<Self>, cluster: &Cluster) {
        let slack = OptionFuture::from(self.slack.as_ref().map(|slack| slack.run_for_ever(cluster)));
        tokio::join!(self.outbox.run_for_ever(cluster), slack);
    }
}
