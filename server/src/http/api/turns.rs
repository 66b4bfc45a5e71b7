//! What an owner does in a session.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::sessions::{Session, describe};
use crate::auth::{OwnSession, WritableSession};
use crate::config::{self, Mode, ServiceKind, Writes};
use crate::credentials::CredentialStatus;
use crate::event::Event;
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Input, Query, Segments};
use crate::http::problem::{Created, Problem, Result};
use crate::id::{CallId, TurnId};
use crate::sandbox::SandboxError;
use crate::sessions::{self, SessionError};

const LONGEST_KEY: usize = 200;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send))
        .routes(routes!(mark))
        .routes(routes!(stop))
        .routes(routes!(stop_job))
        .routes(routes!(undoable, undo))
        .routes(routes!(preview_undo))
        .routes(routes!(access))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    /// With `!` in front, a command.
    text: String,
}

/// Send a message
#[utoipa::path(post, path = "/sessions/{id}/messages", request_body = NewMessage, responses((status = 202, body = Event)),
    params(("Idempotency-Key" = Option<String>, Header, description = "With it, sending again has no effect"),
        ("Time-Zone" = Option<String>, Header, description = "The user's, such as Europe/Berlin, which the model is told")))]
async fn send(
    app: AppState,
    writable: WritableSession,
    headers: HeaderMap,
    Input(message): Input<NewMessage>,
) -> Created<Event> {
    let key = headers.get("idempotency-key").map(|key| {
        let key = key.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len())).map(str::to_owned);
        key.ok_or_else(|| Problem::bad_request(format!("an Idempotency-Key has 1 to {LONGEST_KEY} ASCII characters")))
    });
    let zone = headers.get("time-zone").and_then(|zone| zone.to_str().ok()).map(str::to_owned);
    let message = sessions::NewMessage { text: message.text, key: key.transpose()?, zone, via: None };
    Ok((StatusCode::ACCEPTED, Json(app.sessions.send(&writable, message).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMark {
    right: bool,
    /// The true cause.
    cause: Option<String>,
}

/// Mark a report as right or wrong
#[utoipa::path(put, path = "/sessions/{id}/reports/{seq}/mark", request_body = NewMark, responses((status = 200, body = Event)))]
async fn mark(
    app: AppState,
    writable: WritableSession,
    path: Segments,
    Input(mark): Input<NewMark>,
) -> Result<Json<Event>> {
    Ok(Json(app.sessions.mark(&writable, path.get("seq").parse().unwrap_or(0), mark.right, mark.cause).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StopParams {
    /// Stops this turn alone, and answers without waiting for its end.
    turn_id: Option<TurnId>,
}

/// Stop the running turn and those that wait
#[utoipa::path(post, path = "/sessions/{id}/stop", params(StopParams), responses((status = 200, body = Session)))]
async fn stop(app: AppState, own: OwnSession, Query(which): Query<StopParams>) -> Result<Json<Session>> {
    Ok(Json(describe(&app, &app.sessions.stop(&own, which.turn_id).await?)))
}

/// End a background job
#[utoipa::path(post, path = "/sessions/{id}/jobs/{job_id}/stop", responses((status = 204)))]
async fn stop_job(app: AppState, own: OwnSession, path: Segments) -> Result<StatusCode> {
    app.sessions.stop_job(&own, &path.id("job_id")).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct Undoable {
    call_ids: Vec<CallId>,
}

/// List the steps that can be undone now
#[utoipa::path(get, path = "/sessions/{id}/undo", responses((status = 200, body = Undoable)))]
async fn undoable(app: AppState, writable: WritableSession) -> Result<Json<Undoable>> {
    Ok(Json(Undoable { call_ids: app.sessions.undoable(&writable).await? }))
}

#[derive(Serialize, ToSchema)]
struct UndoPreview {
    /// `{files: [{path, kind, diff}], truncated}`, or null if the backend cannot tell.
    #[schema(value_type = Option<Object>)]
    changes: Option<sandbox_protocol::Changes>,
}

/// Get the changes to files that an undo to before this step would take back
#[utoipa::path(get, path = "/sessions/{id}/undo/{call_id}", responses((status = 200, body = UndoPreview)))]
async fn preview_undo(app: AppState, writable: WritableSession, path: Segments) -> Result<Json<UndoPreview>> {
    Ok(Json(UndoPreview {
        changes: app.sessions.preview_undo(&writable, &path.get("call_id").to_owned().into()).await?,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Undo {
    call_id: CallId,
}

/// Put the sandbox back to before a step
#[utoipa::path(post, path = "/sessions/{id}/undo", request_body = Undo, responses((status = 200, body = Event)))]
async fn undo(app: AppState, writable: WritableSession, Input(undo): Input<Undo>) -> Result<Json<Event>> {
    Ok(Json(app.sessions.undo(&writable, undo.call_id).await?))
}

#[derive(Serialize, ToSchema)]
struct Credential {
    env: String,
    /// The one that it belongs to.
    service: Option<String>,
    login: Option<String>,
    personal: Option<String>,
    /// `ready`, `missing` or `unavailable`.
    #[schema(value_type = String)]
    standing: CredentialStatus,
    #[schema(value_type = String)]
    mode: Mode,
    #[schema(value_type = Vec<String>)]
    hosts: Vec<sandbox_protocol::secrets::TokenHost>,
    #[schema(value_type = Option<String>)]
    writes: Option<Writes>,
}

#[derive(Serialize, ToSchema)]
struct Service {
    name: String,
    #[schema(value_type = String)]
    kind: ServiceKind,
    #[schema(value_type = String)]
    writes: Writes,
    /// The group from which a second person must approve.
    approvers: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Access {
    services: Vec<Service>,
    credentials: Vec<Credential>,
    network: Vec<String>,
    /// What commands reach that no list filters, in words.
    open_network: Option<String>,
    isolated: bool,
    /// What becomes of a write that no credential's rule covers. Null if the backend has no gate.
    #[schema(value_type = Option<String>)]
    writes: Option<Writes>,
    /// The destinations that the gate leaves alone.
    pass_through: Vec<String>,
    /// Those to which the owner has allowed connections that the gate cannot read.
    allowed_connections: Vec<String>,
}

/// Get what the session's commands can reach, and as whom
#[utoipa::path(get, path = "/sessions/{id}/access", responses((status = 200, body = Access)))]
async fn access(app: AppState, writable: WritableSession) -> Result<Json<Access>> {
    let (credentials, network) = app.sessions.access(&writable).await?;
    let name = &writable.session().project;
    let project =
        app.sessions.project(name).ok_or_else(|| SessionError::from(SandboxError::NoProject(name.clone())))?;
    let writes_with = |credential: Option<&config::Credential>| {
        project.capabilities().gate.then(|| project.config.writes_with(credential))
    };
    let describe = |(credential, standing): (config::Credential, _)| Credential {
        env: credential.env.to_string(),
        writes: writes_with(Some(&credential)),
        service: credential.service,
        login: credential.login,
        personal: credential.personal,
        mode: credential.mode,
        hosts: credential.hosts,
        standing,
    };
    let service = |service: &config::Service| Service {
        name: service.name.clone(),
        kind: service.kind,
        writes: project.config.writes_at(service),
        approvers: service.approvers.clone(),
    };
    Ok(Json(Access {
        services: project.config.services.values().map(service).collect(),
        credentials: credentials.into_iter().map(describe).collect(),
        network,
        open_network: project.open_network(&project.config),
        isolated: project.capabilities().isolated,
        writes: writes_with(None),
        pass_through: project.config.pass_through.iter().map(ToString::to_string).collect(),
        allowed_connections: app.sessions.allowed_connections(&writable).await?,
    }))
}
