//! What can go wrong with a pod, in words for the user and the model.

use std::time::Duration;

use humantime::format_duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum PodError {
    #[error("the Kubernetes API server cannot be reached: {0}")]
    ApiAway(String),
    /// A full quota is one of these, and only its message tells it from the others.
    #[error("Kubernetes refused to {action}: {message}")]
    Refused { action: &'static str, status: u16, message: String },
    #[error("the sandbox's image cannot be pulled: {0}")]
    ImageNotPulled(String),
    #[error("the sandbox's pod was not ready after {}: {delay}", format_duration(*.waited))]
    NotReady { waited: Duration, delay: NotReadyCause },
    #[error("{0} before it was ready")]
    EndedEarly(PodEnd),
    #[error("{0}. The call's outcome is unknown, and it was not tried again. The next call gets a new pod")]
    Interrupted(PodEnd),
    #[error("{loss}, and no other has taken its place: {cause}")]
    NotReplaced { loss: PodEnd, cause: Box<Self> },
    #[error("no sandbox may run in this cluster, because {0}")]
    Unsafe(#[from] IsolationFault),
}

/// Why a pod is not ready yet.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotReadyCause {
    #[error("it is Pending, and has no node. {0}")]
    Unscheduled(String),
    #[error("it is Pending on its node, which may be pulling the image or attaching the volume. {0}")]
    Preparing(String),
    #[error("it runs, but its sandbox host does not answer. {0}")]
    Silent(String),
    #[error("its predecessor is still ending")]
    Ending,
}

/// How a pod has ended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PodEnd {
    #[error("the sandbox's pod was evicted ({0})")]
    Evicted(String),
    #[error("the sandbox's node {0} was lost")]
    NodeLost(String),
    #[error("the sandbox's pod was deleted")]
    Deleted,
    #[error("the sandbox's pod was killed at its memory limit (setting `memory`)")]
    OutOfMemory,
    #[error("the sandbox's host has failed ({0})")]
    Failed(String),
    #[error("the sandbox's host was stopped")]
    Stopped,
}

/// A way around the gate, or to a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum IsolationFault {
    #[error("no NetworkPolicy in the namespace {0} denies its pods all egress. The Helm chart has one")]
    NoPolicy(String),
    #[error("the NetworkPolicy {0} lets its pods connect without the gate. Remove that, or have it select other pods")]
    OpenPolicy(String),
    #[error("the namespace's network policies cannot be checked: {0}")]
    PoliciesUnread(String),
    #[error(
        "a pod on the node {0} could connect without the gate, although a NetworkPolicy forbids it. Use a network \
         plugin that enforces policies"
    )]
    NotEnforced(String),
    #[error("the cluster has given a sandbox's pod {0}. Exempt the namespace from the admission rule that does so")]
    PodChanged(&'static str),
}

impl PodError {
    /// Whether only a change to the cluster or the settings can mend it, so that no server should start.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Unsafe(_) | Self::EndedEarly(PodEnd::Failed(_)) | Self::Refused { status: 400 | 422, .. })
    }
}
