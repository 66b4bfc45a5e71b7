//! From a `[sandboxes.*]` table to a backend. Nothing past here knows which one it is.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytesize::{GIB, MIB};
use sandbox_client::Backend;
use sandbox_client::docker::{self, Docker};
use sandbox_client::local::Local;
use sandbox_client::sprites::{Endpoint, Sprites};
use sandbox_client::virtual_shell::{self, VirtualShell};
use secrecy::SecretString;
use tokio::sync::watch;

use super::system::{EmbeddedHost, own_program};
use crate::config::{self, BackendKind, Config, FLY_API, SpritesService};
use crate::id;

/// A backend on this machine keeps its sandboxes in `folder`. `prefix` starts the name of any that it makes for itself.
/// `key` is a secret that all of the install's servers have.
pub async fn connect(
    settings: &config::Pool,
    config: &Config,
    folder: &Path,
    prefix: &str,
    key: &SecretString,
) -> anyhow::Result<(Arc<dyn Backend>, Option<EmbeddedHost>)> {
    let [memory, disk] = [settings.memory, settings.disk].map(|size| size.map(|size| size.as_u64()));
    let checkpoints = settings.checkpoints.map(|count| count as usize);
    let backend: Arc<dyn Backend> = match settings.backend {
        BackendKind::Embedded => {
            let host = EmbeddedHost::start(folder, settings, config).await?;
            let backend = Sprites::connect(reqwest::Client::builder().no_proxy().tls_certs_only([]), host.endpoint());
            return Ok((Arc::new(backend.await.context("cannot use the sandbox host")?), Some(host)));
        }
        BackendKind::Sprites => {
            let url = settings.url.clone().map_or_else(|| FLY_API.parse(), |url| Ok(url.0))?;
            let token = settings.token.as_ref().context("`token` is missing")?.value();
            let http = config.outbound.http()?;
            let endpoint = Endpoint { url, token };
            Arc::new(match settings.sprites_service() {
                SpritesService::Fly => {
                    Sprites::connect_to_fly(http, endpoint).await.context("cannot use Fly; check `url` and `token`")?
                }
                SpritesService::Glovebox => Sprites::connect(http, watch::channel(Some(endpoint)).1).await.context(
                    "cannot use the sandbox host; check `url` and `token`, and that the host runs this release without \
                     --no-extensions. If `url` leads to Fly, set service = \"fly\"",
                )?,
            })
        }
        BackendKind::Docker => {
            let settings = docker::Settings {
                host: settings.docker_host.clone(),
                image: settings.image.clone().context("`image` is missing")?,
                runtime: settings.runtime.clone(),
                memory: memory.unwrap_or(2 * GIB),
                disk,
                processes: settings.processes.unwrap_or(512),
                cpus: settings.cpus,
                checkpoints: checkpoints.unwrap_or(20),
                cold_after: settings.cold_after.unwrap_or(Duration::from_secs(600)),
            };
            let backend = Docker::connect(settings, &format!("{prefix}{}", id::random())).await;
            Arc::new(backend.context(
                "cannot run a container; check `docker_host`, `runtime`, the limits, and that `image` has bash",
            )?)
        }
        BackendKind::Kubernetes => Arc::new(super::kubernetes::connect(settings, config, prefix, key).await?),
        BackendKind::Virtual => {
            let backend = VirtualShell::start(virtual_shell::Settings {
                program: own_program()?,
                memory: memory.unwrap_or(GIB),
                disk: disk.unwrap_or(128 * MIB),
                checkpoints: checkpoints.unwrap_or(200),
            });
            Arc::new(backend.await.context("cannot run the virtual shell")?)
        }
        BackendKind::Local => Arc::new(Local::new(folder).await?),
    };
    Ok((backend, None))
}

/// As [`location_hash`], for a sandbox's name. Clusters can share a namespace's name, so there the backend tells them apart.
pub fn location_hash_of(settings: &config::Pool, backend: &dyn Backend) -> String {
    backend.location().map_or_else(|| location_hash(settings), |location| id::sha256(location)[..6].to_owned())
}

/// A short digest of where the table keeps its sandboxes. It is stored, so what goes into it must not change.
pub fn location_hash(settings: &config::Pool) -> String {
    let (backend, address) = match settings.backend {
        BackendKind::Embedded => ("embedded", None),
        BackendKind::Sprites => ("sprites", settings.url.as_ref().map(|url| url.0.to_string())),
        BackendKind::Docker => ("docker", settings.docker_host.clone().or_else(|| config::variable("DOCKER_HOST"))),
        BackendKind::Kubernetes => ("kubernetes", settings.namespace.clone()),
        BackendKind::Virtual => ("virtual", None),
        BackendKind::Local => ("local", None),
    };
    id::sha256(format!("{backend} {}", address.unwrap_or_default()))[..6].to_owned()
}
