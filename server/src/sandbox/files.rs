//! The sandbox's files, for their owner to browse. Looking never creates a sandbox.

use std::sync::Arc;

use sandbox_client::{ByteStream, FileInfo, Sandbox};

use super::masking::{MaskedFile, mask};
use super::time_limits::with_short_timeout;
use super::{Result, SandboxError, SandboxView, SessionSandbox};

impl SessionSandbox {
    /// Brings a sandbox that exists up to date.
    pub async fn sync_files(&self) -> Result<()> {
        // A sandbox that is being created holds the lock for long, and has no row here yet.
        self.row().await?.ok_or(SandboxError::NoSandbox)?;
        self.wake().await?;
        let _lifecycle_lock =
            with_short_timeout(async { Ok::<_, SandboxError>(self.lifecycle_lock.lock().await) }).await?;
        self.attach(self.row().await?.ok_or(SandboxError::NoSandbox)?).await?.close().await;
        Ok(())
    }
}

impl SandboxView {
    async fn existing(&self) -> Result<Arc<dyn Sandbox>> {
        let row = self.row().await?.ok_or(SandboxError::NoSandbox)?;
        let sandbox = self.pool_of(&row)?.backend.open(&row.name);
        Ok(sandbox.wake().await.map(|()| sandbox)?)
    }

    pub async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        let listed = with_short_timeout(self.existing().await?.list(path)).await?;
        let redactor = self.redactor().await?;
        Ok(listed.into_iter().map(|file| FileInfo { name: redactor.text(&file.name), ..file }).collect())
    }

    pub async fn download(&self, path: &str) -> Result<ByteStream> {
        self.read_masked(&*self.existing().await?, path).await
    }

    /// A command that is still running may have left a token in the file.
    pub(super) async fn read_masked(&self, sandbox: &dyn Sandbox, path: &str) -> Result<ByteStream> {
        let redactor = self.file_redactor().await?;
        Ok(mask(sandbox.read(path).await?, redactor, &self.deps.scratch).await?.content)
    }

    /// For a file that others than the owner may get, so by shapes too.
    pub async fn mask_for_others(&self, content: ByteStream) -> Result<MaskedFile> {
        mask(content, self.file_redactor().await?.with_shapes(), &self.deps.scratch).await
    }
}
