//! A model server that follows a script, on all three APIs. It refuses what the real provider would refuse, and that
//! fails the test.

mod chat;
mod rules;
mod shared;
mod wire;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::chat::Dialect;
use crate::{Listening, listen_at};

pub const APIS: [&str; 3] = ["openai", "openai-responses", "anthropic"];
pub const API_KEY: &str = "dummy-model-key-0123456789";

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    /// Each call's tool, and its arguments as they go on the wire.
    pub calls: Vec<(String, String)>,
    /// It ends as the API's refusals do, with this explanation.
    pub refusal: Option<String>,
    /// The tokens of its input that were read from the cache, and those written to it.
    pub cache: (u64, u64),
    /// These are the whole stream.
    pub frames: Option<Vec<Value>>,
    /// The stream waits for this just before it ends.
    pub gate: Option<CancellationToken>,
    /// The stream stops without ending.
    pub cut: bool,
    /// Like some servers of the chat API, it leaves out `[DONE]`.
    pub omits_done: bool,
    /// A status, `Retry-After` and body in place of a stream.
    pub failure: Option<(u16, Option<u64>, Value)>,
}

pub fn say(text: &str) -> Reply {
    Reply { text: text.to_owned(), ..Reply::default() }
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    Reply::default().and_call(tool, arguments)
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

pub fn fail(status: u16, retry_after: Option<u64>, message: &str) -> Reply {
    Reply { failure: Some((status, retry_after, json!({ "error": { "message": message } }))), ..Reply::default() }
}

pub fn fail_with(status: u16, body: Value) -> Reply {
    Reply { failure: Some((status, None, body)), ..Reply::default() }
}

pub fn frames(frames: impl IntoIterator<Item = Value>) -> Reply {
    Reply { frames: Some(frames.into_iter().collect()), ..Reply::default() }
}

impl Reply {
    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_string()));
        self
    }

    pub fn held_by(self, gate: &CancellationToken) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

/// A piece of a request's history, whatever the API.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    System(String),
    User(String),
    Assistant(String),
    Call { id: String, tool: String },
    Result { id: String, output: String },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub headers: HeaderMap,
    pub body: Value,
    pub items: Vec<Item>,
}

impl Request {
    pub fn last_text(&self) -> &str {
        match self.items.last() {
            Some(Item::User(text) | Item::Result { output: text, .. }) => text,
            other => panic!("the history ends with {other:?}"),
        }
    }

    pub fn follows_a_call(&self) -> bool {
        matches!(self.items.last(), Some(Item::Result { .. }))
    }

    /// On the chat API.
    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"].as_array().unwrap().iter().flat_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    pub fn system(&self) -> &str {
        let Some(Item::System(text)) = self.items.first() else { panic!("there is no system prompt") };
        text
    }

    /// All that a provider caches and binds reasoning to: the system prompt, the tools, and then each message.
    pub fn prefix(&self) -> Vec<Value> {
        wire::prefix(&self.body)
    }
}

type Rule = Box<dyn Fn(&Request) -> Reply + Send>;

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    otherwise: Option<Rule>,
    requests: Vec<Request>,
    dialect: Dialect,
    /// What has gone out that must come back as it was.
    issued: rules::Issued,
    broken_rules: Vec<String>,
}

pub struct Model {
    pub server: Listening,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub async fn start() -> Self {
        Self::speaking(Dialect::OpenAi).await
    }

    /// Its chat API is that of this server.
    pub async fn speaking(dialect: Dialect) -> Self {
        Self::at(0, dialect).await
    }

    async fn at(port: u16, dialect: Dialect) -> Self {
        let script = Arc::new(Mutex::new(Script { dialect, ..Script::default() }));
        let loaded = json!({ "models": [{ "name": "scripted:latest", "context_length": chat::OLLAMA_WINDOW }] });
        let router = Router::new().route("/api/ps", axum::routing::get(Json(loaded))).fallback(answer);
        Self { server: listen_at(port, router.with_state(script.clone())).await, script }
    }

    /// For a test that breaks a rule on purpose.
    pub fn take_broken_rules(&self) -> Vec<String> {
        std::mem::take(&mut self.script.lock().unwrap().broken_rules)
    }

    pub fn config_for(&self, api: &str) -> String {
        format!(
            "[models.default]\napi = '{api}'\nname = 'scripted'\nbase_url = '{}/v1'\napi_key = '{API_KEY}'\n",
            self.server.url
        )
    }

    pub fn config(&self) -> String {
        self.config_for("openai")
    }

    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.lock().unwrap().replies.extend(replies);
    }

    /// What to answer when no reply is queued, in place of "Done."
    pub fn otherwise(&self, rule: impl Fn(&Request) -> Reply + Send + 'static) {
        self.script.lock().unwrap().otherwise = Some(Box::new(rule));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().unwrap().requests.clone()
    }

    pub fn last_request(&self) -> Request {
        self.requests().pop().unwrap()
    }

    /// Has the model make one call, and returns its `tool_finished` event.
    pub async fn calls(&self, session: &crate::client::Session, tool: &str, arguments: Value) -> Value {
        self.will([call(tool, arguments)]);
        let events = session.ask("Go on.").await;
        assert_eq!(events.last().unwrap()["reason"], "done", "{events:#?}");
        (*crate::client::of_type(&events, "tool_finished").last().unwrap()).clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.take_broken_rules(), [""; 0], "the real provider would have refused a request");
        }
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let Some(api) = wire::Api::at(uri.path()) else { return StatusCode::NOT_FOUND.into_response() };
    let request = Request { items: api.history(&body), headers, body };
    let script = &mut *script.lock().unwrap();
    let reply = match rules::check(api, script.dialect, &request, &script.issued) {
        Err((status, rule)) => {
            script.broken_rules.push(rule.clone());
            fail(status, None, &rule)
        }
        Ok(()) => script
            .replies
            .pop_front()
            .or_else(|| script.otherwise.as_ref().map(|rule| rule(&request)))
            .unwrap_or(say("Done.")),
    };
    let (start, end) = api.stream(&reply, script.dialect, &request.body, &mut script.issued);
    script.requests.push(request);
    if let Some((status, retry_after, body)) = reply.failure {
        let wait = axum::response::AppendHeaders(retry_after.map(|seconds| ("retry-after", seconds)));
        return (StatusCode::from_u16(status).unwrap(), wait, Json(body)).into_response();
    }
    let rest = async move {
        if let Some(gate) = reply.gate {
            gate.cancelled().await;
        }
        if reply.cut { String::new() } else { end }
    };
    let chunks = stream::iter(start).chain(stream::once(rest)).map(Ok::<_, std::io::Error>);
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}
