//! The three APIs' requests and streams.

use serde_json::{Value, json};

use super::rules::{Issued, signature};
use super::{Dialect, Item, Reply, chat};

pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone, Copy)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

fn string(value: &Value) -> String {
    match value {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

pub fn array_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn without_times(text: &str) -> String {
    let mut parts = text.split("\n\n[Sent ");
    parts.next().into_iter().chain(parts.map(|part| part.split_once(".]").map_or(part, |(_, rest)| rest))).collect()
}

fn spoken(role: &Value, content: &Value) -> Item {
    match role.as_str().unwrap() {
        // Without the time that follows each message, which differs from run to run.
        "user" => Item::User(without_times(&string(content))),
        "assistant" => Item::Assistant(string(content)),
        _ => Item::System(string(content)),
    }
}

/// Small pieces, so that everything arrives split.
pub fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks((text.len() / 20).max(5)).map(String::from_iter).collect()
}

pub fn prefix(body: &Value) -> Vec<Value> {
    let start = [&body["system"], &body["instructions"], &body["tools"]];
    let mut parts: Vec<_> =
        start.into_iter().chain(array_items(&body["messages"])).chain(array_items(&body["input"])).cloned().collect();
    for part in &mut parts {
        // Text alone is short for one block of text.
        if let Some(text) = part.get_mut("content").filter(|content| content.is_string()) {
            *text = json!([{ "type": "text", "text": text }]);
        }
        let blocks = if part.is_array() { Some(part) } else { part.get_mut("content") };
        let blocks = blocks.and_then(Value::as_array_mut).into_iter().flatten();
        blocks.filter_map(Value::as_object_mut).for_each(|block| drop(block.shift_remove("cache_control")));
    }
    parts
}

fn frame(data: Value) -> String {
    if let Some(comment) = data.as_str() {
        return format!(": {comment}\n\n");
    }
    match data["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/responses" => Some(Self::Responses),
            "/v1/messages" => Some(Self::Messages),
            _ => None,
        }
    }

    pub fn history(self, body: &Value) -> Vec<Item> {
        let call = |id: &Value, tool: &Value| Item::Call { id: string(id), tool: string(tool) };
        let result = |id: &Value, output: &Value| Item::Result { id: string(id), output: string(output) };
        let system = [&body["system"], &body["instructions"]].into_iter().filter(|text| !text.is_null());
        let mut items: Vec<_> = system.map(|text| Item::System(string(text))).collect();
        for message in array_items(&body["messages"]).chain(array_items(&body["input"])) {
            let (role, content) = (&message["role"], &message["content"]);
            match (self, message["type"].as_str()) {
                (Self::Chat, _) if role == "tool" => items.push(result(&message["tool_call_id"], content)),
                (Self::Chat, _) if message["tool_calls"].is_array() => {
                    items.extend(Some(spoken(role, content)).filter(|_| !string(content).is_empty()));
                    items.extend(
                        array_items(&message["tool_calls"]).map(|made| call(&made["id"], &made["function"]["name"])),
                    );
                }
                (Self::Responses, Some("reasoning")) => {}
                (Self::Responses, Some("function_call")) => items.push(call(&message["call_id"], &message["name"])),
                (Self::Responses, Some("function_call_output")) => {
                    items.push(result(&message["call_id"], &message["output"]))
                }
                (Self::Messages, _) if content.is_array() => {
                    items.extend(array_items(content).filter_map(|part| match part["type"].as_str()? {
                        "tool_use" => Some(call(&part["id"], &part["name"])),
                        "tool_result" => Some(result(&part["tool_use_id"], &part["content"])),
                        "text" => Some(spoken(role, &part["text"])),
                        _ => None,
                    }))
                }
                _ => items.push(spoken(role, content)),
            }
        }
        items
    }

    /// The frames up to the end of the content, and those that end the stream.
    /// Call ids repeat from reply to reply, as some providers' do.
    pub fn stream(
        self,
        reply: &Reply,
        dialect: Dialect,
        request: &Value,
        issued: &mut Issued,
    ) -> (Vec<String>, String) {
        let (start, end) = match (self, &reply.frames) {
            (_, Some(frames)) => (frames.clone(), Vec::new()),
            (Self::Chat, _) => chat::stream(reply, dialect, issued),
            (Self::Responses, _) => responses(reply, issued),
            (Self::Messages, _) => messages(reply, &signature(&prefix(request))),
        };
        let done = if matches!(self, Self::Chat) && !reply.omits_done { "data: [DONE]\n\n" } else { "" };
        (start.into_iter().map(frame).collect(), end.into_iter().map(frame).collect::<String>() + done)
    }
}

fn responses(reply: &Reply, issued: &mut Issued) -> (Vec<Value>, Vec<Value>) {
    let mut frames = vec![
        json!({ "type": "response.created", "response": { "id": "r", "status": "in_progress", "model": "scripted" } }),
    ];
    let id = issued.next_id();
    let mut output = vec![
        json!({ "type": "reasoning", "id": format!("rs_{id}"), "summary": [], "encrypted_content": format!("secret-{id}") }),
    ];
    if !reply.text.is_empty() {
        let piece = |piece| json!({ "type": "response.output_text.delta", "output_index": 0, "delta": piece });
        frames.extend(pieces(&reply.text).into_iter().map(piece));
        let phase = if reply.calls.is_empty() { "final_answer" } else { "commentary" };
        let content = json!([{ "type": "output_text", "text": reply.text }]);
        output.push(json!({ "type": "message", "id": format!("msg_{id}"), "role": "assistant", "phase": phase, "content": content }));
    }
    output.extend(reply.refusal.iter().map(
        |why| json!({ "type": "message", "role": "assistant", "content": [{ "type": "refusal", "refusal": why }] }),
    ));
    frames.extend(output.iter().map(|item| json!({ "type": "response.output_item.done", "item": item })));
    issued.items.extend(output.clone());
    for (index, (tool, arguments)) in reply.calls.iter().enumerate() {
        let item = |arguments| json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("c{index}"), "name": tool, "arguments": arguments });
        let at = output.len();
        frames.push(json!({ "type": "response.output_item.added", "output_index": at, "item": item("") }));
        let piece =
            |piece| json!({ "type": "response.function_call_arguments.delta", "output_index": at, "delta": piece });
        frames.extend(pieces(arguments).into_iter().map(piece));
        frames.push(json!({ "type": "response.output_item.done", "output_index": at, "item": item(arguments) }));
        output.push(item(arguments));
    }
    let details = json!({ "cached_tokens": reply.cache.0, "cache_write_tokens": reply.cache.1 });
    let usage =
        json!({ "input_tokens": INPUT_TOKENS, "input_tokens_details": details, "output_tokens": OUTPUT_TOKENS });
    let response = json!({ "id": "r", "status": "completed", "model": "scripted", "output": output, "usage": usage });
    (frames, vec![json!({ "type": "response.completed", "response": response })])
}

/// As today's models do, it always thinks.
fn messages(reply: &Reply, signature: &str) -> (Vec<Value>, Vec<Value>) {
    let thinking = [
        json!({ "type": "thinking_delta", "thinking": "Hmm." }),
        json!({ "type": "signature_delta", "signature": signature }),
    ];
    let mut blocks = vec![(json!({ "type": "thinking", "thinking": "", "signature": "" }), Vec::from(thinking))];
    if !reply.text.is_empty() {
        let deltas = pieces(&reply.text).into_iter().map(|piece| json!({ "type": "text_delta", "text": piece }));
        blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
    }
    for (index, (tool, arguments)) in reply.calls.iter().enumerate() {
        let deltas =
            pieces(arguments).into_iter().map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
        blocks.push((json!({ "type": "tool_use", "id": format!("c{index}"), "name": tool }), deltas.collect()));
    }
    let (read, written) = reply.cache;
    let usage = json!({ "input_tokens": INPUT_TOKENS - read - written, "cache_read_input_tokens": read, "cache_creation_input_tokens": written });
    let mut frames = vec![json!({ "type": "message_start", "message": { "usage": usage } })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        frames.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        frames.extend(
            deltas.into_iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        frames.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let delta = match &reply.refusal {
        Some(why) => {
            json!({ "stop_reason": "refusal", "stop_details": { "type": "refusal", "category": "cyber", "explanation": why } })
        }
        None => json!({ "stop_reason": if reply.calls.is_empty() { "end_turn" } else { "tool_use" } }),
    };
    let last = json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": OUTPUT_TOKENS } });
    (frames, vec![last, json!({ "type": "message_stop" })])
}
