//! Calls a remote MCP server, in the revision of 2026-07-28 or the one before. No call is ever sent twice.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64;
use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::sign_in::headers;
use super::{Clients, Result, ServiceError, body_of, too_large};
use crate::cache::Cache;
use crate::config::Service;
use crate::id;

const STATELESS: &str = "2026-07-28";
const WITH_SESSIONS: &str = "2025-11-25";
const SESSION_HEADER: &str = "mcp-session-id";
const LARGEST_ANSWER: usize = 8 << 20;
const MOST_TOOLS: usize = 2000;
const MOST_PAGES: usize = 100;
const LONGEST_CALL: Duration = Duration::from_mins(5);
const LONGEST_OTHER: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_mins(1);
const MOST_KEPT_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    pub input_schema: Value,
    pub annotations: Value,
}

pub struct Listing {
    pub tools: Vec<Tool>,
    is_stateless: bool,
    size: usize,
}

/// By service, and by a digest of the token, since a server may offer each user other tools.
pub(super) type Listings = Cache<Arc<Listing>>;

pub(super) fn listings() -> Listings {
    Cache::new(MOST_KEPT_BYTES, KEPT_FOR)
}

/// One server, as one user.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub clients: &'a Clients,
    pub service: &'a Service,
    pub token: Option<&'a str>,
}

/// How requests are sent to a server just now.
pub struct Connection<'a> {
    server: Server<'a>,
    version: String,
    session_id: Option<String>,
}

impl<'a> Server<'a> {
    /// This is also how the server's revision is found out, so that a call is never a probe.
    pub async fn tools(self) -> Result<Arc<Listing>> {
        let key = format!("{} {}", self.service.name, id::sha256(self.token.unwrap_or_default()));
        if let Some(listing) = self.clients.mcp_tools.get(&key) {
            return Ok(listing);
        }
        let listing = Arc::new(match self.list(true).await {
            Err(ServiceError::Refused(_)) => self.list(false).await?,
            other => other?,
        });
        self.clients.mcp_tools.insert(key, listing.clone(), listing.size);
        Ok(listing)
    }

    async fn list(self, is_stateless: bool) -> Result<Listing> {
        let connection = self.open(is_stateless).await?;
        let mut params = json!({});
        let mut listing = Listing { tools: Vec::new(), is_stateless, size: 0 };
        for _ in 0..MOST_PAGES {
            let page = answer(connection.request("tools/list", params)?.send().await?).await?;
            let tools = Vec::<Tool>::deserialize(&page["tools"]);
            listing.tools.extend(
                tools.map_err(|error| ServiceError::NoAnswer(format!("its list of tools is malformed: {error}")))?,
            );
            listing.size += page.to_string().len();
            if listing.tools.len() > MOST_TOOLS || listing.size > LARGEST_ANSWER {
                break;
            }
            let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else {
                return Ok(listing);
            };
            params = json!({ "cursor": cursor });
        }
        Err(ServiceError::NoAnswer(format!("it has more than {MOST_TOOLS} tools, or more than 8 MiB of them")))
    }

    /// Nothing that this sends can change anything.
    pub async fn connect(self, listing: &Listing) -> Result<Connection<'a>> {
        self.open(listing.is_stateless).await
    }

    async fn open(self, is_stateless: bool) -> Result<Connection<'a>> {
        let version = if is_stateless { STATELESS } else { WITH_SESSIONS };
        let mut connection = Connection { server: self, version: version.into(), session_id: None };
        if !is_stateless {
            let params = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client_info() });
            let response = connection.request("initialize", params)?.send().await?;
            connection.session_id =
                response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()).map(str::to_owned);
            answer(response).await?["protocolVersion"].as_str().unwrap_or(version).clone_into(&mut connection.version);
            connection
                .http(Method::POST)?
                .json(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
                .send()
                .await?;
        }
        Ok(connection)
    }
}

fn client_info() -> Value {
    json!({ "name": "glovebox", "version": env!("CARGO_PKG_VERSION") })
}

fn header_value(text: &str) -> String {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?");
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64.encode(text.as_bytes())) }
}

/// A schema can ask that an argument is repeated in a header.
fn with_argument_headers(request: RequestBuilder, schema: &Value, value: &Value) -> RequestBuilder {
    if let Some(name) = schema["x-mcp-header"].as_str().filter(|_| !value.is_null()) {
        return request.header(
            format!("mcp-param-{name}"),
            header_value(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
        );
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.fold(request, |request, (name, schema)| with_argument_headers(request, schema, &value[name]))
}

impl Connection<'_> {
    fn http(&self, method: Method) -> Result<RequestBuilder> {
        let Server { clients, service, token } = self.server;
        let url = service.url.as_ref().map_or("", |url| url.0.as_str());
        let mut request = clients.http()?.request(method, url).timeout(LONGEST_OTHER);
        for header in token.into_iter().flat_map(|token| headers(service, token)) {
            request = request.header(header.name, header.value(header.secret));
        }
        let request = self.session_id.iter().fold(request, |request, id| request.header(SESSION_HEADER, id));
        Ok(request
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", &self.version))
    }

    fn request(&self, method: &str, mut params: Value) -> Result<RequestBuilder> {
        if self.version == STATELESS {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        let message = json!({ "jsonrpc": "2.0", "id": id::random(), "method": method, "params": params });
        Ok(self.http(Method::POST)?.header("mcp-method", method).json(&message))
    }

    pub async fn call(self, tool: &Tool, arguments: &Value) -> Result<Value> {
        let request = self.request("tools/call", json!({ "name": tool.name, "arguments": arguments }))?;
        let request =
            with_argument_headers(request.header("mcp-name", header_value(&tool.name)), &tool.input_schema, arguments);
        let result = answer(request.timeout(LONGEST_CALL).send().await?).await?;
        match result["resultType"].as_str() {
            None | Some("complete") => Ok(result),
            Some(_) => {
                Err(ServiceError::NoAnswer("the tool asks for further input, which Glovebox cannot give".into()))
            }
        }
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if let (Some(_), Ok(request)) = (&self.session_id, self.http(Method::DELETE)) {
            tokio::spawn(request.send());
        }
    }
}

/// The result of the request that this answers.
async fn answer(response: Response) -> Result<Value> {
    let status = response.status();
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return Err(ServiceError::Unauthorized(format!("it answered {status}")));
    }
    let is_stream =
        response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut message = match is_stream {
        true => first_reply_in_stream(response).await?,
        false => serde_json::from_slice(&body_of(response, LARGEST_ANSWER).await?).unwrap_or_default(),
    };
    if let Some(result) = message.get_mut("result").filter(|result| result.is_object() && status.is_success()) {
        return Ok(result.take());
    }
    let text = message["error"]["message"]
        .as_str()
        .map_or_else(|| format!("it answered {status}"), |text| format!("{text:.1000}"));
    // JSON-RPC's codes for a request that was not understood. After any other error, the tool may have done a part of its work.
    let is_misunderstood = matches!(message["error"]["code"].as_i64(), Some(-32700 | -32602..=-32600));
    let is_refused = is_misunderstood
        || status.is_redirection()
        || status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT;
    Err(if is_refused { ServiceError::Refused(text) } else { ServiceError::NoAnswer(text) })
}

async fn first_reply_in_stream(response: Response) -> Result<Value> {
    let mut size = 0;
    let chunks = response.bytes_stream().map(|chunk| {
        size += chunk.as_ref().map_or(0, bytes::Bytes::len);
        if size > LARGEST_ANSWER { Err(too_large(LARGEST_ANSWER)) } else { Ok(chunk?) }
    });
    let mut events = std::pin::pin!(SseStream::from_bytes_stream(chunks));
    while let Some(event) = events.next().await {
        let data = event.map_err(|error| ServiceError::NoAnswer(error.to_string()))?.data.unwrap_or_default();
        let message: Value = serde_json::from_str(&data).unwrap_or_default();
        if message.get("result").or(message.get("error")).is_some() {
            return Ok(message);
        }
    }
    Err(ServiceError::NoAnswer("the stream ended without a result".into()))
}
