//! Extractors whose rejections are problem documents.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::id::Id;

pub const LARGEST_JSON_BODY: usize = 2 << 20;

pub fn declared_size(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// `largest` must be the route's `DefaultBodyLimit`.
pub async fn body_of(request: Request, largest: usize) -> Result<Bytes, Problem> {
    let size = bytesize::ByteSize(largest as u64);
    let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have at most {size}"));
    if declared_size(request.headers()) > Some(largest as u64) {
        return Err(too_large());
    }
    Bytes::from_request(request, &()).await.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => Problem::new(status, error.body_text()),
    })
}

/// A JSON body. An empty one counts as `{}`.
pub struct Input<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Input<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = body_of(request, LARGEST_JSON_BODY).await?;
        let value: serde_json::Map<_, _> = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map_err(|error| Problem::bad_request(format!("the body is not a JSON object: {error}")))?;
        let input = serde_path_to_error::deserialize(serde_json::Value::Object(value));
        input.map(Self).map_err(|error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error))
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        // PostgreSQL refuses such text outright.
        if parts.uri.query().is_some_and(|query| query.contains("%00")) {
            return Err(Problem::bad_request("a query cannot hold a NUL character"));
        }
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

/// The named parts of the path.
pub struct Segments(HashMap<String, String>);

impl Segments {
    /// Text that cannot be an id stands for one that nothing has.
    pub fn id<T: Id + Default>(&self, name: &str) -> T {
        T::parse(self.get(name)).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Segments {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}
