//! What Kubernetes' report on a pod means.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerState, Pod, PodCondition};

use super::error::{NotReadyCause, PodEnd};

const IMAGE_FAILURES: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable"];
const NODE_FAILURES: [&str; 2] = ["DeletionByTaintManager", "DeletionByPodGC"];
const LONGEST_MESSAGE: usize = 1000;

#[derive(Debug)]
pub enum PodState {
    Starting(NotReadyCause),
    ImageNotPulled(String),
    Running(IpAddr),
    Over(PodEnd),
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    let text = Vec::from_iter([reason, message].into_iter().flatten().map(|text| text.trim())).join(": ");
    text.chars().take(LONGEST_MESSAGE).collect()
}

pub fn node_of(pod: &Pod) -> String {
    pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default()
}

pub fn state_of(pod: &Pod) -> PodState {
    let status = pod.status.clone().unwrap_or_default();
    let condition = |kind: &str, value: &str| {
        status.conditions.iter().flatten().find(|own: &&PodCondition| own.type_ == kind && own.status == value)
    };
    let container = status.container_statuses.iter().flatten().find_map(|container| container.state.clone());
    let ContainerState { running, terminated, waiting } = container.unwrap_or_default();
    let is_any = |reason: &Option<String>, among: &[&str]| reason.as_deref().is_some_and(|own| among.contains(&own));
    let disruption = condition("DisruptionTarget", "True");

    // When a node goes silent, its pods are marked as not ready, and the rest stays as the kubelet last reported it.
    let is_node_silent = condition("Ready", "False").is_some() && condition("ContainersReady", "True").is_some();
    PodState::Over(if is_node_silent || disruption.is_some_and(|own| is_any(&own.reason, &NODE_FAILURES)) {
        PodEnd::NodeLost(node_of(pod))
    } else if let Some(PodCondition { reason, message, .. }) = disruption {
        PodEnd::Evicted(words(reason, message))
    } else if pod.metadata.deletion_timestamp.is_some() {
        PodEnd::Deleted
    } else if status.phase.as_deref() == Some("Failed") && status.reason.is_some() {
        PodEnd::Evicted(words(&status.reason, &status.message))
    } else if let Some(end) = terminated {
        match end.exit_code {
            0 => PodEnd::Stopped,
            _ if is_any(&end.reason, &["OOMKilled"]) => PodEnd::OutOfMemory,
            code => PodEnd::Failed(words(&Some(format!("exit code {code}")), &end.message)),
        }
    } else if let Some(address) = running.and(status.pod_ip.as_ref()).and_then(|address| address.parse().ok()) {
        return PodState::Running(address);
    } else {
        let waiting = waiting.unwrap_or_default();
        let cause = words(&waiting.reason, &waiting.message);
        return match condition("PodScheduled", "False") {
            _ if is_any(&waiting.reason, &IMAGE_FAILURES) => PodState::ImageNotPulled(cause),
            Some(own) => PodState::Starting(NotReadyCause::Unscheduled(words(&own.reason, &own.message))),
            None if node_of(pod).is_empty() => {
                PodState::Starting(NotReadyCause::Unscheduled("It may wait for its volume".into()))
            }
            None => PodState::Starting(NotReadyCause::Preparing(cause)),
        };
    })
}
