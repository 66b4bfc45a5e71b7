//! The server's API, as the command line uses it.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use sandbox_client::websocket::{self, Socket};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::config::{HttpUrl, variable};
use crate::id::{CallId, SessionId};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_EVENT: usize = 64 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("the server cannot be reached")]
    Unreachable(#[from] reqwest::Error),
}

impl CallError {
    /// A proxy answers for a server that is restarting.
    pub fn is_temporary(&self) -> bool {
        !matches!(self, Self::Refused { status, .. } if !status.is_server_error() && *status != StatusCode::TOO_MANY_REQUESTS)
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: SecretString,
}

impl Client {
    pub fn from_environment() -> anyhow::Result<Self> {
        let url = variable("GLOVEBOX_URL").context("set GLOVEBOX_URL to the address at which you open Glovebox")?;
        let HttpUrl(url) = HttpUrl::try_from(url).map_err(anyhow::Error::msg).context("GLOVEBOX_URL")?;
        let token =
            variable("GLOVEBOX_TOKEN").context("set GLOVEBOX_TOKEN to an API token; your account page makes them")?;
        anyhow::ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "GLOVEBOX_TOKEN must be one word");
        // WebSocket upgrades need HTTP/1.
        let http = reqwest::Client::builder()
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        Ok(Self { http: http.build()?, url, token: token.into() })
    }

    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.http.request(method, self.url(&[&["api", "v1"], path].concat())).bearer_auth(self.token.expose_secret())
    }

    pub async fn post(&self, path: &[&str], body: Value) -> Result<Value, CallError> {
        call(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn output(&self, session_id: &SessionId, call_id: &CallId) -> Result<String, CallError> {
        let request = self.request(Method::GET, &["sessions", session_id, "outputs", call_id]);
        Ok(send(request.timeout(DOWNLOAD_TIMEOUT)).await?.text().await?)
    }

    pub async fn stream(&self, session_id: &SessionId, after: i64) -> Result<Socket, CallError> {
        let request = self.request(Method::GET, &["sessions", session_id, "stream"]).query(&[("after", after)]);
        websocket::open(request.timeout(CALL_TIMEOUT), LARGEST_EVENT, send).await
    }
}

pub async fn call(request: RequestBuilder) -> Result<Value, CallError> {
    Ok(send(request.timeout(CALL_TIMEOUT)).await?.json().await?)
}

pub async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    let problem: Value = response.json().await.unwrap_or_default();
    let detail = problem["detail"]
        .as_str()
        .map_or_else(|| format!("the server answered {status}; check GLOVEBOX_URL"), str::to_owned);
    Err(CallError::Refused { status, detail })
}
