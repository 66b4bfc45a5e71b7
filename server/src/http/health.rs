//! For load balancers and monitoring.

use std::time::Duration;

use axum::http::header;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::access::MetricsReader;
use super::app::{AppState, Routes};
use super::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(alive)).routes(routes!(ready)).routes(routes!(metrics))
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", security(), responses((status = 200, body = String)))]
async fn alive() -> &'static str {
    "ok\n"
}

/// Whether it can take work
#[utoipa::path(get, path = "/readyz", security(), responses((status = 200, body = String)))]
async fn ready(app: AppState) -> Result<&'static str, Problem> {
    if !app.cluster.is_ready() {
        return Err(Problem::try_again("the server is stopping, or has lost its lease"));
    }
    match tokio::time::timeout(TIMEOUT, app.sessions.check_database()).await {
        Ok(Ok(())) => Ok("ready\n"),
        _ => Err(Problem::try_again("the database cannot be reached")),
    }
}

/// This server's Prometheus metrics, for `metrics_token` or an administrator
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
async fn metrics(app: AppState, _: MetricsReader) -> Result<impl IntoResponse, Problem> {
    app.metrics.working.set(app.sessions.router.count_working() as i64);
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, media_type)], app.metrics.render().map_err(Problem::internal)?))
}
