//! Where other agents reach Glovebox.

use axum::Json;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::access::McpUser;
use super::app::{AppState, Routes};
use super::extract::{LARGEST_JSON_BODY, body_of};
use super::problem::Result;
use crate::mcp_server::{self, Caller};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(mcp))
}

/// Glovebox as an MCP server; this takes an API token
#[utoipa::path(post, path = "/mcp", request_body = Object, responses((status = 200, body = Object)))]
async fn mcp(app: AppState, McpUser(user): McpUser, request: Request) -> Result<Response> {
    // A call may wait for a turn, as a socket does.
    let _permit = app.rates.get().take_socket(&user)?;
    let headers = request.headers().clone();
    let caller = Caller { user, auth: &app.auth, sessions: &app.sessions, site_url: app.site.url("") };
    let (status, answer) = mcp_server::answer(&caller, &headers, &body_of(request, LARGEST_JSON_BODY).await?).await;
    Ok(answer.map_or(status.into_response(), |answer| (status, Json(answer)).into_response()))
}
