//! The Sprites API. `docs/sprites.md` lists where it differs from Fly's.

mod checkpoints;
mod exec;
mod files;
pub mod pod;
mod sprites;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use sandbox_protocol::wire::{ErrorBody, Extensions, SPRITE_LIMIT_EXCEEDED, extension};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::host::Host;
use crate::sandbox::Sandbox;

/// The SHA-256 of the clients' token, in hexadecimal.
#[derive(Clone)]
pub struct TokenDigest(pub String);

impl TokenDigest {
    pub fn of(token: &[u8]) -> Self {
        Self(data_encoding::HEXLOWER.encode(&Sha256::digest(token)))
    }
}

/// In a pod, `called` is told of each request that has the token.
pub fn router(host: Arc<Host>, token: TokenDigest, with_extensions: bool, called: Arc<Notify>) -> Router {
    let sprite = Router::new()
        .route("/", get(sprites::get).delete(sprites::destroy))
        .route("/policy/network", get(sprites::policy).post(sprites::set_policy))
        .route("/exec", get(exec::start_or_list))
        .route("/exec/{id}/kill", post(exec::kill))
        .route("/fs/read", get(files::read))
        .route("/fs/write", put(files::write))
        .route("/fs/list", get(files::list))
        .route("/fs/delete", delete(files::delete))
        .route("/fs/rename", post(files::rename))
        .route("/fs/chmod", post(files::chmod))
        .route("/checkpoint", post(checkpoints::create))
        .route("/checkpoints", get(checkpoints::list))
        .route("/checkpoints/{id}", get(checkpoints::get))
        .route("/checkpoints/{id}/restore", post(checkpoints::restore));
    let mut router =
        Router::new().route("/v1/sprites", get(sprites::list).post(sprites::create)).nest("/v1/sprites/{name}", sprite);
    if with_extensions {
        let offer = async |State(host): State<Arc<Host>>| {
            Json(Extensions { extensions: extension::ALL.map(str::to_owned).into(), host_id: host.id.clone() })
        };
        router = router
            .route("/v1/extensions", get(offer))
            .route("/v1/layers", get(sprites::layers))
            .route("/v1/layers/{layer}", put(sprites::publish_layer).delete(sprites::remove_layer))
            .route("/v1/sprites/{name}/checkpoints/{id}/changes", get(checkpoints::changes));
    }
    if host.is_in_pod {
        router = pod::with_pod_routes(router, called);
    }
    router
        .fallback(|| async { Error::NoSuchRoute })
        .layer(middleware::from_fn_with_state(token, require_token))
        .with_state(host)
}

async fn require_token(State(token): State<TokenDigest>, request: Request, next: Next) -> Response {
    let offered =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if offered.is_some_and(|offered| TokenDigest::of(offered).0.as_bytes().ct_eq(token.0.as_bytes()).into()) {
        return next.run(request).await;
    }
    let body = ErrorBody { error: Some("the token is missing or wrong".into()), ..ErrorBody::default() };
    (StatusCode::UNAUTHORIZED, Json(body)).into_response()
}

/// The sandbox that the path names, and the `id` that may follow it.
struct Target {
    sandbox: Arc<Sandbox>,
    id: String,
}

impl FromRequestParts<Arc<Host>> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Result<Self> {
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, host).await;
        let Path(mut path) = path.map_err(|rejection| Error::Invalid(rejection.body_text()))?;
        let mut take = |key| path.remove(key).unwrap_or_default();
        Ok(Self { sandbox: host.get(&take("name"))?, id: take("id") })
    }
}

/// SDKs send a JSON content type with no body, and the reverse.
fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Error::Invalid(error.to_string()))
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

fn ndjson(lines: &[impl serde::Serialize]) -> Response {
    let body: String = lines.iter().flat_map(serde_json::to_string).map(|line| line + "\n").collect();
    ([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut body = ErrorBody { error: Some(self.to_string()), ..ErrorBody::default() };
        let status = match self {
            Self::NoSuchSprite | Self::NoSuchCheckpoint | Self::NoSuchSession | Self::NoSuchRoute => {
                StatusCode::NOT_FOUND
            }
            Self::NoSuchLayer => StatusCode::NOT_FOUND,
            Self::Invalid(_) | Self::Policy(_) => StatusCode::BAD_REQUEST,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooManySandboxes(_) => {
                body.message = body.error.replace(SPRITE_LIMIT_EXCEEDED.into());
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::File { path, cause } => {
                let code = match cause.kind() {
                    ErrorKind::NotFound => Some("ENOENT"),
                    ErrorKind::IsADirectory => Some("EISDIR"),
                    ErrorKind::NotADirectory => Some("ENOTDIR"),
                    ErrorKind::PermissionDenied => Some("EACCES"),
                    ErrorKind::DirectoryNotEmpty => Some("ENOTEMPTY"),
                    _ => None,
                };
                (body.path, body.code) = (Some(path), code.map(str::to_owned));
                if cause.kind() == ErrorKind::NotFound { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST }
            }
            Self::System(error) => {
                tracing::error!("{error}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        (status, Json(body)).into_response()
    }
}
