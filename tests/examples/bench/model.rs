//! A model that answers at once, and keeps nothing. `run COMMAND` and `checkpoint` make it call those tools,
//! and `stream` makes it say the time, again and again.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use glovebox_tests::{Listening, Value, json, listen};

pub const PIECES: usize = 200;
const PIECE_EVERY: Duration = Duration::from_millis(50);

pub static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub async fn start() -> Listening {
    listen(Router::new().fallback(answer)).await
}

fn frame(delta: Value, finish_reason: Option<&str>) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish_reason }] }))
}

fn call(tool: &str, arguments: Value) -> String {
    let function = json!({ "name": tool, "arguments": arguments.to_string() });
    frame(json!({ "tool_calls": [{ "index": 0, "id": "c", "type": "function", "function": function }] }), None)
}

/// Only the last message is parsed, so that a long history costs this side little.
async fn answer(request: String) -> impl IntoResponse {
    let last = &request[request.rfind(r#"{"role":"#).unwrap()..];
    let last: Value = serde_json::Deserializer::from_str(last).into_iter().next().unwrap().unwrap();
    let is_asked = last["role"] == "user" && request.contains(r#""tools":["#);
    let said = last["content"].as_str().filter(|_| is_asked).unwrap_or_default();
    let said = said.lines().rfind(|line| !line.is_empty() && !line.starts_with("[Sent ")).unwrap_or_default();
    let (content, reason) = match said.split_once(' ').unwrap_or((said, "")) {
        ("run", command) => (call("bash", json!({ "command": command })), "tool_calls"),
        ("checkpoint", _) => (call("checkpoint", json!({ "name": "here" })), "tool_calls"),
        _ => (frame(json!({ "content": "Done." }), None), "stop"),
    };
    let times = stream::iter(0..if said == "stream" { PIECES } else { 0 }).then(async |_| {
        tokio::time::sleep(PIECE_EVERY).await;
        frame(json!({ "content": format!("{}. ", EPOCH.elapsed().as_micros()) }), None)
    });
    let rest = stream::iter([content + &frame(json!({}), Some(reason)) + "data: [DONE]\n\n"]);
    ([("content-type", "text/event-stream")], Body::from_stream(times.chain(rest).map(Ok::<_, std::io::Error>)))
}
