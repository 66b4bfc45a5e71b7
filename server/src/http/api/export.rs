//! A session as one file, written a page of events at a time.

use std::io;

use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::download::download;
use super::postmortem::{self, Heading};
use super::sessions::describe;
use crate::auth::ReadableSession;
use crate::clock;
use crate::event::Event;
use crate::http::app::{App, AppState, Routes};
use crate::http::extract::Query;
use crate::http::problem::Result;

const PAGE: i64 = 200;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export))
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    #[serde(alias = "md")]
    Markdown,
    Json,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Options {
    /// Markdown is a post-mortem, and the default. JSON is `{session, events}`.
    #[param(inline)]
    format: Option<Format>,
}

impl Format {
    fn write(self, app: &App, event: &Event) -> String {
        let catalog = app.sessions.reader.catalog();
        match self {
            // It is made to be passed around.
            Self::Markdown => postmortem::step(&catalog.for_others(event.clone()), catalog),
            Self::Json => format!("{}\n{}", if event.seq == Some(1) { "" } else { "," }, json!(event)),
        }
    }
}

/// Export a session
#[utoipa::path(get, path = "/sessions/{id}/export", params(Options), responses((status = 200, content_type = "*/*")))]
async fn export(app: AppState, readable: ReadableSession, Query(options): Query<Options>) -> Result<Response> {
    let session = readable.session().clone();
    let format = options.format.unwrap_or_default();
    app.sessions.reader.note_export(&readable).await?;
    let (end, extension, media_type) = match format {
        Format::Json => ("\n]}\n", "json", "application/json"),
        Format::Markdown => ("", "md", "text/markdown; charset=utf-8"),
    };
    let start = match format {
        Format::Json => format!(r#"{{"session":{},"events":["#, json!(describe(&app, &session))),
        Format::Markdown => {
            let heading = Heading {
                title: &session.title,
                project: &session.project,
                owner: &session.owner_name(),
                began_at: &clock::rfc3339(session.created_at),
                url: &app.site.url(&format!("/sessions/{}", session.id)),
            };
            postmortem::summary(&heading, &app.sessions.reader.open_events(&readable).await?)
        }
    };
    let pages = stream::iter((0..session.last_seq).step_by(PAGE as usize)).then(move |after| {
        let app = app.clone();
        let readable = readable.clone();
        async move {
            let events = app.sessions.reader.events(&readable, after, PAGE.min(session.last_seq - after)).await;
            let events = events.map_err(io::Error::other)?;
            Ok(String::from_iter(events.iter().map(|event| format.write(&app, event))).into())
        }
    });
    let content = stream::iter([Ok(start.into())]).chain(pages).chain(stream::iter([Ok(end.into())]));
    Ok(download(&format!("glovebox-{}.{extension}", session.id), Some(media_type), None, content.boxed()))
}
