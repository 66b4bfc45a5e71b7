//! A version's shared layers. Each is named by all that goes into it, so it is built once, even across restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sandbox_client::Sandbox;

use super::bundle::Bundle;
use super::history::History;
use super::{Progress, Project, Result};
use crate::id;

pub struct Layers {
    files: String,
    /// The same with the git history, and whether that is ready.
    full: Option<(String, Arc<AtomicBool>)>,
}

impl Layers {
    pub fn best(&self) -> &str {
        let ready = self.full.as_ref().filter(|(_, is_ready)| is_ready.load(Ordering::Relaxed));
        ready.map_or(&self.files, |(name, _)| name)
    }

    pub fn includes(&self, layer: &str) -> bool {
        self.files == layer || self.full.as_ref().is_some_and(|(name, _)| name == layer)
    }
}

impl Project {
    pub(super) fn layer_prefix(&self) -> String {
        format!("{}{}-", self.pool.prefix, &id::sha256(&self.name)[..8])
    }

    fn layer_name(&self, inputs: serde_json::Value) -> String {
        format!("{}{}", self.layer_prefix(), &id::sha256(inputs.to_string())[..32])
    }

    /// Returns once the files are ready. The history is added in the background.
    pub(super) async fn layers_for(
        self: &Arc<Self>,
        bundle: &Bundle,
        history: Option<&Arc<History>>,
        progress: Progress<'_>,
    ) -> Result<Layers> {
        let env: Vec<_> = self.config.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let bases = (&self.pool.config.base, &self.capabilities().base);
        let files = self.layer_name(serde_json::json!([bundle.digest, self.config.setup, env, bases.0, bases.1]));
        let existing = self.pool.backend.layers().await?;
        if !existing.contains(&files) {
            self.build_layer(&files, None, |sandbox| async move { self.install(&*sandbox, bundle, progress).await })
                .await?;
        }
        let full = history.map(|history| {
            let full = self.layer_name(serde_json::json!([files, history.key]));
            let is_ready = Arc::new(AtomicBool::new(existing.contains(&full)));
            if !existing.contains(&full) {
                tokio::spawn(self.clone().build_full(files.clone(), full.clone(), history.clone(), is_ready.clone()));
            }
            (full, is_ready)
        });
        Ok(Layers { files, full })
    }

    async fn build_full(
        self: Arc<Self>,
        files: String,
        full: String,
        history: Arc<History>,
        is_ready: Arc<AtomicBool>,
    ) {
        let _alone = self.full_layer_lock.lock().await;
        // A version that has been replaced meanwhile holds its flag no longer.
        if Arc::strong_count(&is_ready) == 1 {
            return;
        }
        let project = self.clone();
        let fill = |sandbox: Arc<dyn Sandbox>| async move { project.add_history(&*sandbox, &history).await };
        match self.build_layer(&full, Some(&files), fill).await {
            Ok(()) => is_ready.store(true, Ordering::Relaxed),
            Err(error) => {
                tracing::warn!(project = self.name, "each sandbox will get the git history by itself: {error}")
            }
        }
    }

    async fn build_layer<F: Future<Output = Result<()>>>(
        &self,
        layer: &str,
        beneath: Option<&str>,
        fill: impl FnOnce(Arc<dyn Sandbox>) -> F,
    ) -> Result<()> {
        let builder = self.pool.new_builder();
        let sandbox = self.pool.backend.create(&self.spec(&self.config, &builder.name, beneath)).await?;
        if let Err(error) = fill(sandbox).await {
            self.pool.backend.destroy(&builder.name).await.ok();
            return Err(error);
        }
        Ok(self.pool.backend.publish_layer(&builder.name, layer).await?)
    }
}
