//! A project's parts, and whether each works for the user.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::{User, watchers_of};
use crate::clock;
use crate::config::AlertSource;
use crate::http::app::{App, AppState, Routes};
use crate::http::extract::Segments;
use crate::http::problem::{Problem, Result};
use crate::projects::{Project, Status};

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_project))
}

#[derive(Serialize, ToSchema)]
struct ProjectStatus {
    name: String,
    sources: Vec<Status>,
    services: Vec<Status>,
    runbooks: Vec<Status>,
    alert_sources: Vec<Status>,
}

pub fn find(app: &App, user: &User, name: &str) -> Result<Arc<Project>> {
    let project = app.sessions.project(name).filter(|_| user.may_use(name));
    project.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such project, or you may not use it"))
}

/// Try a project's sources, services, runbooks and alert sources, with your credentials
#[utoipa::path(get, path = "/projects/{project}", responses((status = 200, body = ProjectStatus)))]
async fn get_project(app: AppState, user: User, path: Segments) -> Result<Json<ProjectStatus>> {
    let project = find(&app, &user, path.get("project"))?;
    let owner = user.principal();
    let services = async {
        let grant = app.credentials.grant(&owner, &project.config.credentials, |own| own.service.is_some()).await?;
        Ok::<_, Problem>(project.status_of_services(&grant).await)
    };
    let all = async { tokio::join!(project.status_of_sources(), services, project.status_of_runbooks()) };
    let all = tokio::time::timeout(TIMEOUT, all).await;
    let (sources, services, runbooks) = all.map_err(|_| Problem::try_again("the checks have taken over a minute"))?;
    let services = services?;
    let mut alert_sources = Vec::new();
    for source in app.config.get().alerts.values().filter(|source| source.project == project.name) {
        alert_sources.push(status_of_alerts(&app, &user, &project, source).await?);
    }
    Ok(Json(ProjectStatus { name: project.name.clone(), sources, services, runbooks, alert_sources }))
}

async fn status_of_alerts(app: &App, user: &User, project: &Project, source: &AlertSource) -> Result<Status> {
    let name = &source.name;
    let audiences = user.audiences();
    let (keys, groups): (Vec<_>, Vec<_>) = watchers_of(source).into_iter().unzip();
    if !keys.iter().any(|key| audiences.contains(key)) {
        let remedy = format!("ask to be added to {}", groups.join(" or "));
        return Ok(Status::failing(name, "you cannot see its alerts", remedy));
    }
    let services = Vec::from_iter(project.config.unattended().services.into_keys()).join(", ");
    Ok(match app.sessions.reader.last_heard_from(name).await? {
        None => {
            let remedy =
                format!("have its sender post to {}, with its `secret`", app.site.url(&format!("/hooks/{name}")));
            Status::failing(name, "no alert has come from it yet", remedy)
        }
        Some(_) if services.is_empty() && !project.config.services.is_empty() => {
            let remedy = "have an administrator set `unattended = true` on those that they may read";
            Status::failing(name, "its investigations reach no service", remedy)
        }
        Some(at) => {
            let reach = if services.is_empty() { "the sources" } else { &services };
            Status::working(
                name,
                format!("its investigations read {reach}. It was last heard at {}", clock::rfc3339(at)),
            )
        }
    })
}
