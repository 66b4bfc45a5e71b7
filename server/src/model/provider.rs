//! One request to a provider, and its stream, in any of the three formats.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Response, redirect};
use serde_json::Value;
use sse_stream::SseStream;

use super::body::{Body, History};
use super::chat::Chat;
use super::format::{Format, Parts, Progress};
use super::messages::Messages;
use super::responses::Responses;
use super::sign_in::SignIn;
use super::{BYTES_PER_TOKEN, Failure, Model, ModelError, OnText, Reply, Request, ollama};
use crate::clock;
use crate::config::{self, Api, Cloud, Outbound};
use crate::event::{Replay, Usage};
use crate::id;

const MOST_REDIRECTS: usize = 5;
const LONGEST_ERROR: usize = 600;
const LARGEST_ERROR_BODY: usize = 1 << 20;
/// These are far above any model's output limit. They end a stream that never does.
const LARGEST_REPLY: usize = 4 << 20;
const LARGEST_EVENT: usize = 2 * LARGEST_REPLY;
const LARGEST_STREAM: usize = 128 << 20;
const LONGEST_REPLY: Duration = Duration::from_secs(3600);
/// In bytes for each token. A count outside this is of a part of the request, or is made up.
const PLAUSIBLE_DENSITY: std::ops::RangeInclusive<f64> = 1.0..=6.0;

pub struct ProviderModel {
    http: reqwest::Client,
    config: config::Model,
    format: &'static dyn Format,
    identity: String,
    window: AtomicUsize,
    sign_in: SignIn,
    /// Until the provider has refused that, as OpenAI does to an organisation that is not verified.
    asks_for_thinking: AtomicBool,
}

fn too_large() -> ModelError {
    ModelError::new(Failure::TooLarge, "the model's reply is too large")
}

/// A redirect to another host would carry Anthropic's key header there.
fn within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let earlier = attempt.previous();
    let is_near = earlier.len() <= MOST_REDIRECTS && earlier.iter().all(|url| url.origin() == attempt.url().origin());
    if is_near { attempt.follow() } else { attempt.stop() }
}

impl ProviderModel {
    pub fn new(config: config::Model, outbound: &Outbound) -> anyhow::Result<Self> {
        let format: &dyn Format = match config.api() {
            Api::Anthropic => &Messages,
            Api::OpenaiResponses => &Responses,
            Api::Openai => &Chat,
        };
        let account =
            id::sha256(format!("{} {}", config.url(), config.api_key.as_ref().map_or("", |key| key.expose())));
        Ok(Self {
            sign_in: SignIn::new(&config, outbound)?,
            asks_for_thinking: true.into(),
            http: outbound
                .http()?
                .read_timeout(config.timeout)
                .redirect(redirect::Policy::custom(within_origin))
                .build()?,
            identity: format!("{} {} {}", format.path(), config.name, &account[..12]),
            window: config.window().into(),
            format,
            config,
        })
    }

    /// Asks for the model's thinking too, unless the provider takes the request only without that.
    async fn start_stream(&self, request: &Request<'_>, history: &History) -> Result<Response, ModelError> {
        let mut body = Body { fields: self.format.fields(&self.config, request), history };
        body.fields["model"] = self.config.name.as_str().into();
        body.fields["stream"] = true.into();
        body.fields["temperature"] = self.config.temperature().into();
        let known = self.config.known().filter(|_| self.asks_for_thinking.load(Ordering::Relaxed));
        let Some((field, value)) = known.and_then(|known| self.format.request_for_thinking(known)) else {
            return self.send(body).await;
        };
        let mut asking = body.clone();
        asking.fields[field] = value;
        match self.send(asking).await {
            Err(error) if error.failure == Failure::Invalid => {
                self.send(body).await.inspect(|_| self.asks_for_thinking.store(false, Ordering::Relaxed))
            }
            other => other,
        }
    }

    async fn signed_request(&self, mut body: Body<'_>) -> Result<reqwest::Request, ModelError> {
        let mut request = axum::http::Request::post(format!("{}/{}", self.config.url(), self.format.path()));
        match (self.config.api(), self.config.cloud) {
            (Api::Anthropic, Some(Cloud::Vertex)) => {
                request = request.uri(format!("{}/models/{}:streamRawPredict", self.config.url(), self.config.name));
                body.fields["anthropic_version"] = "vertex-2023-10-16".into();
                body.fields.as_object_mut().and_then(|fields| fields.shift_remove("model"));
            }
            (Api::Anthropic, _) => request = request.header("anthropic-version", "2023-06-01"),
            _ => {}
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(body.into_json());
        let (mut parts, body) = request.map_err(|error| self.unreachable(&error))?.into_parts();
        self.sign_in.sign(&mut parts, body.as_bytes()).await?;
        axum::http::Request::from_parts(parts, body)
            .try_into()
            .map_err(|error: reqwest::Error| self.unreachable(&error))
    }

    /// Returns an answer that is a stream.
    async fn send(&self, body: Body<'_>) -> Result<Response, ModelError> {
        let request = self.signed_request(body).await?;
        let tokens = ["authorization", "x-amz-security-token"].map(|name| request.headers().get(name).cloned());
        let response = self.http.execute(request).await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        let headers = response.headers();
        let is_json = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if status.is_success() && !is_json {
            return Ok(response);
        }
        if let Some(location) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            let setting = self.config.setting("base_url");
            let message = format!("the model's provider redirects to {location:?}; put that address in {setting}");
            return Err(ModelError::new(Failure::Moved, message));
        }
        let retry_after = clock::retry_after(headers);
        let body = read_body(response).await;
        if status.is_success() && body["error"].is_null() {
            return Err(ModelError::new(Failure::Invalid, "the model's provider did not stream its reply"));
        }
        let mut error = ModelError { retry_after, ..ModelError::reported(Some(status), &body) };
        // AWS repeats the headers of a request whose signature it refuses.
        for token in tokens
            .iter()
            .flatten()
            .filter_map(|value| value.to_str().ok())
            .filter(|_| self.config.api_key.is_none() && self.config.cloud.is_some())
        {
            error.message = error.message.replace(token.trim_start_matches("Bearer "), "[the token]");
        }
        Err(error)
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ModelError {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let message = match causes().any(|cause| cause.downcast_ref().is_some_and(reqwest::Error::is_timeout)) {
            true => format!("sent nothing for {}", humantime::format_duration(self.config.timeout)),
            false => format!("cannot be reached: {}", causes().last().unwrap_or(error)),
        };
        ModelError::new(Failure::Broken, format!("the model's provider {message}"))
    }

    /// A reply to a prompt that was cut is worth nothing.
    async fn check_ollamas_window(&self, request: &Request<'_>) -> Result<(), ModelError> {
        let window = ollama::window(&self.http, &self.config).await;
        self.window.store(window, Ordering::Relaxed);
        let message = format!("the request does not fit Ollama's window of {window} tokens (OLLAMA_CONTEXT_LENGTH)");
        (request.size() / BYTES_PER_TOKEN <= window).then_some(()).ok_or(ModelError::new(Failure::Overflow, message))
    }

    async fn stream(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let history = History::of(&request, self.format, &self.config, &self.identity);
        let response = self.start_stream(&request, &history).await?;
        let prefix = history.into_digest();
        let received = AtomicUsize::new(0);
        let bytes = response.bytes_stream().try_take_while(|chunk| {
            std::future::ready(Ok(received.fetch_add(chunk.len(), Ordering::Relaxed) <= LARGEST_STREAM))
        });
        // Some servers leave out the blank line after their last event.
        let bytes = bytes.chain(futures_util::stream::iter([Ok("\n\n".into())]));
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(bytes));
        let mut reader = self.format.reader();
        let mut text = String::new();
        let mut was_marked = false;
        let mut is_ollama = false;
        let mut has_overflowed = false;
        while let Some(event) = events.next().await {
            let data = event.map_err(|error| self.unreachable(&error))?.data.unwrap_or_default();
            let event: Value = match data.trim() {
                "" => continue,
                "[DONE]" => {
                    was_marked = true;
                    break;
                }
                data if data.len() > LARGEST_EVENT => return Err(too_large()),
                data => serde_json::from_str(data).map_err(|error| {
                    ModelError::new(Failure::Broken, format!("the model's reply is malformed: {error}"))
                })?,
            };
            if event["type"] == "error" || !event["error"].is_null() {
                return Err(ModelError::reported(None, &event));
            }
            if ollama::has_sent(&event) && !std::mem::replace(&mut is_ollama, true) {
                self.check_ollamas_window(&request).await?;
            }
            match reader.read(event)? {
                Progress::Text(piece) if text.len() + piece.len() > LARGEST_REPLY => return Err(too_large()),
                Progress::Text(piece) if !piece.is_empty() => {
                    on_text(&piece);
                    text.push_str(&piece);
                }
                Progress::Overflow => has_overflowed = true,
                Progress::End => break,
                _ => {}
            }
        }
        if received.load(Ordering::Relaxed) > LARGEST_STREAM {
            return Err(too_large());
        }
        let Parts { calls, replay: content, thinking, stop, usage } =
            reader.finish(was_marked).ok_or_else(|| ModelError::new(Failure::Broken, "the model's reply broke off"))?;
        // Ollama fills its window with what is left of a prompt that it has cut.
        if has_overflowed || (is_ollama && usage.input_tokens as usize > self.context_window() * 9 / 10) {
            let usage = Some(Box::new(self.priced(usage, request.size(), text.len())));
            return Err(ModelError { usage, ..ModelError::new(Failure::Overflow, "the model's window is full") });
        }
        let replay = Some(Replay { model: self.identity.clone(), prefix, content });
        let request_size = request.size();
        let bytes_per_token =
            Some(request_size as f64 / usage.input_tokens as f64).filter(|ratio| PLAUSIBLE_DENSITY.contains(ratio));
        let reply = Reply { text, calls, replay, stop, usage, thinking, bytes_per_token };
        match reply.size() {
            size if size > LARGEST_REPLY => Err(too_large()),
            size => Ok(Reply { usage: self.priced(usage, request_size, size), ..reply }),
        }
    }

    /// Where the provider gives no count, one is guessed from the sizes, so that caps still hold.
    fn priced(&self, counted: Usage, request_size: usize, reply_size: usize) -> Usage {
        let or_guess = |given: i64, size: usize| if given > 0 { given } else { (size / BYTES_PER_TOKEN) as i64 };
        let input_tokens = or_guess(counted.input_tokens, request_size);
        let output_tokens = or_guess(counted.output_tokens, reply_size);
        let cached_tokens = counted.cached_tokens.min(input_tokens);
        let cache_write_tokens = counted.cache_write_tokens.min(input_tokens - cached_tokens);
        let cost = self.config.price(input_tokens).map(|price| {
            let parts = [
                (input_tokens - cached_tokens - cache_write_tokens, price.input),
                (cached_tokens, price.cached_input()),
                (cache_write_tokens, price.cache_write()),
                (output_tokens, price.output),
            ];
            parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
        });
        Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens, cost }
    }
}

#[async_trait]
impl Model for ProviderModel {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn name(&self) -> &str {
        &self.config.name
    }

    fn context_window(&self) -> usize {
        self.window.load(Ordering::Relaxed)
    }

    fn can_see(&self) -> bool {
        self.config.can_see()
    }

    async fn reply(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let outcome = tokio::time::timeout(LONGEST_REPLY, self.stream(request, on_text)).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(ModelError::new(Failure::Broken, "the model's reply took too long")));
        outcome.map_err(|mut error| {
            if let Some(key) = &self.config.api_key {
                error.message = error.message.replace(key.expose(), "[the API key]");
            }
            error.message = error.message.chars().take(LONGEST_ERROR).collect();
            error.message.extend(error.remedy(&self.config).map(|remedy| format!(" ({remedy})")));
            error
        })
    }
}

/// As JSON, or else as text.
pub(super) async fn read_body(mut response: Response) -> Value {
    let mut body = Vec::new();
    while body.len() < LARGEST_ERROR_BODY
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into())
}
