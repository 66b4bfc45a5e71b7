//! Putting kept changes into a new sandbox.

use std::path::{Path, PathBuf};

use sandbox_client::{Error, ROOT, quoted, quoted_path};
use tokio_util::sync::CancellationToken;

use super::archive::Unpacked;
use crate::event::{Restored, SandboxState};
use crate::projects::OUT_FOLDER;
use crate::projects::ProjectError;
use crate::projects::baseline::{self, commits_in};
use crate::sandbox::masking::read_from_start;
use crate::sandbox::{Result, SandboxError, SandboxHandle, SandboxView};
use crate::store::{BlobError, Blobs, KeptChanges};

const BRINGING_BACK: &str = "Bringing back the changes under /workspace";
/// Each stays far below the limit on a program's arguments.
const DELETED_AT_ONCE: usize = 100;

/// Whether another attempt would end the same way.
fn is_permanent(error: &SandboxError) -> bool {
    match error {
        SandboxError::Project(cause) => matches!(**cause, ProjectError::Script { .. }),
        SandboxError::Backend(cause) => matches!(cause, Error::Failed(_) | Error::Invalid(_)),
        SandboxError::Blob(BlobError::Missing)
        | SandboxError::DamagedChanges(_)
        | SandboxError::ChangesLackCommit { .. }
        | SandboxError::ChangesInRealFolder(_) => true,
        _ => false,
    }
}

impl SandboxHandle<'_> {
    /// The changes lie over the attachments and the saved files that they were made to.
    pub(in crate::sandbox) async fn restore_changes(&self, kept: KeptChanges) -> Result<Restored> {
        self.show_progress(BRINGING_BACK);
        self.write_attachments(kept.attachments_version).await?;
        self.restore_out_folder().await?;
        let (remarks, failure) = match self.overlay(&kept).await {
            Ok(remarks) => (remarks, None),
            Err(error) if is_permanent(&error) => (Vec::new(), Some(self.redactor().await?.text(&error.to_string()))),
            Err(error) => return Err(error),
        };
        Ok(Restored { changes_id: kept.id, count: kept.count, remarks, failure })
    }

    fn show_progress(&self, text: &str) {
        self.session.log.sandbox_state(SandboxState::Starting, Some(text.to_owned()));
    }

    async fn overlay(&self, kept: &KeptChanges) -> Result<Vec<String>> {
        let (Unpacked { deleted, commits, tar }, changed) = self.session.load(kept).await?;
        let touches =
            |sandbox_path: &Path| changed.iter().chain(&deleted).any(|path: &PathBuf| path.starts_with(sandbox_path));
        let project = self.session.project()?;
        let mut real = project.config.sources.iter().filter(|source| source.path.is_some() && !self.is_isolated());
        if let Some(source) = real.find(|source| touches(&Path::new(baseline::WORKSPACE).join(&source.name))) {
            return Err(SandboxError::ChangesInRealFolder(source.name.clone()));
        }
        let present = baseline::commits(self.sandbox()?).await?;
        let mut remarks = Vec::new();
        for (latest, sandbox_path) in commits_in(&present).filter(|(_, sandbox_path)| touches(Path::new(sandbox_path)))
        {
            self.fetch_history(&CancellationToken::new(), &|text| {
                text.iter().for_each(|text| self.show_progress(text))
            })
            .await?;
            if let Some((base, _)) = commits_in(&commits).find(|(base, own)| *own == sandbox_path && *base != latest) {
                match self.bring_commit(sandbox_path, base, latest).await {
                    // Plain edits can do without it, but commits would leave the repository broken.
                    Err(SandboxError::ChangesLackCommit { .. }) if !touches(&Path::new(sandbox_path).join(".git")) => {}
                    other => other?,
                }
                remarks.push(self.go_back_to(sandbox_path, base, latest).await?);
            }
        }
        let removals = deleted.chunks(DELETED_AT_ONCE).map(|paths| {
            paths.iter().fold("\nrm -rf --".to_owned(), |line, path| format!("{line} {ROOT}{}", quoted_path(path)))
        });
        if !deleted.is_empty() {
            self.run_internal_script(format!("set -e{}", removals.collect::<String>()), "Deleting files").await?;
        }
        if !changed.is_empty() {
            let content = self.with_progress(BRINGING_BACK.into(), tar.metadata()?.len(), read_from_start(tar)?);
            self.sandbox()?.unpack(content).await?;
        }
        // A sandbox that was lost may have saved a file after its changes were last kept.
        let SandboxView { deps, session_id, .. } = &self.session.view;
        for file in deps.store.saved_files(session_id).await? {
            let path = format!("{OUT_FOLDER}/{}", file.path);
            if file.is_current && file.saved_at > kept.kept_at && touches(Path::new(&path)) {
                self.write_blob(&path, &Blobs::key(session_id, &file.id), file.size).await?;
            }
        }
        Ok(remarks)
    }

    /// After a rebase or a change of branch, the source's history no longer leads to it.
    async fn bring_commit(&self, sandbox_path: &str, base: &str, latest: &str) -> Result<()> {
        let has_it = format!("cd {ROOT}{} && git rev-list --quiet {base}", quoted(sandbox_path));
        match self.run_internal_script(has_it, "Looking for the commit of the changes").await {
            Err(error) if is_permanent(&error) => {}
            other => return other,
        }
        match self.session.project()?.add_commit(self.sandbox()?, sandbox_path, base, latest).await {
            Err(ProjectError::Git { .. } | ProjectError::Script { .. } | ProjectError::NoHistory) => {
                Err(SandboxError::ChangesLackCommit { sandbox_path: sandbox_path.to_owned(), commit: base.to_owned() })
            }
            other => Ok(other.map_err(std::sync::Arc::new)?),
        }
    }

    /// Laid over a later commit, the changes would silently revert parts of it.
    async fn go_back_to(&self, sandbox_path: &str, base: &str, latest: &str) -> Result<String> {
        // The sandbox host may link a layer's files meanwhile, which changes their ctime.
        let git = "git -c core.trustctime=false";
        let reset = format!(
            "{git} update-index -q --refresh; {git} reset -q --keep {base} || {{ git reset -q {base}; false; }}"
        );
        let script = format!("cd {ROOT}{} && {{ {reset}; }}", quoted(sandbox_path));
        let base = &base[..base.len().min(12)];
        let latest = &latest[..latest.len().min(12)];
        match self.run_internal_script(script, "Going back to the commit of the changes").await {
            Ok(()) => Ok(format!(
                "{sandbox_path} is at {base}, on which the changes were made. The source has moved on to {latest}."
            )),
            Err(error) if is_permanent(&error) => Ok(format!(
                "The changes in {sandbox_path} were made on {base}, and now lie over {latest}, so they may revert parts of that."
            )),
            Err(error) => Err(error),
        }
    }

    async fn run_internal_script(&self, script: String, what: &'static str) -> Result<()> {
        let project = self.session.project()?;
        Ok(project.run(self.sandbox()?, project.command(&script), what, &|_| {}).await.map_err(std::sync::Arc::new)?)
    }
}
