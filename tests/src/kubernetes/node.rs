//! Stands in for a scheduler and a kubelet, which are too heavy for every run. It runs each pod's real sandbox host, in a
//! network namespace that has no way out, and reports on it as a kubelet would.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Path;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::{TcpListener, UnixStream};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::ApiServer;
use crate::client::text;
use crate::listen;
use crate::process::{Account, Scratch, end_at_exit, is_root, signal};
use crate::tls::Authority;

const START: &str = r#"mount --bind resolv.conf /etc/resolv.conf
    [ "$SCHEDULING" = RunsWithNetwork ] || ip link set lo up
    if [ "$SCHEDULING" = RunsWithDns ]; then setpriv --pdeathsig KILL socat TCP-LISTEN:53,fork /dev/null & fi
    setpriv --pdeathsig KILL socat "UNIX-LISTEN:$SOCKET,fork" "TCP:127.0.0.1:$PORT,nodelay" 2>/dev/null &
    exec "$0" sandbox-host --exit-with-stdin --listen "127.0.0.1:$PORT" "$@""#;

/// What becomes of a new pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scheduling {
    #[default]
    Runs,
    /// As where nothing enforces network policies.
    RunsWithNetwork,
    /// The same, where a firewall keeps it from the servers.
    RunsWithDns,
    /// Its sandbox host cannot start.
    Fails,
    HasNoRoom,
    HasNoImage,
}

struct Running {
    child: Child,
    _address: AbortOnDropHandle<()>,
    is_lost: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

struct State {
    /// By the pod's uid.
    running: Mutex<HashMap<String, Running>>,
    scheduling: Mutex<Scheduling>,
    api: &'static ApiServer,
    /// It is the node's name too.
    namespace: String,
    program: PathBuf,
    folder: Scratch,
}

pub struct Node {
    state: Arc<State>,
    _stop: DropGuard,
}

impl Node {
    /// It has a thread of its own, so that it can outlast the test that started it.
    pub(super) fn start(api: &'static ApiServer, namespace: &str) -> Self {
        let folder = Scratch::default();
        crate::write_files(&folder, &[("resolv.conf", "nameserver 127.0.0.1\n")]);
        let program = Account::Ordinary.glovebox(&folder).get_program().into();
        let (running, scheduling) = Default::default();
        let state = Arc::new(State { running, scheduling, api, namespace: namespace.to_owned(), program, folder });
        let (own, stop) = (state.clone(), CancellationToken::new());
        let _stop = stop.clone().drop_guard();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(stop.run_until_cancelled(own.serve()));
        });
        Self { state, _stop }
    }

    pub(super) fn end_at_exit(&self) {
        let mut waiting = Command::new("cat");
        let waiting = waiting.stdin(Stdio::piped()).spawn().unwrap();
        end_at_exit(waiting.id(), &self.state.folder);
        std::mem::forget(waiting);
    }

    pub fn set(&self, scheduling: Scheduling) {
        *self.state.scheduling.lock().unwrap() = scheduling;
    }

    /// The pod freezes and is reported on no more, but for what Kubernetes says of the pods on a silent node.
    pub async fn lose(&self, pod: &Value) {
        if let Some(running) = self.state.running.lock().unwrap().get_mut(text(&pod["metadata"]["uid"])) {
            running.is_lost = true;
            signal(running.child.id(), Signal::STOP);
        }
        let conditions =
            json!([{ "type": "Ready", "status": "False" }, { "type": "ContainersReady", "status": "True" }]);
        self.state.report(pod, json!({ "conditions": conditions })).await;
    }
}

impl State {
    fn path(&self, pod: &Value, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/pods/{}{rest}", self.namespace, text(&pod["metadata"]["name"]))
    }

    async fn report(&self, pod: &Value, status: Value) {
        let patch = json!({ "metadata": { "uid": pod["metadata"]["uid"] }, "status": status });
        self.api.call("PATCH", &self.path(pod, "/status"), patch).await;
    }

    async fn report_container(&self, pod: &Value, phase: &str, state: Value, mut status: Value) {
        let container = json!({ "name": "sandbox-host", "state": state, "image": "a", "imageID": "", "ready": true, "restartCount": 0 });
        (status["phase"], status["containerStatuses"]) = (phase.into(), json!([container]));
        self.report(pod, status).await;
    }

    fn log_of(&self, pod: &str) -> PathBuf {
        self.folder.join(format!("{pod}.log"))
    }

    async fn serve(self: Arc<Self>) {
        let (own, authority) = (self.clone(), Authority::default());
        let log = async move |Path((_, pod, _)): Path<(String, String, String)>| fs::read(own.log_of(&pod)).unwrap();
        let logs =
            listen(axum::Router::new().route("/containerLogs/{namespace}/{pod}/{container}", axum::routing::get(log)))
                .await;
        let kubelet = authority.front(&logs).await;
        drop(authority);
        let status = json!({
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": kubelet.port } },
        });
        self.api
            .call("POST", "/api/v1/nodes", json!({ "metadata": { "name": self.namespace }, "status": status }))
            .await;
        loop {
            let pods = self.api.call("GET", &format!("/api/v1/namespaces/{}/pods", self.namespace), Value::Null).await;
            let pods = pods["items"].as_array().unwrap();
            self.running.lock().unwrap().retain(|id, _| pods.iter().any(|pod| pod["metadata"]["uid"] == **id));
            for pod in pods.iter().filter(|pod| pod["spec"]["containers"][0]["name"] == "sandbox-host") {
                if pod["spec"]["nodeName"].is_null() { self.schedule(pod).await } else { self.follow(pod).await }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn schedule(&self, pod: &Value) {
        let scheduling = *self.scheduling.lock().unwrap();
        if scheduling == Scheduling::HasNoRoom {
            let message = "0/1 nodes are available: 1 Insufficient memory.";
            let condition =
                json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message });
            return self.report(pod, json!({ "conditions": [condition] })).await;
        }
        let binding = json!({ "metadata": { "name": pod["metadata"]["name"] }, "target": { "name": self.namespace } });
        self.api.call("POST", &self.path(pod, "/binding"), binding).await;
        if scheduling == Scheduling::HasNoImage {
            let message = format!("Back-off pulling image {}", pod["spec"]["containers"][0]["image"]);
            let waiting = json!({ "waiting": { "reason": "ImagePullBackOff", "message": message } });
            return self.report_container(pod, "Pending", waiting, json!({})).await;
        }
        let address =
            format!("127.{}.{}.{}", rand::random_range(1..255), rand::random::<u8>(), rand::random_range(1..255));
        let running = self.launch(pod, scheduling, TcpListener::bind((address.as_str(), 8081)).await.unwrap());
        self.running.lock().unwrap().insert(text(&pod["metadata"]["uid"]).to_owned(), running);
        let status = json!({ "podIP": address, "podIPs": [{ "ip": address }] });
        self.report_container(pod, "Running", json!({ "running": {} }), status).await;
    }

    fn launch(&self, pod: &Value, scheduling: Scheduling, listener: TcpListener) -> Running {
        let volume = text(&pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]);
        let [socket, authorities] =
            ["socket", "pem"].map(|kind| self.folder.join(format!("{}.{kind}", text(&pod["metadata"]["uid"]))));
        fs::write(&authorities, pod["metadata"]["annotations"]["glovebox.authorities"].as_str().unwrap_or_default())
            .unwrap();
        fs::set_permissions(&authorities, PermissionsExt::from_mode(0o644)).unwrap();
        let arguments = pod["spec"]["containers"][0]["args"].as_array().unwrap().iter();
        let arguments = arguments.map(|argument| text(argument).replace("/ca/ca.pem", authorities.to_str().unwrap()));

        let is_sealed = scheduling != Scheduling::RunsWithNetwork;
        let mut command = Command::new("setpriv");
        command.args(if is_root() { &["--reuid=65534", "--regid=65534", "--clear-groups"][..] } else { &[] });
        command.args(["unshare", "--map-current-user", "--keep-caps", "--mount"]).args(is_sealed.then_some("--net"));
        command.args(["sh", "-ec", START]).arg(&self.program).args(["--data-dir", volume]).args(arguments);
        command.args((scheduling == Scheduling::Fails).then_some("--base=/absent"));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin")
            .env("SOCKET", &socket)
            .env("SCHEDULING", format!("{scheduling:?}"));
        command.env("PORT", if is_sealed { 8081 } else { crate::free_port() }.to_string()).current_dir(&*self.folder);
        let log = File::create(self.log_of(text(&pod["metadata"]["name"]))).unwrap();
        let child = command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let forward = tokio::spawn(async move {
            while let Ok((mut outer, _)) = listener.accept().await {
                let inner = UnixStream::connect(socket.clone());
                tokio::spawn(async move {
                    outer.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut outer, &mut inner.await?).await
                });
            }
        });
        Running { child, _address: AbortOnDropHandle::new(forward), is_lost: false }
    }

    async fn follow(&self, pod: &Value) {
        let (id, is_deleted) = (text(&pod["metadata"]["uid"]), !pod["metadata"]["deletionTimestamp"].is_null());
        let exit = match self.running.lock().unwrap().get_mut(id) {
            Some(Running { is_lost: true, .. }) => return,
            Some(Running { child, .. }) => match child.try_wait().unwrap() {
                None if is_deleted => return signal(child.id(), Signal::TERM),
                None => return,
                Some(status) => Some(status.code().unwrap_or(137)),
            },
            None => None,
        };
        if let Some(code) = exit {
            self.running.lock().unwrap().remove(id);
            let message = fs::read_to_string(self.log_of(text(&pod["metadata"]["name"]))).unwrap();
            let state = json!({ "terminated": { "exitCode": code, "message": message } });
            self.report_container(pod, if code == 0 { "Succeeded" } else { "Failed" }, state, json!({})).await;
        } else if is_deleted {
            let now = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": id } });
            self.api.call("DELETE", &self.path(pod, ""), now).await;
        }
    }
}
