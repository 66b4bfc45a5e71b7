//! Projects: the sources, CLIs, files and runbooks that a team gives its sandboxes.
//!
//! What is built here is shared by all users, so it never has a user's credentials.

mod backend_support;
pub mod baseline;
mod bundle;
mod caveats;
mod checkout;
mod cli_setup;
mod download;
mod error;
mod git;
mod history;
mod install;
mod layers;
mod listing;
mod program;
mod prompt_facts;
mod repositories;
mod runbooks;
mod secret_files;
mod status;
pub mod triage;
mod trial;
mod versions;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use sandbox_client::{Capabilities, NetworkAccess, SandboxSpec};
use sandbox_protocol::{Destination, Network};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use self::backend_support::unsupported_settings;
pub use self::bundle::tar_header;
pub use self::error::ProjectError;
use self::error::Result;
use self::git::Git;
pub use self::history::{COMMITS as HISTORY_COMMITS, FOLDER as HISTORY_FOLDER};
use self::listing::{Generated, Plan};
use self::program::Program;
use self::repositories::Repositories;
pub use self::runbooks::{Runbook, SKILL_FOLDERS};
pub use self::status::Status;
use self::versions::State;
use crate::config::{self, Config};
use crate::pools::{Pool, Pools};
use crate::principal::Principal;
use crate::services::Clients;

pub const OUT_FOLDER: &str = "/workspace/out";

pub struct Projects {
    pub by_name: BTreeMap<String, Arc<Project>>,
}

impl Projects {
    /// Fails if a backend cannot enforce what a project asks of it. Those of `earlier` that have not changed are kept.
    pub async fn new(config: &Config, pools: &Pools, earlier: Option<&Self>) -> anyhow::Result<Self> {
        let mut by_name = BTreeMap::new();
        let mut problems = Vec::new();
        for (name, settings) in &config.projects {
            let pool = pools.by_name.get(&settings.sandbox).context("a project names no known sandbox")?;
            let project = match earlier.and_then(|earlier| earlier.by_name.get(name)) {
                Some(same) if same.config == *settings && same.private_paths == config.private_paths => same.clone(),
                earlier => {
                    problems.extend(unsupported_settings(name, settings, &*pool.backend).await);
                    Project::new(name, settings.clone(), pool.clone(), config, earlier)
                }
            };
            by_name.insert(name.clone(), project);
        }
        config.lines.explain(problems)?;
        for project in by_name.values() {
            for warning in project.masking_warning().as_deref().into_iter().chain(project.gate_warning()) {
                tracing::warn!(project = project.name, "{warning}");
            }
        }
        Ok(Self { by_name })
    }

    /// Ends each `setup` that runs with a network or a gate that `later` no longer has.
    pub fn give_way_to(&self, later: &Self) {
        for (name, project) in &self.by_name {
            if later.by_name.get(name).is_none_or(|later| !later.config.allows_all_of(&project.config)) {
                project.revoked.cancel();
            }
        }
    }

    /// None for a project that is no longer configured.
    pub fn credentials_of(&self, project: &str) -> &[config::Credential] {
        self.by_name.get(project).map_or(&[], |project| &project.config.credentials)
    }

    /// Removes the layers of project versions that no new sandbox would get.
    pub async fn remove_unused_layers(&self, pool: &Pool) -> Result<(), sandbox_client::Error> {
        let layers = if pool.backend.capabilities().layers { pool.backend.layers().await? } else { Vec::new() };
        for layer in layers.iter().filter(|layer| layer.starts_with(&pool.prefix)) {
            if !self.by_name.values().any(|project| project.may_need(layer)) {
                pool.backend.remove_layer_if_unused(layer).await?;
            }
        }
        Ok(())
    }
}

type Progress<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// For the folders of a project's cache, which it shares with the project that it replaces.
#[derive(smart_default::SmartDefault)]
struct CacheLocks {
    fetching: tokio::sync::Mutex<()>,
    packing_history: tokio::sync::Mutex<()>,
    /// Bounds the git programs that the project's page starts.
    #[default(Semaphore::new(8))]
    checking: Semaphore,
}

pub struct Project {
    pub name: String,
    /// What a session may reach comes from [`Self::config_for`].
    pub config: config::Project,
    unattended_config: config::Project,
    pub pool: Arc<Pool>,
    pub clients: Clients,
    cache: PathBuf,
    private_paths: Vec<PathBuf>,
    outbound: config::Outbound,
    state: Mutex<State>,
    locks: Arc<CacheLocks>,
    /// Cancelled when a reload has changed what its `setup` may reach.
    revoked: CancellationToken,
    full_layer_lock: tokio::sync::Mutex<()>,
    progress: watch::Sender<String>,
}

impl Project {
    fn new(
        name: &str,
        config: config::Project,
        pool: Arc<Pool>,
        server: &Config,
        earlier: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let locks = earlier.map(|earlier| earlier.locks.clone()).unwrap_or_default();
        let alike = earlier.filter(|earlier| config.allows_all_of(&earlier.config));
        let revoked = alike.map(|earlier| earlier.revoked.clone()).unwrap_or_default();
        Arc::new(Self {
            name: name.to_owned(),
            cache: server.data_dir.join("cache").join(name),
            private_paths: server.private_paths.clone(),
            outbound: server.outbound.clone(),
            clients: Clients::new(&server.outbound),
            state: Mutex::default(),
            locks,
            revoked,
            full_layer_lock: Default::default(),
            progress: watch::Sender::default(),
            unattended_config: config.unattended(),
            config,
            pool,
        })
    }

    pub fn capabilities(&self) -> &Capabilities {
        self.pool.backend.capabilities()
    }

    pub fn config_for(&self, owner: &Principal) -> &config::Project {
        if owner.is_unattended() { &self.unattended_config } else { &self.config }
    }

    /// Empty unless the backend goes by a list.
    pub fn network(&self, config: &config::Project) -> Vec<Destination> {
        if self.capabilities().reach == NetworkAccess::Listed { config.destinations() } else { Vec::new() }
    }

    pub fn spec(&self, config: &config::Project, name: &str, layer: Option<&str>) -> SandboxSpec {
        let name = name.to_owned();
        let layer = layer.map(str::to_owned);
        let gated_except = self.capabilities().gate.then(|| config.pass_through.clone());
        let network = Network { allowed: self.network(config), gated_except };
        SandboxSpec { name, layer, network, named_network: config.docker_network.clone(), can_wait: false }
    }

    pub fn may_have_history(&self) -> bool {
        self.capabilities().programs && !self.config.sources.is_empty()
    }

    pub fn masking_warning(&self) -> Option<String> {
        let exposed = self.config.credentials.iter().any(|credential| credential.mode == config::Mode::Env);
        (exposed && !self.capabilities().masks_files)
            .then(|| "This sandbox backend cannot mask a token that a command writes to a file.".to_owned())
    }

    async fn plan(
        &self,
        repositories: &mut Repositories,
        warnings: &mut Vec<String>,
        progress: Progress<'_>,
    ) -> Result<Plan> {
        tokio::fs::create_dir_all(&self.cache).await?;
        let mut plan = Plan::new(self.private_paths.clone());
        plan.add_generated(OUT_FOLDER, Generated::Folder);
        plan.add_generated(baseline::FILES, Generated::Text(String::new()));
        for source in &self.config.sources {
            if let Some(folder) = source.path.as_ref().filter(|_| !self.capabilities().isolated) {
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
                let _fetching = self.locks.fetching.lock().await;
                let checkout = checkout::latest(source, &self.outbound, &self.cache, &self.progress, warnings).await?;
                repositories.add(source, Git::local(&checkout.folder), Some(&checkout.advertised_refs)).await;
                plan.add_checkout(&source.name, &checkout.folder, checkout.commit);
            }
        }
        for (sandbox_path, folder) in self.runbook_folders().filter(|_| self.capabilities().isolated) {
            plan.add_tree(&sandbox_path, folder);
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
        self.plan_cli_setup(&mut plan);
        self.plan_triage(&mut plan);
        Ok(plan)
    }
}
