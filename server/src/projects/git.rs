//! Running git on the server, so that the operator's token never enters a sandbox.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;

use crate::config::{Outbound, Source};

/// Reads the token from the environment, which keeps it out of arguments and `.git/config`.
const CREDENTIAL_HELPER: &str = r#"!f() { echo username=x-access-token; echo "password=$GLOVEBOX_GIT_TOKEN"; }; f"#;
/// No hook is copied, no program of the repository's is run, and nothing goes on after git has ended.
const SETTINGS: [&str; 5] = [
    "init.templateDir=",
    "core.fsmonitor=false",
    "core.logAllRefUpdates=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
];

const LONGEST_COMPLAINT: usize = 2000;

/// What git said as it failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitError(pub String);

impl From<std::io::Error> for GitError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

#[derive(Clone)]
pub struct Git {
    pub folder: PathBuf,
    timeout: Duration,
    pub env: Vec<(&'static str, String)>,
    settings: Vec<String>,
    token: Option<crate::config::Secret>,
    /// What it is doing, and where its `--progress` is shown.
    progress: Option<(String, watch::Sender<String>)>,
}

impl Git {
    /// For a folder that the operator has named. A mounted one often belongs to another user.
    pub fn local(folder: &Path) -> Self {
        let settings = SETTINGS.into_iter().chain(["safe.directory=*"]).map(str::to_owned).collect();
        Self {
            folder: folder.to_owned(),
            timeout: Duration::from_secs(600),
            env: Vec::new(),
            settings,
            token: None,
            progress: None,
        }
    }

    /// It gives the source's token to the source's own origin alone.
    pub async fn remote(folder: &Path, source: &Source, outbound: &Outbound) -> std::io::Result<Self> {
        tokio::fs::create_dir_all(folder).await?;
        let mut git = Self { env: outbound.proxy_variables(), token: source.token.clone(), ..Self::local(folder) };
        if let Some(bundle) = outbound.ca_bundle()? {
            tokio::fs::write(folder.join("ca.pem"), bundle).await?;
            git.env.push(("GIT_SSL_CAINFO", folder.join("ca.pem").display().to_string()));
        }
        let url = source.git.as_deref().and_then(|url| url::Url::parse(url).ok());
        if let Some(url) = url.filter(|url| url.scheme().starts_with("http")) {
            let origin = url.origin().ascii_serialization();
            let host = url.host_str().unwrap_or_default();
            // Submodules on the same forge are often named by their SSH addresses.
            git.settings.extend(
                [format!("git@{host}:"), format!("ssh://git@{host}/")]
                    .map(|ssh| format!("url.{origin}/.insteadOf={ssh}")),
            );
            if git.token.is_some() {
                git.settings.extend([
                    "credential.helper=".to_owned(),
                    format!("credential.{origin}.helper={CREDENTIAL_HELPER}"),
                ]);
            }
        }
        Ok(git)
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn with_progress(self, what: String, shown: watch::Sender<String>) -> Self {
        Self { progress: Some((what, shown)), ..self }
    }

    pub fn within(&self, folder: impl AsRef<Path>) -> Self {
        Self { folder: self.folder.join(folder), ..self.clone() }
    }

    /// Returns its output, without the space around it.
    pub async fn run(&self, arguments: &[&str]) -> Result<String, GitError> {
        self.feed(arguments, "").await
    }

    /// For output whose entries each end with a NUL. A failure lists nothing.
    pub async fn list(&self, arguments: &[&str]) -> Vec<String> {
        self.run(arguments).await.unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
    }

    pub async fn feed(&self, arguments: &[&str], input: &str) -> Result<String, GitError> {
        let mut command = Command::new("git");
        command
            .current_dir(&self.folder)
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
            .envs(self.env.iter().cloned())
            .envs(self.token.iter().map(|token| ("GLOVEBOX_GIT_TOKEN", token.expose())))
            .env("GIT_TERMINAL_PROMPT", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| GitError(format!("cannot run git: {error}")))?;
        let stdin = child.stdin.take();
        let stderr = child.stderr.take();
        let write = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        let finished = async { tokio::join!(child.wait_with_output(), self.follow(stderr), write) };
        let finished = tokio::time::timeout(self.timeout, finished).await;
        let (output, complaint, _) = finished.map_err(|_| GitError("git took too long".into()))?;
        match output? {
            output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            _ => Err(GitError(complaint.unwrap_or_default())),
        }
    }

    /// Shows each line of progress, which git ends with a carriage return. Returns the end of all else that it says.
    async fn follow(&self, stderr: Option<ChildStderr>) -> Option<String> {
        let mut pieces = BufReader::new(stderr?).split(b'\r');
        let mut said = String::new();
        while let Ok(Some(piece)) = pieces.next_segment().await {
            let piece = String::from_utf8_lossy(&piece).into_owned();
            let piece = self.token.iter().fold(piece, |text, token| text.replace(token.expose(), "[the token]"));
            let (lines, progress) = piece.split_at(piece.rfind('\n').map_or(0, |end| end + 1));
            said.push_str(lines);
            said.drain(..said.ceil_char_boundary(said.len().saturating_sub(LONGEST_COMPLAINT)));
            if let Some((what, shown)) = self.progress.as_ref().filter(|_| !progress.is_empty()) {
                shown.send_replace(format!("{what}\n{}", progress.trim_end()));
            }
        }
        Some(said.trim().to_owned())
    }

    /// The commit that the working copy is at, if it is one.
    pub async fn head(&self) -> Option<String> {
        self.run(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok()
    }

    /// Git's own rule is that `.gitignore` does not apply to a file that is committed.
    pub async fn tracked_but_ignored(&self) -> Vec<PathBuf> {
        let listed = self.list(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await;
        listed.into_iter().map(PathBuf::from).collect()
    }

    /// Those of `HEAD` that the working copy has not changed. A failure lists nothing.
    pub async fn files_as_committed(&self) -> Vec<String> {
        let Ok(changed) =
            self.run(&["--no-optional-locks", "diff", "-z", "--name-only", "--relative", "--no-renames", "HEAD"]).await
        else {
            return Vec::new();
        };
        let changed: std::collections::HashSet<_> = changed.split('\0').collect();
        let mut files = self.list(&["ls-tree", "-z", "-r", "--name-only", "HEAD"]).await;
        files.retain(|file| !changed.contains(file.as_str()));
        files
    }

    /// Their paths, whether they are checked out or not.
    pub async fn submodules(&self) -> Vec<String> {
        if !self.folder.join(".gitmodules").exists() {
            return Vec::new();
        }
        let staged = self.list(&["ls-files", "-z", "--stage"]).await;
        staged.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1.to_owned())).collect()
    }

    /// The files that stand for content in Git LFS.
    pub async fn lfs_pointers(&self) -> Vec<String> {
        self.list(&["grep", "-lzF", "version https://git-lfs.github.com/spec/v1", "--", ":(attr:filter=lfs)"]).await
    }
}
