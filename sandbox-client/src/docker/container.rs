//! One container as a sandbox: its checkpoints, and its replacement when it goes back to one.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::RenameContainerOptions;
use sandbox_protocol::FileSearch;
use sandbox_protocol::secrets::WireSecret;
use tokio_util::sync::CancellationToken;

use super::engine::{Engine, NO_NETWORK, checkpoints_of, tolerate};
use crate::{ByteStream, Command, Error, Exit, FileIndex, FileInfo, OutputSink, Result, Sandbox};

pub struct Container {
    pub name: String,
    pub engine: Arc<Engine>,
}

impl Container {
    fn replacement_name(&self) -> String {
        format!("{}.next", self.name)
    }

    /// Finishes a replacement that a crash cut short.
    pub(super) async fn inspect(&self) -> Result<ContainerInspectResponse> {
        let api = &self.engine.api;
        if let Some(found) = tolerate(&[404], api.inspect_container(&self.name, None).await)? {
            return Ok(found);
        }
        tolerate(
            &[404],
            api.rename_container(&self.replacement_name(), RenameContainerOptions { name: self.name.clone() }).await,
        )?;
        match api.inspect_container(&self.name, None).await {
            Err(_) if self.engine.lacks(&self.replacement_name()).await? && self.engine.lacks(&self.name).await? => {
                Err(Error::Gone)
            }
            answer => Ok(answer?),
        }
    }

    async fn network(&self) -> Result<Option<String>> {
        Ok(self.inspect().await?.host_config.and_then(|host| host.network_mode).filter(|mode| mode != NO_NETWORK))
    }

    /// The new container exists before the old one goes, so no moment is without the files.
    async fn replace(&self, checkpoint: &str, network: Option<&str>) -> Result<()> {
        let image = format!("{}:{checkpoint}", checkpoints_of(&self.name));
        self.engine.remove_container(&self.replacement_name()).await?;
        self.engine.create(&self.replacement_name(), &self.name, &image, network).await?;
        self.engine.remove_container(&self.name).await?;
        self.inspect().await.map(drop)
    }
}

#[async_trait]
impl Sandbox for Container {
    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit> {
        let to_mask = &command.secrets.to_mask;
        let secrets_in_use = self.engine.secrets_in_use(&self.name);
        let _in_use = if to_mask.is_empty() { None } else { Some(secrets_in_use.read().await) };
        let mut exit = self.execute(&command, output, stop).await?;
        exit.notices.extend(self.mask_files(to_mask).await.unwrap_or_else(FileSearch::failed).into_notices());
        Ok(exit)
    }

    async fn end_commands(&self) -> Result<()> {
        self.engine.stop(&self.name).await
    }

    async fn read(&self, path: &str) -> Result<ByteStream> {
        self.download(path).await
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        self.describe(path).await
    }

    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<()> {
        self.upload_file(path, size, content).await
    }

    async fn unpack(&self, tar: ByteStream) -> Result<()> {
        self.upload(tar).await
    }

    async fn index_files(&self, root: &str) -> Result<FileIndex> {
        self.index_of(root).await
    }

    async fn pack(&self, root: &str, paths: Vec<PathBuf>, tar: File, _limit: u64) -> Result<()> {
        self.pack_into(root, paths, tar).await
    }

    async fn join_network(&self, name: Option<&str>) -> Result<()> {
        if self.network().await?.as_deref() != name {
            self.replace(&self.checkpoint(&[]).await?, name).await?;
        }
        Ok(())
    }

    async fn checkpoint(&self, to_mask: &[WireSecret]) -> Result<String> {
        self.inspect().await?;
        // A commit cannot be masked afterwards, so nothing may write a secret between the search and it.
        let secrets_in_use = self.engine.secrets_in_use(&self.name);
        let _alone = secrets_in_use.try_write().map_err(|_| Error::failed("a job that has a token is running"))?;
        self.mask_files(to_mask).await?.check_whole().map_err(Error::failed)?;
        let repository = checkpoints_of(&self.name);
        let earlier = self.engine.tags(&repository).await?;
        let latest: u64 = earlier.first().and_then(|id| id.strip_prefix('v')?.parse().ok()).unwrap_or(0);
        let id = format!("v{:08}", latest + 1);
        self.engine.commit(&self.name, &self.name, &repository, &id).await?;
        // One more is kept than is listed: an undo saves the present first, which must not cost it its target.
        for expired in earlier.iter().skip(self.engine.settings.checkpoints) {
            self.engine.remove_image(&format!("{repository}:{expired}"), false).await?;
        }
        Ok(id)
    }

    async fn checkpoints(&self) -> Result<Vec<String>> {
        self.inspect().await?;
        let mut ids = self.engine.tags(&checkpoints_of(&self.name)).await?;
        ids.truncate(self.engine.settings.checkpoints);
        Ok(ids)
    }

    async fn restore(&self, checkpoint: &str) -> Result<()> {
        let network = self.network().await?;
        if !self.engine.tags(&checkpoints_of(&self.name)).await?.iter().any(|id| id == checkpoint) {
            return Err(Error::no_checkpoint(checkpoint));
        }
        self.replace(checkpoint, network.as_deref()).await
    }
}
