//! The backend for the Sprites API: Fly's service, or Glovebox's own sandbox host.

pub(crate) mod connection;
mod exec;
mod sandbox;
mod wrapper;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use reqwest::Method;
use sandbox_protocol::wire::{self, extension};
use tokio::sync::watch;

use self::connection::Connection;
pub use self::connection::Endpoint;
use self::sandbox::Sprite;
use crate::{Backend, Capabilities, Error, NetworkAccess, Result, Sandbox, SandboxInfo, SandboxSpec};

const CREATE_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(3);
const CREATE_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(60);
/// The lowest of the maximums that Fly's documents give.
const PAGE_SIZE: &str = "50";
const MOST_PAGES: usize = 10_000;

pub struct Sprites {
    pub(crate) connection: Connection,
    capabilities: Capabilities,
    service_id: String,
}

impl Sprites {
    /// For Glovebox's own host, which must offer every extension. `endpoint` is `None` while it is being restarted.
    pub async fn connect(http: reqwest::ClientBuilder, endpoint: watch::Receiver<Option<Endpoint>>) -> Result<Self> {
        let connection = Connection::new(http, endpoint)?;
        let offer: wire::Extensions = connection::json(connection.request(Method::GET, &["extensions"]).await?).await?;
        match extension::ALL.into_iter().find(|name| !offer.extensions.iter().any(|offered| offered == name)) {
            Some(missing) => Err(Error::Unsupported(missing)),
            None => Ok(Self::with_extensions(&extension::ALL, connection, offer.host_id)),
        }
    }

    /// For Fly's service, which has no extension. It tries the token.
    pub async fn connect_to_fly(http: reqwest::ClientBuilder, endpoint: Endpoint) -> Result<Self> {
        let connection = Connection::new(http, watch::channel(Some(endpoint)).1)?;
        let request = connection.request(Method::GET, &["sprites"]).await?.query(&[("max_results", "1")]);
        let organization = connection::json::<wire::SpriteList>(request).await?.name;
        Ok(Self::with_extensions(&[], connection, organization))
    }

    fn with_extensions(extensions: &[&str], connection: Connection, service_id: String) -> Self {
        Self { connection, capabilities: Self::capabilities_with(extensions), service_id }
    }

    pub(crate) fn capabilities_with(extensions: &[&str]) -> Capabilities {
        let has = |name: &str| extensions.contains(&name);
        Capabilities {
            layers: has(extension::LAYERS),
            port_rules: has(extension::PORT_RULES),
            step_checkpoints: has(extension::STEP_CHECKPOINTS),
            contained_commands: has(extension::CONTAINED_COMMANDS),
            masks_files: has(extension::FILE_MASKING),
            gate: has(extension::GATE),
            isolated: true,
            checkpoints: true,
            programs: true,
            durable: true,
            reach: NetworkAccess::Listed,
            ..Capabilities::default()
        }
    }

    async fn create_sprite(&self, body: &wire::CreateSprite) -> Result<()> {
        let is_retry = AtomicBool::new(false);
        let is_unanswered =
            |error: &Error| matches!(error, Error::Unreachable(_) | Error::Refused { status: 502..=504, .. });
        let create = || async {
            let request = self.connection.request(Method::POST, &["sprites"]).await?;
            match connection::send(request.json(body).timeout(CREATE_TIMEOUT)).await {
                // An earlier attempt has worked after all.
                Err(Error::Refused { status: 409, .. }) if is_retry.load(Ordering::Relaxed) => Ok(()),
                Err(error) if is_unanswered(&error) && self.exists(&body.name).await => Ok(()),
                other => other.map(drop),
            }
        };
        let wait = |error: &Error, backoff: Option<Duration>| match error {
            Error::AtLimit { retry_after, .. } => backoff.and(*retry_after).filter(|wait| *wait <= LONGEST_RETRY_WAIT),
            other => backoff.filter(|_| is_unanswered(other)),
        };
        create.retry(CREATE_RETRIES).adjust(wait).notify(|_, _| is_retry.store(true, Ordering::Relaxed)).await
    }

    async fn exists(&self, name: &str) -> bool {
        match self.connection.request(Method::GET, &["sprites", name]).await {
            Ok(request) => connection::send(request).await.is_ok(),
            Err(_) => false,
        }
    }

    fn require_layers(&self) -> Result<()> {
        self.capabilities.layers.then_some(()).ok_or(Error::Unsupported("shared layers"))
    }
}

#[async_trait]
impl Backend for Sprites {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn service_id(&self) -> &str {
        &self.service_id
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        if spec.layer.is_some() {
            self.require_layers()?;
        }
        let body = wire::CreateSprite { name: spec.name.clone(), layer: spec.layer.clone(), labels: None };
        self.create_sprite(&body).await?;
        let sandbox = self.open(&spec.name);
        if let Err(error) = sandbox.set_network(&spec.network).await {
            // A sprite with no policy has an open network.
            self.destroy(&spec.name).await?;
            return Err(error);
        }
        Ok(sandbox)
    }

    fn open(&self, name: &str) -> Arc<dyn Sandbox> {
        Arc::new(Sprite {
            name: name.to_owned(),
            connection: self.connection.clone(),
            capabilities: self.capabilities.clone(),
        })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<SandboxInfo>> {
        let mut found = Vec::new();
        let mut cursor = None;
        for _ in 0..MOST_PAGES {
            let request = self.connection.request(Method::GET, &["sprites"]).await?;
            let request = request
                .query(&[("prefix", prefix), ("max_results", PAGE_SIZE)])
                .query(&[("continuation_token", &cursor)]);
            let page: wire::SpriteList = connection::json(request).await?;
            // Callers destroy what is listed, so the service's filter is not taken on trust.
            let ours = page.sprites.into_iter().flatten().filter(|sprite| sprite.name.starts_with(prefix));
            found.extend(ours.map(|sprite| SandboxInfo {
                name: sprite.name,
                status: sprite.status,
                rolled_back_at: sprite.rolled_back_at,
            }));
            cursor = page.next_continuation_token.filter(|_| page.has_more);
            if cursor.is_none() {
                return Ok(found);
            }
        }
        Err(Error::Protocol("the list of sprites never ends".into()))
    }

    async fn destroy(&self, name: &str) -> Result<()> {
        let request = self.connection.request(Method::DELETE, &["sprites", name]).await?;
        match connection::send(request).await {
            Ok(_) | Err(Error::Gone) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn publish_layer(&self, sandbox: &str, layer: &str) -> Result<()> {
        self.require_layers()?;
        let request = self.connection.request(Method::PUT, &["layers", layer]).await?;
        connection::send(request.json(&wire::PublishLayer { sprite: sandbox.to_owned() })).await?;
        Ok(())
    }

    async fn layers(&self) -> Result<Vec<String>> {
        self.require_layers()?;
        let request = self.connection.request(Method::GET, &["layers"]).await?;
        Ok(connection::json::<wire::LayerList>(request).await?.layers)
    }

    async fn remove_layer_if_unused(&self, layer: &str) -> Result<()> {
        self.require_layers()?;
        let request = self.connection.request(Method::DELETE, &["layers", layer]).await?;
        match connection::send(request).await {
            Ok(_) | Err(Error::Refused { status: 404 | 409, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
