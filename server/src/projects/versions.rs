//! A project's versions: its sources, CLIs and files as they stood at some time, with `setup` run.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sandbox_client::Sandbox;

use super::bundle::Bundle;
use super::history::History;
use super::layers::Layers;
use super::prompt_facts::{ProgramSearch, SourceListings};
use super::repositories::Repositories;
use super::{Progress, Project, ProjectError, Result};
use crate::event::Revision;

/// New sessions prompt a refresh, but no more often than this.
pub(super) const SHORTEST_REFRESH: Duration = Duration::from_secs(2);
const MOST_EARLIER_HISTORIES: usize = 200;
const WAIT_FOR_REFRESH: Duration = Duration::from_secs(1);

type Built = Result<Arc<ProjectVersion>, Arc<ProjectError>>;

pub struct ProjectVersion {
    pub sources: Vec<Revision>,
    /// On files that Glovebox may not read.
    warning: Option<String>,
    /// Sentences on what else the sources lack.
    left_out: Vec<String>,
    pub(super) history: Option<Arc<History>>,
    /// Of names, sizes and times: cheap, and enough to tell that nothing has changed.
    fingerprint: String,
    files: ProjectFiles,
}

enum ProjectFiles {
    Layers(Layers),
    /// For a backend without layers, where each sandbox unpacks it and runs `setup`.
    Bundle(Bundle),
}

impl ProjectVersion {
    pub fn layer(&self) -> Option<&str> {
        match &self.files {
            ProjectFiles::Layers(layers) => Some(layers.best()),
            ProjectFiles::Bundle(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub latest: Option<Arc<ProjectVersion>>,
    /// Versions that a sandbox may be starting from.
    handed_out: Vec<Weak<ProjectVersion>>,
    /// The latest first, without their packs.
    earlier_histories: VecDeque<Arc<History>>,
    building: Option<Shared<BoxFuture<'static, Built>>>,
    checked_at: Option<Instant>,
    warnings: Vec<String>,
    /// Of the latest build.
    pub failure: Option<Arc<ProjectError>>,
    /// Those that have been logged.
    pub runbook_problems: Vec<String>,
    pub program_search: Option<ProgramSearch>,
    pub listings: Option<SourceListings>,
}

impl Project {
    /// What a new sandbox falls short of.
    pub fn warnings(&self) -> Vec<String> {
        let state = self.state.lock();
        let behind =
            state.building.as_ref().map(|_| "A refresh is under way, so these sources may be out of date.".to_owned());
        state.warnings.iter().cloned().chain(behind).chain(self.masking_warning()).collect()
    }

    /// What the model must know that its sources lack.
    pub fn left_out(&self, version: &ProjectVersion) -> Vec<String> {
        let state = self.state.lock();
        let is_old =
            state.building.is_some() || state.warnings.iter().any(|warning| Some(warning) != version.warning.as_ref());
        let old = (is_old && !self.config.sources.is_empty())
            .then(|| "The sources may lack their latest changes.".to_owned());
        version.left_out.iter().cloned().chain(old).collect()
    }

    /// For a sandbox that was made before the history was ready, or on a backend without layers.
    /// `commits` is what the sandbox has in [`HISTORY_COMMITS`]. The history of a later version need not include them.
    pub async fn bring_history(
        self: &Arc<Self>,
        sandbox: &dyn Sandbox,
        commits: &[u8],
    ) -> Result<(), Arc<ProjectError>> {
        let latest = self.state.lock().latest.clone();
        let version = match latest {
            Some(version) => version,
            None => self.latest_version(&|_| {}).await?,
        };
        let is_own = |history: &&Arc<History>| history.commits.as_bytes() == commits;
        let earlier = || self.state.lock().earlier_histories.iter().find(is_own).map(|history| history.unpacked());
        let own = version.history.iter().find(is_own).cloned().or_else(earlier);
        let history = own.or(version.history.clone()).ok_or_else(|| Arc::new(ProjectError::NoHistory))?;
        self.add_history(sandbox, &history).await.map_err(Arc::new)
    }

    /// The latest finished version. It waits briefly for a newer one, and fully only for the first.
    pub async fn latest_version(self: &Arc<Self>, progress: Progress<'_>) -> Built {
        self.refresh_soon();
        let refreshing = {
            let state = self.state.lock();
            state.latest.as_ref().and(state.building.clone())
        };
        if let Some(refreshing) = refreshing {
            tokio::time::timeout(WAIT_FOR_REFRESH, refreshing).await.ok();
        }
        let mut updates = self.progress.subscribe();
        let mut building = {
            let mut state = self.state.lock();
            match state.latest.clone() {
                Some(latest) => return Ok(latest),
                None => self.start_build(&mut state),
            }
        };
        updates.mark_changed();
        loop {
            tokio::select! {
                built = &mut building => return built,
                Ok(()) = updates.changed() => progress(&updates.borrow_and_update()),
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// Makes the next sandbox check that the layer still exists.
    pub fn forget_version(&self) {
        self.state.lock().latest = None;
    }

    pub fn refresh_if_due(self: &Arc<Self>) {
        self.refresh_if_older_than(self.config.refresh);
    }

    pub fn refresh_soon(self: &Arc<Self>) {
        self.refresh_if_older_than(SHORTEST_REFRESH);
    }

    /// A project that nobody has needed yet is left alone.
    fn refresh_if_older_than(self: &Arc<Self>, age: Duration) {
        let mut state = self.state.lock();
        if state.latest.is_some() && state.checked_at.is_some_and(|at| at.elapsed() >= age) {
            drop(self.start_build(&mut state));
        }
    }

    fn start_build(self: &Arc<Self>, state: &mut State) -> Shared<BoxFuture<'static, Built>> {
        let start = || {
            let project = self.clone();
            let task = tokio::spawn(async move {
                let mut warnings = Vec::new();
                let built = project.build(&mut warnings).await.map_err(Arc::new);
                project.finish_build(&built, warnings);
                built
            });
            task.map(|joined| joined.unwrap_or_else(|error| Err(Arc::new(std::io::Error::from(error).into()))))
                .boxed()
                .shared()
        };
        state.building.get_or_insert_with(start).clone()
    }

    fn finish_build(&self, built: &Built, mut warnings: Vec<String>) {
        let mut state = self.state.lock();
        state.failure = built.as_ref().err().cloned();
        match built {
            Ok(version) => {
                warnings.extend(version.warning.clone());
                state.handed_out.retain(|old| old.upgrade().is_some_and(|old| !Arc::ptr_eq(&old, version)));
                state.handed_out.push(Arc::downgrade(version));
                if let Some(history) = &version.history {
                    state.earlier_histories.retain(|earlier| earlier.commits != history.commits);
                    state.earlier_histories.push_front(history.unpacked());
                    state.earlier_histories.truncate(MOST_EARLIER_HISTORIES);
                }
                state.latest = Some(version.clone());
                state.listings = None;
            }
            Err(error) => warnings.push(format!("The project could not be brought up to date: {error}")),
        }
        warnings.iter().for_each(|warning| tracing::warn!(project = self.name, "{warning}"));
        (state.building, state.checked_at, state.warnings) = (None, Some(Instant::now()), warnings);
    }

    async fn build(self: &Arc<Self>, warnings: &mut Vec<String>) -> Result<Arc<ProjectVersion>> {
        let progress = |text: &str| drop(self.progress.send_replace(text.to_owned()));
        progress("Collecting the project's files");
        let mut repositories = Repositories::default();
        let mut plan = self.plan(&mut repositories, warnings, &progress).await?;
        let found = Some(repositories.found.clone()).filter(|found| !found.is_empty() && self.capabilities().programs);
        let history = found.map(|found| Arc::new(History::planned(found, &mut plan)));
        let listing = tokio::task::spawn_blocking(move || plan.list()).await.map_err(std::io::Error::from)??;
        let fingerprint = history.iter().fold(listing.fingerprint.clone(), |all, history| all + &history.key);
        let latest = self.state.lock().latest.clone();
        if let Some(latest) = latest.clone().filter(|latest| latest.fingerprint == fingerprint) {
            return Ok(latest);
        }
        // An edit in a folder leaves its history as it is packed.
        let earlier = latest.and_then(|latest| latest.history.clone());
        let history = history.map(|history| earlier.filter(|earlier| earlier.key == history.key).unwrap_or(history));
        let cache = self.cache.clone();
        let pack = move || (listing.checkouts(), listing.pack(&cache));
        let (checkouts, bundle) = tokio::task::spawn_blocking(pack).await.map_err(std::io::Error::from)?;
        let bundle = bundle?;
        let sources = bundle.sources.clone();
        let warning = bundle.warning.clone();
        let left_out = [bundle.left_out.clone(), repositories.left_out(checkouts).await].concat();
        let files = match self.capabilities().layers {
            true => ProjectFiles::Layers(self.layers_for(&bundle, history.as_ref(), &progress).await?),
            false => ProjectFiles::Bundle(bundle),
        };
        Ok(Arc::new(ProjectVersion { sources, warning, left_out, history, fingerprint, files }))
    }

    /// Gives a new sandbox what it did not get from a layer.
    pub async fn install_unless_layered(
        &self,
        sandbox: &dyn Sandbox,
        version: &ProjectVersion,
        progress: Progress<'_>,
    ) -> Result<(), Arc<ProjectError>> {
        match &version.files {
            ProjectFiles::Layers(_) => Ok(()),
            ProjectFiles::Bundle(bundle) => self.install(sandbox, bundle, progress).await.map_err(Arc::new),
        }
    }

    /// Until a version is known, any of the project's layers may turn out to be the right one.
    pub fn may_need(&self, layer: &str) -> bool {
        let state = self.state.lock();
        let undecided = state.latest.is_none() || state.building.is_some();
        let mut versions = state.handed_out.iter().filter_map(Weak::upgrade);
        let handed_out =
            versions.any(|version| matches!(&version.files, ProjectFiles::Layers(layers) if layers.includes(layer)));
        layer.starts_with(&self.layer_prefix()) && (undecided || handed_out)
    }
}
