//! Each request gets an id, a line in the log and a count. Its path and query get neither: they can hold secrets.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

use super::app::App;
use crate::id;
use crate::logging::REQUEST_ID;

const HEADER: &str = "x-request-id";

fn is_plain(id: &&str) -> bool {
    (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub async fn observe(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(HEADER).and_then(|value| value.to_str().ok()).filter(is_plain);
    let request_id = given.map_or_else(id::random, str::to_owned);
    let method = request.method().clone();
    let began = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_owned();
    let mut segments = route.split('/').zip(request.uri().path().split('/'));
    let session_id = segments.find(|(name, _)| *name == "{id}").map(|(_, id)| id).filter(is_plain);
    let span = tracing::info_span!("request", request_id, session_id);

    let _under_way = app.requests.token();
    let mut response = REQUEST_ID.scope(request_id.clone(), next.run(request)).instrument(span.clone()).await;
    let status = response.status().as_u16();
    let ms = began.elapsed().as_millis() as u64;
    app.metrics.observe_request(&route, status, began.elapsed());
    span.in_scope(|| match method.is_safe() && status < 500 {
        true => tracing::debug!(%method, route, status, ms, "answered"),
        false => tracing::info!(%method, route, status, ms, "answered"),
    });
    response.headers_mut().extend(request_id.parse().map(|id| (axum::http::HeaderName::from_static(HEADER), id)));
    response
}
