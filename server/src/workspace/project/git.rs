//! Git sources, fetched on the server so that the operator's token never enters a sandbox.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::StagingError;
use crate::config::{Outbound, Source};
use crate::id;

const TIMEOUT: Duration = Duration::from_secs(600);
/// Enough history to see what changed lately.
const DEPTH: &str = "--depth=100";
/// Reads the token from the environment, which keeps it out of arguments and `.git/config`.
const CREDENTIAL_HELPER: &str = r#"!f() { echo username=x-access-token; echo "password=$GLOVEBOX_GIT_TOKEN"; }; f"#;

struct Git<'a> {
    folder: &'a Path,
    source: Option<&'a Source>,
    env: &'a [(&'static str, String)],
}

impl Git<'_> {
    /// Returns what git printed: its output if it worked, and otherwise its complaint.
    async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new("git");
        command
            .current_dir(self.folder)
            .envs(self.env.iter().cloned())
            .env("GIT_TERMINAL_PROMPT", "0")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        if self.source.is_none() {
            // The operator has named this folder, and a mounted one often belongs to another user.
            command.args(["-c", "safe.directory=*"]);
        }
        let token = self.source.and_then(|source| source.token.as_ref());
        let url = self.source.and_then(|source| url::Url::parse(source.git.as_deref()?).ok());
        if let Some((token, url)) = token.zip(url) {
            let helper = format!("credential.{}.helper={CREDENTIAL_HELPER}", url.origin().ascii_serialization());
            command.args(["-c", "credential.helper=", "-c", &helper]).env("GLOVEBOX_GIT_TOKEN", token.expose());
        }
        let output = tokio::time::timeout(TIMEOUT, command.args(arguments).output()).await;
        let output = output.map_err(|_| "git took too long")?.map_err(|error| format!("cannot run git: {error}"))?;
        let complaint = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().chars().take(2000).collect::<String>();
        match (output.status.success(), token) {
            (true, _) => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            (false, Some(token)) => Err(complaint(&output.stderr).replace(token.expose(), "[the token]")),
            (false, None) => Err(complaint(&output.stderr)),
        }
    }
}

/// The commit that a folder's working copy is at, if it is one.
pub async fn head_of(folder: &Path) -> Option<String> {
    Git { folder, source: None, env: &[] }.run(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok()
}

/// Git's own rule is that `.gitignore` does not apply to a file that is committed.
pub async fn tracked_but_ignored(folder: &Path) -> Vec<PathBuf> {
    let listed = Git { folder, source: None, env: &[] }
        .run(&["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
        .await;
    listed.unwrap_or_default().split_terminator('\0').map(PathBuf::from).collect()
}

fn home_of(source: &Source, cache: &Path) -> PathBuf {
    cache.join(format!("git-{}", &id::sha256(format!("{:?} {:?}", source.git, source.reference))[..16]))
}

/// The checkout that is there, however old. Only if there is none does it fetch one, and not for long.
pub async fn any_checkout(
    source: &Source,
    outbound: &Outbound,
    cache: &Path,
    fetching: &tokio::sync::Mutex<()>,
) -> Option<PathBuf> {
    let current = home_of(source, cache).join("current");
    if !current.exists() {
        let fetch = async {
            let _fetching = fetching.lock().await;
            checkout(source, outbound, cache, &mut Vec::new()).await
        };
        tokio::time::timeout(Duration::from_secs(10), fetch).await.ok();
    }
    current.exists().then_some(current)
}

/// Returns a checkout and its commit. The forge may be the very thing that is down, so an earlier
/// checkout serves, with a warning, when it cannot be reached.
pub async fn checkout(
    source: &Source,
    outbound: &Outbound,
    cache: &Path,
    warnings: &mut Vec<String>,
) -> Result<(PathBuf, String), StagingError> {
    let (url, reference) = (source.git.as_deref().unwrap_or_default(), source.reference.as_deref().unwrap_or("HEAD"));
    let home = home_of(source, cache);
    tokio::fs::create_dir_all(&home).await?;
    let (current, failed) = (home.join("current"), |cause| StagingError::Git { name: source.name.clone(), cause });
    let mut env = outbound.proxy_variables();
    if let Some(bundle) = outbound.ca_bundle()? {
        tokio::fs::write(home.join("ca.pem"), bundle).await?;
        env.push(("GIT_SSL_CAINFO", home.join("ca.pem").display().to_string()));
    }
    if let Err(cause) = update(Git { folder: &home, source: Some(source), env: &env }, url, reference).await {
        if !current.exists() {
            return Err(failed(cause));
        }
        warnings.push(format!("An earlier copy is in use: {}", failed(cause)));
    }
    let commit = head_of(&current).await.ok_or_else(|| failed("its checkout has no commit".into()))?;
    Ok((current, commit))
}

/// Fetches into a new folder, so that a crash never leaves the one in use half changed.
async fn update(git: Git<'_>, url: &str, reference: &str) -> Result<(), String> {
    let home = git.folder;
    let (current, next, stamp) = (home.join("current"), home.join("next"), home.join("stamp"));
    let advertised = git.run(&["ls-remote", "--", url, reference]).await?;
    if current.exists() && tokio::fs::read_to_string(&stamp).await.is_ok_and(|known| known == advertised) {
        return Ok(());
    }
    tokio::fs::remove_dir_all(&next).await.ok();
    tokio::fs::create_dir(&next).await.map_err(|error| error.to_string())?;
    let git = Git { folder: &next, ..git };
    git.run(&["init", "--quiet", "--template="]).await?;
    git.run(&["remote", "add", "--", "origin", url]).await?;
    git.run(&["-c", "gc.auto=0", "-c", "maintenance.auto=false", "fetch", "--quiet", DEPTH, "origin", reference])
        .await?;
    git.run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
    let swap = async {
        tokio::fs::write(&stamp, "unfinished").await?;
        let old = home.join("old");
        tokio::fs::remove_dir_all(&old).await.ok();
        tokio::fs::rename(&current, &old).await.ok();
        tokio::fs::rename(&next, &current).await?;
        tokio::fs::remove_dir_all(&old).await.ok();
        tokio::fs::write(&stamp, advertised).await
    };
    swap.await.map_err(|error| error.to_string())
}
