//! A `[sandboxes.*]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::values::{HttpUrl, Secret, SizeSchema, duration, optional_duration};

pub const FLY_API: &str = "https://api.sprites.dev";

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum BackendKind {
    #[default]
    Embedded,
    Sprites,
    Docker,
    Kubernetes,
    Virtual,
    Local,
}

impl BackendKind {
    /// Outside the data folder and the process, where a copy of the install would find them too.
    pub fn keeps_sandboxes_elsewhere(self) -> bool {
        !matches!(self, Self::Embedded | Self::Virtual | Self::Local)
    }
}

/// Who serves the Sprites API at a table's `url`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum SpritesService {
    Glovebox,
    Fly,
}

/// A `[sandboxes.*]` table: one backend, and the rules for its sandboxes.
#[derive(Clone, Debug, Deserialize, SmartDefault, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pool {
    pub backend: BackendKind,
    pub service: Option<SpritesService>,
    pub url: Option<HttpUrl>,
    pub token: Option<Secret>,
    pub image: Option<String>,
    pub runtime: Option<String>,
    pub docker_host: Option<String>,
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_hours(2))]
    pub reap_after: Duration,
    #[default(ByteSize::mib(256))]
    #[schemars(with = "SizeSchema")]
    pub max_kept: ByteSize,
    #[default(20)]
    pub max_per_user: u32,
    #[default(1000)]
    pub max_total: u32,
    pub base: Option<PathBuf>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub cold_after: Option<Duration>,
    #[schemars(with = "SizeSchema")]
    pub memory: Option<ByteSize>,
    pub processes: Option<u32>,
    pub cpus: Option<f64>,
    #[schemars(with = "SizeSchema")]
    pub disk: Option<ByteSize>,
    pub checkpoints: Option<u32>,
    pub kubeconfig: Option<PathBuf>,
    pub namespace: Option<String>,
    pub image_pull_secrets: Option<Vec<String>>,
    pub runtime_class: Option<String>,
    pub storage_class: Option<String>,
    pub node_selector: Option<BTreeMap<String, String>>,
    pub pod_annotations: Option<BTreeMap<String, String>>,
    pub tolerations: Option<Vec<Toleration>>,
    pub requests: Option<BTreeMap<String, String>>,
    pub warm_pods: Option<u16>,
    #[serde(deserialize_with = "optional_duration")]
    #[schemars(with = "String")]
    pub start_timeout: Option<Duration>,
}

/// As in a pod's spec.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<u32>,
}

impl Pool {
    /// For a server that is started for one job, and must leave nothing behind.
    pub fn without_warm_pods(&self) -> Self {
        Self { warm_pods: None, ..self.clone() }
    }

    pub fn sprites_service(&self) -> SpritesService {
        let is_flys = self.url.as_ref().is_none_or(|url| url.0.origin().ascii_serialization() == FLY_API);
        self.service.unwrap_or(if is_flys { SpritesService::Fly } else { SpritesService::Glovebox })
    }

    /// Only Glovebox's own sandbox host has one.
    pub(super) fn has_gate(&self) -> bool {
        matches!(self.backend, BackendKind::Embedded | BackendKind::Kubernetes)
            || self.backend == BackendKind::Sprites && self.sprites_service() == SpritesService::Glovebox
    }
}
