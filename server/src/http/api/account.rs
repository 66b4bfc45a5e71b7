//! A user's connections, the tokens that they paste, their Slack account, and the agent's notes.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use glovebox_web::{Account, Connection, PersonalToken, SlackLink};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::User;
use crate::credentials::CredentialKey;
use crate::http::access::provider;
use crate::http::app::{App, AppState, Routes};
use crate::http::extract::{Input, Segments};
use crate::http::problem::{Created, Problem, Result};

/// Anything shorter could not be masked without garbling ordinary text.
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 8..=16_384;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_account))
        .routes(routes!(disconnect))
        .routes(routes!(set_personal, clear_personal))
        .routes(routes!(set_notes))
        .routes(routes!(new_slack_code, unlink_slack))
}

pub async fn describe(app: &App, user: &User) -> Result<Account> {
    let mut account = Account {
        name: user.name().to_owned(),
        id: user.id().to_string(),
        is_admin: user.as_admin().is_some(),
        projects: user.projects().to_vec(),
        models: app.sessions.model_names(),
        connections: Vec::new(),
        personal: Vec::new(),
        notes: BTreeMap::new(),
        slack: if app.config.get().slack.is_some() {
            Some(SlackLink { account: app.auth.slack_account_of(user).await? })
        } else {
            None
        },
    };
    for login in app.auth.providers().keys() {
        let holder = app.credentials.account_of(user.id(), CredentialKey::Login(login)).await?;
        account.connections.push(Connection {
            login: login.clone(),
            account: holder,
            signed_in_with: login == user.login(),
        });
    }
    for label in &app.config.get().personal_labels() {
        let is_set = app.credentials.account_of(user.id(), CredentialKey::Personal(label)).await?.is_some();
        account.personal.push(PersonalToken { label: label.clone(), is_set });
    }
    for project in user.projects() {
        account.notes.insert(project.clone(), app.sessions.notes(user, project).await?);
    }
    Ok(account)
}

/// Get your account, with the projects and models that you can use
#[utoipa::path(get, path = "/account", responses((status = 200, body = Account)))]
async fn get_account(app: AppState, user: User) -> Result<Json<Account>> {
    describe(&app, &user).await.map(Json)
}

/// Give up the token of a connected provider
#[utoipa::path(delete, path = "/account/connections/{provider}", responses((status = 204)))]
async fn disconnect(app: AppState, user: User, path: Segments) -> Result<StatusCode> {
    let login = &provider(&app, &path)?.name;
    if login == user.login() {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "you signed in with this provider; sign out to give up its token",
        ));
    }
    app.credentials.clear(user.id(), CredentialKey::Login(login)).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn label(app: &App, path: &Segments) -> Result<String> {
    app.config
        .get()
        .personal_labels()
        .take(path.get("label"))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no project asks for such a token"))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Pasted)]
struct PersonalTokenRequest {
    token: String,
}

/// Save a token that a project asks for
#[utoipa::path(put, path = "/account/personal/{label}", request_body = PersonalTokenRequest, responses((status = 204)))]
async fn set_personal(
    app: AppState,
    user: User,
    path: Segments,
    Input(pasted): Input<PersonalTokenRequest>,
) -> Result<StatusCode> {
    let label = &label(&app, &path)?;
    let token = pasted.token.trim();
    if !TOKEN_LENGTHS.contains(&token.len()) || token.contains(char::is_control) {
        let detail = format!("a token is one line of {} to {} characters", TOKEN_LENGTHS.start(), TOKEN_LENGTHS.end());
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
    }
    app.credentials.save_personal(user.id(), label, token.into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove such a token
#[utoipa::path(delete, path = "/account/personal/{label}", responses((status = 204)))]
async fn clear_personal(app: AppState, user: User, path: Segments) -> Result<StatusCode> {
    app.credentials.clear(user.id(), CredentialKey::Personal(&label(&app, &path)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Notes {
    notes: String,
}

/// Replace the agent's notes on a project
#[utoipa::path(put, path = "/account/notes/{project}", request_body = Notes, responses((status = 204)))]
async fn set_notes(app: AppState, user: User, path: Segments, Input(input): Input<Notes>) -> Result<StatusCode> {
    app.sessions.set_notes(&user, path.get("project"), &input.notes).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct SlackCode {
    /// Send it to the app in a direct message, within ten minutes.
    code: String,
}

/// Get a code that links a Slack account to yours; this takes a browser's cookie
#[utoipa::path(post, path = "/account/slack", responses((status = 201, body = SlackCode)))]
async fn new_slack_code(app: AppState, user: User) -> Created<SlackCode> {
    app.config
        .get()
        .slack
        .is_some()
        .then_some(())
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "this Glovebox has no [slack] table"))?;
    let code = app.auth.new_slack_code(&user).await?.expose_secret().to_owned();
    Ok((StatusCode::CREATED, Json(SlackCode { code })))
}

/// Unlink your Slack account
#[utoipa::path(delete, path = "/account/slack", responses((status = 204)))]
async fn unlink_slack(app: AppState, user: User) -> Result<StatusCode> {
    app.auth.unlink_slack(&user).await?;
    Ok(StatusCode::NO_CONTENT)
}
