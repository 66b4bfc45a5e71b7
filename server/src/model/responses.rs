//! OpenAI's Responses API, with nothing stored at the provider.

use serde_json::{Value, json};

use super::format::{
    Format, Parts, Progress, Reader, arguments, array_items, cache_key, count, data_url, paragraphs, parse_arguments,
    replayed, text,
};
use super::{Call, Message, ModelError, Reply, Request, Stop, ToolSchema};
use crate::config;
use crate::event::Usage;

pub struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn items(&self, message: &Message, _: bool) -> Vec<Value> {
        match message {
            Message::User { text, pictures } => {
                let pictures = pictures
                    .iter()
                    .map(|picture| json!({ "type": "input_image", "image_url": data_url(picture), "detail": "auto" }));
                let content: Vec<_> = pictures.chain([json!({ "type": "input_text", "text": text })]).collect();
                vec![json!({ "type": "message", "role": "user", "content": content })]
            }
            Message::ToolResult { call_id, output } => {
                vec![json!({ "type": "function_call_output", "call_id": call_id, "output": output })]
            }
            Message::Assistant(reply) => {
                replayed(reply, "function_call", complete_call).unwrap_or_else(|| without_reasoning(reply))
            }
        }
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn tool(&self, tool: &ToolSchema) -> Value {
        // In strict mode, which is the default, every optional argument would be required.
        json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false })
    }

    fn fields(&self, model: &config::Model, request: &Request<'_>) -> Value {
        json!({
            "store": false,
            // It comes by default too. A model that does not reason may refuse to be asked for it.
            "include": model.known().map(|_| ["reasoning.encrypted_content"]),
            "max_output_tokens": model.max_output_tokens,
            "prompt_cache_key": cache_key(request),
            "instructions": request.system,
        })
    }

    fn request_for_thinking(&self, _: &config::KnownModel) -> Option<(&'static str, Value)> {
        Some(("reasoning", json!({ "summary": "auto" })))
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(Stream::default())
    }
}

fn complete_call(item: &mut Value, call: &Call) {
    item["call_id"] = call.id.as_str().into();
    item["name"] = call.tool.as_str().into();
    item["arguments"] = arguments(call).to_string().into();
}

/// Its items have no ids, which would name reasoning that is not there.
fn without_reasoning(reply: &Reply) -> Vec<Value> {
    let said = (!reply.text.trim().is_empty()).then(
        || json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": reply.text }] }),
    );
    let calls = reply.calls.iter().map(|call| {
        let mut item = json!({ "type": "function_call" });
        complete_call(&mut item, call);
        item
    });
    said.into_iter().chain(calls).collect()
}

#[derive(Default)]
struct Stream {
    items: Vec<Value>,
    has_spoken: bool,
    response: Option<Value>,
}

impl Reader for Stream {
    fn read(&mut self, event: Value) -> Result<Progress, ModelError> {
        match text(&event["type"]) {
            "response.output_item.added" if event["item"]["type"] == "message" && self.has_spoken => {
                return Ok(Progress::Text("\n\n".into()));
            }
            "response.output_text.delta" => {
                self.has_spoken = true;
                return Ok(Progress::Text(text(&event["delta"]).to_owned()));
            }
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.failed" => return Err(ModelError::reported(None, &event["response"]["error"])),
            "response.completed" | "response.incomplete" => {
                self.response = Some(event["response"].clone());
                return Ok(Progress::End);
            }
            _ => {}
        }
        Ok(Progress::Other)
    }

    fn finish(self: Box<Self>, _: bool) -> Option<Parts> {
        let response = self.response?;
        // Servers differ in which of the two lists they fill.
        let listed = response["output"].as_array().filter(|output| output.len() > self.items.len());
        let mut items = listed.cloned().unwrap_or(self.items);
        let calls = items.iter_mut().filter(|item| item["type"] == "function_call").map(|item| Call {
            input: parse_arguments(text(&item["arguments"].take())),
            id: text(&item["call_id"]).to_owned(),
            tool: text(&item["name"]).to_owned(),
        });
        let calls = calls.collect();
        let refusal =
            items.iter().flat_map(|item| array_items(&item["content"])).find(|part| part["type"] == "refusal");
        let stop = match (refusal, response["incomplete_details"]["reason"].as_str()) {
            (Some(part), _) => Stop::Refused(text(&part["refusal"]).to_owned()),
            (None, Some(reason @ "content_filter")) => Stop::Refused(reason.to_owned()),
            (None, None) if response["status"] != "incomplete" => Stop::Finished,
            (None, _) => Stop::CutOff,
        };
        // Reasoning that is only an id names what the provider has not stored, and reasoning must lead to something.
        let is_bare = |item: &Value| {
            item["type"] == "reasoning"
                && !item["encrypted_content"].is_string()
                && array_items(&item["content"]).count() == 0
        };
        let can_go_back = !items.iter().any(is_bare) && items.last().is_some_and(|last| last["type"] != "reasoning");
        let usage = &response["usage"];
        let details = &usage["input_tokens_details"];
        let usage = Usage {
            input_tokens: count(&usage["input_tokens"]),
            cached_tokens: count(&details["cached_tokens"]),
            cache_write_tokens: count(&details["cache_write_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            cost: None,
        };
        let reasoning = items.iter().filter(|item| item["type"] == "reasoning");
        let thinking = paragraphs(
            reasoning
                .flat_map(|item| array_items(&item["summary"]).chain(array_items(&item["content"])))
                .map(|part| &part["text"]),
        );
        Some(Parts { calls, thinking, replay: if can_go_back { items.into() } else { Value::Null }, stop, usage })
    }
}
