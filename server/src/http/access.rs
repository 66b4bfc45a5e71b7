//! Who is asking. A handler that takes a [`User`], a [`ReadableSession`] or an [`WritableSession`] cannot forget to check.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use subtle::ConstantTimeEq;
use tower_sessions::Session;

use super::app::App;
use super::extract::Segments;
use super::problem::Problem;
use crate::auth::{Admin, OwnSession, ReadableSession, SecondApproval, User, WritableSession};
use crate::oauth::Provider;
use crate::sessions::SessionError;

pub const USER_KEY: &str = "user";

/// Browsers attach cookies to other sites' requests too, but always say whose they are.
fn check_origin(parts: &Parts, app: &App, user: &User) -> Result<(), Problem> {
    let is = |name: &str, value: &str| parts.headers.get(name).is_some_and(|given| given == value);
    let only_reads = parts.method.is_safe() && !parts.headers.contains_key(header::UPGRADE);
    // Another site's <img> or <script> sends no Origin. Its links are welcome.
    let is_embedded =
        (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site")) && !is("sec-fetch-dest", "document");
    match parts.headers.get(header::ORIGIN) {
        Some(origin) if *origin == app.site.origin => Ok(()),
        None if user.has_api_token() || (only_reads && !is_embedded) => Ok(()),
        _ => Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("this request's Origin must be {}; open Glovebox there, or correct `public_url`", app.site.origin),
        )),
    }
}

/// Other schemes may belong to a proxy in front.
fn bearer(value: &HeaderValue) -> Option<&str> {
    let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

async fn identify(parts: &mut Parts, app: &Arc<App>) -> Result<User, Problem> {
    let unknown = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
    if let Some(token) = parts.headers.get(header::AUTHORIZATION).and_then(bearer) {
        let user = app.auth.user_with_token(token).await?;
        let detail =
            "this API token is unknown, expired or revoked, or waits for you to sign in again; see your account page";
        return user.ok_or_else(|| unknown(detail));
    }
    let browser = Session::from_request_parts(parts, app).await.map_err(|(_, cause)| Problem::internal(cause))?;
    let user = match browser.get(USER_KEY).await? {
        Some(cookie) => app.auth.user(&cookie).await?,
        None => None,
    };
    user.ok_or_else(|| unknown("sign in first"))
}

impl FromRequestParts<Arc<App>> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let user = identify(parts, app).await?;
        if user.has_mcp_token() {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this token is for a coding agent, and works only at /mcp",
            ));
        }
        check_origin(parts, app, &user)?;
        app.rates.get().take_request(&user).map(|()| user)
    }
}

/// A user with an API token of either kind.
pub struct McpUser(pub User);

impl FromRequestParts<Arc<App>> for McpUser {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        if parts.headers.get(header::AUTHORIZATION).and_then(bearer).is_none() {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "send an API token as a bearer token; your account page makes one",
            ));
        }
        let user = identify(parts, app).await?;
        check_origin(parts, app, &user)?;
        app.rates.get().take_request(&user).map(|()| Self(user))
    }
}

impl FromRequestParts<Arc<App>> for ReadableSession {
    type Rejection = Problem;

    /// A session that the user may not see looks the same as none.
    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let may_be_known = [header::COOKIE, header::AUTHORIZATION].iter().any(|name| parts.headers.contains_key(name));
        let path = Segments::from_request_parts(parts, app).await;
        let user = User::from_request_parts(parts, app);
        let readable = match path {
            Ok(path) if may_be_known => app.auth.readable_session_of(user, &path.id("id")).await?,
            // A stranger is refused first, and without a query.
            path => app.auth.readable_session(user.await?, &path?.id("id")).await?,
        };
        readable.ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, "there is no such session, or it is not shared with you (any more)")
        })
    }
}

impl FromRequestParts<Arc<App>> for OwnSession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let readable = ReadableSession::from_request_parts(parts, app).await?;
        let remedy = if readable.session().owner.is_unattended() { "claim it first" } else { "continue in a copy" };
        readable.into_own().ok_or_else(|| {
            Problem::new(StatusCode::FORBIDDEN, format!("only the session's owner may do this; {remedy}"))
        })
    }
}

/// Someone who may answer the approval in the path.
pub enum Approver {
    Owner(Box<OwnSession>),
    Second(Box<SecondApproval>),
}

impl FromRequestParts<Arc<App>> for Approver {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let refusal = match OwnSession::from_request_parts(parts, app).await {
            Ok(own) => return Ok(Self::Owner(Box::new(own))),
            Err(refusal) => refusal,
        };
        let user = User::from_request_parts(parts, app).await?;
        let path = Segments::from_request_parts(parts, app).await?;
        let is_meant = |approval: &SecondApproval| {
            *approval.session_id() == path.id("id") && *approval.approval_id() == path.id("approval_id")
        };
        app.auth
            .second_approvals(&user)
            .await?
            .into_iter()
            .find(is_meant)
            .map(Box::new)
            .map(Self::Second)
            .ok_or(refusal)
    }
}

pub fn writable(own: OwnSession) -> Result<WritableSession, Problem> {
    let project = own.session().project.clone();
    own.into_writable().ok_or_else(|| SessionError::NotInGroup(project).into())
}

impl FromRequestParts<Arc<App>> for WritableSession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        writable(OwnSession::from_request_parts(parts, app).await?)
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let user = User::from_request_parts(parts, app).await?;
        user.as_admin().ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, "only an administrator may do this"))
    }
}

/// Someone who may read the metrics.
pub struct MetricsReader;

impl FromRequestParts<Arc<App>> for MetricsReader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let config = app.config.get();
        let offered = parts.headers.get(header::AUTHORIZATION).and_then(bearer).zip(config.metrics_token.as_ref());
        match offered.is_some_and(|(offered, token)| offered.as_bytes().ct_eq(token.expose().as_bytes()).into()) {
            true => Ok(Self),
            false => Admin::from_request_parts(parts, app).await.map(|_| Self),
        }
    }
}

/// A request that is within its address's limit on sign-ins.
pub struct WithinSignInLimit;

impl FromRequestParts<Arc<App>> for WithinSignInLimit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let ConnectInfo(peer) =
            ConnectInfo::<SocketAddr>::from_request_parts(parts, app).await.map_err(Problem::internal)?;
        app.rates.get().take_sign_in(peer.ip(), &parts.headers).map(|()| Self)
    }
}

pub fn provider(app: &App, path: &Segments) -> Result<Arc<Provider>, Problem> {
    let provider = app.auth.providers().get(path.get("provider")).cloned();
    provider.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such provider"))
}
