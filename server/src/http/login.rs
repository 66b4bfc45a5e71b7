//! Signing in and out.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use time::{Duration, OffsetDateTime};
use tower_sessions::{Expiry, Session};
use utoipa_axum::routes;

use super::access::{USER_KEY, WithinSignInLimit, provider};
use super::app::{AppState, Routes};
use super::extract::{Query, Segments};
use super::pages::{render, respond};
use super::problem::Problem;
use crate::auth::{CookieData, SIGNED_IN_FOR, SignInError, User};
use crate::id::UserId;
use crate::oauth::Attempt;

const PENDING_KEY: &str = "pending";
const EXPIRY_KEY: &str = "expires";
const TIME_TO_SIGN_IN: Duration = Duration::minutes(15);

#[derive(Serialize, Deserialize)]
struct Pending {
    provider: String,
    attempt: Attempt,
    next: String,
    /// The user to whose account the provider is being connected, in place of a sign-in.
    connecting: Option<UserId>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    next: String,
    token: String,
    state: String,
    code: Option<String>,
    error: Option<String>,
}

impl Parameters {
    /// Only a plain path and query of this site, so that a link cannot send someone elsewhere.
    fn next(&self) -> &str {
        let plain =
            self.next.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.?=&%+".contains(c)) && self.next.len() < 1000;
        if plain && self.next.starts_with('/') && !self.next.contains("//") { &self.next } else { "/" }
    }
}

/// The sign-in page
#[utoipa::path(get, path = "/login", security(), responses((status = 200)))]
async fn choose(app: AppState, Query(parameters): Query<Parameters>) -> Response {
    let providers = app.auth.providers();
    let providers = providers.values().filter(|provider| provider.config.signs_in());
    let providers = providers.map(|provider| provider.name.clone()).collect();
    respond(&app, render(glovebox_web::SignInPage { base: &app.site.base, providers, next: parameters.next() }))
}

/// Sign in with the link that the server printed
#[utoipa::path(get, path = "/login/local", security(), responses((status = 303)))]
async fn local(
    _: WithinSignInLimit,
    app: AppState,
    browser: Session,
    Query(parameters): Query<Parameters>,
) -> Response {
    let outcome = async {
        start_browser_session(&browser, app.auth.sign_in_locally(&parameters.token).await?).await?;
        Ok(app.site.redirect("/"))
    };
    respond(&app, outcome.await)
}

/// Begin to sign in with a provider, or to connect it
#[utoipa::path(get, path = "/login/{provider}", security(), responses((status = 303)))]
async fn begin(
    _: WithinSignInLimit,
    app: AppState,
    path: Segments,
    browser: Session,
    user: Result<User, Problem>,
    Query(parameters): Query<Parameters>,
) -> Response {
    let outcome = async {
        let provider = provider(&app, &path)?;
        let connecting = user.ok().filter(|user| user.login() != provider.name).map(|user| user.id().to_owned());
        if connecting.is_none() && !provider.config.signs_in() {
            let detail = format!("{} signs nobody in; sign in first, then connect it", provider.name);
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        let (url, attempt) = provider.begin().await.map_err(SignInError::from)?;
        let pending =
            Pending { provider: provider.name.clone(), attempt, next: parameters.next().to_owned(), connecting };
        browser.insert(PENDING_KEY, pending).await?;
        keep_expiry(&browser).await?;
        Ok(Redirect::to(url.as_str()))
    };
    respond(&app, outcome.await)
}

/// Where a provider sends the browser back
#[utoipa::path(get, path = "/login/{provider}/callback", security(), responses((status = 303)))]
async fn callback(
    _: WithinSignInLimit,
    app: AppState,
    path: Segments,
    browser: Session,
    user: Result<User, Problem>,
    Query(parameters): Query<Parameters>,
) -> Response {
    let outcome = async {
        let provider = provider(&app, &path)?;
        let ours = |pending: &Pending| {
            pending.provider == provider.name
                && bool::from(pending.attempt.state.as_bytes().ct_eq(parameters.state.as_bytes()))
        };
        let pending = browser.get::<Pending>(PENDING_KEY).await?.filter(ours);
        let pending = pending
            .ok_or_else(|| Problem::bad_request("this sign-in has expired or began in another browser; start again"))?;
        browser.remove_value(PENDING_KEY).await?;
        keep_expiry(&browser).await?;
        let code = parameters.code.ok_or_else(|| {
            let error = parameters.error.unwrap_or_default().chars().take(60).collect::<String>();
            Problem::new(StatusCode::FORBIDDEN, format!("{} did not sign you in ({error})", provider.name))
        })?;
        match (pending.connecting, user) {
            (None, _) => {
                start_browser_session(&browser, app.auth.sign_in(&provider, pending.attempt, code).await?).await?
            }
            (Some(id), Ok(user)) if id == *user.id() => {
                app.auth.connect(&user, &provider, pending.attempt, code).await?
            }
            _ => return Err(Problem::bad_request("you were signed out while connecting; start again")),
        }
        Ok(app.site.redirect(&pending.next))
    };
    respond(&app, outcome.await)
}

async fn start_browser_session(browser: &Session, cookie: CookieData) -> Result<(), Problem> {
    // A new id, so that a cookie planted before the sign-in is worthless after it.
    browser.cycle_id().await?;
    browser.insert(USER_KEY, cookie).await?;
    browser.insert(EXPIRY_KEY, (OffsetDateTime::now_utc() + SIGNED_IN_FOR).unix_timestamp()).await?;
    keep_expiry(browser).await
}

/// Each change to a browser's session would otherwise give it a new lease of life.
async fn keep_expiry(browser: &Session) -> Result<(), Problem> {
    let signed_in_until =
        browser.get(EXPIRY_KEY).await?.and_then(|seconds| OffsetDateTime::from_unix_timestamp(seconds).ok());
    browser
        .set_expiry(Some(Expiry::AtDateTime(signed_in_until.unwrap_or(OffsetDateTime::now_utc() + TIME_TO_SIGN_IN))));
    Ok(())
}

/// Sign out in every browser
#[utoipa::path(post, path = "/logout", responses((status = 303)))]
async fn sign_out(app: AppState, browser: Session, user: Result<User, Problem>) -> Response {
    let outcome = async {
        let user = user?;
        browser.flush().await?;
        app.auth.sign_out(&user).await?;
        Ok(app.site.redirect("/login"))
    };
    match outcome.await {
        Err(Problem { status: StatusCode::UNAUTHORIZED, .. }) => app.site.redirect("/login").into_response(),
        other => respond(&app, other),
    }
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(choose))
        .routes(routes!(local))
        .routes(routes!(begin))
        .routes(routes!(callback))
        .routes(routes!(sign_out))
}
