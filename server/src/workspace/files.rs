//! The sandbox's files, for their owner to browse. Looking never creates a sandbox.

use std::time::Duration;

use sandbox_client::{ByteStream, FileInfo};
use tokio_util::sync::CancellationToken;

use super::masking::{MaskedFile, mask};
use super::{Open, Workspace, WorkspaceError, within};

/// A browser has few connections, and Stop needs one of them.
pub(super) const LONGEST_LOOK: Duration = Duration::from_secs(20);

impl Workspace {
    /// Brings a sandbox that exists up to date.
    pub async fn furnish(&self) -> Result<(), WorkspaceError> {
        // A sandbox that is being created holds the lock for long, and has no row here yet.
        self.row().await?.ok_or(WorkspaceError::NoSandbox)?;
        let _changing =
            within(LONGEST_LOOK, &CancellationToken::new(), async { Ok(self.changing.lock().await) }).await?;
        self.attach(self.row().await?.ok_or(WorkspaceError::NoSandbox)?).await?.close().await;
        Ok(())
    }

    pub async fn list(&self, path: &str) -> Result<Vec<FileInfo>, WorkspaceError> {
        let open = self.open_existing().await?.ok_or(WorkspaceError::NoSandbox)?;
        let listed =
            within(LONGEST_LOOK, &CancellationToken::new(), async { Ok(open.sandbox.list(path).await?) }).await?;
        let redactor = self.redactor().await?;
        Ok(listed.into_iter().map(|file| FileInfo { name: redactor.text(&file.name), ..file }).collect())
    }

    pub async fn download(&self, path: &str) -> Result<ByteStream, WorkspaceError> {
        self.open_existing().await?.ok_or(WorkspaceError::NoSandbox)?.read_masked(path).await
    }

    /// For a file that others than the owner may get, so by shapes too.
    pub async fn mask_for_others(&self, content: ByteStream) -> Result<MaskedFile, WorkspaceError> {
        mask(content, self.file_redactor().await?.with_shapes(), &self.fleet.scratch).await
    }
}

impl Open<'_> {
    /// A command that is still running may have left a token in the file.
    pub(super) async fn read_masked(&self, path: &str) -> Result<ByteStream, WorkspaceError> {
        let redactor = self.workspace.file_redactor().await?;
        Ok(mask(self.sandbox.read(path).await?, redactor, &self.workspace.fleet.scratch).await?.content)
    }
}
