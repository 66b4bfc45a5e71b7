//! A connection to the sandbox host in one pod.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Method, header};
use sandbox_network::{Dialer, Policy, relay};
use sandbox_protocol::pod::{PORT, TLS_NAME, TryConnection};
use sandbox_protocol::wire;
use secrecy::SecretString;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::sprites::{Endpoint, Sprites, connection};
use crate::{Error, Result};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const RELAY_RETRY: Duration = Duration::from_millis(250);
/// Twice what the gateway allows, for those that are still closing.
const MOST_RELAYED: usize = 512;
/// For what a command sent just before it ended.
const RELAY_LINGER: Duration = Duration::from_secs(10);

pub struct Host {
    pub pod: String,
    pub pod_id: Option<String>,
    pub address: IpAddr,
    pub sprites: Sprites,
    relay: Mutex<Weak<DropGuard>>,
}

async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIMEOUT, call).await.map_err(|_| Error::Unreachable("it gave no answer".into()))?
}

impl Host {
    /// Only the holder of `certificate` gets the token, so a pod that has inherited the address gets nothing.
    pub async fn connect(
        pod: &kube::api::ObjectMeta,
        address: IpAddr,
        certificate: &[u8],
        token: SecretString,
    ) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([Certificate::from_der(certificate)?]);
        let http = http.resolve(TLS_NAME, SocketAddr::new(address, PORT));
        let url = format!("https://{TLS_NAME}:{PORT}").parse().map_err(Error::invalid)?;
        let sprites = with_timeout(Sprites::connect(http, watch::channel(Some(Endpoint { url, token })).1)).await?;
        let pod_id = pod.uid.clone();
        let pod = super::api::name_of(pod).to_owned();
        Ok(Self { pod, pod_id, address, sprites, relay: Mutex::default() })
    }

    /// It also keeps the host from going idle.
    pub async fn answers(&self) -> bool {
        let ask = async {
            connection::json::<wire::Extensions>(self.sprites.connection.request(Method::GET, &["extensions"]).await?)
                .await
        };
        with_timeout(ask).await.is_ok()
    }

    pub async fn can_connect_to(&self, address: SocketAddr) -> Result<bool> {
        let request = self.sprites.connection.request(Method::POST, &["try-connection"]).await?;
        with_timeout(connection::json(request.json(&TryConnection { address }))).await
    }

    /// This server makes the pod's connections for as long as any of these guards exists.
    pub fn relay(
        self: &Arc<Self>,
        policy: watch::Receiver<Option<Arc<Policy>>>,
        dialer: Arc<Dialer>,
    ) -> Arc<DropGuard> {
        let mut running = self.relay.lock();
        running.upgrade().unwrap_or_else(|| {
            let host = self.clone();
            let stop = CancellationToken::new();
            let guard = Arc::new(stop.clone().drop_guard());
            *running = Arc::downgrade(&guard);
            tokio::spawn(async move {
                let mut connections = JoinSet::new();
                stop.run_until_cancelled(host.offer_streams(&mut connections, policy, dialer)).await;
                tokio::time::timeout(RELAY_LINGER, connections.join_all()).await.ok();
            });
            guard
        })
    }

    async fn offer_streams(
        &self,
        connections: &mut JoinSet<()>,
        policy: watch::Receiver<Option<Arc<Policy>>>,
        dialer: Arc<Dialer>,
    ) {
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MOST_RELAYED {
                connections.join_next().await;
            }
            let wanted = async {
                let mut stream = self.open_stream().await.ok()?;
                let route = relay::wanted_route(&mut stream).await.ok()?;
                Some((stream, route, policy.borrow().clone()?))
            };
            let Some((stream, route, policy)) = wanted.await else {
                tokio::time::sleep(RELAY_RETRY).await;
                continue;
            };
            let dialer = dialer.clone();
            connections.spawn(async move { drop(relay::connect(stream, route, &policy, &dialer).await) });
        }
    }

    async fn open_stream(&self) -> Result<reqwest::Upgraded> {
        let request = self.sprites.connection.request(Method::GET, &["relay"]).await?;
        let request = request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, relay::PROTOCOL);
        Ok(connection::send(request).await?.upgrade().await?)
    }
}
