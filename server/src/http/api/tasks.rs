//! Persistent sandboxes.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::User;
use crate::clock;
use crate::http::app::{AppState, Routes};
use crate::http::extract::Segments;
use crate::http::problem::Result;
use crate::id::SessionId;
use crate::store::TaskRow;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tasks)).routes(routes!(destroy_task))
}

#[derive(Serialize, ToSchema)]
struct Task {
    project: String,
    name: String,
    /// The session that has the sandbox now.
    session_id: Option<SessionId>,
    created_at: String,
    last_used_at: String,
}

#[derive(Serialize, ToSchema)]
struct Tasks {
    tasks: Vec<Task>,
}

/// List your persistent sandboxes
#[utoipa::path(get, path = "/tasks", responses((status = 200, body = Tasks)))]
async fn list_tasks(app: AppState, user: User) -> Result<Json<Tasks>> {
    let describe = |TaskRow { project, name, session_id, created_at, last_used_at, .. }| Task {
        project,
        name,
        session_id,
        created_at: clock::rfc3339(created_at),
        last_used_at: clock::rfc3339(last_used_at),
    };
    Ok(Json(Tasks { tasks: app.sessions.tasks(&user).await?.into_iter().map(describe).collect() }))
}

/// Destroy a persistent sandbox; its sessions stay
#[utoipa::path(delete, path = "/tasks/{project}/{name}", responses((status = 204)))]
async fn destroy_task(app: AppState, user: User, path: Segments) -> Result<StatusCode> {
    app.sessions.destroy_task(&user, path.get("project"), path.get("name")).await?;
    Ok(StatusCode::NO_CONTENT)
}
