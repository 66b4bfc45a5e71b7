//! Glovebox as an MCP server. It keeps no state and sends no requests of its own, so each POST is one question and one answer.

mod tools;

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

pub use self::tools::Caller;

/// The newest first. Only that one has no `initialize`.
const VERSIONS: [&str; 4] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26"];
const INSTRUCTIONS: &str = "Glovebox investigates production with the user's credentials, in a sandbox. Start with `search_cases` or \
    `investigate`, then call `follow` until the state is idle. Only the user can approve a change, on the session's page.";

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const HEADER_MISMATCH: i64 = -32020;
const UNSUPPORTED_VERSION: i64 = -32022;

/// A notification gets no body.
pub async fn answer(caller: &Caller<'_>, headers: &HeaderMap, body: &[u8]) -> (StatusCode, Option<Value>) {
    let parsed = serde_json::from_slice::<Value>(body);
    let message = parsed.as_ref().unwrap_or(&Value::Null);
    let fail = |status, code, text: &str, data: Value| {
        let mut error = json!({ "code": code, "message": text });
        json_patch::merge(&mut error, &json!({ "data": data }));
        (status, Some(json!({ "jsonrpc": "2.0", "id": message["id"], "error": error })))
    };
    let refuse = |code, text: &str| fail(StatusCode::BAD_REQUEST, code, text, Value::Null);
    let Some(method) = message["method"].as_str().filter(|_| message["jsonrpc"] == "2.0") else {
        return refuse(
            if parsed.is_ok() { INVALID_REQUEST } else { PARSE_ERROR },
            "the body must be one JSON-RPC request",
        );
    };
    let params = &message["params"];
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let stated = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
    let version = stated.or(header("mcp-protocol-version")).filter(|_| method != "initialize");
    if let Some(version) = version.filter(|version| !VERSIONS.contains(version)) {
        let data = json!({ "supported": VERSIONS, "requested": version });
        return fail(
            StatusCode::BAD_REQUEST,
            UNSUPPORTED_VERSION,
            "that revision of the protocol is not supported",
            data,
        );
    }
    // A proxy may have judged the request by these.
    let repeated =
        [("mcp-method", Some(method)), ("mcp-name", params["name"].as_str()), ("mcp-protocol-version", stated)];
    if repeated.into_iter().any(|(name, own)| header(name).zip(own).is_some_and(|(given, own)| given != own)) {
        return refuse(HEADER_MISMATCH, "a header contradicts the body");
    }
    if message.get("id").is_none() {
        return (StatusCode::ACCEPTED, None);
    }
    let info = json!({ "name": "glovebox", "version": env!("CARGO_PKG_VERSION") });
    let capabilities = json!({ "tools": {} });
    let is_stateless = version == Some(VERSIONS[0]) || method == "server/discover";
    let mut result = match method {
        "initialize" => {
            let agreed = VERSIONS[1..].iter().find(|own| params["protocolVersion"] == **own).unwrap_or(&VERSIONS[1]);
            json!({ "protocolVersion": agreed, "capabilities": capabilities, "serverInfo": info, "instructions": INSTRUCTIONS })
        }
        "server/discover" => {
            json!({ "supportedVersions": VERSIONS, "capabilities": capabilities, "instructions": INSTRUCTIONS })
        }
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools::list() }),
        "tools/call" => match caller.call(params["name"].as_str().unwrap_or_default(), &params["arguments"]).await {
            Some(Ok(value)) => {
                json!({ "content": [{ "type": "text", "text": value.to_string() }], "structuredContent": value })
            }
            Some(Err(text)) => json!({ "content": [{ "type": "text", "text": text }], "isError": true }),
            None => return fail(StatusCode::OK, INVALID_PARAMS, "there is no such tool", Value::Null),
        },
        _ => {
            return fail(
                if is_stateless { StatusCode::NOT_FOUND } else { StatusCode::OK },
                METHOD_NOT_FOUND,
                "there is no such method",
                Value::Null,
            );
        }
    };
    if is_stateless {
        let caching = (method != "tools/call").then(|| json!({ "ttlMs": 0, "cacheScope": "private" }));
        json_patch::merge(&mut result, &caching.unwrap_or(json!({})));
        json_patch::merge(
            &mut result,
            &json!({ "resultType": "complete", "_meta": { "io.modelcontextprotocol/serverInfo": info } }),
        );
    }
    (StatusCode::OK, Some(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })))
}
