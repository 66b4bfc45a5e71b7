//! The proof that a pod has no way out but the gate. No sandbox uses a pod before it.

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod, Volume};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::core::{Selector, SelectorExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio::time::Instant;

use super::Pods;
use super::api::name_of;
use super::error::{IsolationFault, PodError};
use super::host::Host;
use super::status::node_of;
use crate::{Error, Result};

/// Some network plugins apply a policy a moment after the pod has started.
const POLICY_DELAY: Duration = Duration::from_secs(5);

/// Admission rules can add to any pod.
pub fn check_unchanged(pod: &Pod) -> Result<(), PodError> {
    let spec = pod.spec.clone().unwrap_or_default();
    let takes_secret = |container: &Container| {
        let mut sources = container.env.iter().flatten().flat_map(|variable| &variable.value_from);
        container.env_from.iter().flatten().any(|all| all.secret_ref.is_some())
            || sources.any(|one| one.secret_key_ref.is_some())
    };
    let is_ours = |volume: &Volume| match &volume.persistent_volume_claim {
        Some(claim) => claim.claim_name == name_of(&pod.metadata),
        None => volume.downward_api.is_some(),
    };
    let additions = [
        (spec.containers.len() + spec.init_containers.iter().flatten().count() > 1, "another container"),
        ([spec.host_network, spec.host_pid, spec.host_ipc].contains(&Some(true)), "a namespace of the node's"),
        (spec.automount_service_account_token != Some(false), "a service account token"),
        (!spec.volumes.iter().flatten().all(is_ours), "another volume"),
        (spec.containers.iter().any(takes_secret), "a Secret"),
    ];
    additions
        .into_iter()
        .find(|(is_added, _)| *is_added)
        .map_or(Ok(()), |(_, what)| Err(IsolationFault::PodChanged(what).into()))
}

impl Pods {
    /// Policies add up, so one that allows any egress undoes the one that denies it.
    pub(super) async fn check_policies(&self, pod: Option<&Pod>) -> Result<(), PodError> {
        let policies = self.namespace.network_policies().await.map_err(|error| match error {
            PodError::Refused { status: 401 | 403, message, .. } => IsolationFault::PoliciesUnread(message).into(),
            other => other,
        })?;
        let labels = pod.and_then(|pod| pod.metadata.labels.clone()).unwrap_or_else(|| self.settings.labels());
        let mut is_denied = false;
        for NetworkPolicy { metadata, spec } in policies {
            let spec = spec.unwrap_or_default();
            let selects = Selector::try_from(spec.pod_selector.unwrap_or_default()).map(|own| own.matches(&labels));
            if !spec.policy_types.iter().flatten().any(|kind| kind == "Egress") || matches!(selects, Ok(false)) {
                continue;
            }
            if spec.egress.is_some_and(|rules| !rules.is_empty()) {
                return Err(IsolationFault::OpenPolicy(name_of(&metadata).to_owned()).into());
            }
            is_denied |= selects.is_ok();
        }
        is_denied.then_some(()).ok_or_else(|| IsolationFault::NoPolicy(self.settings.namespace.clone()).into())
    }

    /// Many clusters store policies and ignore them. So on each node, one pod tries to connect to this server
    /// and to the cluster's DNS.
    pub(super) async fn check_enforced(&self, pod: &Pod, host: &Host) -> Result<()> {
        let node = node_of(pod);
        if self.checked_nodes.lock().contains(&node) {
            return Ok(());
        }
        let listener = listen_towards(SocketAddr::new(host.address, 1)).await.map_err(Error::failed)?;
        let address = listener.local_addr().map_err(Error::failed)?;
        let deadline = Instant::now() + POLICY_DELAY;
        while host.can_connect_to(address).await? {
            if Instant::now() > deadline {
                return Err(PodError::from(IsolationFault::NotEnforced(node)).into());
            }
            tokio::time::sleep(POLICY_DELAY / 10).await;
        }
        self.checked_nodes.lock().insert(node);
        Ok(())
    }
}

/// On the address that this machine has for that peer. Connecting a UDP socket finds it, and sends nothing.
async fn listen_towards(peer: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect(peer).await?;
    TcpListener::bind((socket.local_addr()?.ip(), 0)).await
}
