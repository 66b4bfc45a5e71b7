//! Reading a session's log.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::paging::{cut, page_size};
use super::sessions::{Session, describe};
use crate::auth::ReadableSession;
use crate::event::{Event, EventKind};
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Query, Segments};
use crate::http::problem::{Problem, Result};
use crate::store::Spent;

const EVENTS_PER_PAGE: i64 = 1000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(overview)).routes(routes!(output))
}

#[derive(Serialize, ToSchema)]
pub struct RenderedEvent {
    #[serde(flatten)]
    pub event: Event,
    /// With `html=true`, an answer's Markdown as sanitised HTML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
}

pub async fn render(event: Event, as_html: bool) -> Result<RenderedEvent> {
    let html = match &event.kind {
        EventKind::AssistantMessage { text, .. } if as_html => {
            let text = text.clone();
            Some(tokio::task::spawn_blocking(move || glovebox_web::markdown(&text)).await.map_err(Problem::internal)?)
        }
        _ => None,
    };
    Ok(RenderedEvent { event, html })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Range {
    /// The last `seq` that you have.
    after: Option<u32>,
    limit: Option<i64>,
    html: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct EventPage {
    events: Vec<RenderedEvent>,
    next: Option<i64>,
}

/// List a session's events, the oldest first
#[utoipa::path(get, path = "/sessions/{id}/events", params(Range), responses((status = 200, body = EventPage)))]
async fn list_events(app: AppState, readable: ReadableSession, Query(range): Query<Range>) -> Result<Json<EventPage>> {
    let size = page_size(range.limit, EVENTS_PER_PAGE);
    let mut stored = app.sessions.reader.events(&readable, range.after.unwrap_or(0).into(), size + 1).await?;
    let mut page = EventPage { next: cut(&mut stored, size).and_then(|last| last.seq), events: Vec::new() };
    for event in stored {
        page.events.push(render(event, range.html == Some(true)).await?);
    }
    Ok(Json(page))
}

#[derive(Serialize, ToSchema)]
pub struct Spending {
    tokens: i64,
    /// Zero if no model has a price.
    cost: f64,
}

impl From<Spent> for Spending {
    fn from(spent: Spent) -> Self {
        Self { tokens: spent.tokens, cost: spent.micro_cost as f64 / 1e6 }
    }
}

#[derive(Serialize, ToSchema)]
struct Overview {
    session: Session,
    spent: Spending,
    /// Up to the session's `last_seq`: the latest plan, report and mark, writes to the outside, and the start of each
    /// turn, job and approval that is open.
    #[serde(rename = "standing")]
    open_events: Vec<Event>,
}

/// Get where a session stands, without reading its log
#[utoipa::path(get, path = "/sessions/{id}/overview", responses((status = 200, body = Overview)))]
async fn overview(app: AppState, readable: ReadableSession) -> Result<Json<Overview>> {
    let reader = &app.sessions.reader;
    let (mut open_events, spent) = tokio::try_join!(reader.open_events(&readable), reader.spent(&readable))?;
    open_events.retain(|event| event.seq <= Some(readable.session().last_seq));
    Ok(Json(Overview { session: describe(&app, readable.session()), spent: spent.into(), open_events }))
}

/// Get all that was kept of a call's or a job's output
#[utoipa::path(get, path = "/sessions/{id}/outputs/{call_id}", responses((status = 200, body = String)))]
async fn output(app: AppState, readable: ReadableSession, path: Segments) -> Result<String> {
    Ok(app.sessions.reader.output(&readable, path.get("call_id")).await?)
}
