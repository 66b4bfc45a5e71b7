//! For administrators: users, what they spend, live sandboxes, marks and the audit trail. None of it holds output.

use std::io;

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::download::download;
use super::events::Spending;
use super::paging::{cut, page_size};
use super::sessions::Person;
use crate::auth::Admin;
use crate::clock;
use crate::event::SandboxState;
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Input, Query, Segments};
use crate::http::problem::{Problem, Result};
use crate::id::{SandboxName, SessionId, UserId};
use crate::store::{AuditQuery, AuditRow, ModelMarks};

const RECORDS_PER_PAGE: i64 = 200;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_users))
        .routes(routes!(change_user))
        .routes(routes!(list_sandboxes))
        .routes(routes!(list_marks))
        .routes(routes!(list_audit))
        .routes(routes!(export_audit))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Period {
    /// How many days `spent` covers, today included, in UTC.
    #[param(default = 30)]
    days: Option<u16>,
}

#[derive(Serialize, ToSchema)]
struct Member {
    id: UserId,
    name: String,
    login: String,
    disabled: bool,
    spent: Spending,
}

#[derive(Serialize, ToSchema)]
struct Members {
    users: Vec<Member>,
}

/// List users, with their usage
#[utoipa::path(get, path = "/admin/users", params(Period), responses((status = 200, body = Members)))]
async fn list_users(app: AppState, admin: Admin, Query(period): Query<Period>) -> Result<Json<Members>> {
    let users = app.auth.members(&admin, period.days.unwrap_or(30).into()).await?.into_iter().map(|member| Member {
        id: member.id,
        name: member.name,
        login: member.login,
        disabled: member.disabled,
        spent: member.spent.into(),
    });
    Ok(Json(Members { users: users.collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MemberChange {
    disabled: bool,
}

/// Disable or enable a user
#[utoipa::path(patch, path = "/admin/users/{user_id}", request_body = MemberChange, responses((status = 204)))]
async fn change_user(
    app: AppState,
    admin: Admin,
    path: Segments,
    Input(change): Input<MemberChange>,
) -> Result<StatusCode> {
    let found = app.auth.set_disabled(&admin, &path.id("user_id"), change.disabled).await?;
    found
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such user besides you"))
}

#[derive(Serialize, ToSchema)]
struct LiveSandbox {
    name: SandboxName,
    pool: String,
    state: SandboxState,
    session_id: SessionId,
    project: String,
    owner: Person,
    last_used_at: String,
}

#[derive(Serialize, ToSchema)]
struct LiveSandboxes {
    sandboxes: Vec<LiveSandbox>,
}

/// List the sandboxes that exist
#[utoipa::path(get, path = "/admin/sandboxes", responses((status = 200, body = LiveSandboxes)))]
async fn list_sandboxes(app: AppState, admin: Admin) -> Result<Json<LiveSandboxes>> {
    let sandboxes = app.sessions.reader.sandboxes(&admin).await?.into_iter().map(|(sandbox, session)| LiveSandbox {
        state: app.sessions.reader.sandbox_state(&session),
        owner: Person { name: session.owner_name(), id: session.owner.id().clone() },
        name: sandbox.name,
        pool: sandbox.pool,
        session_id: session.id,
        project: session.project,
        last_used_at: clock::rfc3339(sandbox.last_used_at),
    });
    Ok(Json(LiveSandboxes { sandboxes: sandboxes.collect() }))
}

#[derive(Serialize, ToSchema)]
struct MarksOfModel {
    /// Empty for reports from before models were recorded.
    model: String,
    marked: i64,
    right: i64,
}

#[derive(Serialize, ToSchema)]
struct Marks {
    models: Vec<MarksOfModel>,
}

/// Count the reports that were marked, and those marked right, by model
#[utoipa::path(get, path = "/admin/marks", responses((status = 200, body = Marks)))]
async fn list_marks(app: AppState, admin: Admin) -> Result<Json<Marks>> {
    let models = app.sessions.reader.marks_by_model(&admin).await?.into_iter();
    Ok(Json(Marks {
        models: models.map(|ModelMarks { model, marked, right }| MarksOfModel { model, marked, right }).collect(),
    }))
}

#[derive(Serialize, ToSchema)]
struct AuditRecord {
    id: i64,
    at: String,
    action: String,
    user_id: Option<UserId>,
    /// The name of who acted. Null if nobody did, as when an approval lapses.
    actor: Option<String>,
    session_id: Option<SessionId>,
    detail: Value,
}

impl From<AuditRow> for AuditRecord {
    fn from(row: AuditRow) -> Self {
        Self {
            id: row.id,
            at: clock::rfc3339(row.at),
            action: row.action,
            user_id: Some(row.user_id).filter(|text| !text.is_empty()),
            actor: Some(row.actor).filter(|text| !text.is_empty()),
            session_id: Some(row.session_id).filter(|text| !text.is_empty()),
            detail: serde_json::from_str(&row.detail).unwrap_or_default(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditParams {
    user_id: Option<String>,
    session_id: Option<String>,
    action: Option<String>,
    /// The `id` of the last record that you have.
    after: Option<i64>,
    limit: Option<i64>,
}

impl AuditParams {
    fn query(&self, is_oldest_first: bool, limit: i64) -> AuditQuery {
        let [user_id, session_id, action] =
            [&self.user_id, &self.session_id, &self.action].map(|value| value.clone().unwrap_or_default());
        let user_id = user_id.into();
        let session_id = session_id.into();
        AuditQuery { user_id, session_id, action, is_oldest_first, after: self.after, limit }
    }
}

#[derive(Serialize, ToSchema)]
struct AuditPage {
    records: Vec<AuditRecord>,
    next: Option<i64>,
}

/// List the audit trail, the newest first
#[utoipa::path(get, path = "/admin/audit", params(AuditParams), responses((status = 200, body = AuditPage)))]
async fn list_audit(app: AppState, admin: Admin, Query(params): Query<AuditParams>) -> Result<Json<AuditPage>> {
    let size = page_size(params.limit, RECORDS_PER_PAGE);
    let mut rows = app.auth.audit_trail(&admin, &params.query(false, size + 1)).await?;
    let next = cut(&mut rows, size).map(|last| last.id);
    Ok(Json(AuditPage { records: rows.into_iter().map(AuditRecord::from).collect(), next }))
}

/// Export the audit trail as JSON Lines, the oldest first and with no limit
#[utoipa::path(get, path = "/admin/audit/export", params(AuditParams), responses((status = 200, content_type = "application/jsonl")))]
async fn export_audit(app: AppState, admin: Admin, Query(params): Query<AuditParams>) -> Response {
    let query = params.query(true, RECORDS_PER_PAGE);
    let lines = stream::try_unfold((app, admin, query), async |(app, admin, mut query)| {
        let rows = app.auth.audit_trail(&admin, &query).await.map_err(io::Error::other)?;
        query.after = rows.last().map(|row| row.id);
        let lines: String = rows.into_iter().map(|row| format!("{}\n", json!(AuditRecord::from(row)))).collect();
        Ok(query.after.map(|_| (lines.into(), (app, admin, query))))
    });
    download("glovebox-audit.jsonl", Some("application/jsonl"), None, lines.boxed())
}
