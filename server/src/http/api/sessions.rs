//! Sessions as a whole.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::alert::{Alert, AlertTotals};
use super::paging::{cut, page_size};
use crate::auth::{OwnSession, ReadableSession, User, WritableSession};
use crate::clock;
use crate::event::SandboxState;
use crate::http::app::{App, AppState, Routes};
use crate::http::extract::{Input, Query};
use crate::http::problem::{Created, Problem, Result};
use crate::id::{Id, SessionId, UserId};
use crate::sandbox::ChangesChoice;
use crate::sessions::{NewSession, Task};
use crate::store::{SessionFilter, SessionQuery, SessionRow, VisibleShares};

const SESSIONS_PER_PAGE: i64 = 50;
const LONGEST_SEARCH: usize = 200;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_sessions, create_session))
        .routes(routes!(get_session, change_session, delete_session))
        .routes(routes!(archive))
        .routes(routes!(revive))
        .routes(routes!(copy))
        .routes(routes!(claim))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SessionState {
    Idle,
    Working,
    Waiting,
    Archived,
}

#[derive(Serialize, ToSchema)]
struct Sandbox {
    state: SandboxState,
}

#[derive(Serialize, ToSchema)]
pub struct Person {
    pub id: UserId,
    pub name: String,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    id: SessionId,
    title: String,
    project: String,
    /// Null for the default.
    model: Option<String>,
    /// The name of its persistent sandbox.
    task: Option<String>,
    state: SessionState,
    sandbox: Sandbox,
    owner: Person,
    last_seq: i64,
    created_at: String,
    updated_at: String,
    /// In a search, the text around what matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<String>,
    /// Of the event that the excerpt begins with.
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt_seq: Option<i64>,
    /// If an alert has started it. Only lists, `GET` of the session and a claim have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    alert: Option<Alert>,
}

pub fn describe(app: &App, session: &SessionRow) -> Session {
    Session {
        id: session.id.clone(),
        title: session.title.clone(),
        project: session.project.clone(),
        model: Some(session.model.clone()).filter(|model| !model.is_empty()),
        task: session.task().map(str::to_owned),
        state: match session {
            session if session.is_archived => SessionState::Archived,
            session if session.is_waiting => SessionState::Waiting,
            session if session.is_working => SessionState::Working,
            _ => SessionState::Idle,
        },
        sandbox: Sandbox { state: app.sessions.reader.sandbox_state(session) },
        owner: Person { id: session.owner.id().clone(), name: session.owner_name() },
        last_seq: session.last_seq,
        created_at: clock::rfc3339(session.created_at),
        updated_at: clock::rfc3339(session.updated_at),
        excerpt: None,
        excerpt_seq: None,
        alert: None,
    }
}

async fn describe_with_alert(app: &App, session: &SessionRow) -> Result<Json<Session>> {
    let alert = app.sessions.reader.alerts_of(std::slice::from_ref(session)).await?.first().map(Alert::from);
    Ok(Json(Session { alert, ..describe(app, session) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewSession)]
struct SessionRequest {
    project: Option<String>,
    /// Only where the project's sandboxes persist. There it defaults to `default`.
    task: Option<String>,
    title: Option<String>,
    model: Option<String>,
}

/// Create a session
#[utoipa::path(post, path = "/sessions", request_body = SessionRequest, responses((status = 201, body = Session)))]
async fn create_session(app: AppState, user: User, Input(new): Input<SessionRequest>) -> Created<Session> {
    let title = new.title.unwrap_or_default();
    let model = new.model.unwrap_or_default();
    let task = new.task.as_deref().map(str::trim).filter(|name| !name.is_empty()).map_or(Task::Unnamed, Task::Named);
    let new = NewSession { project: new.project.as_deref(), title: &title, model: &model, task, thread: None };
    let session = app.sessions.create(&user, new).await?;
    Ok((StatusCode::CREATED, Json(describe(&app, &session))))
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum View {
    Open,
    Archived,
    Waiting,
    Shared,
    Unseen,
    Alerts,
    Firing,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListParams {
    /// Without it, all of your own. `shared` lists other people's, `unseen` those of them that you have not opened,
    /// `alerts` those that alerts have started, and `firing`
    /// those of them that have neither resolved nor been archived, the most severe first.
    #[param(inline)]
    view: Option<View>,
    /// Words that the title or the transcript holds, in any case and order.
    q: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    limit: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct SessionPage {
    sessions: Vec<Session>,
    next: Option<String>,
    /// With `view=firing`, of all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<AlertTotals>,
}

fn parse_cursor(cursor: &str) -> Result<(i64, &str)> {
    let parts = cursor.split_once('.').filter(|(_, id)| SessionId::parse(id).is_some());
    let parsed = parts.and_then(|(time, id)| Some((time.parse().ok()?, id)));
    parsed.ok_or_else(|| Problem::bad_request("`after` must be the `next` of an earlier page"))
}

/// List or search sessions, the latest active first
#[utoipa::path(get, path = "/sessions", params(ListParams), responses((status = 200, body = SessionPage)))]
async fn list_sessions(app: AppState, user: User, Query(wanted): Query<ListParams>) -> Result<Json<SessionPage>> {
    let size = page_size(wanted.limit, SESSIONS_PER_PAGE);
    let audiences = user.audiences();
    let text = wanted.q.as_deref().unwrap_or_default().trim();
    let before = wanted.after.as_deref().map(parse_cursor).transpose()?;
    if text.chars().count() > LONGEST_SEARCH {
        return Err(Problem::bad_request(format!("`q` has at most {LONGEST_SEARCH} characters")));
    }
    let reach = VisibleShares { audiences: &audiences, projects: user.projects() };
    let filter = wanted.view.map_or(SessionFilter::All, |view| match view {
        View::Open => SessionFilter::Open,
        View::Archived => SessionFilter::Archived,
        View::Waiting => SessionFilter::Waiting,
        View::Shared => SessionFilter::Shared(reach),
        View::Unseen => SessionFilter::Unseen(reach),
        View::Alerts => SessionFilter::Alerts(reach),
        View::Firing => SessionFilter::Firing(reach),
    });
    let query = SessionQuery { filter, text, before: before.unwrap_or((i64::MAX, "")), limit: size + 1 };
    let mut rows = app.sessions.reader.list(&user, &query).await?;
    let mut sessions = Vec::new();
    let alerts = app.sessions.reader.alerts_of(&rows).await?;
    let alert_of = |row: &SessionRow| alerts.iter().find(|alert| alert.session_id == row.id);
    let is_firing = matches!(wanted.view, Some(View::Firing));
    let place = |row: &SessionRow| alert_of(row).filter(|_| is_firing).map_or(row.updated_at, |alert| alert.rank);
    let next = cut(&mut rows, size).map(|last| format!("{}.{}", place(last), last.id));
    let totals = if is_firing { Some(app.sessions.reader.count_firing(&user, reach).await?.into()) } else { None };
    for row in &rows {
        let excerpt = if text.is_empty() { None } else { app.sessions.reader.excerpt(row, text).await? };
        let alert = alert_of(row).map(Alert::from);
        let (excerpt, excerpt_seq) = excerpt.map(|excerpt| (excerpt.text, excerpt.seq)).unzip();
        sessions.push(Session { excerpt, excerpt_seq, alert, ..describe(&app, row) });
    }
    Ok(Json(SessionPage { sessions, next, totals }))
}

/// Get a session
#[utoipa::path(get, path = "/sessions/{id}", responses((status = 200, body = Session)))]
async fn get_session(app: AppState, readable: ReadableSession) -> Result<Json<Session>> {
    describe_with_alert(&app, readable.session()).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SessionChange {
    title: Option<String>,
    /// It holds from the next turn on.
    model: Option<String>,
}

/// Rename a session, or choose its model
#[utoipa::path(patch, path = "/sessions/{id}", request_body = SessionChange, responses((status = 200, body = Session)))]
async fn change_session(
    app: AppState,
    writable: WritableSession,
    Input(change): Input<SessionChange>,
) -> Result<Json<Session>> {
    Ok(Json(describe(&app, &app.sessions.change(&writable, change.title.as_deref(), change.model.as_deref()).await?)))
}

/// Delete a session with all that it stored, but for the audit trail
#[utoipa::path(delete, path = "/sessions/{id}", responses((status = 204)))]
async fn delete_session(app: AppState, own: OwnSession) -> Result<StatusCode> {
    app.sessions.delete(&own).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Keeping)]
struct ChangesRequest {
    /// Without it, the changes under /workspace are kept up to `max_kept`, and larger ones are answered with 409.
    changes: Option<ChangesChoice>,
}

/// Stop a session, keep its changes, and destroy its sandbox
#[utoipa::path(post, path = "/sessions/{id}/archive", request_body = ChangesRequest, responses((status = 200, body = Session)))]
async fn archive(app: AppState, own: OwnSession, Input(request): Input<ChangesRequest>) -> Result<Json<Session>> {
    Ok(Json(describe(&app, &app.sessions.archive(&own, request.changes).await?)))
}

/// Take a session out of the archive
#[utoipa::path(post, path = "/sessions/{id}/revive", responses((status = 200, body = Session)))]
async fn revive(app: AppState, writable: WritableSession) -> Result<Json<Session>> {
    Ok(Json(describe(&app, &app.sessions.revive(&writable).await?)))
}

/// Continue in a copy of your own, with a new sandbox and your credentials
#[utoipa::path(post, path = "/sessions/{id}/copy", request_body = ChangesRequest, responses((status = 201, body = Session)))]
async fn copy(app: AppState, readable: ReadableSession, Input(request): Input<ChangesRequest>) -> Created<Session> {
    Ok((StatusCode::CREATED, Json(describe(&app, &app.sessions.copy(&readable, request.changes).await?))))
}

/// Make an alert's session your own, with a new sandbox and your credentials
#[utoipa::path(post, path = "/sessions/{id}/claim", responses((status = 200, body = Session)))]
async fn claim(app: AppState, readable: ReadableSession) -> Result<Json<Session>> {
    describe_with_alert(&app, &app.sessions.claim(&readable).await?).await
}
