//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::format::{
    Format, Parts, Progress, Reader, append, arguments, count, paragraphs, parse_arguments, replayed, text,
};
use super::{Call, Message, ModelError, Reply, Request, Stop, ToolSchema};
use crate::config;
use crate::event::Usage;

/// The API needs a limit. Every current model can write this much.
const MOST_OUTPUT_TOKENS: usize = 64_000;

pub struct Messages;

impl Format for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn items(&self, message: &Message, is_bound: bool) -> Vec<Value> {
        let (role, content) = match message {
            Message::User { text, pictures } => {
                let pictures = pictures.iter().map(|picture| {
                    let source =
                        json!({ "type": "base64", "media_type": picture.media_type, "data": &*picture.base64 });
                    json!({ "type": "image", "source": source })
                });
                ("user", pictures.chain([json!({ "type": "text", "text": text })]).collect())
            }
            Message::ToolResult { call_id, output } => {
                ("user", vec![json!({ "type": "tool_result", "tool_use_id": call_id, "content": output })])
            }
            Message::Assistant(reply) => {
                let own = is_bound.then(|| replayed(reply, "tool_use", complete_call)).flatten();
                ("assistant", own.unwrap_or_else(|| without_thinking(reply)))
            }
        };
        vec![json!({ "role": role, "content": content })]
    }

    fn adapt(&self, _: &config::Model, items: &mut Vec<Value>, is_end: bool) {
        items.dedup_by(|later, earlier| {
            let is_same = later["role"] == earlier["role"];
            if is_same
                && let (Some(all), Some(more)) = (earlier["content"].as_array_mut(), later["content"].as_array_mut())
            {
                all.append(more);
            }
            is_same
        });
        // The cache looks back only 20 blocks from a mark, so the end of the request before this one is marked too.
        for message in items.iter_mut().rev().filter(|message| is_end && message["role"] == "user").take(2) {
            if let Some(block) = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut()) {
                block["cache_control"] = cache_mark();
            }
        }
    }

    fn tool(&self, tool: &ToolSchema) -> Value {
        json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters })
    }

    fn fields(&self, model: &config::Model, request: &Request<'_>) -> Value {
        json!({
            "max_tokens": model.max_output_tokens.map_or(MOST_OUTPUT_TOKENS.min(model.window() / 5), |most| most as usize),
            "system": [{ "type": "text", "text": request.system, "cache_control": cache_mark() }],
        })
    }

    fn request_for_thinking(&self, model: &config::KnownModel) -> Option<(&'static str, Value)> {
        model.thinks.then(|| ("thinking", json!({ "type": "adaptive", "display": "summarized" })))
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

fn complete_call(block: &mut Value, call: &Call) {
    block["id"] = call.id.as_str().into();
    block["name"] = call.tool.as_str().into();
    block["input"] = arguments(call);
}

fn without_thinking(reply: &Reply) -> Vec<Value> {
    let said = (!reply.text.trim().is_empty()).then(|| json!({ "type": "text", "text": reply.text }));
    let calls = reply.calls.iter().map(|call| {
        let mut block = json!({ "type": "tool_use" });
        complete_call(&mut block, call);
        block
    });
    said.into_iter().chain(calls).collect()
}

#[derive(Default)]
struct Stream {
    blocks: Vec<Block>,
    usage: serde_json::Map<String, Value>,
    stop: Stop,
    has_ended: bool,
}

struct Block {
    index: Value,
    content: Value,
    arguments: String,
}

impl Stream {
    /// Counts are cumulative, and a later event may leave some out.
    fn note_usage(&mut self, usage: &Value) {
        let given = usage.as_object().into_iter().flatten().filter(|(_, tokens)| count(tokens) > 0);
        self.usage.extend(given.map(|(name, tokens)| (name.clone(), tokens.clone())));
    }

    fn add(&mut self, index: &Value, delta: &Value) -> Progress {
        let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == *index) else { return Progress::Other };
        block.arguments.push_str(text(&delta["partial_json"]));
        for field in ["text", "thinking", "signature"] {
            delta[field].as_str().inspect(|piece| append(&mut block.content[field], piece));
        }
        Progress::Text(text(&delta["text"]).to_owned())
    }
}

impl Reader for Stream {
    fn read(&mut self, event: Value) -> Result<Progress, ModelError> {
        let content = &event["content_block"];
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => self.note_usage(&event["message"]["usage"]),
            "content_block_start" if content.is_object() => {
                let index = event["index"].clone();
                self.blocks.push(Block { index, content: content.clone(), arguments: String::new() });
                return Ok(Progress::Text(text(&content["text"]).to_owned()));
            }
            "content_block_delta" => return Ok(self.add(&event["index"], delta)),
            "message_delta" => {
                self.note_usage(&event["usage"]);
                match text(&delta["stop_reason"]) {
                    "max_tokens" => self.stop = Stop::CutOff,
                    "refusal" => {
                        let details = ["category", "explanation"].map(|field| delta["stop_details"][field].as_str());
                        self.stop = Stop::Refused(details.into_iter().flatten().collect::<Vec<_>>().join(": "));
                    }
                    "model_context_window_exceeded" => return Ok(Progress::Overflow),
                    _ => {}
                }
            }
            "message_stop" => {
                self.has_ended = true;
                return Ok(Progress::End);
            }
            _ => {}
        }
        Ok(Progress::Other)
    }

    fn finish(self: Box<Self>, _: bool) -> Option<Parts> {
        let mut calls = Vec::new();
        let mut replay = Vec::new();
        for Block { mut content, arguments, .. } in self.blocks {
            if content["type"] == "tool_use" {
                let whole = Some(content["input"].take()).filter(|input| input.is_object() && arguments.is_empty());
                let input = whole.unwrap_or_else(|| parse_arguments(&arguments));
                calls.push(Call { id: text(&content["id"]).into(), tool: text(&content["name"]).into(), input });
            }
            // The API sends blank text, and refuses to take it back.
            if content["type"] != "text" || !text(&content["text"]).trim().is_empty() {
                replay.push(content);
            }
        }
        let tokens = |name| self.usage.get(name).map_or(0, count);
        let cached_tokens = tokens("cache_read_input_tokens");
        let cache_write_tokens = tokens("cache_creation_input_tokens");
        let input_tokens = tokens("input_tokens") + cached_tokens + cache_write_tokens;
        let output_tokens = tokens("output_tokens");
        let usage = Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens, cost: None };
        let thinking = paragraphs(replay.iter().map(|block| &block["thinking"]));
        self.has_ended.then_some(Parts { calls, thinking, replay: replay.into(), stop: self.stop, usage })
    }
}
