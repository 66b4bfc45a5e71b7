//! For load balancers.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::problem::Problem;
use super::{App, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(alive)).routes(routes!(ready))
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", security(), responses((status = 200, body = String)))]
async fn alive() -> &'static str {
    "ok\n"
}

/// Whether it can take work
#[utoipa::path(get, path = "/readyz", security(), responses((status = 200, body = String)))]
async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    let unready = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the database cannot be reached");
    app.sessions.check_database().await.map(|()| "ready\n").map_err(unready)
}
