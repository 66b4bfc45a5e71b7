//! The sandbox's files, for their owner to browse. Looking never creates a sandbox.

use futures_util::{StreamExt, TryStreamExt, stream};
use glovebox_redact::Redactor;
use sandbox_client::{ByteStream, FileInfo};

use super::{Open, Workspace, WorkspaceError};

impl Workspace {
    /// Brings a sandbox that exists up to date.
    pub async fn furnish(&self) -> Result<(), WorkspaceError> {
        // A sandbox that is being created holds the lock for long, and has no row here yet.
        self.row().await?.ok_or(WorkspaceError::NoSandbox)?;
        let _changing = self.changing.lock().await;
        self.attach(self.row().await?.ok_or(WorkspaceError::NoSandbox)?).await?.close().await;
        Ok(())
    }

    pub async fn list(&self, path: &str) -> Result<Vec<FileInfo>, WorkspaceError> {
        let listed = self.open_existing().await?.ok_or(WorkspaceError::NoSandbox)?.sandbox.list(path).await?;
        let redactor = self.redactor().await?;
        Ok(listed.into_iter().map(|file| FileInfo { name: redactor.text(&file.name), ..file }).collect())
    }

    pub async fn download(&self, path: &str) -> Result<ByteStream, WorkspaceError> {
        self.open_existing().await?.ok_or(WorkspaceError::NoSandbox)?.read_masked(path).await
    }
}

impl Open<'_> {
    /// A command that is still running may have left a token in the file.
    pub(super) async fn read_masked(&self, path: &str) -> Result<ByteStream, WorkspaceError> {
        let Workspace { fleet, owner_id, .. } = self.workspace;
        let redactor = fleet.credentials.file_redactor(owner_id, &self.workspace.project()?.config.credentials).await?;
        Ok(masked(self.sandbox.read(path).await?, &redactor))
    }
}

fn masked(content: ByteStream, redactor: &Redactor) -> ByteStream {
    let start = Some((content, redactor.stream_of_same_length()));
    let pieces = stream::try_unfold(start, |state| async {
        let Some((mut content, mut redacting)) = state else { return Ok(None) };
        Ok(Some(match content.try_next().await? {
            Some(chunk) => (redacting.push(&chunk).into(), Some((content, redacting))),
            None => (redacting.finish().into(), None),
        }))
    });
    pieces.boxed()
}
