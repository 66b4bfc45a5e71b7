//! The HTML pages and their assets.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use glovebox_web::{AccountPage, ErrorPage, Frame, HomePage, MemberRow, SessionLink, SessionPage, Template};
use serde::Deserialize;

use super::App;
use super::api::{cursor_of, parse_cursor};
use super::extract::{Query, Segments};
use super::problem::Problem;
use crate::auth::{Owned, User};
use crate::store::SessionRow;

const LISTED_SESSIONS: usize = 50;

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

fn link(app: &App, session: &SessionRow) -> SessionLink {
    SessionLink {
        id: session.id.clone(),
        title: session.title.clone(),
        project: session.project.clone(),
        model: session.model.clone(),
        state: app.sessions.state(session),
    }
}

#[derive(Deserialize)]
pub struct ListPage {
    after: Option<String>,
}

async fn frame<'a>(app: &'a App, user: &'a User, page: &ListPage) -> Result<Frame<'a>, Problem> {
    let sessions = app.sessions.list(user, parse_cursor(page.after.as_deref())?, LISTED_SESSIONS as i64 + 1).await?;
    Ok(Frame {
        base: &app.site.base,
        user: user.name(),
        older: sessions.get(LISTED_SESSIONS).and(sessions.get(LISTED_SESSIONS - 1)).map(cursor_of),
        sessions: sessions.iter().take(LISTED_SESSIONS).map(|session| link(app, session)).collect(),
        models: app.sessions.model_names(),
    })
}

pub async fn home(State(app): State<Arc<App>>, user: Result<User, Problem>, Query(page): Query<ListPage>) -> Response {
    let outcome =
        async { render(HomePage { frame: frame(&app, &user?, &page).await?, projects: app.sessions.project_names() }) };
    respond_or_sign_in(&app, "/", outcome.await)
}

pub async fn session(
    State(app): State<Arc<App>>,
    path: Segments,
    owned: Result<Owned, Problem>,
    Query(page): Query<ListPage>,
) -> Response {
    let outcome = async {
        let owned = owned?;
        render(SessionPage { frame: frame(&app, owned.user(), &page).await?, session: link(&app, owned.session()) })
    };
    respond_or_sign_in(&app, &format!("/sessions/{}", path.get("id")), outcome.await)
}

pub async fn account(
    State(app): State<Arc<App>>,
    user: Result<User, Problem>,
    Query(page): Query<ListPage>,
) -> Response {
    let outcome = async {
        let user = user?;
        let members = match user.as_admin() {
            Some(admin) => app.auth.members(&admin).await?,
            None => Vec::new(),
        };
        let others = members.into_iter().filter(|member| member.id != user.id());
        let members = others.map(|member| MemberRow {
            id: member.id,
            name: member.name,
            login: member.login,
            disabled: member.disabled,
        });
        let (frame, account) = (frame(&app, &user, &page).await?, super::account::describe(&app, &user).await?);
        render(AccountPage { frame, account, members: members.collect() })
    };
    respond_or_sign_in(&app, "/account", outcome.await)
}

pub async fn asset(State(app): State<Arc<App>>, path: Segments, headers: HeaderMap) -> Response {
    let Some(asset) = glovebox_web::asset(path.get("name")) else { return not_found(State(app)).await };
    let unchanged = headers.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == asset.etag);
    let headers =
        [(header::CONTENT_TYPE, asset.content_type), (header::ETAG, &asset.etag), (header::CACHE_CONTROL, "no-cache")];
    if unchanged {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, asset.content).into_response()
    }
}

pub async fn not_found(State(app): State<Arc<App>>) -> Response {
    respond(&app, Err::<(), _>(Problem::new(StatusCode::NOT_FOUND, "there is no such page")))
}
