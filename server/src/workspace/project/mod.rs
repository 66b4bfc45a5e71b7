//! A project's versions: its sources, CLIs and files as they stood at some time, with `setup` run.
//!
//! A version is shared by all users, so nothing here ever has a user's credentials.

pub mod baseline;
mod bundle;
mod caveats;
mod checkout;
mod download;
mod git;
mod history;
mod install;
mod layers;
mod listing;
mod program;
mod repositories;
mod runbooks;
mod secret_files;
mod wiring;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sandbox_client::{Capabilities, Destination, Network, Reach, Sandbox, Spec};
use tokio::sync::watch;

use self::bundle::Bundle;
use self::git::{Git, GitError};
use self::history::History;
pub use self::history::{COMMITS as HISTORY_COMMITS, FOLDER as HISTORY_FOLDER};
use self::layers::Layers;
use self::listing::{Generated, Plan};
pub use self::program::Program;
use self::repositories::Repositories;
pub use self::runbooks::{Runbook, Runbooks};
use super::{OUT_FOLDER, Pool};
use crate::config::{self, Config};
use crate::event::Revision;
use crate::sync::lock;

/// New sessions prompt a refresh, but no more often than this.
const SHORTEST_REFRESH: Duration = Duration::from_secs(2);

const MOST_EARLIER_HISTORIES: usize = 200;
const WAIT_FOR_REFRESH: Duration = Duration::from_secs(1);

type Progress<'a> = &'a (dyn Fn(&str) + Send + Sync);
type Built = Result<Arc<Version>, Arc<StagingError>>;

#[derive(Debug, thiserror::Error)]
pub enum StagingError {
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("the project's files are larger than {}; leave some out with .gitignore", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    #[error("cannot fetch the source `{name}`: {cause}")]
    Git { name: String, cause: GitError },
    #[error("the project's sources are no longer git repositories")]
    NoHistory,
    #[error("cannot download the CLI `{name}`: {cause}")]
    Download { name: String, cause: String },
    #[error("the download for `{name}` has the sha256 {found}, not the configured one")]
    Checksum { name: String, found: String },
    #[error("{what} {ending}. Its last output:\n{output}")]
    Script { what: &'static str, ending: String, output: String },
    #[error(transparent)]
    Sandbox(#[from] sandbox_client::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Version {
    pub sources: Vec<Revision>,
    /// On files that Glovebox may not read.
    warning: Option<String>,
    /// Sentences on what else the sources lack.
    left_out: Vec<String>,
    history: Option<Arc<History>>,
    /// Of names, sizes and times: cheap, and enough to tell that nothing has changed.
    fingerprint: String,
    form: Form,
}

enum Form {
    Layers(Layers),
    /// For a backend without layers, where each sandbox unpacks it and runs `setup`.
    Bundle(Bundle),
}

impl Version {
    pub fn layer(&self) -> Option<&str> {
        match &self.form {
            Form::Layers(layers) => Some(layers.best()),
            Form::Bundle(_) => None,
        }
    }
}

pub struct Project {
    pub name: String,
    pub config: config::Project,
    pub pool: Arc<Pool>,
    cache: PathBuf,
    private_paths: Vec<PathBuf>,
    outbound: config::Outbound,
    state: Mutex<State>,
    /// Held while a git source is fetched.
    fetching: tokio::sync::Mutex<()>,
    packing_history: tokio::sync::Mutex<()>,
    building_whole: tokio::sync::Mutex<()>,
    progress: watch::Sender<String>,
}

#[derive(Default)]
struct State {
    latest: Option<Arc<Version>>,
    /// Versions that a sandbox may be starting from.
    handed_out: Vec<Weak<Version>>,
    /// The latest first, without their packs.
    earlier_histories: VecDeque<Arc<History>>,
    building: Option<Shared<BoxFuture<'static, Built>>>,
    checked_at: Option<Instant>,
    warnings: Vec<String>,
    /// Those that have been logged.
    runbook_problems: Vec<String>,
}

impl Project {
    pub(super) fn new(name: &str, config: config::Project, pool: Arc<Pool>, whole: &Config) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            cache: whole.data_dir.join("cache").join(name),
            private_paths: whole.private_paths.clone(),
            outbound: whole.outbound.clone(),
            state: Mutex::default(),
            fetching: Default::default(),
            packing_history: Default::default(),
            building_whole: Default::default(),
            progress: watch::Sender::default(),
            config,
            pool,
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn can(&self) -> &Capabilities {
        self.pool.backend.capabilities()
    }

    /// Empty unless the backend goes by a list.
    pub fn network(&self) -> Vec<Destination> {
        if self.can().reach == Reach::Listed { self.config.destinations() } else { Vec::new() }
    }

    pub(super) fn spec(&self, name: &str, layer: Option<&str>) -> Spec {
        let (name, layer) = (name.to_owned(), layer.map(str::to_owned));
        let gated_except = self.can().gate.then(|| self.config.pass_through.clone());
        Spec {
            name,
            layer,
            network: Network { allowed: self.network(), gated_except },
            named_network: self.config.docker_network.clone(),
        }
    }

    /// What a new sandbox falls short of.
    pub(super) fn warnings(&self) -> Vec<String> {
        let state = self.state();
        let behind =
            state.building.as_ref().map(|_| "A refresh is under way, so these sources may be out of date.".to_owned());
        state.warnings.iter().cloned().chain(behind).chain(self.wiping_warning()).collect()
    }

    /// What the model must know that its sources lack.
    pub(super) fn left_out(&self, version: &Version) -> Vec<String> {
        let state = self.state();
        let is_old =
            state.building.is_some() || state.warnings.iter().any(|warning| Some(warning) != version.warning.as_ref());
        let old = (is_old && !self.config.sources.is_empty())
            .then(|| "The sources may lack their latest changes.".to_owned());
        version.left_out.iter().cloned().chain(old).collect()
    }

    pub fn may_have_history(&self) -> bool {
        self.can().programs && !self.config.sources.is_empty()
    }

    /// For a sandbox that was made before the history was ready, or on a backend without layers.
    /// `commits` is what the sandbox has in [`HISTORY_COMMITS`]. The history of a later version need not include them.
    pub(super) async fn bring_history(
        self: &Arc<Self>,
        sandbox: &dyn Sandbox,
        commits: &[u8],
    ) -> Result<(), Arc<StagingError>> {
        let latest = self.state().latest.clone();
        let version = match latest {
            Some(version) => version,
            None => self.latest_version(&|_| {}).await?,
        };
        let is_own = |history: &&Arc<History>| history.commits.as_bytes() == commits;
        let earlier = || self.state().earlier_histories.iter().find(is_own).map(|history| history.unpacked());
        let own = version.history.iter().find(is_own).cloned().or_else(earlier);
        let history = own.or(version.history.clone()).ok_or_else(|| Arc::new(StagingError::NoHistory))?;
        self.add_history(sandbox, &history).await.map_err(Arc::new)
    }

    pub(super) fn wiping_warning(&self) -> Option<String> {
        let exposed = self.config.credentials.iter().any(|credential| credential.mode == config::Mode::Env);
        (exposed && !self.can().secret_wiping)
            .then(|| "This sandbox backend cannot mask a token that a command writes to a file.".to_owned())
    }

    /// The latest finished version. It waits briefly for a newer one, and fully only for the first.
    pub(super) async fn latest_version(self: &Arc<Self>, progress: Progress<'_>) -> Built {
        self.refresh_soon();
        let refreshing = {
            let state = self.state();
            state.latest.as_ref().and(state.building.clone())
        };
        if let Some(refreshing) = refreshing {
            tokio::time::timeout(WAIT_FOR_REFRESH, refreshing).await.ok();
        }
        let mut updates = self.progress.subscribe();
        let mut building = {
            let mut state = self.state();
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
    pub(super) fn doubt_version(&self) {
        self.state().latest = None;
    }

    pub fn refresh_if_due(self: &Arc<Self>) {
        self.refresh_if_older_than(self.config.refresh);
    }

    pub fn refresh_soon(self: &Arc<Self>) {
        self.refresh_if_older_than(SHORTEST_REFRESH);
    }

    /// A project that nobody has needed yet is left alone.
    fn refresh_if_older_than(self: &Arc<Self>, age: Duration) {
        let mut state = self.state();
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
                project.conclude(&built, warnings);
                built
            });
            task.map(|joined| joined.unwrap_or_else(|error| Err(Arc::new(std::io::Error::from(error).into()))))
                .boxed()
                .shared()
        };
        state.building.get_or_insert_with(start).clone()
    }

    fn conclude(&self, built: &Built, mut warnings: Vec<String>) {
        let mut state = self.state();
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
            }
            Err(error) => warnings.push(format!("The project could not be brought up to date: {error}")),
        }
        warnings.iter().for_each(|warning| tracing::warn!(project = self.name, "{warning}"));
        (state.building, state.checked_at, state.warnings) = (None, Some(Instant::now()), warnings);
    }

    async fn build(self: &Arc<Self>, warnings: &mut Vec<String>) -> Result<Arc<Version>, StagingError> {
        let progress = |text: &str| drop(self.progress.send_replace(text.to_owned()));
        progress("Collecting the project's files");
        let mut repositories = Repositories::default();
        let mut plan = self.plan(&mut repositories, warnings, &progress).await?;
        let found = Some(repositories.found.clone()).filter(|found| !found.is_empty() && self.can().programs);
        let history = found.map(|found| Arc::new(History::planned(found, &mut plan)));
        let listing = tokio::task::spawn_blocking(move || plan.list()).await.map_err(std::io::Error::from)??;
        let fingerprint = history.iter().fold(listing.fingerprint.clone(), |all, history| all + &history.key);
        let latest = self.state().latest.clone();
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
        let (sources, warning) = (bundle.sources.clone(), bundle.warning.clone());
        let left_out = [bundle.left_out.clone(), repositories.left_out(checkouts).await].concat();
        let form = match self.can().layers {
            true => Form::Layers(self.layers_for(&bundle, history.as_ref(), &progress).await?),
            false => Form::Bundle(bundle),
        };
        Ok(Arc::new(Version { sources, warning, left_out, history, fingerprint, form }))
    }

    async fn plan(
        &self,
        repositories: &mut Repositories,
        warnings: &mut Vec<String>,
        progress: Progress<'_>,
    ) -> Result<Plan, StagingError> {
        tokio::fs::create_dir_all(&self.cache).await?;
        let mut plan = Plan::new(self.private_paths.clone());
        plan.add_generated(OUT_FOLDER, Generated::Folder);
        plan.add_generated(baseline::FILES, Generated::Text(String::new()));
        for source in &self.config.sources {
            if let Some(folder) = source.path.as_ref().filter(|_| !self.can().isolated) {
                plan.add_generated(
                    &format!("/workspace/{}", source.name),
                    Generated::Link(folder.display().to_string()),
                );
            } else if let Some(folder) = &source.path {
                let git = Git::local(folder);
                let (head, mut unignored) = tokio::join!(git.head(), git.tracked_but_ignored());
                if head.is_some() {
                    repositories.add(source, git, None).await;
                }
                let top = folder.clone();
                unignored.extend(
                    tokio::task::spawn_blocking(move || runbooks::skills_in(&top))
                        .await
                        .map_err(std::io::Error::from)?,
                );
                plan.add_folder(&source.name, folder, head, unignored);
            } else {
                progress(&format!("Fetching {}", source.name));
                let _fetching = self.fetching.lock().await;
                let checkout = checkout::latest(source, &self.outbound, &self.cache, warnings).await?;
                repositories.add(source, Git::local(&checkout.folder), Some(&checkout.stamp)).await;
                plan.add_checkout(&source.name, &checkout.folder, checkout.commit);
            }
        }
        for (place, folder) in self.runbook_folders().filter(|_| self.can().isolated) {
            plan.add_tree(&place, folder);
        }
        for cli in &self.config.clis {
            let file = match &cli.path {
                Some(path) => path.clone(),
                None => {
                    progress(&format!("Downloading {}", cli.name));
                    download::fetch(&self.outbound, cli, &self.cache).await?
                }
            };
            plan.add_program(&format!("{}/{}", install::BIN, cli.name), file);
        }
        for (target, file) in &self.config.files {
            plan.add_file(&install::in_bundle(target), file.clone());
        }
        self.plan_wiring(&mut plan);
        Ok(plan)
    }

    /// Gives a new sandbox what it did not get from a layer.
    pub(super) async fn furnish(
        &self,
        sandbox: &dyn Sandbox,
        version: &Version,
        progress: Progress<'_>,
    ) -> Result<(), Arc<StagingError>> {
        match &version.form {
            Form::Layers(_) => Ok(()),
            Form::Bundle(bundle) => self.install(sandbox, bundle, progress).await.map_err(Arc::new),
        }
    }

    /// Until a version is known, any of the project's layers may turn out to be the right one.
    pub(super) fn may_need(&self, layer: &str) -> bool {
        let state = self.state();
        let undecided = state.latest.is_none() || state.building.is_some();
        let mut versions = state.handed_out.iter().filter_map(Weak::upgrade);
        let handed_out =
            versions.any(|version| matches!(&version.form, Form::Layers(layers) if layers.includes(layer)));
        layer.starts_with(&self.layer_prefix()) && (undecided || handed_out)
    }
}
