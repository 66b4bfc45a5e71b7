//! Pages, the JSON API and the WebSocket. A handler checks access, calls a session, and renders the answer.

mod access;
mod account;
mod api;
mod extract;
mod login;
mod pages;
mod problem;
mod stream;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{Redirect, Response};
use axum::routing::{delete, get, patch, post, put};
use axum::{Router, middleware};
use tower_sessions::cookie::SameSite;
use tower_sessions::{SessionManagerLayer, SessionStore};
use url::Url;

use self::problem::Problem;
use crate::auth::Auth;
use crate::credentials::Credentials;
use crate::id;
use crate::session::Sessions;

const LARGEST_JSON_BODY: usize = 2 << 20;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                                       connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct App {
    pub auth: Auth,
    pub credentials: Arc<Credentials>,
    /// The tokens that projects ask users to paste.
    pub personal_labels: BTreeSet<String>,
    pub sessions: Arc<Sessions>,
    pub site: Site,
}

/// Where browsers reach the server.
#[derive(Clone)]
pub struct Site {
    origin: String,
    /// Empty, or a path with no trailing slash.
    base: String,
}

impl Site {
    pub fn new(public_url: &Url) -> Self {
        Self {
            origin: public_url.origin().ascii_serialization(),
            base: public_url.path().trim_end_matches('/').to_owned(),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{}{path}", self.origin, self.base)
    }

    fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&format!("{}{path}", self.base))
    }
}

pub fn router(app: App, browser_sessions: impl SessionStore + Clone) -> Router {
    let session = Router::new()
        .route("/", get(api::session).patch(api::change).delete(api::delete))
        .route("/messages", post(api::send))
        .route("/stop", post(api::stop))
        .route("/archive", post(api::archive))
        .route("/revive", post(api::revive))
        .route("/events", get(api::events))
        .route("/stream", get(stream::open))
        .route("/attachments/{name}", put(api::attach))
        .route("/approvals/{approval_id}", post(api::decide))
        .route("/jobs/{job_id}/stop", post(api::stop_job))
        .route("/outputs/{call_id}", get(api::output))
        .route("/access", get(api::access))
        .route("/undo", get(api::undoable).post(api::undo));
    let api = Router::new()
        .route("/sessions", get(api::list).post(api::create))
        .nest("/sessions/{id}", session)
        .route("/account", get(account::get))
        .route("/account/connections/{provider}", delete(account::disconnect))
        .route("/account/personal/{label}", put(account::set_personal).delete(account::clear_personal))
        .route("/account/notes/{project}", put(account::set_notes))
        .route("/admin/users", get(account::members))
        .route("/admin/users/{id}", patch(account::change_member))
        .fallback(|| async { Problem::new(StatusCode::NOT_FOUND, "there is no such route; see docs/api.md") })
        .method_not_allowed_fallback(|| async {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes other methods")
        });
    let routes = Router::new()
        .nest("/api/v1", api)
        .route("/", get(pages::home))
        .route("/sessions/{id}", get(pages::session))
        .route("/account", get(pages::account))
        .route("/assets/{name}", get(pages::asset))
        .route("/login", get(login::choose))
        .route("/login/local", get(login::local))
        .route("/login/{provider}", get(login::begin))
        .route("/login/{provider}/callback", get(login::callback))
        .route("/logout", post(login::sign_out))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(ready));

    let site = &app.site;
    // A proxy may keep the prefix or strip it.
    let routes = match site.base.as_str() {
        "" => routes,
        base => routes.clone().nest(base, routes).route(&format!("{base}/"), get(pages::home)),
    };
    // Cookies ignore ports, so two installs on one host need two names.
    let cookies = SessionManagerLayer::new(browser_sessions)
        .with_name(format!("glovebox-{}", &id::sha256(site.url(""))[..8]))
        .with_path(if site.base.is_empty() { "/".to_owned() } else { site.base.clone() })
        .with_secure(site.origin.starts_with("https:"))
        .with_same_site(SameSite::Lax);
    routes
        .fallback(pages::not_found)
        .layer(cookies)
        .layer(DefaultBodyLimit::max(LARGEST_JSON_BODY))
        .layer(middleware::map_response(harden))
        .with_state(Arc::new(app))
}

async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    let unready = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the database cannot be reached");
    app.sessions.check_database().await.map(|()| "ready\n").map_err(unready)
}

async fn harden(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(CONTENT_SECURITY_POLICY));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
