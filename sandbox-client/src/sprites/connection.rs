//! Authenticated requests, and the service's many error shapes turned into one type.

use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use sandbox_protocol::wire::{ErrorBody, SPRITE_LIMIT_EXCEEDED, SpriteList};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use url::Url;

use crate::{Error, Result};

const RESTART_WAIT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const PROOF_TIMEOUT: Duration = Duration::from_secs(30);
pub const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_MESSAGE: usize = 500;

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The origin, without `/v1`.
    pub url: Url,
    pub token: SecretString,
}

#[derive(Clone)]
pub struct Connection {
    http: reqwest::Client,
    endpoint: watch::Receiver<Option<Endpoint>>,
}

impl Connection {
    pub fn new(http: reqwest::ClientBuilder, endpoint: watch::Receiver<Option<Endpoint>>) -> Result<Self> {
        // WebSocket upgrades need HTTP/1.
        let http = http.http1_only().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        Ok(Self { http: http.build()?, endpoint })
    }

    pub async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut endpoint = self.endpoint.clone();
        let ready = tokio::time::timeout(RESTART_WAIT, endpoint.wait_for(Option::is_some)).await;
        let current = ready.ok().and_then(Result::ok).and_then(|current| current.clone());
        let Endpoint { mut url, token } = current.ok_or_else(|| Error::Unreachable("it is not running".into()))?;
        url.path_segments_mut()
            .map_err(|()| Error::Unreachable("its URL is not an HTTP one".into()))?
            .pop_if_empty()
            .push("v1")
            .extend(path);
        Ok(self.http.request(method, url).bearer_auth(token.expose_secret()).timeout(REQUEST_TIMEOUT))
    }
}

pub async fn send(request: RequestBuilder) -> Result<Response> {
    let (http, request) = request.build_split();
    let request = request?;
    let url = request.url().clone();
    let token = request.headers().get(header::AUTHORIZATION).cloned();
    let response = http.execute(request).await?;
    let status = response.status();
    if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    let headers = response.headers().clone();
    Err(match classify(&url, status, &headers, &body(response).await.unwrap_or_default()) {
        Error::Refused { status: 404, .. } if is_unlisted(&http, &url, token).await? => Error::Gone,
        error => error,
    })
}

/// Whether the service's own list lacks the sprite that `url` is about. A 404 alone proves nothing: it may be a
/// proxy's, or be about a checkpoint or a route.
async fn is_unlisted(http: &reqwest::Client, url: &Url, token: Option<HeaderValue>) -> Result<bool> {
    let Some((base, rest)) = url.as_str().split_once("/v1/sprites/") else { return Ok(false) };
    let name = rest.split(['/', '?']).next().unwrap_or(rest);
    let request = http.get(format!("{base}/v1/sprites")).query(&[("prefix", name)]).timeout(PROOF_TIMEOUT);
    let answer =
        request.headers(token.into_iter().map(|token| (header::AUTHORIZATION, token)).collect()).send().await?;
    let list = serde_json::from_slice::<SpriteList>(&body(answer.error_for_status()?).await?);
    let list = list.map_err(|error| Error::Protocol(error.to_string()))?;
    Ok(!list.has_more && list.sprites.iter().flatten().all(|sprite| sprite.name != name))
}

pub async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let body = body(send(request).await?).await?;
    serde_json::from_slice(&body).map_err(|error| Error::Protocol(error.to_string()))
}

pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_ANSWER {
            return Err(Error::Protocol("it is too large".into()));
        }
    }
    Ok(body)
}

fn classify(url: &Url, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Error {
    let parsed: ErrorBody = serde_json::from_slice(body).unwrap_or_default();
    let at_quota = parsed.error.as_deref() == Some(SPRITE_LIMIT_EXCEEDED);
    let text = parsed.message.or(parsed.error).or(parsed.errors.map(|errors| errors.join("; ")));
    let text = text.unwrap_or_else(|| format!("{status} {}", String::from_utf8_lossy(body).trim()));
    let message = text.chars().take(LONGEST_MESSAGE).collect();
    // A proxy's error can have a `path` too, which is the URL's.
    let is_file = |path: &String| {
        parsed.code.as_deref() == Some("ENOENT")
            || url.query_pairs().any(|(key, asked)| key == "path" && asked == *path)
    };
    match (status, parsed.path.filter(is_file)) {
        (StatusCode::NOT_FOUND, Some(path)) => Error::NoSuchFile { path },
        _ if at_quota || status == StatusCode::TOO_MANY_REQUESTS => {
            let in_header = || headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
            let seconds = parsed.retry_after_seconds.or_else(in_header).or((!at_quota).then_some(2));
            Error::AtLimit { message, retry_after: seconds.map(Duration::from_secs) }
        }
        _ => Error::of_status(status.as_u16(), message),
    }
}
