//! `/api/v1`. `docs/api.md` describes each call.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::App;
use super::extract::{Input, Query, Segments};
use super::problem::Problem;
use crate::auth::{Owned, User};
use crate::clock;
use crate::config::{Credential, Mode};
use crate::event::Event;
use crate::store::SessionRow;

const SESSIONS_PER_PAGE: i64 = 50;
const EVENTS_PER_PAGE: i64 = 1000;
const LONGEST_KEY: usize = 200;
const UPLOAD_STALL: Duration = Duration::from_secs(60);

pub type Answer<T = Json<Value>> = Result<T, Problem>;

fn describe(app: &App, session: &SessionRow) -> Value {
    json!({
        "id": session.id,
        "title": session.title,
        "project": session.project,
        "model": Some(&session.model).filter(|model| !model.is_empty()),
        "state": app.sessions.state(session),
        "sandbox": { "state": app.sessions.sandbox_state(session) },
        "created_at": clock::rfc3339(session.created_at),
        "updated_at": clock::rfc3339(session.updated_at),
    })
}

fn page_size(asked: Option<i64>, most: i64) -> i64 {
    asked.unwrap_or(most).clamp(1, most)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    project: Option<String>,
    title: Option<String>,
    model: Option<String>,
}

pub async fn create(
    State(app): State<Arc<App>>,
    user: User,
    Input(new): Input<NewSession>,
) -> Answer<(StatusCode, Json<Value>)> {
    let session = app
        .sessions
        .create(&user, new.project.as_deref(), &new.title.unwrap_or_default(), &new.model.unwrap_or_default())
        .await?;
    Ok((StatusCode::CREATED, Json(describe(&app, &session))))
}

#[derive(Deserialize)]
pub struct SessionPage {
    after: Option<String>,
    limit: Option<i64>,
}

pub fn cursor_of(session: &SessionRow) -> String {
    format!("{}.{}", session.updated_at, session.id)
}

pub fn parse_cursor(cursor: Option<&str>) -> Answer<Option<(i64, &str)>> {
    let parsed = cursor.map(|cursor| {
        let (time, id) = cursor.split_once('.').filter(|(_, id)| crate::id::is_plausible(id))?;
        Some((time.parse().ok()?, id))
    });
    parsed
        .map(|parsed| parsed.ok_or_else(|| Problem::bad_request("`after` must be the `next` of an earlier page")))
        .transpose()
}

pub async fn list(State(app): State<Arc<App>>, user: User, Query(page): Query<SessionPage>) -> Answer {
    let size = page_size(page.limit, SESSIONS_PER_PAGE);
    let mut sessions = app.sessions.list(&user, parse_cursor(page.after.as_deref())?, size + 1).await?;
    let more = sessions.len() > size as usize;
    sessions.truncate(size as usize);
    let next = sessions.last().filter(|_| more).map(cursor_of);
    Ok(Json(
        json!({ "sessions": sessions.iter().map(|session| describe(&app, session)).collect::<Vec<_>>(), "next": next }),
    ))
}

pub async fn session(State(app): State<Arc<App>>, owned: Owned) -> Json<Value> {
    Json(describe(&app, owned.session()))
}

pub async fn delete(State(app): State<Arc<App>>, owned: Owned) -> Answer<StatusCode> {
    app.sessions.delete(&owned).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    text: String,
}

pub async fn send(
    State(app): State<Arc<App>>,
    owned: Owned,
    headers: HeaderMap,
    Input(message): Input<NewMessage>,
) -> Answer<(StatusCode, Json<Event>)> {
    let key = headers.get("idempotency-key").map(|key| {
        let key = key.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len())).map(str::to_owned);
        key.ok_or_else(|| Problem::bad_request(format!("an Idempotency-Key has 1 to {LONGEST_KEY} ASCII characters")))
    });
    Ok((StatusCode::ACCEPTED, Json(app.sessions.send(&owned, message.text, key.transpose()?).await?)))
}

pub async fn stop(State(app): State<Arc<App>>, owned: Owned) -> Answer {
    Ok(Json(describe(&app, &app.sessions.stop(&owned).await?)))
}

pub async fn archive(State(app): State<Arc<App>>, owned: Owned) -> Answer {
    Ok(Json(describe(&app, &app.sessions.archive(&owned).await?)))
}

pub async fn revive(State(app): State<Arc<App>>, owned: Owned) -> Answer {
    Ok(Json(describe(&app, &app.sessions.revive(&owned).await?)))
}

#[derive(Deserialize)]
pub struct EventPage {
    #[serde(default)]
    after: u32,
    limit: Option<i64>,
}

pub async fn events(State(app): State<Arc<App>>, owned: Owned, Query(page): Query<EventPage>) -> Answer {
    let size = page_size(page.limit, EVENTS_PER_PAGE);
    let mut events = app.sessions.events(&owned, page.after.into(), size + 1).await?;
    let more = events.len() > size as usize;
    events.truncate(size as usize);
    Ok(Json(json!({ "next": events.last().filter(|_| more).and_then(|last| last.seq), "events": events })))
}

pub async fn attach(
    State(app): State<Arc<App>>,
    owned: Owned,
    path: Segments,
    headers: HeaderMap,
    body: Body,
) -> Answer<(StatusCode, Json<Event>)> {
    let size = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let content = futures_util::stream::try_unfold(body.into_data_stream(), |mut chunks| async {
        let chunk =
            tokio::time::timeout(UPLOAD_STALL, chunks.next()).await?.transpose().map_err(std::io::Error::other)?;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    });
    let event = app.sessions.attach(&owned, path.get("name").to_owned().try_into()?, size, content.boxed()).await?;
    Ok((StatusCode::CREATED, Json(event)))
}

pub async fn undoable(State(app): State<Arc<App>>, owned: Owned) -> Answer {
    Ok(Json(json!({ "call_ids": app.sessions.undoable(&owned).await? })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    call_id: String,
}

pub async fn undo(State(app): State<Arc<App>>, owned: Owned, Input(undo): Input<Undo>) -> Answer<Json<Event>> {
    Ok(Json(app.sessions.undo(&owned, undo.call_id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    allow: bool,
}

pub async fn decide(
    State(app): State<Arc<App>>,
    owned: Owned,
    path: Segments,
    Input(decision): Input<Decision>,
) -> Answer {
    app.sessions.decide(&owned, path.get("approval_id"), decision.allow).await?;
    Ok(Json(json!({ "approval_id": path.get("approval_id"), "allow": decision.allow })))
}

pub async fn access(State(app): State<Arc<App>>, owned: Owned) -> Answer {
    let (credentials, network) = app.sessions.access(&owned).await?;
    let describe = |(credential, standing): (Credential, _)| {
        json!({
            "env": credential.env.to_string(), "login": credential.login, "personal": credential.personal, "standing": standing,
            "mode": credential.mode, "hosts": credential.hosts, "writes": (credential.mode == Mode::Sealed).then(|| credential.writes.unwrap_or_default()),
        })
    };
    Ok(Json(json!({ "credentials": credentials.into_iter().map(describe).collect::<Vec<_>>(), "network": network })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionChange {
    model: String,
}

pub async fn change(State(app): State<Arc<App>>, owned: Owned, Input(change): Input<SessionChange>) -> Answer {
    Ok(Json(describe(&app, &app.sessions.choose_model(&owned, &change.model).await?)))
}

pub async fn stop_job(State(app): State<Arc<App>>, owned: Owned, path: Segments) -> Answer<StatusCode> {
    app.sessions.stop_job(&owned, path.get("job_id")).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn output(State(app): State<Arc<App>>, owned: Owned, path: Segments) -> Answer<String> {
    let text = app.sessions.output(&owned, path.get("call_id")).await?;
    text.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no finished call or job has that id"))
}
