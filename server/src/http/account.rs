//! A user's connections and personal tokens, and an administrator's hold on users.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glovebox_web::{Account, Connection, PersonalToken};
use serde::Deserialize;
use serde_json::json;

use super::App;
use super::api::Answer;
use super::extract::{Input, Segments};
use super::problem::Problem;
use crate::auth::{Admin, User};
use crate::credentials::Slot;

/// Anything shorter could not be masked without garbling ordinary text.
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 8..=16_384;

pub async fn describe(app: &App, user: &User) -> Answer<Account> {
    let mut account =
        Account { name: user.name().to_owned(), connections: Vec::new(), personal: Vec::new(), notes: BTreeMap::new() };
    for login in app.auth.providers().keys() {
        let holder = app.credentials.holder(user.id(), Slot::Login(login)).await?;
        account.connections.push(Connection {
            login: login.clone(),
            account: holder,
            signed_in_with: login == user.login(),
        });
    }
    for label in &app.personal_labels {
        let is_set = app.credentials.holder(user.id(), Slot::Personal(label)).await?.is_some();
        account.personal.push(PersonalToken { label: label.clone(), is_set });
    }
    for project in app.sessions.project_names() {
        account.notes.insert(project.clone(), app.sessions.notes(user, &project).await?);
    }
    Ok(account)
}

pub async fn get(State(app): State<Arc<App>>, user: User) -> Answer<Json<Account>> {
    describe(&app, &user).await.map(Json)
}

pub async fn disconnect(State(app): State<Arc<App>>, user: User, path: Segments) -> Answer<StatusCode> {
    let login = &super::login::provider(&app, &path)?.name;
    if login == user.login() {
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "you signed in with this provider; sign out to give up its token",
        ));
    }
    app.credentials.clear(user.id(), Slot::Login(login)).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn label<'a>(app: &'a App, path: &Segments) -> Answer<&'a String> {
    app.personal_labels
        .get(path.get("label"))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no project asks for such a token"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pasted {
    token: String,
}

pub async fn set_personal(
    State(app): State<Arc<App>>,
    user: User,
    path: Segments,
    Input(pasted): Input<Pasted>,
) -> Answer<StatusCode> {
    let (label, token) = (label(&app, &path)?, pasted.token.trim());
    if !TOKEN_LENGTHS.contains(&token.len()) || token.contains(char::is_control) {
        let detail = format!("a token is one line of {} to {} characters", TOKEN_LENGTHS.start(), TOKEN_LENGTHS.end());
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
    }
    app.credentials.save_personal(user.id(), label, token.into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn clear_personal(State(app): State<Arc<App>>, user: User, path: Segments) -> Answer<StatusCode> {
    app.credentials.clear(user.id(), Slot::Personal(label(&app, &path)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notes {
    notes: String,
}

pub async fn set_notes(
    State(app): State<Arc<App>>,
    user: User,
    path: Segments,
    Input(input): Input<Notes>,
) -> Answer<StatusCode> {
    app.sessions.set_notes(&user, path.get("project"), &input.notes).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn members(State(app): State<Arc<App>>, admin: Admin) -> Answer {
    Ok(Json(json!({ "users": app.auth.members(&admin).await? })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    disabled: bool,
}

pub async fn change_member(
    State(app): State<Arc<App>>,
    admin: Admin,
    path: Segments,
    Input(change): Input<MemberChange>,
) -> Answer<StatusCode> {
    match app.auth.set_disabled(&admin, path.get("id"), change.disabled).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::new(StatusCode::NOT_FOUND, "there is no such user besides you")),
    }
}
