//! The body of a request. A session's history only grows at its end, so most of it is written once and then kept.

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::format::Format;
use super::{Message, Reply, Request, ToolSchema};
use crate::config;

/// So many replies, with all that follows them, are written anew each time, since a format may mark them.
const OPEN_REPLIES: usize = 3;

/// The start of a session's last request. It is compared with each new one, so it cannot go out of date.
#[derive(Default)]
pub struct RequestCache(Mutex<Option<CachedPrefix>>);

impl RequestCache {
    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        self.0.lock().as_ref().map_or(0, |start| 2 * start.json.len())
    }
}

struct CachedPrefix {
    /// What it was written for.
    identity: String,
    system: String,
    tools: Vec<ToolSchema>,
    messages: Vec<Message>,
    /// The tools, and the history's list without its end. Each item has a comma after it.
    json: String,
    digest: Sha256,
}

#[derive(Clone)]
pub struct Body<'a> {
    /// All but the tools and the history.
    pub fields: Value,
    pub history: &'a History,
}

/// The tools and the messages, as the fields of an object.
pub struct History {
    json: String,
    digest: String,
}

fn in_hex(digest: &Sha256) -> String {
    data_encoding::HEXLOWER.encode(&digest.clone().finalize())
}

impl History {
    /// `identity` is the model's.
    pub fn of(request: &Request<'_>, format: &dyn Format, model: &config::Model, identity: &str) -> Self {
        let Request { system, messages, tools, cache } = *request;
        let is_reply = |index: usize| matches!(messages[index], Message::Assistant(_));
        let mut replies = (1..messages.len()).rev().filter(|index| is_reply(*index) && !is_reply(index - 1));
        let (settled, open) = messages.split_at(replies.nth(OPEN_REPLIES - 1).unwrap_or(0));
        let write = |messages: &[Message], is_end, json: &mut String, digest: &mut Sha256| {
            let mut items = Vec::new();
            for message in messages {
                let is_bound = matches!(message, Message::Assistant(Reply { replay: Some(replay), .. }) if replay.prefix == in_hex(digest));
                let own = format.items(message, is_bound);
                own.iter().for_each(|item| digest.update(item.to_string()));
                items.extend(own);
            }
            format.adapt(model, &mut items, is_end);
            items.iter().for_each(|item| json.extend([&item.to_string(), ","]));
        };

        let fits = |start: &CachedPrefix| {
            start.identity == identity
                && start.system == system
                && start.tools == tools
                && settled.starts_with(&start.messages)
        };
        let kept = cache.and_then(|cache| cache.0.lock().take()).filter(fits);
        let mut start = kept.unwrap_or_else(|| CachedPrefix::new(request, format, identity));
        let new = &settled[start.messages.len()..];
        write(new, false, &mut start.json, &mut start.digest);
        start.messages.extend_from_slice(new);

        let mut end = String::new();
        let mut digest = start.digest.clone();
        write(open, true, &mut end, &mut digest);
        let mut json = [&start.json, &end, "]"].concat();
        if json.ends_with(",]") {
            json.remove(json.len() - 2);
        }
        cache.inspect(|cache| *cache.0.lock() = Some(start));
        Self { json, digest: in_hex(&digest) }
    }

    /// What a reply is bound to.
    pub fn into_digest(self) -> String {
        self.digest
    }
}

impl CachedPrefix {
    fn new(&Request { system, tools, .. }: &Request<'_>, format: &dyn Format, identity: &str) -> Self {
        let listed = Value::from_iter(tools.iter().map(|tool| format.tool(tool)));
        let listed = if tools.is_empty() { String::new() } else { format!("\"tools\":{listed},") };
        let first = format.first_item(system).map(|item| format!("{item},")).unwrap_or_default();
        Self {
            identity: identity.to_owned(),
            system: system.to_owned(),
            tools: tools.to_vec(),
            messages: Vec::new(),
            json: format!("{listed}\"{}\":[{first}", format.history_field()),
            digest: Sha256::new_with_prefix(json!([system, tools]).to_string()),
        }
    }
}

impl Body<'_> {
    /// `fields` is an object that is not empty. A field that is null is left out.
    pub fn into_json(mut self) -> String {
        self.fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let fields = self.fields.to_string();
        [&fields[..fields.len() - 1], ",", &self.history.json, "}"].concat()
    }
}
