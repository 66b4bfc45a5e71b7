//! Who is asking. A handler that takes a [`User`] or an [`Owned`] cannot forget to check.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use tower_sessions::Session;

use super::App;
use super::extract::Segments;
use super::problem::Problem;
use crate::auth::{Admin, Owned, User};

pub const USER_KEY: &str = "user";

/// Browsers attach cookies to other sites' requests too, but always say whose they are.
fn check_origin(parts: &Parts, app: &App) -> Result<(), Problem> {
    let only_reads = parts.method.is_safe() && !parts.headers.contains_key(header::UPGRADE);
    match parts.headers.get(header::ORIGIN) {
        Some(origin) if *origin == app.site.origin => Ok(()),
        None if only_reads => Ok(()),
        _ => Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("this request's Origin must be {}; open Glovebox there, or correct `public_url`", app.site.origin),
        )),
    }
}

impl FromRequestParts<Arc<App>> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let browser = Session::from_request_parts(parts, app).await.map_err(|(_, cause)| Problem::internal(cause))?;
        let user = match browser.get(USER_KEY).await? {
            Some(ticket) => app.auth.user(&ticket).await?,
            None => None,
        };
        let user = user.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "sign in first"))?;
        check_origin(parts, app).map(|()| user)
    }
}

impl FromRequestParts<Arc<App>> for Owned {
    type Rejection = Problem;

    /// Another's session looks the same as none.
    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let user = User::from_request_parts(parts, app).await?;
        let owned = app.auth.owned(user, Segments::from_request_parts(parts, app).await?.get("id")).await?;
        owned.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such session"))
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let user = User::from_request_parts(parts, app).await?;
        user.as_admin().ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, "only an administrator may do this"))
    }
}
