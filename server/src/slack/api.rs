//! Slack's Web API.

use std::collections::HashMap;
use std::convert::identity;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode};
use sandbox_client::websocket::{self, Socket};
use serde_json::{Value, json};

use crate::clock::retry_after;
use crate::config::{self, Outbound, Secret};

const TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const LARGEST_FRAME: usize = 4 << 20;
const MOST_PAGES: usize = 10;
/// After these, Slack's documents say that a part of the work may have been done.
const UNCERTAIN_CODES: [&str; 4] = ["internal_error", "fatal_error", "request_timeout", "service_unavailable"];

#[derive(Debug, thiserror::Error)]
pub enum SlackError {
    #[error("Slack asks for a pause of {} s", .0.as_secs())]
    RateLimited(Duration),
    /// With one of Slack's error codes.
    #[error("Slack answered `{0}`")]
    Refused(String),
    #[error("Slack cannot be reached: {0}")]
    Unreachable(String),
    /// It may have done what was asked.
    #[error("Slack gave no usable answer: {0}")]
    NoAnswer(String),
}

impl From<reqwest::Error> for SlackError {
    fn from(error: reqwest::Error) -> Self {
        let variant = if error.is_connect() || error.is_builder() { Self::Unreachable } else { Self::NoAnswer };
        variant(format!("{:#}", anyhow::Error::from(error.without_url())))
    }
}

type Result<T> = std::result::Result<T, SlackError>;

pub struct SlackApi {
    config: config::Slack,
    http: reqwest::Client,
    paused_until: Mutex<HashMap<&'static str, Instant>>,
}

fn field(answer: &Value, name: &str) -> Result<String> {
    answer[name].as_str().map(str::to_owned).ok_or_else(|| SlackError::NoAnswer(format!("`{name}` is missing")))
}

async fn send(request: RequestBuilder) -> Result<Value> {
    let response = request.send().await?;
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        return Err(SlackError::RateLimited(
            retry_after(response.headers()).unwrap_or(DEFAULT_PAUSE).min(LONGEST_PAUSE),
        ));
    }
    let answer: Value = response.error_for_status()?.json().await?;
    if answer["ok"] == true {
        return Ok(answer);
    }
    Err(match field(&answer, "error")? {
        code if code == "ratelimited" || code == "rate_limited" => SlackError::RateLimited(DEFAULT_PAUSE),
        code if UNCERTAIN_CODES.contains(&code.as_str()) => SlackError::NoAnswer(code),
        code => SlackError::Refused(code),
    })
}

impl SlackApi {
    pub fn new(config: &config::Slack, outbound: &Outbound) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            paused_until: Mutex::default(),
            http: outbound.http_that_sends_once()?.http1_only().timeout(TIMEOUT).build()?,
        })
    }

    /// Slack limits each method for the whole workspace, so a pause that one channel is asked for holds for the others too.
    async fn call(
        &self,
        method: &'static str,
        token: &Secret,
        body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value> {
        if let Some(rest) =
            self.paused_until.lock().get(method).and_then(|end| end.checked_duration_since(Instant::now()))
        {
            return Err(SlackError::RateLimited(rest));
        }
        let answer =
            send(body(self.http.post(format!("{}/{method}", self.config.api_url())).bearer_auth(token.expose()))).await;
        if let Err(SlackError::RateLimited(pause)) = &answer {
            self.paused_until.lock().insert(method, Instant::now() + *pause);
        }
        answer
    }

    async fn send_json(&self, method: &'static str, body: &Value) -> Result<Value> {
        let with_body =
            |request: RequestBuilder| request.header("content-type", "application/json; charset=utf-8").json(body);
        self.call(method, &self.config.bot_token, with_body).await
    }

    /// The app's own user, by whose id people mention it.
    pub async fn own_user(&self) -> Result<String> {
        field(&self.call("auth.test", &self.config.bot_token, identity).await?, "user_id")
    }

    pub async fn socket_url(&self) -> Result<String> {
        field(&self.call("apps.connections.open", &self.config.app_token, identity).await?, "url")
    }

    pub async fn open_socket(&self) -> Result<Socket> {
        let url = self.socket_url().await?.replacen("ws", "http", 1);
        let send = |request: RequestBuilder| async { Ok(request.send().await?.error_for_status()?) };
        websocket::open(self.http.get(url), LARGEST_FRAME, send).await
    }

    /// Returns the new message's `ts`.
    pub async fn post(&self, channel: &str, thread_ts: Option<&str>, mut message: Value) -> Result<String> {
        // Without the last two, Slack would fetch any URL that an alert or the model has written.
        let place = json!({ "channel": channel, "thread_ts": thread_ts, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
        json_patch::merge(&mut message, &place);
        field(&self.send_json("chat.postMessage", &message).await?, "ts")
    }

    pub async fn update(&self, channel: &str, ts: &str, mut message: Value) -> Result<()> {
        json_patch::merge(&mut message, &json!({ "channel": channel, "ts": ts }));
        self.send_json("chat.update", &message).await.map(drop)
    }

    /// The `ts` of the message whose first block has this id, among those since a time in milliseconds.
    pub async fn find(
        &self,
        channel: &str,
        thread_ts: Option<&str>,
        block_id: &str,
        since: i64,
    ) -> Result<Option<String>> {
        let method = if thread_ts.is_some() { "conversations.replies" } else { "conversations.history" };
        let oldest = (since / 1000).to_string();
        let mut cursor = None::<String>;
        for _ in 0..MOST_PAGES {
            let given = [("ts", thread_ts), ("cursor", cursor.as_deref())]
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)));
            let form =
                Vec::from_iter([("channel", channel), ("oldest", &oldest), ("limit", "200")].into_iter().chain(given));
            let page = self.call(method, &self.config.bot_token, |request| request.form(&form)).await?;
            let mut messages = page["messages"].as_array().into_iter().flatten();
            if let Some(found) = messages.find(|message| message["blocks"][0]["block_id"] == block_id) {
                return field(found, "ts").map(Some);
            }
            cursor =
                page["response_metadata"]["next_cursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        Ok(None)
    }
}
