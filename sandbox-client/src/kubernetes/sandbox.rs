//! The calls on one sandbox, which go to the host in whichever pod it has.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use sandbox_protocol::secrets::WireSecret;
use sandbox_protocol::{Changes, Network, Notice};
use tokio_util::sync::CancellationToken;

use super::error::PodError;
use super::host::Host;
use super::{KnownSandbox, Pods};
use crate::{Backend, ByteStream, Command, Error, Exit, FileIndex, FileInfo, OutputSink, Result, Sandbox};

pub struct PodSandbox {
    pub(super) pods: Arc<Pods>,
    pub(super) known: Arc<KnownSandbox>,
    /// A step makes several calls. Once its pod has failed, the rest must not each wait for another.
    pub(super) failure: OnceLock<PodError>,
}

impl PodSandbox {
    async fn host(&self) -> Result<Arc<Host>> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone().into()),
            None => self.pods.host(&self.known).await.map_err(|error| self.remember(error)),
        }
    }

    fn remember(&self, error: Error) -> Error {
        if let Error::Pod(failure) = &error {
            self.failure.get_or_init(|| failure.clone());
        }
        error
    }

    async fn interruption(&self, host: &Host) -> Option<Error> {
        Some(self.remember(PodError::Interrupted(self.pods.loss_of(host).await?).into()))
    }

    /// A call is sent once, whatever becomes of it.
    async fn call<T, F: Future<Output = Result<T>>>(&self, call: impl FnOnce(Arc<dyn Sandbox>) -> F) -> Result<T> {
        let host = self.host().await?;
        match call(host.sprites.open(&self.known.name)).await {
            Err(error @ (Error::Unreachable(_) | Error::OutcomeUnknown)) => {
                Err(self.interruption(&host).await.unwrap_or(error))
            }
            other => other,
        }
    }
}

#[async_trait]
impl Sandbox for PodSandbox {
    async fn is_asleep(&self) -> Result<bool> {
        // A pod that misses one answer may still be running a command, for which this server makes connections.
        let is_relaying = self.known.policy.receiver_count() > 0;
        Ok(!is_relaying && self.pods.running_host(&self.known).await?.is_none())
    }

    async fn wake(&self) -> Result<()> {
        self.host().await.map(drop)
    }

    async fn run(&self, command: Command, output: OutputSink<'_>, stop: &CancellationToken) -> Result<Exit> {
        let Some(host) = stop.run_until_cancelled(self.host()).await.transpose()? else {
            return Ok(Exit { code: None, notices: Vec::new() });
        };
        let relay = host.relay(self.known.policy.subscribe(), self.pods.settings.dialer.clone());
        let outcome = host.sprites.open(&self.known.name).run(command, output, stop).await;
        drop(relay);
        let is_cut_short = match &outcome {
            Ok(exit) => exit.notices.contains(&Notice::HostStopped),
            Err(error) => matches!(error, Error::Unreachable(_) | Error::OutcomeUnknown),
        };
        match is_cut_short {
            true => stop.run_until_cancelled(self.interruption(&host)).await.flatten().map_or(outcome, Err),
            false => outcome,
        }
    }

    async fn end_commands(&self) -> Result<()> {
        match self.pods.running_host(&self.known).await? {
            Some(host) => host.sprites.open(&self.known.name).end_commands().await,
            None => Ok(()),
        }
    }

    async fn read(&self, path: &str) -> Result<ByteStream> {
        self.call(|sandbox| async move { sandbox.read(path).await }).await
    }

    async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        self.call(|sandbox| async move { sandbox.list(path).await }).await
    }

    async fn write(&self, path: &str, size: u64, content: ByteStream) -> Result<()> {
        self.call(|sandbox| async move { sandbox.write(path, size, content).await }).await
    }

    async fn unpack(&self, tar: ByteStream) -> Result<()> {
        self.call(|sandbox| async move { sandbox.unpack(tar).await }).await
    }

    async fn index_files(&self, root: &str) -> Result<FileIndex> {
        self.call(|sandbox| async move { sandbox.index_files(root).await }).await
    }

    async fn pack(&self, root: &str, paths: Vec<PathBuf>, tar: File, limit: u64) -> Result<()> {
        self.call(|sandbox| async move { sandbox.pack(root, paths, tar, limit).await }).await
    }

    async fn set_network(&self, network: &Network) -> Result<()> {
        self.known.allow(network)?;
        self.call(|sandbox| async move { sandbox.set_network(network).await }).await
    }

    async fn checkpoint(&self, to_mask: &[WireSecret]) -> Result<String> {
        self.call(|sandbox| async move { sandbox.checkpoint(to_mask).await }).await
    }

    async fn checkpoints(&self) -> Result<Vec<String>> {
        self.call(|sandbox| async move { sandbox.checkpoints().await }).await
    }

    async fn restore(&self, checkpoint: &str) -> Result<()> {
        self.call(|sandbox| async move { sandbox.restore(checkpoint).await }).await
    }

    async fn changes_since(&self, checkpoint: &str) -> Result<Changes> {
        self.call(|sandbox| async move { sandbox.changes_since(checkpoint).await }).await
    }
}
