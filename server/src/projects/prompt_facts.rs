//! What the model is told of a sandbox before it has one: the top of the sources, and the programs.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sandbox_client::{Command, SandboxSpec};
use tokio_util::sync::CancellationToken;

use super::listing::walker;
use super::secret_files::is_secret;
use super::versions::SHORTEST_REFRESH;
use super::{Project, checkout};
use crate::clock::with_deadline;

const MOST_NAMES: usize = 40;
const LONGEST_NAME: usize = 60;
/// Those that a model is apt to try.
const USUAL_PROGRAMS: &str = "python3 jq yq rg git curl wget dig nc openssl psql mysql sqlite3 redis-cli kubectl helm aws gcloud \
                              az node java go perl awk bc column file strings unzip zstd xz ps ss strace";
const LONGEST_SEARCH: Duration = Duration::from_secs(60);
/// A turn begins without the list if it takes longer than this. The model is then told in the next one.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(300);

/// A search for the usual programs, in a sandbox that is made for it.
#[derive(Clone)]
pub struct ProgramSearch {
    layer: Option<String>,
    began_at: Instant,
    found: Shared<BoxFuture<'static, Option<String>>>,
}

/// The latest listing. It is used again until the sources may be scanned anew.
pub struct SourceListings {
    read_at: Instant,
    by_source: Vec<(String, String)>,
}

fn top_level_names(folder: &Path, heeds_git: bool) -> String {
    let entries = walker(folder, heeds_git).max_depth(Some(1)).build().flatten().skip(1);
    let is_shown = |entry: &ignore::DirEntry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.metadata().is_ok_and(|found| !is_secret(entry.path(), &found))
    };
    let mut names = Vec::from_iter(entries.filter(is_shown).take(MOST_NAMES + 1).map(|entry| {
        let name: String =
            entry.file_name().to_string_lossy().chars().filter(|c| !c.is_control()).take(LONGEST_NAME).collect();
        if entry.file_type().is_some_and(|kind| kind.is_dir()) { name + "/" } else { name }
    }));
    if names.len() > MOST_NAMES {
        "and more".clone_into(&mut names[MOST_NAMES]);
    }
    names.join(" ")
}

impl Project {
    /// Each source's name, with the names at its top that sandboxes get. Hidden ones are left out.
    pub async fn source_listings(&self) -> Vec<(String, String)> {
        if let Some(listings) =
            self.state.lock().listings.as_ref().filter(|listings| listings.read_at.elapsed() < SHORTEST_REFRESH)
        {
            return listings.by_source.clone();
        }
        let read_at = Instant::now();
        let checkouts =
            self.config.sources.iter().map(|source| (source.clone(), checkout::current_folder(source, &self.cache)));
        let checkouts = Vec::from_iter(checkouts);
        let list = move || {
            let top = |(source, checkout): (crate::config::Source, std::path::PathBuf)| {
                (source.name, top_level_names(source.path.as_ref().unwrap_or(&checkout), source.path.is_some()))
            };
            checkouts.into_iter().map(top).collect()
        };
        let by_source: Vec<_> = tokio::task::spawn_blocking(list).await.unwrap_or_default();
        // A source with nothing in it may still be on its way.
        let is_whole = by_source.iter().all(|(_, top)| !top.is_empty());
        self.state.lock().listings = is_whole.then(|| SourceListings { read_at, by_source: by_source.clone() });
        by_source
    }

    /// Which of the usual programs a sandbox has, and which not. It is empty if that is not known.
    pub async fn programs(self: &Arc<Self>) -> String {
        if !self.capabilities().programs {
            return String::new();
        }
        let program_search = {
            let mut state = self.state.lock();
            // Only `setup` adds programs to those of the base system.
            let version = state.latest.as_ref().filter(|_| self.config.setup.is_some());
            let layer = version.and_then(|version| version.layer()).map(str::to_owned);
            let has_failed = |program_search: &ProgramSearch| {
                program_search.found.peek() == Some(&None) && program_search.began_at.elapsed() > RETRY_AFTER
            };
            state.program_search.take_if(|program_search| {
                layer.is_some() && program_search.layer != layer || has_failed(program_search)
            });
            let start = || {
                let task = tokio::spawn(self.clone().find_programs(layer.clone()));
                ProgramSearch {
                    layer,
                    began_at: Instant::now(),
                    found: task.map(|found| found.ok().flatten()).boxed().shared(),
                }
            };
            state.program_search.get_or_insert_with(start).clone()
        };
        let deadline = program_search.began_at + LONGEST_WAIT;
        tokio::time::timeout_at(deadline.into(), program_search.found).await.ok().flatten().unwrap_or_default()
    }

    async fn find_programs(self: Arc<Self>, layer: Option<String>) -> Option<String> {
        let builder = self.pool.new_builder();
        let mut printed = Vec::new();
        let script = format!("for name in {USUAL_PROGRAMS}; do command -v $name >/dev/null && echo $name; done; true");
        let (stop, _deadline) = with_deadline(&CancellationToken::new(), LONGEST_SEARCH);
        let search = async {
            let spec = SandboxSpec { can_wait: true, ..self.spec(&self.config, &builder.name, layer.as_deref()) };
            let sandbox = self.pool.backend.create(&spec).await?;
            let mut collect = |bytes: &[u8]| printed.extend(bytes.iter().take(4096usize.saturating_sub(printed.len())));
            sandbox.run(Command { script, ..self.command("") }, &mut collect, &stop).await
        };
        let exit = stop.run_until_cancelled(search).await;
        self.pool.destroy(&builder.name).await;
        exit?.ok()?.code.filter(|code| *code == 0)?;
        let printed = String::from_utf8_lossy(&printed);
        let others = USUAL_PROGRAMS.split(' ').filter(|name| self.config.clis.iter().all(|cli| cli.name != *name));
        let (present, absent): (Vec<_>, Vec<_>) = others.partition(|name| printed.lines().any(|line| line == *name));
        let doubt =
            if self.config.setup.is_some() && layer.is_none() { ", unless the project's setup adds them" } else { "" };
        Some(format!("Programs: {}\nNot installed{doubt}: {}", present.join(" "), absent.join(" ")))
    }
}
