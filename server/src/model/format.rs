//! What the three wire formats have in common.

use serde_json::{Value, json};

use super::{Call, Message, ModelError, Picture, Reply, Request, Stop, ToolSchema};
use crate::config;
use crate::event::Usage;

pub trait Format: Send + Sync {
    /// Below the provider's address.
    fn path(&self) -> &'static str;

    /// A message's part of the history. `is_bound` says that a reply follows exactly the request that it answered.
    fn items(&self, message: &Message, is_bound: bool) -> Vec<Value>;

    /// For a run of items that begins the history or a reply. `is_end` says that the history ends with it.
    fn adapt(&self, _: &config::Model, _items: &mut Vec<Value>, _is_end: bool) {}

    /// What comes before the messages, given the system prompt.
    fn first_item(&self, _system: &str) -> Option<Value> {
        None
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn tool(&self, tool: &ToolSchema) -> Value;

    /// Those besides the tools and the history. One that is null is left out.
    fn fields(&self, model: &config::Model, request: &Request<'_>) -> Value;

    /// The field with which a request asks to be told the model's thinking, if that takes one.
    fn request_for_thinking(&self, _: &config::KnownModel) -> Option<(&'static str, Value)> {
        None
    }

    fn reader(&self) -> Box<dyn Reader>;
}

/// Puts one reply together from the events of its stream.
pub trait Reader: Send {
    fn read(&mut self, event: Value) -> Result<Progress, ModelError>;

    /// `None` if the stream broke off. `was_marked` says that it ended with `[DONE]`.
    fn finish(self: Box<Self>, was_marked: bool) -> Option<Parts>;
}

pub enum Progress {
    Text(String),
    Other,
    /// The reply has run out of the model's window.
    Overflow,
    End,
}

/// A reply, but for its text.
#[derive(Default)]
pub struct Parts {
    pub calls: Vec<Call>,
    pub replay: Value,
    pub thinking: String,
    pub stop: Stop,
    /// A count that the provider did not give is zero.
    pub usage: Usage,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn array_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn paragraphs<'a>(texts: impl Iterator<Item = &'a Value>) -> String {
    Vec::from_iter(texts.map(text).filter(|text| !text.is_empty())).join("\n\n")
}

pub fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0).clamp(0, i32::MAX.into())
}

/// Adds a streamed piece to a field of text.
pub fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(so_far) => so_far.push_str(piece),
        other => *other = piece.into(),
    }
}

/// Arguments that do not parse stay text, and the call then gets a result that says so.
pub fn parse_arguments(arguments: &str) -> Value {
    match arguments.trim() {
        "" => json!({}),
        _ => serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into()),
    }
}

/// Providers refuse a history with arguments that are not an object.
pub fn arguments(call: &Call) -> Value {
    if call.input.is_object() { call.input.clone() } else { json!({}) }
}

pub fn data_url(picture: &Picture) -> String {
    format!("data:{};base64,{}", picture.media_type, picture.base64)
}

/// Sends the requests that begin alike to the machine of OpenAI's that has them cached.
pub fn cache_key(request: &Request<'_>) -> String {
    crate::id::sha256(request.system)[..32].to_owned()
}

/// The provider's own items in their order, with `complete` applied to those of `call_type`. The log has each call's
/// arguments, masked. `None` if its calls are not the same, as when the reply was cut off.
pub fn replayed(reply: &Reply, call_type: &str, complete: impl Fn(&mut Value, &Call)) -> Option<Vec<Value>> {
    let mut items = reply.replay.as_ref()?.content.as_array()?.clone();
    let mut calls = reply.calls.iter();
    for item in items.iter_mut().filter(|item| item["type"] == call_type) {
        complete(item, calls.next()?);
    }
    calls.next().is_none().then_some(items)
}
