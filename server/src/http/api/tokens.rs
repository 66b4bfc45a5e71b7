//! Personal API tokens.

use axum::Json;
use axum::http::StatusCode;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::{TokenError, User};
use crate::clock;
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Input, Segments};
use crate::http::problem::{Created, Problem, Result};
use crate::id::TokenId;
use crate::store::TokenRow;

const DEFAULT_LIFE: &str = "90d";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tokens, create_token)).routes(routes!(revoke_token))
}

#[derive(Serialize, ToSchema)]
struct Token {
    id: TokenId,
    name: String,
    created_at: String,
    expires_at: String,
    last_used_at: Option<String>,
    mcp_only: bool,
    /// Only when it is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl From<TokenRow> for Token {
    fn from(row: TokenRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            created_at: clock::rfc3339(row.created_at),
            expires_at: clock::rfc3339(row.expires_at),
            last_used_at: (row.last_used_at > 0).then(|| clock::rfc3339(row.last_used_at)),
            mcp_only: row.is_mcp_only,
            token: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Tokens {
    tokens: Vec<Token>,
}

/// List your API tokens
#[utoipa::path(get, path = "/tokens", responses((status = 200, body = Tokens)))]
async fn list_tokens(app: AppState, user: User) -> Result<Json<Tokens>> {
    Ok(Json(Tokens { tokens: app.auth.tokens(&user).await?.into_iter().map(Token::from).collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    name: String,
    /// Such as `12h` or `30d`; at most a year.
    #[schema(default = "90d")]
    expires_in: Option<String>,
    /// For a coding agent: it works only at `/mcp`, and so cannot approve a write.
    #[serde(default)]
    mcp_only: bool,
}

/// Create an API token; this takes a browser's cookie
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = 201, body = Token)))]
async fn create_token(app: AppState, user: User, Input(new): Input<NewToken>) -> Created<Token> {
    let life =
        humantime::parse_duration(new.expires_in.as_deref().unwrap_or(DEFAULT_LIFE)).map_err(|_| TokenError::Life)?;
    let (row, secret) = app.auth.create_token(&user, &new.name, life, new.mcp_only).await?;
    Ok((StatusCode::CREATED, Json(Token { token: Some(secret.expose_secret().to_owned()), ..row.into() })))
}

/// Revoke an API token
#[utoipa::path(delete, path = "/tokens/{token_id}", responses((status = 204)))]
async fn revoke_token(app: AppState, user: User, path: Segments) -> Result<StatusCode> {
    let found = app.auth.revoke_token(&user, &path.id("token_id")).await?;
    found.then_some(StatusCode::NO_CONTENT).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "you have no such token"))
}
