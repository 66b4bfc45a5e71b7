//! A user of the HTTP API.

use std::sync::Arc;

use futures_util::StreamExt;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::{PATIENCE, eventually};

const MOST_RECONNECTIONS: usize = 20;

#[derive(Clone)]
pub struct Client {
    pub http: reqwest::Client,
    pub url: String,
    jar: Arc<Jar>,
    pub token: Option<String>,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["type"] == kind).collect()
}

/// One field of each event of a type, as text.
pub fn field<'a>(events: &'a [Value], kind: &str, name: &str) -> Vec<&'a str> {
    of_type(events, kind).into_iter().map(|event| text(&event[name])).collect()
}

impl Client {
    pub fn new(url: &str) -> Self {
        let jar = Arc::new(Jar::default());
        let http = crate::http().cookie_provider(jar.clone()).tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { http, url: url.to_owned(), jar, token: None }
    }

    /// The same user, with a new API token and no cookie.
    pub async fn with_token(&self) -> Self {
        let made = self.ok("POST", "/tokens", json!({ "name": "test" })).await;
        Self { token: Some(text(&made["token"]).to_owned()), ..Self::new(&self.url) }
    }

    /// The same user, at another address of the same site.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self.clone() }
    }

    /// The titles in a list of sessions.
    pub async fn titles(&self, query: &str) -> Vec<String> {
        let page = self.ok("GET", &format!("/sessions?{query}"), Value::Null).await;
        page["sessions"].as_array().unwrap().iter().map(|session| text(&session["title"]).to_owned()).collect()
    }

    pub fn cookie(&self) -> String {
        let cookies = self.jar.cookies(&format!("{}/", self.url).parse().unwrap());
        cookies.map(|cookies| cookies.to_str().unwrap().to_owned()).unwrap_or_default()
    }

    pub fn origin(&self) -> String {
        url::Url::parse(&self.url).unwrap().origin().ascii_serialization()
    }

    pub async fn visit(&self, url: &str) -> Response {
        let url = if url.starts_with('/') { format!("{}{url}", self.url) } else { url.to_owned() };
        self.http.get(url).send().await.unwrap()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let request = self.http.request(method, format!("{}/api/v1{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request.header("origin", self.origin()),
        }
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, path);
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    /// A call that must succeed.
    pub async fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body).await;
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    pub async fn sign_out(&self) {
        let request = self.http.post(format!("{}/logout", self.url)).header("origin", self.origin());
        assert_eq!(request.send().await.unwrap().status(), 200);
    }

    pub async fn new_session(&self) -> Session {
        self.new_session_with(json!({})).await
    }

    pub async fn new_session_with(&self, body: Value) -> Session {
        let (status, session) = self.call("POST", "/sessions", body).await;
        assert_eq!(status, 201, "{session}");
        Session { id: text(&session["id"]).to_owned(), client: self.clone() }
    }

    /// Opens a WebSocket, or returns the status with which it was refused, which is 0 if no answer came.
    pub async fn socket(&self, path: &str, origin: Option<&str>) -> Result<Stream, u16> {
        let mut request = format!("{}/api/v1{path}", self.url.replacen("http", "ws", 1)).into_client_request().unwrap();
        request.headers_mut().insert("cookie", self.cookie().parse().unwrap());
        request.headers_mut().extend(
            self.token.iter().map(|token| (reqwest::header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap())),
        );
        if let Some(origin) = origin {
            request.headers_mut().insert("origin", origin.parse().unwrap());
        }
        let config = WebSocketConfig::default().read_buffer_size(4096);
        match tokio_tungstenite::connect_async_with_config(request, Some(config), true).await {
            Ok((socket, _)) => Ok(Stream { socket, seen: Vec::new() }),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(_) => Err(0),
        }
    }
}

#[derive(Clone)]
pub struct Session {
    pub id: String,
    pub client: Client,
}

impl Session {
    pub fn path(&self, rest: &str) -> String {
        format!("/sessions/{}{rest}", self.id)
    }

    pub async fn get(&self, rest: &str) -> Value {
        self.client.ok("GET", &self.path(rest), Value::Null).await
    }

    pub async fn status_of(&self, rest: &str) -> u16 {
        self.client.call("GET", &self.path(rest), Value::Null).await.0
    }

    pub async fn download(&self, rest: &str) -> String {
        let response = self.client.request("GET", &self.path(rest)).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    /// Such as `stop` or `archive`.
    pub async fn act(&self, action: &str) -> Value {
        self.client.ok("POST", &self.path(&format!("/{action}")), Value::Null).await
    }

    pub async fn archive_and_revive(&self) {
        self.act("archive").await;
        self.act("revive").await;
    }

    pub async fn bytes(&self, rest: &str) -> Vec<u8> {
        let response = self.client.request("GET", &self.path(rest)).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap().into()
    }

    pub async fn until_sandbox_is(&self, state: &str) {
        crate::until(state, async || self.get("").await["sandbox"]["state"] == state).await;
    }

    pub async fn events_after(&self, seq: u64) -> Vec<Value> {
        let (mut events, mut next) = (Vec::new(), Some(seq));
        while let Some(after) = next {
            let page = self.get(&format!("/events?after={after}")).await;
            events.extend(page["events"].as_array().unwrap().clone());
            next = page["next"].as_u64();
        }
        events
    }

    pub async fn events(&self) -> Vec<Value> {
        self.events_after(0).await
    }

    pub async fn until_event(&self, kind: &str) -> Value {
        eventually(kind, async || self.events().await.into_iter().rfind(|event| event["type"] == kind)).await
    }

    /// Returns the stored message.
    pub async fn send(&self, text: &str) -> Value {
        let (status, message) = self.client.call("POST", &self.path("/messages"), json!({ "text": text })).await;
        assert_eq!(status, 202, "{message}");
        message
    }

    /// The events from `message` to the end of its turn.
    pub async fn finish(&self, message: &Value) -> Vec<Value> {
        let (mut events, first) = (Vec::new(), message["seq"].as_u64().unwrap());
        // The server drops a socket that a flood of output leaves behind.
        for _ in 0..MOST_RECONNECTIONS {
            let mut stream = self.stream(first - 1 + events.len() as u64).await;
            while let Some(event) = stream.next().await {
                let is_last = event["type"] == "turn_finished" && event["turn_id"] == message["turn_id"];
                events.extend(event["seq"].is_u64().then_some(event));
                if is_last {
                    return events;
                }
            }
        }
        panic!("the socket keeps closing after {events:#?}")
    }

    pub async fn ask(&self, text: &str) -> Vec<Value> {
        self.finish(&self.send(text).await).await
    }

    /// Runs a command with `!`, and returns its `tool_finished` event.
    pub async fn run(&self, command: &str) -> Value {
        let events = self.ask(&format!("!{command}")).await;
        (*of_type(&events, "tool_finished").last().unwrap_or_else(|| panic!("{events:#?}"))).clone()
    }

    pub async fn output(&self, command: &str) -> String {
        text(&self.run(command).await["output"]).to_owned()
    }

    /// The output of a command that must succeed, without the last line break.
    pub async fn sh(&self, command: &str) -> String {
        let result = self.run(command).await;
        assert_eq!(result["exit_code"], 0, "{command}: {}", result["output"]);
        text(&result["output"]).trim_end().to_owned()
    }

    /// Starts a command, and returns once it has printed `marker`.
    pub async fn start(&self, command: &str, marker: &str) -> Value {
        let message = self.send(&format!("!{command}")).await;
        self.stream(message["seq"].as_u64().unwrap()).await.until_text("output_delta", marker).await;
        message
    }

    /// Must come before any destructive command.
    pub async fn prove_sandboxed(&self) {
        let own = |kind| std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap().display().to_string();
        let facts = self.sh("readlink /proc/self/ns/mnt /proc/self/ns/pid; stat -f -c %T / /usr").await;
        assert!(!facts.contains(&own("mnt")) && !facts.contains(&own("pid")), "{facts}");
        assert!(facts.starts_with("mnt:") && facts.ends_with("overlayfs\noverlayfs"), "{facts}");
    }

    /// Starts a command, and returns its message and the first approval that it asks for.
    pub async fn until_held(&self, command: &str) -> (Value, Value) {
        let message = self.send(&format!("!{command}")).await;
        let mut stream = self.stream(message["seq"].as_u64().unwrap()).await;
        let held =
            stream.until(|event| event["type"] == "approval_requested" || event["type"] == "tool_finished").await;
        assert_eq!(held["type"], "approval_requested", "{held}");
        (message, held)
    }

    pub async fn decide(&self, approval: &Value, allow: bool) -> u16 {
        let path = self.path(&format!("/approvals/{}", text(&approval["approval_id"])));
        self.client.call("POST", &path, json!({ "allow": allow })).await.0
    }

    pub async fn output_of(&self, message: &Value) -> String {
        field(&self.finish(message).await, "tool_finished", "output").concat()
    }

    pub async fn try_undo(&self, call_id: &Value) -> (u16, Value) {
        self.client.call("POST", &self.path("/undo"), json!({ "call_id": call_id })).await
    }

    pub async fn undo(&self, call_id: &Value) -> Value {
        self.client.ok("POST", &self.path("/undo"), json!({ "call_id": call_id })).await
    }

    pub async fn attach(&self, name: &str, content: impl Into<reqwest::Body>) -> u16 {
        let request = self.client.request("PUT", &self.path(&format!("/attachments/{name}")));
        request.body(content).send().await.unwrap().status().as_u16()
    }

    pub async fn stream(&self, after: u64) -> Stream {
        self.client
            .socket(
                &self.path(&format!("/stream?after={after}")),
                self.client.token.is_none().then(|| self.client.origin()).as_deref(),
            )
            .await
            .unwrap()
    }

    /// Every call has one result, every turn one end, and the numbering no gap.
    pub async fn assert_whole(&self) {
        let events = self.events().await;
        assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
        let sorted = |kind, name| {
            let mut ids = field(&events, kind, name);
            ids.sort();
            ids
        };
        assert_eq!(sorted("tool_started", "call_id"), sorted("tool_finished", "call_id"));
        assert_eq!(sorted("approval_requested", "approval_id"), sorted("approval_resolved", "approval_id"));
        let mut turns = sorted("user_message", "turn_id");
        turns.dedup();
        assert_eq!(turns, sorted("turn_finished", "turn_id"));
    }
}

pub struct Stream {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    pub seen: Vec<Value>,
}

impl Stream {
    /// `None` once the socket has closed.
    pub async fn next(&mut self) -> Option<Value> {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let message = tokio::time::timeout_at(deadline, self.socket.next()).await;
            if let Message::Text(text) =
                message.unwrap_or_else(|_| panic!("no event came after {:#?}", self.seen))?.ok()?
            {
                self.seen.push(serde_json::from_str(&text).unwrap());
                return self.seen.last().cloned();
            }
        }
    }

    pub async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let event = self.next().await.unwrap_or_else(|| panic!("the socket closed after {:#?}", self.seen));
            if wanted(&event) {
                return event;
            }
        }
    }

    pub async fn until_type(&mut self, kind: &str) -> Value {
        self.until(|event| event["type"] == kind).await
    }

    pub async fn until_text(&mut self, kind: &str, part: &str) {
        while !self.text(kind).contains(part) {
            let event = self.until(|event| event["type"] == kind || event["type"] == "turn_finished").await;
            assert_eq!(event["type"], kind, "the turn ended without {part:?}: {:#?}", self.seen);
        }
    }

    /// All deltas of a type so far, joined.
    pub fn text(&self, kind: &str) -> String {
        field(&self.seen, kind, "text").concat()
    }

    pub async fn until_closed(&mut self) {
        while self.next().await.is_some() {}
    }
}
