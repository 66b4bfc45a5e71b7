//! The settings, and the volume and the pod that they describe.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use hmac::{Hmac, Mac};
use kube::api::ObjectMeta;
use sandbox_network::Dialer;
use sandbox_protocol::pod::PORT;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// On all that an install's pool makes. Nothing without it is touched.
pub const POOL_LABEL: &str = "glovebox.pool";
/// On a volume, with its sandbox's name. That of a warm pod has its own name there.
pub const SANDBOX_LABEL: &str = "glovebox.sandbox";
/// On the volume of a warm pod, until a sandbox takes it. It holds [`Settings::digest`].
pub const WARM_LABEL: &str = "glovebox.warm";
pub const SETTINGS_ANNOTATION: &str = "glovebox.settings";
pub const AUTHORITIES_ANNOTATION: &str = "glovebox.authorities";
/// For the sandbox host, beside what commands may use.
const HOST_MEMORY: u64 = 256 << 20;
/// For the host to mask what commands wrote, and to sync its volume.
const GRACE_SECONDS: u32 = 30;

pub struct Settings {
    /// Without it, `KUBECONFIG` or the service account of this pod leads to the cluster.
    pub kubeconfig: Option<PathBuf>,
    pub namespace: String,
    /// Starts the name of all that this pool makes. It ends in a hyphen.
    pub prefix: String,
    /// All servers of the install have it, and it never leaves them.
    pub key: SecretString,
    pub dialer: Arc<Dialer>,
    /// More certificate authorities for the gateway, in PEM.
    pub authorities: Option<String>,
    pub image: String,
    pub image_pull_secrets: Vec<String>,
    pub runtime_class: Option<String>,
    pub storage_class: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub node_selector: BTreeMap<String, String>,
    /// As a pod's spec has them.
    pub tolerations: Value,
    pub requests: BTreeMap<String, String>,
    pub memory: u64,
    pub disk: u64,
    pub processes: u32,
    pub cpus: Option<f64>,
    pub checkpoints: usize,
    pub cold_after: Duration,
    pub start_timeout: Duration,
    pub warm_pods: usize,
}

pub fn pool_label(prefix: &str) -> &str {
    prefix.trim_end_matches('-')
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

impl Settings {
    /// Each pod has its own, so one that is broken into learns nothing that opens another.
    pub(super) fn token_for(&self, pod: &str) -> SecretString {
        let signer = Hmac::<Sha256>::new(&sha2::Sha512::digest(self.key.expose_secret()));
        HEXLOWER.encode(&signer.chain_update(pod).finalize().into_bytes()).into()
    }

    pub(super) fn token_argument(&self, pod: &str) -> String {
        format!("--pod-token-digest={}", sha256(self.token_for(pod).expose_secret()))
    }

    /// Changes whenever a new pod or volume would differ from an older one.
    pub(super) fn digest(&self) -> String {
        sha256(json!([self.pod_spec(""), self.volume("", "")["spec"], self.authorities, self.annotations]).to_string())
            [..16]
            .to_owned()
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        let labels = [("app.kubernetes.io/name", "glovebox-sandbox"), (POOL_LABEL, pool_label(&self.prefix))];
        labels.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub(super) fn volume(&self, name: &str, sandbox: &str) -> Value {
        let mut labels = self.labels();
        labels.insert(SANDBOX_LABEL.into(), sandbox.into());
        // A checkpoint during a job copies what that has written, and the `disk` limit is only polled.
        let size = format!("{}Mi", self.disk.div_ceil(1 << 20) * 9 / 4 + 256);
        json!({
            "metadata": { "name": name, "labels": labels },
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": self.storage_class,
                "resources": { "requests": { "storage": size } },
            },
        })
    }

    /// A pod has the name of its volume, so no volume ever has two. Without an owner, `kubectl drain` would refuse it.
    pub(super) fn pod(&self, volume: &ObjectMeta) -> Value {
        let name = volume.name.as_deref().unwrap_or_default();
        let owner = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": name, "uid": volume.uid, "controller": true });
        let mut annotations = json!(self.annotations);
        annotations[SETTINGS_ANNOTATION] = self.digest().into();
        self.authorities.iter().for_each(|pem| annotations[AUTHORITIES_ANNOTATION] = json!(pem));
        json!({
            "metadata": { "name": name, "labels": self.labels(), "annotations": annotations, "ownerReferences": [owner] },
            "spec": self.pod_spec(name),
        })
    }

    fn pod_spec(&self, name: &str) -> Value {
        let mut arguments = vec![
            self.token_argument(name),
            format!("--cold-after={}ms", self.cold_after.as_millis()),
            format!("--memory={}", self.memory),
            format!("--disk={}", self.disk),
            format!("--processes={}", self.processes),
            format!("--checkpoints={}", self.checkpoints),
        ];
        let mut mounts = vec![json!({ "name": "data", "mountPath": "/data" })];
        let mut volumes = vec![json!({ "name": "data", "persistentVolumeClaim": { "claimName": name } })];
        if self.authorities.is_some() {
            let field = json!({ "fieldPath": format!("metadata.annotations['{AUTHORITIES_ANNOTATION}']") });
            volumes
                .push(json!({ "name": "ca", "downwardAPI": { "items": [{ "path": "ca.pem", "fieldRef": field }] } }));
            mounts.push(json!({ "name": "ca", "mountPath": "/ca" }));
            arguments.push("--ca-file=/ca/ca.pem".into());
        }
        json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "runtimeClassName": self.runtime_class,
            "nodeSelector": self.node_selector,
            "tolerations": self.tolerations,
            "imagePullSecrets": Vec::from_iter(self.image_pull_secrets.iter().map(|name| json!({ "name": name }))),
            "volumes": volumes,
            "containers": [{
                "name": "sandbox-host",
                "image": self.image,
                "args": arguments,
                "env": [{ "name": "POD_IP", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } }],
                "ports": [{ "name": "sandbox-host", "containerPort": PORT }],
                "volumeMounts": mounts,
                "resources": self.resources(),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                // docs/kubernetes.md says what each of these is for.
                "securityContext": {
                    "capabilities": { "drop": ["ALL"], "add": ["SYS_ADMIN", "CHOWN", "SETUID", "SETGID"] },
                    "seccompProfile": { "type": "Unconfined" },
                    "appArmorProfile": { "type": "Unconfined" },
                    "readOnlyRootFilesystem": true,
                },
            }],
        })
    }

    fn resources(&self) -> Value {
        let millicores = |cores: f64| format!("{:.0}m", cores * 1000.0);
        let mut limits = json!({ "memory": self.memory.saturating_add(HOST_MEMORY).to_string() });
        self.cpus.into_iter().for_each(|cores| limits["cpu"] = millicores(cores).into());
        let usual = [("cpu", millicores(self.cpus.unwrap_or(1.0).min(0.1))), ("memory", HOST_MEMORY.to_string())];
        let mut requests = BTreeMap::from(usual.map(|(name, amount)| (name.to_owned(), amount)));
        requests.extend(self.requests.clone());
        json!({ "limits": limits, "requests": requests })
    }
}
