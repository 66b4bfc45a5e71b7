//! Bringing the sources' git history into a sandbox that started without it.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::TryStreamExt;
use regex::Regex;
use sandbox_client::Error;
use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError, SandboxHandle, with_timeout};
use crate::event::SandboxState;
use crate::projects::{HISTORY_COMMITS, HISTORY_FOLDER};

static NAMES_GIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bgit\b").expect("it is valid"));
const LONGEST_WAIT: Duration = Duration::from_secs(600);

impl SandboxHandle<'_> {
    /// It comes before the step's checkpoint, so that it is not among the step's changes. If it fails, the script still
    /// runs, and each git command in it says why the history is missing.
    pub async fn fetch_history_for(&self, script: &str, stop: &CancellationToken) -> Result<()> {
        let log = &self.session.log;
        if !self.session.project()?.may_have_history() || !NAMES_GIT.is_match(script) {
            return Ok(());
        }
        self.fetch_history(stop, &|progress| log.sandbox_state(SandboxState::Running, progress)).await
    }

    pub(super) async fn fetch_history(
        &self,
        stop: &CancellationToken,
        progress: &(dyn Fn(Option<String>) + Sync),
    ) -> Result<()> {
        let project = self.session.project()?;
        let brought = with_timeout(LONGEST_WAIT, stop, async {
            let commits = match self.sandbox()?.read(HISTORY_COMMITS).await {
                Err(Error::NoSuchFile { .. }) => return Ok(()),
                waiting => waiting?.try_next().await?.unwrap_or_default(),
            };
            progress(Some("Bringing the git history".to_owned()));
            let brought = project.bring_history(self.sandbox()?, &commits).await;
            progress(None);
            Ok(brought?)
        });
        match brought.await {
            Err(error @ (SandboxError::Project(_) | SandboxError::TimedOut(_))) => {
                tracing::warn!(project = project.name, "the git history is missing: {error}");
                let cause = match error {
                    SandboxError::Project(cause) => cause.to_string(),
                    _ => "it is still being fetched".to_owned(),
                };
                match self.write(&format!("{HISTORY_FOLDER}/failure"), cause.into_bytes()).await {
                    Err(error) if error.is_sandbox_gone() => Err(error),
                    // A full disk must not block the command that would free it.
                    _ => Ok(()),
                }
            }
            other => other,
        }
    }
}
