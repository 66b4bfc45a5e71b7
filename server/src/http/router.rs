//! All routes, and the layers around them.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::{Extension, Router, middleware};
use tower_sessions::cookie::SameSite;
use tower_sessions::{SessionManagerLayer, SessionStore};

use super::app::{App, Routes};
use super::extract::LARGEST_JSON_BODY;
use super::problem::Problem;
use super::{api, health, hooks, login, mcp, observe, openapi, pages};
use crate::id;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                                       connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(app: Arc<App>, browser_sessions: impl SessionStore + Clone) -> Router {
    let site = &app.site;
    let api = api::routes().merge(openapi::routes()).fallback(|| async {
        Problem::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
    });
    let all = Routes::new().nest("/api/v1", api).merge(pages::routes()).merge(login::routes()).merge(health::routes());
    let (routes, description) = all.merge(hooks::routes()).merge(mcp::routes()).split_for_parts();
    let routes = routes
        .method_not_allowed_fallback(|| async {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes other methods")
        })
        .layer(Extension(openapi::Document::new(description, site)));

    // A proxy may keep the prefix or strip it.
    let routes = match site.base.as_str() {
        "" => routes,
        #[expect(clippy::disallowed_methods, reason = "the home page under another name")]
        base => routes.clone().nest(base, routes).route(&format!("{base}/"), axum::routing::get(pages::home)),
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
        .layer(middleware::map_response(add_security_headers))
        .layer(middleware::from_fn_with_state(app.clone(), observe::observe))
        .with_state(app)
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(CONTENT_SECURITY_POLICY));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    response
}
