//! The stand-in for Slack, which `slack_server.py` describes.

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::production::{Running, python};
use crate::{eventually, http, until};

/// The channel that alerts go to.
pub const CHANNEL: &str = "CALERTS";
pub const MENTION: &str = "<@UBOT>";

pub struct Slack(pub Running);

/// One of the app's messages.
#[derive(Clone, Debug)]
pub struct Post {
    pub channel: String,
    pub ts: String,
    /// Empty outside a thread.
    pub thread_ts: String,
    /// Of all its blocks.
    pub text: String,
}

impl Slack {
    pub async fn start() -> Self {
        Self(Running::start(python("slack_server.py"), "{port}", &[], "/test/state").await)
    }

    /// It follows the keys of an `[alerts.*]` table.
    pub fn config(&self) -> String {
        let tokens = "app_token = 'xapp-dummy-app-token'\nbot_token = 'xoxb-dummy-bot-token'";
        format!("notify = 'slack:{CHANNEL}'\n[slack]\n{tokens}\napi_url = '{}/api'\n", self.0.url)
    }

    pub async fn control(&self, action: &str, body: Value) -> Value {
        let request = http().build().unwrap().post(format!("{}/test/{action}", self.0.url));
        request.json(&body).send().await.unwrap().json().await.unwrap()
    }

    /// It fails once the app has broken one of Slack's rules.
    pub async fn state(&self) -> Value {
        let state = self.unchecked_state().await;
        assert_eq!(state["broken"], json!([]));
        state
    }

    pub async fn unchecked_state(&self) -> Value {
        http().build().unwrap().get(format!("{}/test/state", self.0.url)).send().await.unwrap().json().await.unwrap()
    }

    pub async fn posts(&self) -> Vec<Post> {
        let post = |message: &Value| Post {
            channel: text(&message["channel"]).to_owned(),
            ts: text(&message["ts"]).to_owned(),
            thread_ts: message["thread_ts"].as_str().unwrap_or_default().to_owned(),
            text: Vec::from_iter(
                message["blocks"].as_array().unwrap().iter().map(|block| text(&block["text"]["text"])),
            )
            .join("\n"),
        };
        self.state().await["messages"].as_array().unwrap().iter().map(post).collect()
    }

    pub async fn until_post(&self, part: &str) -> Post {
        eventually(part, async || self.posts().await.into_iter().rfind(|post| post.text.contains(part))).await
    }

    /// Returns the message's `ts`, once the app has acknowledged each of its events twice.
    pub async fn say(&self, user: &str, channel: &str, thread_ts: &str, words: &str) -> String {
        let message = json!({ "user": user, "channel": channel, "thread_ts": thread_ts, "text": words });
        text(&self.control("say", message).await["ts"]).to_owned()
    }

    /// The app's first reply to this message.
    pub async fn reply_to(&self, user: &str, channel: &str, thread_ts: &str, words: &str) -> Post {
        let ts = self.say(user, channel, thread_ts, words).await;
        let is_reply = |post: &Post| {
            post.ts > ts && [thread_ts, &ts].contains(&post.thread_ts.as_str()) && !post.thread_ts.is_empty()
        };
        eventually(words, async || self.posts().await.into_iter().find(is_reply)).await
    }

    /// The direct messages of the user `UNAME` are in the channel `DNAME`.
    pub async fn link(&self, client: &Client, name: &str) {
        let code = client.ok("POST", "/account/slack", Value::Null).await;
        let reply = self.reply_to(&format!("U{name}"), &format!("D{name}"), "", text(&code["code"])).await;
        crate::assert_contains(&reply.text, "now acts as");
    }

    /// The next call of `method` that holds this text meets `limit`, `lose_request`, `lose_answer` or an error code.
    pub async fn fail(&self, method: &str, holding: &str, kind: &str) {
        self.control("fault", json!({ "method": method, "holding": holding, "kind": kind })).await;
    }

    pub async fn until_fault_is_met(&self, holding: &str) {
        let is_met = |fault: &Value| fault["holding"] == holding && fault["met"] == true;
        until(holding, async || self.state().await["faults"].as_array().unwrap().iter().any(is_met)).await;
    }
}
