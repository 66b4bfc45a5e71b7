//! The `[alerts.*]` and `[slack]` tables.

use data_encoding::BASE64_NOPAD;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::schema::Config;
use super::values::{HttpUrl, Secret};

const SLACK_PREFIX: &str = "slack:";
const SLACK_API: &str = "https://slack.com/api";
const DEFAULT_DAILY_COST: f64 = 25.0;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum SenderKind {
    Alertmanager,
    Grafana,
    Pagerduty,
    Json,
}

#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertSource {
    /// Its table's name.
    #[serde(skip)]
    pub name: String,
    pub kind: SenderKind,
    pub secret: Secret,
    #[serde(default)]
    pub project: String,
    /// Without it, everyone who may use the project watches.
    pub groups: Option<Vec<String>>,
    /// A secret, because a webhook's URL often is one.
    pub(super) notify: Option<Secret>,
    pub(super) notify_secret: Option<Secret>,
    /// Empty for the default.
    #[serde(default)]
    pub model: String,
    #[serde(default = "default_at_once")]
    pub max_at_once: u32,
    pub(super) daily_cost: Option<f64>,
    /// It also bounds a model that has no price.
    #[serde(default = "default_daily_tokens")]
    pub daily_tokens: u64,
}

fn default_at_once() -> u32 {
    2
}

fn default_daily_tokens() -> u64 {
    50_000_000
}

pub enum Notify<'a> {
    Slack { channel: &'a str },
    Webhook { url: &'a str, key: &'a Secret },
}

/// The libraries of Standard Webhooks take a secret that starts with `whsec_` as Base64.
pub fn signing_key(secret: &Secret) -> Option<Vec<u8>> {
    let decode = |rest: &str| BASE64_NOPAD.decode(rest.trim_end_matches('=').as_bytes()).ok();
    secret.expose().strip_prefix("whsec_").map_or(Some(secret.expose().into()), decode)
}

impl AlertSource {
    /// What events and the audit trail call it.
    pub fn actor_name(&self) -> String {
        format!("alerts.{}", self.name)
    }

    pub fn daily_cost(&self) -> f64 {
        self.daily_cost.unwrap_or(DEFAULT_DAILY_COST)
    }

    pub fn notify(&self) -> Option<Notify<'_>> {
        let text = self.notify.as_ref()?.expose();
        Some(match text.split_at_checked(SLACK_PREFIX.len()) {
            Some((start, channel)) if start.eq_ignore_ascii_case(SLACK_PREFIX) => {
                Notify::Slack { channel: channel.trim() }
            }
            _ => Notify::Webhook { url: text, key: self.notify_secret.as_ref().unwrap_or(&self.secret) },
        })
    }
}

impl Config {
    /// Those that an alert may repeat, as in the URL of a probe that has failed.
    pub fn secrets_near_alerts(&self) -> Vec<SecretString> {
        let of_projects =
            self.projects.values().flat_map(|project| &project.credentials).flat_map(|credential| &credential.secret);
        let of_sources = self.alerts.values().flat_map(|source| source.notify_secret.iter().chain([&source.secret]));
        let of_slack = self.slack.iter().flat_map(|slack| [&slack.app_token, &slack.bot_token]);
        of_projects.chain(of_sources).chain(of_slack).map(Secret::value).collect()
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    pub app_token: Secret,
    pub bot_token: Secret,
    /// For a session whose first message names none.
    pub project: Option<String>,
    api_url: Option<HttpUrl>,
}

impl Slack {
    pub fn api_url(&self) -> &str {
        self.api_url.as_ref().map_or(SLACK_API, HttpUrl::without_trailing_slash)
    }
}
