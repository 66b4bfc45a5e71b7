//! The git repositories in a source: its own, and those of its submodules.

use std::path::PathBuf;

use super::checkout::MOST_SUBMODULES;
use super::git::Git;
use crate::config::Source;
use crate::id;

const MOST_NAMED: usize = 30;
/// What git answers with "true" in a checkout that is not whole.
const PARTIAL_CHECKOUTS: [(&[&str], &str); 3] = [
    (
        &["rev-parse", "--is-shallow-repository"],
        "a shallow clone: older commits are missing, so `git blame` can be wrong",
    ),
    (
        &["config", "--bool", "core.sparseCheckout"],
        "a sparse checkout: the files that it lacks look deleted, and `git show` has them",
    ),
    (
        &["config", "--bool", "--get-regexp", "^remote.*promisor$"],
        "a partial clone: the content of earlier commits may be missing",
    ),
];

#[derive(Clone)]
pub struct Repository {
    /// In a sandbox.
    pub sandbox_path: String,
    /// Its working copy on the server.
    pub folder: PathBuf,
    pub commit: String,
    /// The full name of the branch that is checked out, or `HEAD`.
    pub branch: String,
    /// It changes when they do.
    pub tags: String,
    /// The source that it was fetched for. A folder's history is on this machine.
    pub fetched_for: Option<Source>,
}

impl Repository {
    /// Names its folder in the history's bundle.
    pub fn id(&self) -> String {
        id::sha256(&self.sandbox_path)[..16].to_owned()
    }
}

#[derive(Default)]
pub struct Repositories {
    pub found: Vec<Repository>,
    /// Sentences on what a sandbox lacks.
    left_out: Vec<String>,
}

/// The first few, and how many more there are.
pub fn named(names: &[String]) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let rest = if more > 0 { format!(", and {more} more") } else { String::new() };
    format!("{}{rest}", names[..names.len() - more].join(", "))
}

impl Repositories {
    /// `git` is in the source's folder, which is in a repository. `advertised_refs` are those of a checkout.
    pub async fn add(&mut self, source: &Source, git: Git, advertised_refs: Option<&str>) {
        let mut ahead = vec![(format!("/workspace/{}", source.name), git)];
        for _ in 0..=MOST_SUBMODULES {
            let Some((sandbox_path, git)) = ahead.pop() else { return };
            if !git.folder.join(".git").exists() {
                // The history of the whole would give away all that is outside the folder.
                self.left_out
                    .push(format!("{sandbox_path} is a part of a larger repository, so it has no git history here."));
                continue;
            }
            let Some(commit) = git.head().await else { continue };
            let (branch, tags) = tokio::join!(git.run(&["symbolic-ref", "HEAD"]), git.run(&["show-ref", "--tags"]));
            let branch = branch.unwrap_or_else(|_| "HEAD".into());
            let tags = tags.unwrap_or_default();
            for path in git.submodules().await {
                let sandbox_path = format!("{sandbox_path}/{path}");
                let git = git.within(&path);
                match git.folder.join(".git").exists() && !git.folder.is_symlink() {
                    true => ahead.push((sandbox_path, git)),
                    false => self.left_out.push(format!(
                        "The submodule {sandbox_path} is not here: it could not be fetched, or is not checked out."
                    )),
                }
            }
            let tags = id::sha256(advertised_refs.unwrap_or(&tags));
            let fetched_for = advertised_refs.map(|_| source.clone());
            self.found.push(Repository { sandbox_path, folder: git.folder, commit, branch, tags, fetched_for });
        }
    }

    /// It reads files, so it is asked only of a new version. `nested` are the places of all checkouts in the folders.
    pub async fn left_out(&self, mut nested: Vec<String>) -> Vec<String> {
        let mut all = self.left_out.clone();
        nested.retain(|sandbox_path| self.found.iter().all(|known| known.sandbox_path != *sandbox_path));
        if !nested.is_empty() {
            all.push(format!(
                "These folders are git repositories of their own, whose history is not here: {}.",
                named(&nested)
            ));
        }
        for Repository { sandbox_path, folder, fetched_for, .. } in &self.found {
            let git = Git::local(folder);
            let pointers = git.lfs_pointers().await;
            if !pointers.is_empty() {
                all.push(format!(
                    "In {sandbox_path}, these files are only Git LFS pointers, without their content: {}.",
                    named(&pointers)
                ));
            }
            for (question, lack) in PARTIAL_CHECKOUTS.iter().filter(|_| fetched_for.is_none()) {
                if git.run(question).await.is_ok_and(|said| said.ends_with("true")) {
                    all.push(format!("{sandbox_path} is a copy of {lack}."));
                }
            }
        }
        all
    }
}
