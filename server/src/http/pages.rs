//! The HTML pages and their assets.

use axum::extract::RawQuery;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use glovebox_web::{
    AccountPage, AdminPage, AlertsPage, ErrorPage, HomePage, Layout, ProjectPage, ProjectView, SessionPage, Template,
};
use strum::VariantNames;
use utoipa_axum::routes;

use super::app::{App, AppState, Routes};
use super::extract::Segments;
use super::problem::Problem;
use crate::auth::{Admin, ReadableSession, User};
use crate::config::Lifetime;
use crate::sessions::LARGEST_ATTACHMENT;
use crate::store::AuditEntry;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(home))
        .routes(routes!(session_page))
        .routes(routes!(alerts_page))
        .routes(routes!(account_page))
        .routes(routes!(project_page))
        .routes(routes!(admin_page))
        .routes(routes!(asset))
}

pub fn render(page: impl Template) -> Result<Html<String>, Problem> {
    page.render().map(Html).map_err(Problem::internal)
}

/// Shows a problem as a page.
pub fn respond(app: &App, outcome: Result<impl IntoResponse, Problem>) -> Response {
    outcome.map(IntoResponse::into_response).unwrap_or_else(|problem| {
        let page = ErrorPage { base: &app.site.base, title: problem.title(), detail: &problem.detail };
        (problem.status, render(page)).into_response()
    })
}

/// Sends a stranger to sign in, and back to `path` afterwards.
fn respond_or_sign_in(app: &App, path: &str, outcome: Result<Html<String>, Problem>) -> Response {
    match outcome {
        Err(Problem { status: StatusCode::UNAUTHORIZED, .. }) => {
            let next: String = url::form_urlencoded::byte_serialize(path.as_bytes()).collect();
            app.site.redirect(&format!("/login?next={next}")).into_response()
        }
        other => respond(app, other),
    }
}

fn layout<'a>(app: &'a App, user: &'a User) -> Layout<'a> {
    Layout {
        base: &app.site.base,
        user: user.name(),
        is_admin: user.as_admin().is_some(),
        has_alerts: !app.config.get().alerts.is_empty(),
        models: app.sessions.model_names(),
        largest_attachment: LARGEST_ATTACHMENT,
    }
}

fn describe<'a>(app: &App, name: &'a str) -> ProjectView<'a> {
    let project = app.sessions.project(name);
    let (grave, mild) = project.iter().flat_map(|project| project.caveats()).partition(|caveat| caveat.is_warning);
    let [warnings, caveats] =
        [grave, mild].map(|caveats: Vec<_>| caveats.iter().map(|caveat| caveat.for_user).collect());
    let has_tasks = project.is_some_and(|project| project.config.lifetime == Lifetime::Persistent);
    ProjectView { name, has_tasks, warnings, caveats }
}

/// The page that starts a session
#[utoipa::path(get, path = "/", responses((status = 200)))]
pub async fn home(app: AppState, user: Result<User, Problem>) -> Response {
    let page = user.and_then(|user| {
        let projects = user.projects().iter().map(|name| describe(&app, name)).collect();
        render(HomePage { layout: layout(&app, &user), projects })
    });
    respond_or_sign_in(&app, "/", page)
}

/// A session's page
#[utoipa::path(get, path = "/sessions/{id}", responses((status = 200)))]
async fn session_page(
    app: AppState,
    path: Segments,
    RawQuery(query): RawQuery,
    readable: Result<ReadableSession, Problem>,
) -> Response {
    let page = readable.and_then(|readable| {
        let session = readable.session();
        render(SessionPage {
            layout: layout(&app, readable.user()),
            id: &session.id,
            title: &session.title,
            project: describe(&app, &session.project),
            task: session.task(),
            model: &session.model,
            owner: &session.owner_name(),
            is_own: readable.is_own(),
            is_unclaimed: session.owner.is_unattended(),
            has_thread: session.has_thread,
            is_archived: session.is_archived,
            tool_displays: app.sessions.reader.catalog().displays().to_string(),
        })
    });
    // The query is the address of a call or a file.
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    respond_or_sign_in(&app, &format!("/sessions/{}{query}", path.get("id")), page)
}

/// The page that lists alerts
#[utoipa::path(get, path = "/sessions/alerts", responses((status = 200)))]
async fn alerts_page(app: AppState, user: Result<User, Problem>) -> Response {
    respond_or_sign_in(
        &app,
        "/sessions/alerts",
        user.and_then(|user| render(AlertsPage { layout: layout(&app, &user) })),
    )
}

/// The account page
#[utoipa::path(get, path = "/account", responses((status = 200)))]
async fn account_page(app: AppState, user: Result<User, Problem>) -> Response {
    let page = async {
        let user = user?;
        let account = super::api::describe_account(&app, &user).await?;
        render(AccountPage { layout: layout(&app, &user), account, url: &app.site.url("") })
    };
    respond_or_sign_in(&app, "/account", page.await)
}

/// A project's page
#[utoipa::path(get, path = "/account/projects/{project}", responses((status = 200)))]
async fn project_page(app: AppState, path: Segments, user: Result<User, Problem>) -> Response {
    let name = path.get("project");
    let page = user.and_then(|user| {
        super::api::find_project(&app, &user, name)?;
        let is_out_of_date = app.config.get().lines.are_out_of_date();
        render(ProjectPage {
            is_out_of_date,
            layout: layout(&app, &user),
            project: describe(&app, name),
            others: user.projects(),
        })
    });
    respond_or_sign_in(&app, &format!("/account/projects/{name}"), page)
}

/// The administrators' page
#[utoipa::path(get, path = "/account/admin", responses((status = 200)))]
async fn admin_page(app: AppState, admin: Result<Admin, Problem>) -> Response {
    let page = admin.and_then(|admin| {
        render(AdminPage {
            layout: layout(&app, admin.user()),
            user_id: admin.user().id(),
            audit_actions: AuditEntry::VARIANTS,
        })
    });
    respond_or_sign_in(&app, "/account/admin", page)
}

/// A script, a style sheet or an icon
#[utoipa::path(get, path = "/assets/{name}", security(), responses((status = 200)))]
async fn asset(app: AppState, path: Segments, headers: HeaderMap) -> Response {
    let Some(asset) = glovebox_web::asset(path.get("name")) else { return not_found(app).await };
    let unchanged = headers.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == asset.etag);
    let headers =
        [(header::CONTENT_TYPE, asset.content_type), (header::ETAG, &asset.etag), (header::CACHE_CONTROL, "no-cache")];
    if unchanged {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, asset.content).into_response()
    }
}

pub async fn not_found(app: AppState) -> Response {
    respond(&app, Err::<(), _>(Problem::new(StatusCode::NOT_FOUND, "there is no such page")))
}
