//! The OpenAI and Anthropic APIs, through `genai`.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, StopReason,
    StreamEnd, Tool, ToolCall, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use tokio::time::timeout;

use super::unmarked_end::UnmarkedEnd;
use super::{BYTES_PER_TOKEN, Call, Message, Model, ModelError, Reply, Request};
use crate::config::{self, Api};
use crate::event::{Thinking, Usage};

const LONGEST_ERROR: usize = 600;
/// Far above any model's output limit; it ends a stream that never does.
const LARGEST_REPLY: usize = 4 << 20;
const LONGEST_REPLY: Duration = Duration::from_secs(3600);

pub struct ProviderModel {
    client: genai::Client,
    config: config::Model,
}

fn transient(message: impl Into<String>) -> ModelError {
    ModelError { message: message.into(), transient: true, retry_after: None, status: None }
}

impl ProviderModel {
    pub fn new(config: config::Model, http: reqwest::Client) -> anyhow::Result<Self> {
        Ok(Self { client: genai::Client::builder().with_reqwest(http).build()?, config })
    }

    /// Spelled out, so that the library never guesses the provider from a model's name.
    fn target(&self) -> ServiceTarget {
        let (adapter, default_url) = match self.config.api {
            Some(Api::Anthropic) => (AdapterKind::Anthropic, "https://api.anthropic.com/v1"),
            Some(Api::OpenaiResponses) => (AdapterKind::OpenAIResp, "https://api.openai.com/v1"),
            Some(Api::Openai) | None => (AdapterKind::OpenAI, "https://api.openai.com/v1"),
        };
        let url = match &self.config.base_url {
            Some(url) if url.0.path() == "/" => format!("{}/v1/", url.without_trailing_slash()),
            Some(url) => format!("{}/", url.without_trailing_slash()),
            None => format!("{default_url}/"),
        };
        ServiceTarget {
            endpoint: Endpoint::from_owned(url),
            auth: AuthData::from_single(self.config.api_key.as_ref().map_or("none", |key| key.expose())),
            model: ModelIden::new(adapter, self.config.name.as_str()),
        }
    }

    fn identity(&self) -> String {
        format!("{}/{}", self.target().model.adapter_kind.as_lower_str(), self.config.name)
    }

    fn options(&self) -> ChatOptions {
        let options = ChatOptions {
            max_tokens: self.config.max_output_tokens,
            temperature: self.config.temperature,
            ..Default::default()
        };
        // Without the reasoning, the captured reply has no signatures.
        options
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(true)
            .with_capture_usage(true)
    }

    fn translate(&self, request: &Request<'_>) -> ChatRequest {
        let mut messages = vec![ChatMessage::system(request.system)];
        let mut pictures = Vec::new();
        for message in request.messages {
            match message {
                Message::Picture(picture) => {
                    pictures.push(ContentPart::from_binary_base64(&picture.media_type, picture.base64.clone(), None));
                }
                Message::User(text) => {
                    let parts = pictures.drain(..).chain([ContentPart::Text(text.clone())]).collect::<Vec<_>>();
                    messages.push(ChatMessage::user(MessageContent::from_parts(parts)));
                }
                Message::Assistant(reply) => messages.push(ChatMessage::assistant(self.parts_of(reply))),
                Message::ToolResult { call_id, output } => messages.push(ToolResponse::new(call_id, output).into()),
            }
        }
        if self.config.api == Some(Api::Anthropic) {
            // Anthropic caches only up to a mark; the others cache any stable prefix.
            for index in [0, messages.len() - 1] {
                messages[index].options = Some(CacheControl::Ephemeral.into());
            }
        }
        let tools = request
            .tools
            .iter()
            .map(|tool| Tool::new(tool.name).with_description(tool.description).with_schema(tool.parameters.clone()));
        let chat = ChatRequest::new(messages);
        if request.tools.is_empty() { chat } else { chat.with_tools(tools) }
    }

    fn parts_of(&self, reply: &Reply) -> MessageContent {
        let own = reply.thinking.as_ref().filter(|thinking| thinking.model == self.identity());
        let mut parts: Vec<ContentPart> =
            own.and_then(|own| serde_json::from_value(own.blocks.clone()).ok()).unwrap_or_default();
        if !reply.text.trim().is_empty() {
            parts.push(ContentPart::Text(reply.text.clone()));
        }
        parts.extend(reply.calls.iter().map(|call| {
            // Providers refuse a history with arguments that are not an object.
            let fn_arguments = Value::Object(call.input.as_object().cloned().unwrap_or_default());
            ContentPart::ToolCall(ToolCall {
                call_id: call.id.clone(),
                fn_name: call.tool.clone(),
                fn_arguments,
                thought_signatures: None,
            })
        }));
        MessageContent::from_parts(parts)
    }

    fn reply_from(&self, end: StreamEnd, text: String, request_size: usize) -> Reply {
        let cut_off = matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_)));
        let (mut calls, mut thinking) = (Vec::new(), Vec::new());
        for part in end.captured_content.map(MessageContent::into_parts).unwrap_or_default() {
            match part {
                ContentPart::ToolCall(call) => {
                    calls.push(Call { id: call.call_id, tool: call.fn_name, input: call.fn_arguments })
                }
                ContentPart::ThoughtSignature(_) | ContentPart::ReasoningContent(_) | ContentPart::Custom(_) => {
                    thinking.push(part)
                }
                _ => {}
            }
        }
        let blocks = serde_json::to_value(&thinking).ok().filter(|_| !thinking.is_empty());
        let reply = Reply {
            text,
            calls,
            cut_off,
            thinking: blocks.map(|blocks| Thinking { model: self.identity(), blocks }),
            usage: Usage::default(),
        };
        let sizes = [request_size, Message::Assistant(reply.clone()).size()];
        Reply { usage: self.usage_from(end.captured_usage.unwrap_or_default(), sizes), ..reply }
    }

    /// Where the provider gives no count, one is guessed from the sizes, so that caps still hold.
    fn usage_from(&self, counted: genai::chat::Usage, [request_size, reply_size]: [usize; 2]) -> Usage {
        let count = |given: Option<i32>, size: usize| {
            given.filter(|count| *count > 0).map_or((size / BYTES_PER_TOKEN) as i64, i64::from)
        };
        let (input_tokens, output_tokens) =
            (count(counted.prompt_tokens, request_size), count(counted.completion_tokens, reply_size));
        let cached_tokens = counted
            .prompt_tokens_details
            .and_then(|details| details.cached_tokens)
            .map_or(0, i64::from)
            .clamp(0, input_tokens);
        let cost = self.config.price.map(|price| {
            let input = (input_tokens - cached_tokens) as f64 * price.input
                + cached_tokens as f64 * price.cached_input.unwrap_or(price.input);
            (input + output_tokens as f64 * price.output) / 1e6
        });
        Usage { input_tokens, cached_tokens, output_tokens, cost }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
    ) -> Result<Reply, ModelError> {
        let patience = self.config.timeout;
        let silent =
            |_| transient(format!("the model's provider sent nothing for {}", humantime::format_duration(patience)));
        let mut unmarked = UnmarkedEnd::default();
        let options = unmarked.watching(self.options());
        let opening = self.client.exec_chat_stream(self.target(), self.translate(&request), Some(&options));
        let mut stream = timeout(patience, opening).await.map_err(silent)?.map_err(|error| classify(&error))?.stream;
        let (mut text, mut reasoning) = (String::new(), 0);
        while let Some(event) = timeout(patience, stream.next()).await.map_err(silent)? {
            let mut arguments = 0;
            match event.map_err(|error| classify(&error))? {
                ChatStreamEvent::Chunk(chunk) => {
                    on_text(&chunk.content);
                    text.push_str(&chunk.content);
                }
                ChatStreamEvent::ReasoningChunk(chunk) => reasoning += chunk.content.len(),
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    arguments = unmarked.note(chunk.tool_call);
                }
                // On this API the library makes up an ending for a stream that just stops.
                ChatStreamEvent::End(StreamEnd { captured_stop_reason: None, .. })
                    if self.config.api == Some(Api::OpenaiResponses) =>
                {
                    break;
                }
                ChatStreamEvent::End(end) => return Ok(self.reply_from(end, text, request.size())),
                _ => {}
            }
            if text.len() + reasoning + arguments > LARGEST_REPLY {
                return Err(ModelError { transient: false, ..transient("the model's reply is too large") });
            }
        }
        let end = unmarked.into_end().ok_or_else(|| transient("the model's reply broke off"))?;
        Ok(self.reply_from(end, text, request.size()))
    }
}

#[async_trait]
impl Model for ProviderModel {
    fn context_window(&self) -> usize {
        self.config.context_window
    }

    fn can_see(&self) -> bool {
        self.config.can_see()
    }

    async fn reply(
        &self,
        request: Request<'_>,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
    ) -> Result<Reply, ModelError> {
        let outcome = timeout(LONGEST_REPLY, self.stream(request, on_text)).await;
        outcome.unwrap_or_else(|_| Err(transient("the model's reply took too long"))).map_err(|mut error| {
            if let Some(key) = &self.config.api_key {
                error.message = error.message.replace(key.expose(), "[the API key]");
            }
            error.message = error.message.chars().take(LONGEST_ERROR).collect();
            error
        })
    }
}

fn classify(error: &genai::Error) -> ModelError {
    match error {
        genai::Error::HttpError { status, body, headers, .. } => ModelError {
            message: format!(
                "the model's provider answered {status}: {}",
                explanation(serde_json::from_str(body).unwrap_or_else(|_| body.as_str().into()))
            ),
            transient: matches!(status.as_u16(), 408 | 409 | 429 | 500..),
            retry_after: retry_after(headers),
            status: Some(status.as_u16()),
        },
        genai::Error::WebStream { error, .. } => match error.downcast_ref() {
            Some(inner) => classify(inner),
            None => {
                let causes = std::iter::successors(Some(&**error as &dyn std::error::Error), |error| error.source());
                transient(format!(
                    "the model's provider cannot be reached: {}",
                    causes.last().map(ToString::to_string).unwrap_or_default()
                ))
            }
        },
        genai::Error::ChatResponse { body, .. } => {
            transient(format!("the model's provider failed in mid-reply: {}", explanation(body.clone())))
        }
        genai::Error::StreamParse { serde_error, .. } => {
            transient(format!("the model's reply is malformed: {serde_error}"))
        }
        genai::Error::SerdeJson(error) => transient(format!("the model's reply is malformed: {error}")),
        other => ModelError {
            message: format!("the request to the model failed: {other}"),
            transient: other.status().is_none(),
            retry_after: None,
            status: None,
        },
    }
}

fn explanation(body: Value) -> String {
    let message =
        [&body["error"]["message"], &body["message"], &body["error"], &body].into_iter().find_map(Value::as_str);
    message.map_or_else(|| body.to_string(), str::to_owned)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(std::time::SystemTime::now()).ok();
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until_date)
}
