//! Where alert sources send their alerts.

use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::app::{AppState, Routes};
use super::extract::{Segments, body_of};
use super::problem::{Problem, Result};
use crate::alerts::LARGEST_DELIVERY;

const LONGEST_UPLOAD: Duration = Duration::from_secs(30);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(deliver)).layer(DefaultBodyLimit::max(LARGEST_DELIVERY))
}

/// Take an alert, which is checked by its sender's own scheme
#[utoipa::path(post, path = "/hooks/{name}", security(), request_body = Object, responses((status = 202)))]
async fn deliver(app: AppState, path: Segments, request: Request) -> Result<StatusCode> {
    let alerts = app.alerts.get();
    let source = alerts.sources.get(path.get("name"));
    let source =
        source.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no [alerts.*] table of that name"))?;
    let headers = request.headers().clone();
    source.check_headers(&headers)?;
    let body = tokio::time::timeout(LONGEST_UPLOAD, body_of(request, LARGEST_DELIVERY)).await;
    source.accept(&headers, body.map_err(|_| Problem::try_again("the body came too slowly"))??).await?;
    Ok(StatusCode::ACCEPTED)
}
