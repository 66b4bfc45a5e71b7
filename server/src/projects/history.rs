//! The sources' whole history and tags. It can be far larger than their files, so it follows them: into a second layer
//! that later sandboxes start from, and into an earlier sandbox before its first command that names git.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sandbox_client::{Command, ROOT, Sandbox, quoted};

use super::bundle::Bundle;
use super::git::{Git, GitError};
use super::listing::{Generated, Plan};
use super::repositories::Repository;
use super::{Project, ProjectError, Result, baseline, install};
use crate::id;

/// It exists in a sandbox until the history has arrived.
pub const FOLDER: &str = "/opt/glovebox/history";
/// It holds [`History::commits`].
pub const COMMITS: &str = "/opt/glovebox/history/commits";
const TIMEOUT: Duration = Duration::from_secs(3600);
const WITHHELD: &str = "[Glovebox has left this file's content out, because it is one of its own private files.]\n";
/// The empty file, in both of git's hashes. It is every empty file's content, and is no secret.
const EMPTY: [&str; 2] = ["e69de29bb2d1d643", "473a0f4c3be8a936"];

pub struct History {
    /// Of the commits and tags.
    pub key: String,
    /// The key of the commits alone.
    pub commits: String,
    repositories: Vec<Repository>,
    bundle: tokio::sync::Mutex<Option<Arc<Bundle>>>,
}

impl History {
    /// Adds what a sandbox needs to wait for it.
    pub fn planned(repositories: Vec<Repository>, plan: &mut Plan) -> Self {
        let lines = repositories.iter().map(|repository| {
            let Repository { sandbox_path, commit, branch, .. } = repository;
            format!("add {} {} {commit} {}\n", repository.id(), quoted(sandbox_path), quoted(branch))
        });
        let lines: String = lines.collect();
        let script = format!("{}{lines}finish\n", include_str!("add-history.sh"));
        plan.add_generated(&format!("{FOLDER}/add"), Generated::Text(script));
        plan.add_generated(&format!("{FOLDER}/git"), Generated::Script(include_str!("git-without-history.sh")));
        let paths =
            repositories.iter().map(|Repository { commit, sandbox_path, .. }| format!("{commit} {sandbox_path}\n"));
        plan.add_generated(baseline::COMMITS, Generated::Text(paths.collect()));
        let commits = id::sha256(&lines);
        plan.add_generated(COMMITS, Generated::Text(commits.clone()));
        let key = id::sha256(repositories.iter().fold(lines, |all, repository| all + &repository.tags));
        Self { key, commits, repositories, bundle: Default::default() }
    }

    /// The same without its pack, which can be large.
    pub fn unpacked(&self) -> Arc<Self> {
        let key = self.key.clone();
        let commits = self.commits.clone();
        let repositories = self.repositories.clone();
        Arc::new(Self { key, commits, repositories, bundle: Default::default() })
    }
}

impl Project {
    /// Brings the history into a sandbox that waits for it.
    pub(super) async fn add_history(self: &Arc<Self>, sandbox: &dyn Sandbox, history: &Arc<History>) -> Result<()> {
        let project = self.clone();
        let history = history.clone();
        // In a task of its own, so that a stopped turn does not waste a long fetch.
        let packed = tokio::spawn(async move {
            let mut kept = history.bundle.lock().await;
            if let Some(bundle) = kept.clone() {
                return Ok((bundle, None));
            }
            let (bundle, failure) = project.pack_history(&history.repositories, None).await?;
            *kept = failure.is_none().then(|| bundle.clone());
            Ok::<_, ProjectError>((bundle, failure))
        });
        let (bundle, failure) = packed.await.map_err(std::io::Error::from)??;
        install::unpack(sandbox, &bundle).await?;
        let command = Command { prelude: self.command("").prelude, ..Command::new(format!(". {ROOT}{FOLDER}/add")) };
        let before = sandbox.index_files(baseline::WORKSPACE).await?;
        let added = self.run(sandbox, command, "Adding the git history", &|_| {}).await;
        baseline::absorb_history(sandbox, before).await?;
        failure.map_or(added, Err)
    }

    /// Adds the history of one more commit to the repository at `sandbox_path`, which has that of `known`.
    pub async fn add_commit(&self, sandbox: &dyn Sandbox, sandbox_path: &str, commit: &str, known: &str) -> Result<()> {
        let history = self.state.lock().latest.as_ref().and_then(|version| version.history.clone());
        let repository =
            history.iter().flat_map(|history| &history.repositories).find(|own| own.sandbox_path == sandbox_path);
        let repository = Repository { commit: commit.to_owned(), ..repository.ok_or(ProjectError::NoHistory)?.clone() };
        let (bundle, failure) = self.pack_history(std::slice::from_ref(&repository), Some(known)).await?;
        failure.map_or(Ok(()), Err)?;
        install::unpack(sandbox, &bundle).await?;
        let script = format!(
            "set -e; new={ROOT}{FOLDER}/new/{}; cd {ROOT}{}
            mv -f \"$new\"/pack-* \"$(git rev-parse --git-dir)/objects/pack/\"; git update-ref --stdin <\"$new/refs\"
            rm -rf \"$new\"; git rev-list --quiet {commit}",
            repository.id(),
            quoted(sandbox_path)
        );
        let command = Command { prelude: self.command("").prelude, ..Command::new(script) };
        self.run(sandbox, command, "Adding a commit", &|_| {}).await
    }

    /// A repository that fails costs no other its history. The last such failure is returned too.
    async fn pack_history(
        &self,
        repositories: &[Repository],
        known: Option<&str>,
    ) -> Result<(Arc<Bundle>, Option<ProjectError>)> {
        let scratch = self.cache.join("history");
        let _alone = self.locks.packing_history.lock().await;
        tokio::fs::remove_dir_all(&scratch).await.ok();
        let mut plan = Plan::new(Vec::new());
        let mut failure = None;
        for repository in repositories {
            let packed = async {
                self.pack(repository, known, &self.full_clone(repository).await?, &scratch.join(repository.id())).await
            };
            let note = |cause| failure = Some(ProjectError::Git { name: repository.sandbox_path.clone(), cause });
            let Ok(files) = packed.await.map_err(note) else { continue };
            for file in std::fs::read_dir(files)? {
                let file = file?;
                plan.add_file(&format!("{FOLDER}/new/{}/{}", repository.id(), file.file_name().display()), file.path());
            }
        }
        let cache = self.cache.clone();
        let bundle =
            tokio::task::spawn_blocking(move || plan.list()?.pack(&cache)).await.map_err(std::io::Error::from)?;
        tokio::fs::remove_dir_all(&scratch).await.ok();
        Ok((Arc::new(bundle?), failure))
    }

    /// A folder's own repository, or a mirror that is kept so that only the first fetch is large.
    async fn full_clone(&self, repository: &Repository) -> Result<Git, GitError> {
        let working_copy = Git::local(&repository.folder);
        let Some(source) = &repository.fetched_for else { return Ok(working_copy) };
        let url = working_copy.run(&["config", "remote.origin.url"]).await?;
        let folder = self.cache.join(format!("mirror-{}", &id::sha256(&url)[..16]));
        let mirror = Git::remote(&folder, source, &self.outbound).await?.with_timeout(TIMEOUT);
        mirror.run(&["init", "--quiet", "--bare"]).await?;
        let fetch =
            async |refs: &[&str]| mirror.run(&[&["fetch", "--quiet", "--prune", "--", &url], refs].concat()).await;
        let fetched = fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await;
        // While the forge is down, an earlier fetch serves. A commit may also be on no branch.
        if mirror.run(&["rev-list", "--quiet", &repository.commit, "--not", "--all"]).await.is_err() {
            fetched.and(fetch(&[&format!("+{}:refs/wanted", repository.commit)]).await)?;
        }
        Ok(mirror)
    }

    /// Packs what the commit and the tags lead to, and so no stash, hook or setting. Returns a folder with the pack, the
    /// refs to make, and a shallow clone's boundary. What the commit `known` leads to is left out.
    async fn pack(
        &self,
        repository: &Repository,
        known: Option<&str>,
        whole: &Git,
        scratch: &Path,
    ) -> Result<PathBuf, GitError> {
        let files = scratch.join("packed");
        tokio::fs::create_dir_all(&files).await?;
        // This one borrows the objects, because the original may be read-only.
        let git = Git::local(scratch).with_timeout(TIMEOUT);
        let format = whole.run(&["rev-parse", "--show-object-format"]).await?;
        git.run(&["init", "--quiet", "--bare", &format!("--object-format={format}")]).await?;
        let common = whole.folder.join(whole.run(&["rev-parse", "--git-common-dir"]).await?);
        tokio::fs::write(scratch.join("objects/info/alternates"), common.join("objects").display().to_string()).await?;
        if tokio::fs::copy(common.join("shallow"), files.join("shallow")).await.is_ok() {
            tokio::fs::copy(files.join("shallow"), scratch.join("shallow")).await?;
        }
        let mut refs = whole.run(&["for-each-ref", "--format=update %(refname) %(objectname)", "refs/tags"]).await?;
        let tags = refs.lines().filter_map(|line| line.rsplit(' ').next());
        let tags = tags.filter(|_| known.is_none());
        let mut wanted: String = tags.chain([repository.commit.as_str()]).map(|object| format!("{object}\n")).collect();
        let private = self.private_blobs(repository, &git, &wanted).await?;
        if !private.is_empty() {
            let stand_in = git.feed(&["hash-object", "-w", "--stdin"], WITHHELD).await?;
            wanted.extend(private.iter().map(|blob| format!("^{blob}\n")).chain([format!("{stand_in}\n")]));
            refs.extend(private.iter().map(|blob| format!("\nupdate refs/replace/{blob} {stand_in}")));
        }
        wanted.extend(known.map(|commit| format!("^{commit}\n")));
        let pack = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--missing=allow-any", "packed/pack"];
        git.feed(&pack, &wanted).await?;
        let refs: String = refs.trim().lines().map(|line| format!("{line}\n")).collect();
        tokio::fs::write(files.join("refs"), refs).await?;
        Ok(files)
    }

    /// Each version of those of Glovebox's private files that lie in the working copy, and were ever committed.
    async fn private_blobs(
        &self,
        repository: &Repository,
        git: &Git,
        commits: &str,
    ) -> Result<BTreeSet<String>, GitError> {
        let root = repository.folder.canonicalize()?;
        // A file that is a link is known to git under its own name too.
        let as_named = |path: &PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let real = self.private_paths.iter().flat_map(|path| [as_named(path), path.canonicalize().ok()]).flatten();
        let inside: Vec<_> =
            real.filter_map(|path| Some(format!(":(literal){}", path.strip_prefix(&root).ok()?.display()))).collect();
        let mut changes = String::new();
        for path in BTreeSet::from_iter(&inside) {
            // The first finds each version on every line of work, and the second those under an earlier name.
            for how in [["--no-renames", "--full-history"], ["--find-renames", "--follow"]] {
                let log =
                    [&["log", "--stdin", "--format=", "--raw", "--root", "-m", "--no-abbrev"][..], &how, &["--", path]];
                changes.extend([&git.feed(&log.concat(), commits).await?, "\n"]);
            }
        }
        let blobs = changes.lines().filter_map(|change| match change.split(' ').collect::<Vec<_>>()[..] {
            [_, "100644" | "100755", _, blob, ..] => Some(blob),
            _ => None,
        });
        Ok(blobs.filter(|blob| !EMPTY.iter().any(|empty| blob.starts_with(empty))).map(str::to_owned).collect())
    }
}
