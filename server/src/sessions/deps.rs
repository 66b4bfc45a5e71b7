//! What all sessions share.

use std::collections::BTreeMap;
use std::sync::Arc;

use glovebox_redact::Redactor;

use super::loaded::LoadedSessions;
use super::{Result, SessionError};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::credentials::Credentials;
use crate::current::Current;
use crate::id::SessionId;
use crate::metrics::Metrics;
use crate::model::Model;
use crate::principal::Principal;
use crate::sandbox::{SandboxDeps, SandboxView};
use crate::store::{Blobs, Outputs, SessionRow, Store};
use crate::tools::Catalog;

pub type Models = BTreeMap<String, Arc<dyn Model>>;

pub struct SessionDeps {
    pub store: Store,
    pub blobs: Blobs,
    pub sandboxes: Arc<SandboxDeps>,
    pub catalog: Arc<Catalog>,
    pub loaded: LoadedSessions,
    pub cluster: Arc<Cluster>,
    pub credentials: Arc<Credentials>,
    pub metrics: Arc<Metrics>,
    pub models: Current<Models>,
    pub config: Current<Config>,
}

impl SessionDeps {
    pub(super) async fn session(&self, id: &SessionId) -> Result<SessionRow> {
        self.store.session(id).await?.ok_or(SessionError::Deleted)
    }

    pub(super) fn view(&self, session: &SessionRow) -> SandboxView {
        SandboxView::new(self.sandboxes.clone(), session)
    }

    /// For all that a user writes.
    pub(super) async fn redactor(&self, owner: &Principal, project: &str) -> Result<Redactor> {
        let redactor = self.credentials.redactor(owner, self.sandboxes.projects.get().credentials_of(project)).await;
        Ok(redactor.map_err(crate::sandbox::SandboxError::from)?)
    }

    pub(super) fn outputs(&self, session_id: &SessionId) -> Outputs {
        Outputs { store: self.store.clone(), blobs: self.blobs.clone(), session_id: session_id.to_owned() }
    }
}
