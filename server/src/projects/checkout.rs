//! A git source's files and submodules. They come with little history, so that a first command does not wait for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::fs;
use tokio::sync::watch;

use super::git::{Git, GitError};
use super::{ProjectError, Result};
use crate::config::{Outbound, Source};
use crate::id;

/// What `setup` sees of the history.
const DEPTH: &str = "--depth=100";
pub const MOST_SUBMODULES: usize = 500;
const RETRY_SUBMODULES_AFTER: Duration = Duration::from_secs(600);

pub struct Checkout {
    pub folder: PathBuf,
    pub commit: String,
    /// What the forge said of the ref and the tags.
    pub advertised_refs: String,
}

fn home_of(source: &Source, cache: &Path) -> PathBuf {
    cache.join(format!("git-{}", &id::sha256(format!("{:?} {:?}", source.git, source.reference))[..16]))
}

pub fn current_folder(source: &Source, cache: &Path) -> PathBuf {
    home_of(source, cache).join("current")
}

/// The checkout that is there, however old. Only if there is none does it fetch one, and not for long.
pub async fn existing_or_fetched(
    source: &Source,
    outbound: &Outbound,
    cache: &Path,
    fetching: &tokio::sync::Mutex<()>,
) -> Option<PathBuf> {
    let current = current_folder(source, cache);
    if !current.exists() {
        let fetch = async {
            let _fetching = fetching.lock().await;
            latest(source, outbound, cache, &watch::Sender::default(), &mut Vec::new()).await
        };
        tokio::time::timeout(Duration::from_secs(10), fetch).await.ok();
    }
    current.exists().then_some(current)
}

/// The forge may be the very thing that is down, so an earlier checkout serves, with a warning, when it cannot be reached.
pub async fn latest(
    source: &Source,
    outbound: &Outbound,
    cache: &Path,
    progress: &watch::Sender<String>,
    warnings: &mut Vec<String>,
) -> Result<Checkout> {
    let what = format!("Fetching {}", source.name);
    progress.send_replace(what.clone());
    let git = Git::remote(&home_of(source, cache), source, outbound).await?.with_progress(what, progress.clone());
    let failed = |cause| ProjectError::Git { name: source.name.clone(), cause };
    let current = git.within("current");
    if let Err(cause) = update(&git, source).await {
        if !current.folder.exists() {
            return Err(failed(cause));
        }
        warnings.push(format!("An earlier copy is in use: {}", failed(cause)));
    }
    let commit = current.head().await.ok_or_else(|| failed(GitError("its checkout has no commit".into())))?;
    let advertised_refs = fs::read_to_string(git.folder.join("stamp")).await.unwrap_or_default();
    Ok(Checkout { folder: current.folder, commit, advertised_refs })
}

/// Fetches into a new folder, so that a crash never leaves the one in use half changed.
async fn update(git: &Git, source: &Source) -> Result<(), GitError> {
    let url = source.git.as_deref().unwrap_or_default();
    let reference = source.reference.as_deref().unwrap_or("HEAD");
    let [current, next, old, refs_file, incomplete] =
        ["current", "next", "old", "stamp", "incomplete"].map(|name| git.folder.join(name));
    let advertised = git.run(&["ls-remote", "--symref", "--", url, reference, "refs/tags/*"]).await?;
    let failed_at = fs::metadata(&incomplete).await.and_then(|file| file.modified());
    let is_due = failed_at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RETRY_SUBMODULES_AFTER));
    if current.exists() && !is_due && fs::read_to_string(&refs_file).await.is_ok_and(|known| known == advertised) {
        return Ok(());
    }
    fs::remove_dir_all(&next).await.ok();
    fs::create_dir(&next).await?;
    let git = git.within("next");
    git.run(&["init", "--quiet", "--template="]).await?;
    git.run(&["remote", "add", "--", "origin", url]).await?;
    git.run(&["fetch", "--progress", "--no-auto-gc", DEPTH, "origin", reference]).await?;
    git.run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
    // So that `git log main` and `git diff origin/main` work, as in any clone.
    if let Some(name) = branch_named(reference, &advertised) {
        let branch = format!("refs/heads/{name}");
        git.run(&["update-ref", &format!("refs/remotes/origin/{name}"), "HEAD"]).await?;
        git.run(&["update-ref", &branch, "HEAD"]).await?;
        git.run(&["symbolic-ref", "HEAD", &branch]).await?;
    }
    let is_whole = add_submodules(git, url).await;

    fs::write(&refs_file, "unfinished").await?;
    fs::remove_dir_all(&old).await.ok();
    fs::rename(&current, &old).await.ok();
    fs::rename(&next, &current).await?;
    fs::remove_dir_all(&old).await.ok();
    fs::remove_file(&incomplete).await.ok();
    if !is_whole {
        fs::write(&incomplete, "").await?;
    }
    Ok(fs::write(&refs_file, advertised).await?)
}

/// The branch that a ref stands for, going by `git ls-remote --symref`. As in git, a tag wins over a branch.
fn branch_named<'a>(reference: &'a str, advertised: &'a str) -> Option<&'a str> {
    let refs = || advertised.lines().filter_map(|line| line.split_once('\t'));
    if reference == "HEAD" {
        return refs().find(|(_, name)| *name == "HEAD")?.0.strip_prefix("ref: refs/heads/");
    }
    let is_among = |kind| refs().any(|(_, name)| name.strip_prefix(kind) == Some(reference));
    reference.strip_prefix("refs/heads/").or((is_among("refs/heads/") && !is_among("refs/tags/")).then_some(reference))
}

/// One by one, so that one that fails costs no other. Returns whether all came.
async fn add_submodules(mut git: Git, url: &str) -> bool {
    // Whoever can commit chooses these addresses, so the server's own files and SSH keys are not open to them.
    let own = match url.split_once(':') {
        Some((scheme, rest)) if rest.starts_with("//") => scheme,
        Some(_) if !url.starts_with('/') => "ssh",
        _ => "file",
    };
    git.env.push(("GIT_ALLOW_PROTOCOL", format!("https:{own}")));
    let mut parents = vec![git];
    let mut is_whole = true;
    let mut room = MOST_SUBMODULES;
    while let Some(parent) = parents.pop() {
        for path in parent.submodules().await.into_iter().take(room) {
            room -= 1;
            match parent.run(&["submodule", "update", "--quiet", "--init", "--depth=1", "--", &path]).await {
                Ok(_) if parent.folder.join(&path).join(".git").exists() => parents.push(parent.within(&path)),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot fetch the submodule {path} of {url}: {error}");
                    // A clone that lacks its commit would pass for the submodule.
                    fs::remove_file(parent.folder.join(&path).join(".git")).await.ok();
                    is_whole = false;
                }
            }
        }
    }
    is_whole
}
