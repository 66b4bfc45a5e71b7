//! What every handler is given.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Redirect;
use url::Url;
use utoipa_axum::router::OpenApiRouter;

use super::rates::Rates;
use crate::alerts::Alerts;
use crate::auth::Auth;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::credentials::Credentials;
use crate::current::Current;
use crate::metrics::Metrics;
use crate::sessions::Sessions;

pub type AppState = State<Arc<App>>;

pub struct App {
    pub auth: Arc<Auth>,
    pub credentials: Arc<Credentials>,
    pub config: Current<Config>,
    pub sessions: Arc<Sessions>,
    pub alerts: Current<Alerts>,
    pub site: Site,
    pub rates: Current<Rates>,
    /// Those that have not been answered yet.
    pub requests: tokio_util::task::TaskTracker,
    pub cluster: Arc<Cluster>,
    pub metrics: Arc<Metrics>,
}

/// Each route is registered with its description, so the OpenAPI document lists them all.
pub type Routes = OpenApiRouter<Arc<App>>;

/// Where browsers reach the server.
#[derive(Clone)]
pub struct Site {
    pub(super) origin: String,
    /// Empty, or a path with no trailing slash.
    pub(super) base: String,
}

impl Site {
    pub fn new(public_url: &Url) -> Self {
        Self {
            origin: public_url.origin().ascii_serialization(),
            base: public_url.path().trim_end_matches('/').to_owned(),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{}{path}", self.origin, self.base)
    }

    /// Where a provider sends the browser back.
    pub fn callback(&self, login: &str) -> String {
        self.url(&format!("/login/{login}/callback"))
    }

    pub(super) fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&format!("{}{path}", self.base))
    }
}
