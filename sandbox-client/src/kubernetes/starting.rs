//! From a sandbox's name to a host that answers, and from one that does not to the reason.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use sandbox_protocol::Status;
use sandbox_protocol::pod::CERTIFICATE_PREFIX;
use tokio::time::Instant;

use super::api::name_of;
use super::error::{NotReadyCause, PodEnd, PodError};
use super::host::Host;
use super::isolation::check_unchanged;
use super::settings::{AUTHORITIES_ANNOTATION, SETTINGS_ANNOTATION};
use super::status::{PodState, state_of};
use super::{KnownSandbox, Pods};
use crate::{Backend, Error, Result};

const SHORTEST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Kubernetes takes about 50 s to give up on a node, and a broken connection shows after 30 s or more.
const WAIT_FOR_REASON: Duration = Duration::from_secs(40);

fn annotation<'a>(pod: &'a Pod, name: &str) -> Option<&'a String> {
    pod.metadata.annotations.as_ref()?.get(name)
}

impl Pods {
    async fn volume_of(&self, sandbox: &str) -> Result<ObjectMeta> {
        self.volumes_of(sandbox).await?.pop().ok_or(Error::Gone)
    }

    /// `None` if the sandbox has no running pod. It starts none.
    pub(super) async fn running_host(&self, known: &KnownSandbox) -> Result<Option<Arc<Host>>> {
        if let Some(host) = known.answering_host().await {
            return Ok(Some(host));
        }
        let Some(pod) = self.namespace.pod(name_of(&self.volume_of(&known.name).await?)).await? else {
            return Ok(None);
        };
        let PodState::Running(address) = state_of(&pod) else { return Ok(None) };
        Ok(self.connect(known, &pod, address).await?.ok())
    }

    /// Starts a pod if need be.
    pub(super) async fn host(&self, known: &KnownSandbox) -> Result<Arc<Host>> {
        if let Some(host) = known.answering_host().await {
            return Ok(host);
        }
        let mut loss = None;
        self.start(known, self.settings.start_timeout, &mut loss).await.map_err(|error| match (error, loss) {
            (Error::Pod(cause), Some(loss @ (PodEnd::Evicted(_) | PodEnd::NodeLost(_)))) => {
                PodError::NotReplaced { loss, cause: cause.into() }.into()
            }
            (error, _) => error,
        })
    }

    pub(super) async fn start(
        &self,
        known: &KnownSandbox,
        patience: Duration,
        replaced: &mut Option<PodEnd>,
    ) -> Result<Arc<Host>> {
        let volume = self.volume_of(&known.name).await?;
        let began = Instant::now();
        let mut has_created = false;
        loop {
            let pod = self.namespace.pod(name_of(&volume)).await?;
            let delay = match pod.as_ref().map(|pod| (pod, state_of(pod))) {
                None if has_created => return Err(PodError::EndedEarly(PodEnd::Deleted).into()),
                None => {
                    self.check_policies(None).await?;
                    self.namespace.create_pod(&self.settings.pod(&volume)).await?;
                    has_created = true;
                    continue;
                }
                Some((pod, PodState::Over(loss))) => {
                    // The pod can reach nothing without a server, so it is harmless if its node still runs it.
                    let grace = matches!(loss, PodEnd::NodeLost(_)).then_some(0);
                    self.namespace.delete_pod(&pod.metadata, grace).await?;
                    if has_created {
                        return Err(PodError::EndedEarly(loss).into());
                    }
                    replaced.get_or_insert(loss);
                    NotReadyCause::Ending
                }
                Some((pod, state)) if !has_created && self.is_outdated(pod, &state) => {
                    self.namespace.delete_pod(&pod.metadata, None).await?;
                    NotReadyCause::Ending
                }
                Some((pod, PodState::ImageNotPulled(cause))) => {
                    self.namespace.delete_pod(&pod.metadata, None).await?;
                    return Err(PodError::ImageNotPulled(cause).into());
                }
                Some((_, PodState::Starting(delay))) => delay,
                Some((pod, PodState::Running(address))) => match self.connect(known, pod, address).await? {
                    Ok(host) => return Ok(host),
                    Err(NotReadyCause::Ending) => {
                        self.namespace.delete_pod(&pod.metadata, None).await.map(|()| NotReadyCause::Ending)?
                    }
                    Err(delay) => delay,
                },
            };
            if began.elapsed() >= patience {
                return Err(PodError::NotReady { waited: patience, delay }.into());
            }
            tokio::time::sleep((began.elapsed() / 20).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
        }
    }

    /// A running pod serves on with its older settings, unless the key has changed.
    fn is_outdated(&self, pod: &Pod, state: &PodState) -> bool {
        let token = self.settings.token_argument(name_of(&pod.metadata));
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let has_our_token = containers.flat_map(|container| container.args.iter().flatten()).any(|own| *own == token);
        let digest = annotation(pod, SETTINGS_ANNOTATION);
        !has_our_token || !matches!(state, PodState::Running(_)) && digest != Some(&self.settings_digest)
    }

    /// The inner error may pass with time, or with [`NotReadyCause::Ending`] asks for a new pod.
    async fn connect(
        &self,
        known: &KnownSandbox,
        pod: &Pod,
        address: IpAddr,
    ) -> Result<Result<Arc<Host>, NotReadyCause>> {
        check_unchanged(pod)?;
        let name = name_of(&pod.metadata);
        let reach = async {
            // The API server vouches for the log, and so for the certificate in it.
            let log = self.namespace.start_of_log(name).await?;
            let certificate = log.lines().find_map(|line| line.strip_prefix(CERTIFICATE_PREFIX));
            let certificate = certificate.and_then(|text| data_encoding::BASE64.decode(text.as_bytes()).ok());
            let certificate = certificate.ok_or_else(|| Error::failed("Its log does not say that it listens"))?;
            Host::connect(&pod.metadata, address, &certificate, self.settings.token_for(name)).await
        };
        let host = match reach.await {
            Ok(host) => Arc::new(host),
            Err(error @ (Error::Unsupported(_) | Error::Pod(PodError::Refused { status: 403, .. }))) => {
                return Err(error);
            }
            Err(error) => return Ok(Err(NotReadyCause::Silent(error.to_string()))),
        };
        self.check_policies(Some(pod)).await?;
        self.check_enforced(pod, &host).await?;
        let sandbox = host.sprites.list(&known.name).await?.pop();
        // An authority that is no longer trusted must not last as long as a busy session's pod.
        if annotation(pod, AUTHORITIES_ANNOTATION) != self.settings.authorities.as_ref()
            && sandbox.as_ref().is_none_or(|sandbox| sandbox.status != Status::Running)
        {
            return Ok(Err(NotReadyCause::Ending));
        }
        *known.rolled_back_at.lock() = sandbox.and_then(|sandbox| sandbox.rolled_back_at);
        *known.host.lock() = Some(host.clone());
        Ok(Ok(host))
    }

    /// For a call that has broken off. `None` if the pod is sound, or Kubernetes does not say in time.
    pub(super) async fn loss_of(&self, host: &Host) -> Option<PodEnd> {
        let find = async {
            loop {
                let Some(pod) = self.namespace.pod(&host.pod).await.ok()?.filter(|pod| pod.metadata.uid == host.pod_id)
                else {
                    return Some(PodEnd::Deleted);
                };
                match state_of(&pod) {
                    PodState::Over(loss) => return Some(loss),
                    _ if host.answers().await => return None,
                    _ => tokio::time::sleep(5 * SHORTEST_POLL).await,
                }
            }
        };
        tokio::time::timeout(WAIT_FOR_REASON, find).await.ok()?
    }
}
