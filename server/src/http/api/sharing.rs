//! Who may watch a session, and what its owner posts of it.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::{OwnSession, ReadableSession, WritableSession};
use crate::event::{Event, Share};
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Input, Segments};
use crate::http::problem::{Created, Problem, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_shares, share))
        .routes(routes!(unshare))
        .routes(routes!(note_seen))
        .routes(routes!(post_to_thread))
}

#[derive(Serialize, ToSchema)]
struct Candidate {
    audience: String,
    name: String,
    /// The provider that a person signs in with. Null for a group.
    login: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Shares {
    shares: Vec<Share>,
    candidates: Vec<Candidate>,
}

/// List who may watch a session, and who it can be shared with
#[utoipa::path(get, path = "/sessions/{id}/shares", responses((status = 200, body = Shares)))]
async fn list_shares(app: AppState, own: OwnSession) -> Result<Json<Shares>> {
    let directory = match own.clone().into_writable() {
        Some(writable) => app.auth.directory(&writable).await?,
        None => Vec::new(),
    };
    let candidates = directory.into_iter().map(|audience| Candidate {
        audience: audience.key().to_owned(),
        name: audience.name().to_owned(),
        login: audience.login().map(str::to_owned),
    });
    Ok(Json(Shares { shares: app.sessions.shares(&own).await?, candidates: candidates.collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewShare {
    /// `user:ID` or `group:NAME`, as among the candidates.
    audience: String,
}

/// Let a person or a group see all of a session's output, past and future
#[utoipa::path(post, path = "/sessions/{id}/shares", request_body = NewShare, responses((status = 201, body = Share)))]
async fn share(app: AppState, writable: WritableSession, Input(new): Input<NewShare>) -> Created<Share> {
    let audience = app.auth.directory(&writable).await?.into_iter().find(|audience| audience.key() == new.audience);
    let audience = audience.ok_or_else(|| {
        let detail = "`audience` must be one of the candidates: a group, or another person who has signed in and may use the project";
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    })?;
    Ok((StatusCode::CREATED, Json(app.sessions.share(&writable, &audience).await?)))
}

/// Revoke a share, and close the sockets that rest on it
#[utoipa::path(delete, path = "/sessions/{id}/shares/{share_id}", responses((status = 204)))]
async fn unshare(app: AppState, own: OwnSession, path: Segments) -> Result<StatusCode> {
    app.sessions.unshare(&own, path.id("share_id")).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a session that is shared with you off your list of unseen ones
#[utoipa::path(put, path = "/sessions/{id}/seen", responses((status = 204)))]
async fn note_seen(app: AppState, readable: ReadableSession) -> Result<StatusCode> {
    app.sessions.reader.note_seen(&readable).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPost {
    /// Of a `report` or an `assistant_message`.
    seq: i64,
}

/// Send a report or an answer to the session's Slack thread or webhook
#[utoipa::path(post, path = "/sessions/{id}/posts", request_body = NewPost, responses((status = 202, body = Event)))]
async fn post_to_thread(app: AppState, writable: WritableSession, Input(post): Input<NewPost>) -> Created<Event> {
    Ok((StatusCode::ACCEPTED, Json(app.sessions.post(&writable, post.seq).await?)))
}
