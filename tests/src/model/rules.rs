//! What each provider refuses. Every rule names its source. "SDK" is the maker's own Python package, in the versions
//! anthropic 2.25.0 and openai 3.76.1.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::wire::{Api, array_items};
use super::{Dialect, Item, Request};

/// The status, and the rule that was broken.
type Verdict = Result<(), (u16, String)>;

#[derive(Default)]
pub struct Issued {
    replies: usize,
    pub items: Vec<Value>,
}

impl Issued {
    pub fn next_id(&mut self) -> usize {
        self.replies += 1;
        self.replies
    }
}

fn require(holds: bool, rule: impl ToString) -> Verdict {
    if holds { Ok(()) } else { Err((400, rule.to_string())) }
}

fn only_fields(value: &Value, known: &str) -> Verdict {
    let unknown = value.as_object().unwrap().keys().find(|key| !known.split(' ').any(|name| name == *key));
    require(unknown.is_none(), format!("there is no field {unknown:?}"))
}

pub fn signature(prefix: &[Value]) -> String {
    format!("{:x}", Sha256::digest(json!(prefix).to_string()))
}

pub fn check(api: Api, dialect: Dialect, request: &Request, issued: &Issued) -> Verdict {
    let (body, name) = (&request.body, request.body["model"].as_str().unwrap());
    // SDK: `_data/deprecated_models.py` of anthropic 2.0.0, and `types/shared/chat_model.py` of openai.
    if ["claude-sonnet-4-5", "gpt-5"].contains(&name) {
        return Err((404, format!("model: {name}")));
    }
    // Anthropic's page on Claude Sonnet 5, which later models follow. For GPT-6, the 400 in ItzCrazyKns/Vane#1173, and
    // OpenAI's guide "Using GPT-6" as its forum sums it up.
    let is_current = name.starts_with("claude-sonnet-5") || name.starts_with("gpt-6");
    require(!is_current || body.get("temperature").is_none(), "this model takes no temperature")?;
    // SDK: `prompt_cache_options`. This is taken without complaint, and costs twenty times as much.
    require(body["prompt_cache_options"]["mode"] != "explicit", "with no breakpoint, nothing is cached")?;
    calls_and_results_pair_up(&request.items)?;
    match api {
        Api::Messages => anthropic(request),
        Api::Responses => responses(body, issued),
        Api::Chat => chat(dialect, body, issued),
    }
}

/// Both makers' guides to tool calls: each call has one result, at once, and ids do not repeat.
fn calls_and_results_pair_up(items: &[Item]) -> Verdict {
    let (mut open, mut used, mut answering) = (Vec::new(), Vec::new(), false);
    for item in items {
        let is_valid = match item {
            Item::Call { id, .. } => {
                let is_new = !used.contains(&id) && (!answering || open.is_empty());
                open.push(id);
                used.push(id);
                is_new
            }
            Item::Result { id, .. } => open.extract_if(.., |own| *own == id).count() == 1,
            Item::User(text) | Item::Assistant(text) | Item::System(text) => open.is_empty() && !text.trim().is_empty(),
        };
        if !is_valid {
            return require(false, format!("the history is not valid at {item:?}"));
        }
        answering = matches!(item, Item::Result { .. });
    }
    require(
        open.is_empty() && matches!(items.last(), Some(Item::User(_) | Item::Result { .. })),
        "the history ends badly",
    )
}

fn anthropic(request: &Request) -> Verdict {
    let body = &request.body;
    // SDK: `_client.py` and `types/message_create_params.py`. Only its earlier versions list `temperature`, which the
    // older models take.
    require(
        ["x-api-key", "anthropic-version"].iter().all(|name| request.headers.contains_key(*name)),
        "a header is missing",
    )?;
    only_fields(body, "model max_tokens messages system tools stream temperature thinking")?;
    // SDK: `types/thinking_config_adaptive_param.py`. The migration guides: Haiku 4.5 refuses it.
    let may_think = body["thinking"] == json!({ "type": "adaptive", "display": "summarized" })
        && body["model"] != "claude-haiku-4-5";
    require(body["thinking"].is_null() || may_think, "this model takes no such `thinking`")?;
    require(body["max_tokens"].as_u64().is_some_and(|most| (1..=128_000).contains(&most)), "max_tokens is required")?;
    let blocks = || array_items(&body["messages"]).flat_map(|message| array_items(&message["content"]));
    // The guide "Prompt caching": at most four marks, and none on thinking.
    let marked: Vec<_> =
        blocks().chain(array_items(&body["system"])).filter(|block| block.get("cache_control").is_some()).collect();
    require(marked.len() <= 4 && marked.iter().all(|block| block["type"] != "thinking"), "the cache marks are wrong")?;
    // The API reference on `tool_use`.
    let is_plain =
        |id: &Value| id.as_str().unwrap().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let mut calls = blocks().filter(|block| block["type"] == "tool_use");
    require(calls.all(|call| call["input"].is_object() && is_plain(&call["id"])), "a tool_use is malformed")?;
    // The guide "Preserved thinking": a block is valid only after the system prompt, tools and messages that it followed.
    let prefix = request.prefix();
    for (position, message) in prefix.iter().enumerate().skip(3) {
        for block in array_items(&message["content"]).filter(|block| block["type"] == "thinking") {
            let is_valid = block["signature"] == signature(&prefix[..position]) && block["thinking"] == "Hmm.";
            require(is_valid, format!("messages.{}: The block is bound to a different conversation", position - 3))?;
        }
    }
    Ok(())
}

fn responses(body: &Value, issued: &Issued) -> Verdict {
    // SDK: `types/responses/response_create_params.py`.
    only_fields(
        body,
        "model input instructions tools stream store include temperature max_output_tokens prompt_cache_key reasoning",
    )?;
    // SDK: `function_tool_param.py` requires `strict`, which makes all arguments required (BasisResearch/effectful#367).
    require(
        array_items(&body["tools"]).all(|tool| tool["strict"] == false),
        "a strict schema has no optional argument",
    )?;
    let input: Vec<_> = array_items(&body["input"]).collect();
    for (position, item) in input.iter().enumerate() {
        let Some(id) = item["id"].as_str() else { continue };
        // SDK: `response_reasoning_item_param.py` and `response_output_message_param.py`, on `phase`.
        require(item["type"] == "function_call" || issued.items.contains(item), format!("{id} has been changed"))?;
        // The Agents SDK on `reasoning_item_id_policy`: a reasoning item and the items that it led to go back together.
        let number = id.split_once('_').unwrap().1;
        let is_sibling =
            |other: &&Value| other["id"].as_str().is_some_and(|other| other.ends_with(&format!("_{number}")));
        let neighbour = if item["type"] == "reasoning" { input.get(position + 1) } else { input.get(position - 1) };
        require(neighbour.is_some_and(is_sibling), format!("{id} was provided without its required item"))?;
    }
    Ok(())
}

fn chat(dialect: Dialect, body: &Value, issued: &Issued) -> Verdict {
    let messages: Vec<_> = array_items(&body["messages"]).collect();
    let with_calls = |from: usize| messages[from..].iter().filter(|message| message["tool_calls"].is_array());
    let calls = || with_calls(0).flat_map(|reply| array_items(&reply["tool_calls"]));
    let this_turn = messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0);
    match dialect {
        Dialect::OpenAi => {
            // The same sources as for `temperature`: from gpt-5.6 on, function tools need the Responses API.
            let needs_responses =
                ["gpt-5.6", "gpt-6"].iter().any(|start| body["model"].as_str().unwrap().starts_with(start));
            require(!needs_responses || body["tools"].is_null(), "function tools are not supported here")?;
            // SDK: `types/chat/chat_completion_assistant_message_param.py`.
            messages.iter().try_for_each(|message| only_fields(message, "role content tool_calls tool_call_id"))
        }
        Dialect::Gemini => {
            // No guide says so, but users report a 400, "Unknown name", for fields that only OpenAI has.
            only_fields(body, "model messages tools stream stream_options temperature max_tokens")?;
            // Google's "Thought signatures": the first call of each step in the current turn has its own.
            let is_signed = |call: &Value| {
                call["extra_content"]["google"]["thought_signature"]
                    == format!("signed-{}", call["function"]["name"].as_str().unwrap())
            };
            require(
                with_calls(this_turn).all(|reply| is_signed(&reply["tool_calls"][0])),
                "a call is missing a thought_signature",
            )
        }
        // DeepSeek's guide "Thinking Mode": a reply with calls keeps its `reasoning_content` in all later requests.
        Dialect::DeepSeek => {
            let is_whole = |thought: &Value| thought == "" || issued.items.contains(thought);
            require(
                with_calls(0).all(|reply| is_whole(&reply["reasoning_content"])),
                "reasoning_content must be passed back",
            )
        }
        // OpenRouter's guide "Reasoning tokens": the blocks go back unchanged. An encrypted one names its call.
        Dialect::OpenRouter => require(
            with_calls(this_turn).all(|reply| {
                issued.items.contains(&reply["reasoning_details"])
                    && reply["reasoning_details"][1]["id"] == reply["tool_calls"][0]["id"]
            }),
            "reasoning_details must be preserved",
        ),
        // Both parse the arguments of earlier calls, for the chat template: `openai/openai.go` and `chat_utils.py`.
        Dialect::Ollama | Dialect::Vllm => {
            let arguments = |call: &Value| serde_json::from_str(call["function"]["arguments"].as_str().unwrap());
            let is_object = |call| arguments(call).is_ok_and(|parsed: Value| parsed.is_object());
            require(calls().all(is_object), "invalid tool call arguments")
        }
        // Its `common/chat.cpp`, where it reads the messages.
        Dialect::LlamaCpp => {
            let says_something = |message: &&Value| message.get("content").or(message.get("tool_calls")).is_some();
            require(messages.iter().all(says_something), "a message has neither content nor calls")?;
            require(calls().all(|call| call["type"] == "function"), "a call has no type")
        }
    }
}
