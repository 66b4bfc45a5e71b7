//! The chat API's stream, as each server that offers it writes it.

use serde_json::{Value, json};

use super::Reply;
use super::rules::Issued;
use super::wire::{INPUT_TOKENS, OUTPUT_TOKENS, pieces};

pub const OLLAMA_WINDOW: usize = 6000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    OpenAi,
    /// Whole calls with no index, a signature on the first, and `stop` as the reason.
    Gemini,
    /// With `reasoning_content`, which is empty in every other reply.
    DeepSeek,
    /// With comments, and `reasoning_details` in pieces.
    OpenRouter,
    /// Whole calls that all have the index 0.
    Ollama,
    /// A call's first fragment has no arguments.
    Vllm,
    /// With `reasoning_content`.
    LlamaCpp,
}

fn reasoning(dialect: Dialect, id: usize, issued: &mut Issued) -> Vec<Value> {
    let thought = format!("Thought number {id}.");
    match dialect {
        Dialect::DeepSeek if id.is_multiple_of(2) => vec![json!({ "reasoning_content": "" })],
        Dialect::DeepSeek | Dialect::LlamaCpp => {
            pieces(&thought).iter().map(|piece| json!({ "reasoning_content": piece })).collect()
        }
        Dialect::Ollama | Dialect::Vllm => vec![json!({ "reasoning": thought })],
        Dialect::OpenRouter => {
            let block = |mut fields: Value| {
                (fields["type"], fields["format"], fields["index"]) =
                    (json!("reasoning.text"), json!("google-gemini-v1"), json!(0));
                fields
            };
            let sealed = json!({ "type": "reasoning.encrypted", "data": format!("sealed-{id}"), "id": format!("tool:{id}/0"), "index": 0 });
            issued.items.push(json!([block(json!({ "text": thought, "signature": "signed" })), sealed]));
            let parts = pieces(&thought).into_iter().map(|piece| block(json!({ "text": piece, "signature": null })));
            parts
                .chain([block(json!({ "signature": "signed" })), sealed])
                .map(|part| json!({ "reasoning_details": [part] }))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn call(dialect: Dialect, id: usize, index: usize, (tool, arguments): &(String, String)) -> Vec<Value> {
    let call_id = if dialect == Dialect::OpenRouter { format!("tool:{id}/{index}") } else { format!("c{index}") };
    let mut first =
        json!({ "index": index, "id": call_id, "type": "function", "function": { "name": tool, "arguments": "" } });
    match dialect {
        Dialect::Gemini => {
            first.as_object_mut().unwrap().remove("index");
            if index == 0 {
                first["extra_content"] = json!({ "google": { "thought_signature": format!("signed-{tool}") } });
            }
        }
        Dialect::Ollama => first["index"] = json!(0),
        Dialect::Vllm => first["function"] = json!({ "name": tool }),
        _ => {}
    }
    if matches!(dialect, Dialect::Gemini | Dialect::Ollama) {
        first["function"]["arguments"] = json!(arguments);
        return vec![first];
    }
    let rest = pieces(arguments).into_iter().map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
    [first].into_iter().chain(rest).collect()
}

pub fn stream(reply: &Reply, dialect: Dialect, issued: &mut Issued) -> (Vec<Value>, Vec<Value>) {
    let id = issued.next_id();
    let fingerprint = if dialect == Dialect::Ollama { "fp_ollama" } else { "fp" };
    let frame = |delta: Value| json!({ "system_fingerprint": fingerprint, "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] });
    let mut deltas = vec![json!({ "role": "assistant", "content": null })];
    deltas.extend(reasoning(dialect, id, issued));
    if dialect == Dialect::DeepSeek {
        let thought: String = deltas.iter().filter_map(|delta| delta["reasoning_content"].as_str()).collect();
        issued.items.push(json!(thought));
    }
    deltas.extend(pieces(&reply.text).into_iter().map(|piece| json!({ "content": piece })));
    deltas.extend(reply.refusal.iter().map(|why| json!({ "refusal": why })));
    let calls = reply.calls.iter().enumerate().flat_map(|(index, made)| call(dialect, id, index, made));
    deltas.extend(calls.map(|fragment| json!({ "tool_calls": [fragment] })));
    let comment = (dialect == Dialect::OpenRouter).then(|| json!("OPENROUTER PROCESSING"));

    let reason = if reply.calls.is_empty() || dialect == Dialect::Gemini { "stop" } else { "tool_calls" };
    let details = json!({ "cached_tokens": reply.cache.0, "cache_write_tokens": reply.cache.1 });
    let usage =
        json!({ "prompt_tokens": INPUT_TOKENS, "prompt_tokens_details": details, "completion_tokens": OUTPUT_TOKENS });
    let end = [
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }),
        json!({ "choices": [], "usage": usage }),
    ];
    (comment.into_iter().chain(deltas.into_iter().map(frame)).collect(), end.into())
}
