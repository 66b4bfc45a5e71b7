//! OpenAI's chat completions, as OpenAI and the many servers that are compatible with it speak them.

use serde_json::{Map, Value, json};

use super::format::{
    Format, Parts, Progress, Reader, append, arguments, array_items, cache_key, count, data_url, paragraphs,
    parse_arguments, text,
};
use super::{Call, Failure, Message, ModelError, Reply, Request, Stop, ToolSchema};
use crate::config;
use crate::event::Usage;

/// Bounds the search for a fragment's call.
const MOST_CALLS: usize = 1000;

pub struct Chat;

impl Format for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn items(&self, message: &Message, is_bound: bool) -> Vec<Value> {
        vec![match message {
            Message::User { text, pictures } if pictures.is_empty() => json!({ "role": "user", "content": text }),
            Message::User { text, pictures } => {
                let pictures = pictures
                    .iter()
                    .map(|picture| json!({ "type": "image_url", "image_url": { "url": data_url(picture) } }));
                let content: Vec<_> = pictures.chain([json!({ "type": "text", "text": text })]).collect();
                json!({ "role": "user", "content": content })
            }
            Message::ToolResult { call_id, output } => {
                json!({ "role": "tool", "tool_call_id": call_id, "content": output })
            }
            Message::Assistant(reply) => assistant(reply, is_bound),
        }]
    }

    fn adapt(&self, model: &config::Model, items: &mut Vec<Value>, _: bool) {
        if model.known().is_some_and(|known| known.wants_reasoning) {
            // Another model's replies have none.
            for reply in items.iter_mut().filter(|item| item["role"] == "assistant") {
                append(&mut reply["reasoning_content"], "");
            }
        }
    }

    fn first_item(&self, system: &str) -> Option<Value> {
        Some(json!({ "role": "system", "content": system }))
    }

    fn tool(&self, tool: &ToolSchema) -> Value {
        json!({ "type": "function", "function": tool })
    }

    fn fields(&self, model: &config::Model, request: &Request<'_>) -> Value {
        // OpenAI's reasoning models refuse the older name, and many other servers know only that.
        let is_openai = model.is_at_maker() || model.name.starts_with("gpt-5") || model.name.starts_with("gpt-6");
        json!({
            "stream_options": { "include_usage": true },
            if is_openai { "max_completion_tokens" } else { "max_tokens" }: model.max_output_tokens,
            "prompt_cache_key": model.is_at_maker().then(|| cache_key(request)),
        })
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

/// The replay is the reply's reasoning fields, and in `tool_calls` each call's `extra_content`.
fn assistant(reply: &Reply, is_bound: bool) -> Value {
    let mut message = reply.replay.as_ref().and_then(|replay| replay.content.as_object()).cloned().unwrap_or_default();
    let extras = message.shift_remove("tool_calls").unwrap_or_default();
    // Behind OpenRouter, Claude's reasoning is as bound as it is at Anthropic.
    let is_claudes = |detail: &Value| text(&detail["format"]).starts_with("anthropic");
    if !is_bound && message.get("reasoning_details").is_some_and(|details| array_items(details).any(is_claudes)) {
        message.clear();
    }
    let mut message = Value::Object(message);
    message["role"] = "assistant".into();
    message["content"] = reply.text.as_str().into();
    let calls = reply.calls.iter().enumerate().map(|(index, call)| {
        let mut item = extras.get(index).filter(|extra| extra.is_object()).cloned().unwrap_or_else(|| json!({}));
        item["id"] = call.id.as_str().into();
        item["type"] = "function".into();
        item["function"] = json!({ "name": call.tool, "arguments": arguments(call).to_string() });
        item
    });
    if !reply.calls.is_empty() {
        message["tool_calls"] = calls.collect();
        if reply.text.is_empty() {
            message["content"] = Value::Null;
        }
    }
    message
}

#[derive(Default)]
struct Stream {
    reasoning: Map<String, Value>,
    details: Vec<Value>,
    calls: Vec<PartialCall>,
    refusal: String,
    finish_reason: Option<String>,
    usage: Value,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    tool: String,
    arguments: String,
    extra: Map<String, Value>,
}

impl PartialCall {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && parse_arguments(&self.arguments).is_object()
    }
}

impl Stream {
    /// The call that a fragment continues. Servers number calls from 0, from 1, all alike or not at all, and give a
    /// call's id and name once or with every fragment.
    fn continued_by(&self, index: Option<u64>, id: &str, tool: &str, arguments: &str) -> Option<usize> {
        let last = |fits: &dyn Fn(&PartialCall) -> bool| self.calls.iter().rposition(fits);
        let same = last(&|call| (id.is_empty() || call.id == id) && (index.is_none() || call.index == index));
        if !tool.is_empty() {
            let goes_on = |call: &PartialCall| {
                let is_repeat = !id.is_empty() && arguments.is_empty();
                call.tool.is_empty() || (call.tool == tool && (is_repeat || !call.is_whole()))
            };
            return same.filter(|position| goes_on(&self.calls[*position]));
        }
        let by_index = || last(&|call| index.is_some() && call.index == index && !call.is_whole());
        same.or_else(|| last(&|call| id.is_empty() || call.id == id)).or_else(by_index)
    }

    fn add_to_call(&mut self, fragment: &Value) {
        let index = fragment["index"].as_u64();
        let id = text(&fragment["id"]);
        let tool = text(&fragment["function"]["name"]);
        let arguments = match &fragment["function"]["arguments"] {
            whole @ Value::Object(_) => whole.to_string(),
            piece => text(piece).to_owned(),
        };
        let position = self.continued_by(index, id, tool, &arguments).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, id: id.to_owned(), ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        if call.tool.is_empty() {
            tool.clone_into(&mut call.tool);
        }
        call.arguments.push_str(&arguments);
        if !fragment["extra_content"].is_null() {
            call.extra.insert("extra_content".into(), fragment["extra_content"].clone());
        }
    }

    /// A block of reasoning comes in pieces, with its signature last, and is valid only when they are joined.
    fn add_detail(&mut self, piece: &Value) {
        let is_same = |block: &&mut Value| {
            let is_signed = !text(&block["signature"]).is_empty();
            ["type", "index"].iter().all(|key| block[key] == piece[key]) && piece["data"].is_null() && !is_signed
        };
        let Some(fields) = piece.as_object() else { return };
        let Some(block) = self.details.last_mut().filter(is_same) else { return self.details.push(piece.clone()) };
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match key.as_str() {
                "text" | "summary" => append(&mut block[key], text(value)),
                _ => block[key] = value.clone(),
            }
        }
    }
}

impl Reader for Stream {
    fn read(&mut self, event: Value) -> Result<Progress, ModelError> {
        let choice = &event["choices"][0];
        if !choice["error"].is_null() {
            return Err(ModelError::reported(None, choice));
        }
        if event["usage"].is_object() {
            self.usage = event["usage"].clone();
        }
        match text(&choice["finish_reason"]) {
            "" => {}
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                let message = format!("the model's provider gave up in mid-reply: {reason}");
                return Err(ModelError::new(Failure::Busy, message));
            }
            reason if reason.ends_with("MALFORMED_FUNCTION_CALL") => {
                return Err(ModelError::new(Failure::Broken, "the model wrote a call that its provider cannot read"));
            }
            reason => self.finish_reason = Some(reason.to_owned()),
        }
        let delta = &choice["delta"];
        for field in ["reasoning_content", "reasoning"] {
            delta[field].as_str().inspect(|piece| append(self.reasoning.entry(field).or_insert(Value::Null), piece));
        }
        array_items(&delta["reasoning_details"]).for_each(|piece| self.add_detail(piece));
        for fragment in array_items(&delta["tool_calls"]) {
            self.add_to_call(fragment);
            if self.calls.len() > MOST_CALLS {
                return Err(ModelError::new(Failure::TooLarge, "the model's reply has too many calls"));
            }
        }
        self.refusal.push_str(text(&delta["refusal"]));
        let parts = array_items(&delta["content"]).map(|part| text(&part["text"]));
        Ok(Progress::Text(parts.chain([text(&delta["content"])]).collect()))
    }

    fn finish(mut self: Box<Self>, was_marked: bool) -> Option<Parts> {
        // Some servers end a call with an empty fragment, which looked like the start of another.
        self.calls.dedup_by(|later, earlier| {
            later.index == earlier.index && later.arguments.is_empty() && (later.id.is_empty() || later.tool.is_empty())
        });
        let stop = match self.finish_reason.as_deref() {
            None if !was_marked => return None,
            _ if !self.refusal.is_empty() => Stop::Refused(self.refusal),
            Some(reason) if reason.starts_with("content_filter") => Stop::Refused(reason.to_owned()),
            Some("length") => Stop::CutOff,
            _ => Stop::Finished,
        };
        // Some servers send the same text in several of these.
        let thinking = self.reasoning.values().map(text).find(|text| !text.is_empty()).map(str::to_owned);
        let thinking = thinking
            .unwrap_or_else(|| paragraphs(self.details.iter().flat_map(|block| [&block["text"], &block["summary"]])));
        let mut replay = self.reasoning;
        if !self.details.is_empty() {
            replay.insert("reasoning_details".into(), self.details.into());
        }
        if self.calls.iter().any(|call| !call.extra.is_empty()) {
            replay.insert("tool_calls".into(), self.calls.iter().map(|call| Value::from(call.extra.clone())).collect());
        }
        let calls = self.calls.into_iter();
        let calls = calls.map(|call| Call { input: parse_arguments(&call.arguments), id: call.id, tool: call.tool });
        let usage = &self.usage;
        let details = &self.usage["prompt_tokens_details"];
        let input_tokens = count(&usage["prompt_tokens"]);
        let usage = Usage {
            input_tokens,
            cached_tokens: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
            cache_write_tokens: count(&details["cache_write_tokens"]),
            // Gemini counts its thinking in the total alone.
            output_tokens: count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]) - input_tokens),
            cost: None,
        };
        Some(Parts { calls: calls.collect(), replay: replay.into(), thinking, stop, usage })
    }
}
