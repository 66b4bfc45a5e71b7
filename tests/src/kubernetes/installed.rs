//! The chart on real pods. It works only inside `tests/cluster/run`, which `scripts/test-kubernetes` starts.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::CHART;
use crate::client::Client;
use crate::issuer::{CLIENT_SECRET, Issuer};
use crate::model::{API_KEY, Model};
use crate::process::{Daemon, Scratch, run};
use crate::upstream::Relay;
use crate::{eventually, free_port, tool, until};

pub const IMAGES: &str = "glovebox.test/images";

pub struct Installed {
    /// Of the release, and of its namespace.
    pub name: String,
    pub model: Model,
    pub url: String,
    issuer: Issuer,
    relays: Vec<Relay>,
    /// It stands for the Ingress.
    forward: Option<(Daemon, Scratch)>,
}

fn in_cluster(program: &str) -> Command {
    assert!(std::env::var_os("CLUSTER_FOLDER").is_some(), "run this with scripts/test-kubernetes");
    Command::new(tool(program))
}

/// The mocks share the test's thread, and must go on answering.
async fn output(mut command: Command) -> String {
    tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap().trim().to_owned()
}

pub async fn kubectl(arguments: &str) -> String {
    let mut command = in_cluster("kubernetes/bin/kubectl");
    command.args(arguments.split(' '));
    output(command).await
}

impl Installed {
    pub async fn prepare(name: &str) -> Self {
        let (model, issuer) = tokio::join!(Model::start(), Issuer::start());
        kubectl(&format!("create namespace {name}")).await;
        let url = format!("http://127.0.0.1:{}", free_port());
        Self { name: name.to_owned(), model, url, issuer, relays: Vec::new(), forward: None }
    }

    /// The address at which pods reach this port of loopback.
    pub async fn expose(&mut self, port: u16) -> String {
        self.relays.push(Relay::from(&std::env::var("NODE_IP").unwrap(), port).await);
        self.relays.last().unwrap().listening.url.replace("http://", "")
    }

    /// With a model and an identity provider. `secrets` are further `KEY=VALUE` of the Secret `glovebox`.
    pub async fn install(&mut self, values: Value, secrets: &[&str]) {
        let own = [format!("model-key={API_KEY}"), format!("client-secret={CLIENT_SECRET}")];
        let literals =
            own.iter().map(String::as_str).chain(secrets.iter().copied()).map(|pair| format!(" --from-literal={pair}"));
        self.kubectl(&format!("create secret generic glovebox{}", String::from_iter(literals))).await;
        let (model, issuer) = (self.expose(self.model.server.port).await, self.expose(self.issuer.server.port).await);
        self.issuer.behaviour().url = format!("http://{issuer}");
        let secret = json!({ "name": "glovebox" });
        let usual = json!({
            "image": { "repository": IMAGES }, "publicUrl": self.url,
            "model": { "provider": "openai", "name": "scripted", "baseUrl": format!("http://{model}/v1"), "keySecret": secret },
            "login": { "issuer": format!("http://{issuer}"), "clientId": "glovebox", "clientSecret": secret, "allow": ["*"] },
        });
        self.helm("install", &[CHART, "--set-json", &usual.to_string(), "--set-json", &values.to_string()]).await;
        let service = self.kubectl(&format!("get service {} -o jsonpath={{.spec.clusterIP}}", self.name)).await;
        let listen = format!("TCP-LISTEN:{},bind=127.0.0.1,fork,nodelay", self.url.rsplit(':').next().unwrap());
        let (mut socat, folder) = (Command::new("socat"), Scratch::default());
        socat.args([listen, format!("TCP:{service}:8080,nodelay,retry=60")]);
        self.forward = Some((Daemon::spawn(&mut socat, folder.join("log")), folder));
    }

    pub async fn helm(&self, action: &str, arguments: &[&str]) -> String {
        let mut helm = in_cluster("helm/bin/helm");
        helm.args([action, &self.name, "--namespace", &self.name]).args(arguments);
        output(helm).await
    }

    pub async fn upgrade(&self, values: Value) {
        self.helm("upgrade", &[CHART, "--reuse-values", "--set-json", &values.to_string()]).await;
    }

    /// Returns what Helm complained of.
    pub async fn failed_upgrade(&self, values: Value) -> String {
        let mut helm = tokio::process::Command::from(in_cluster("helm/bin/helm"));
        helm.args([
            "upgrade",
            &self.name,
            CHART,
            "--namespace",
            &self.name,
            "--reuse-values",
            "--set-json",
            &values.to_string(),
        ]);
        let output = helm.output().await.unwrap();
        assert!(!output.status.success());
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    pub async fn until_ready(&self) {
        self.kubectl(&format!("rollout status deployment/{} --timeout 150s", self.name)).await;
    }

    pub async fn kubectl(&self, arguments: &str) -> String {
        kubectl(&format!("--namespace {} {arguments}", self.name)).await
    }

    pub async fn in_sandboxes(&self, arguments: &str) -> String {
        kubectl(&format!("--namespace {}-sandboxes {arguments}", self.name)).await
    }

    /// The names of the volumes that sessions have, which are also those of their pods.
    pub async fn sandboxes(&self) -> String {
        self.in_sandboxes("get pvc -l !glovebox.warm -o jsonpath={.items[*].metadata.name}").await
    }

    /// A server also starts one for a moment, to find the programs that sandboxes have.
    pub async fn only_sandbox(&self) -> String {
        eventually("one sandbox", async || Some(self.sandboxes().await).filter(|names| !names.contains(' '))).await
    }

    pub async fn until_warm(&self) {
        let names = async || self.in_sandboxes("get pvc -l glovebox.warm -o jsonpath={.items[*].metadata.name}").await;
        until("a warm volume", async || !names().await.is_empty()).await;
        let name = names().await.split(' ').next().unwrap().to_owned();
        self.in_sandboxes(&format!("wait --for create --for condition=Ready pod/{name} --timeout 2m")).await;
        until("the host", async || self.in_sandboxes(&format!("logs {name}")).await.contains("certificate")).await;
    }

    /// The most that the pod's first process has used, in KiB.
    pub async fn peak_memory(&self, namespace: &str, pod: &str) -> u64 {
        let line = kubectl(&format!("--namespace {namespace} exec {pod} -- grep VmHWM /proc/1/status")).await;
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub async fn server_cpu(&self) -> Duration {
        let stat = self.kubectl(&format!("exec deployment/{} -- cat /proc/1/stat", self.name)).await;
        let ticks: u64 = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        Duration::from_millis(10 * ticks)
    }

    pub async fn sign_in(&self, name: &str) -> Client {
        self.issuer.behaviour().claims = json!({ "sub": name });
        let client = Client::new(&self.url);
        assert_eq!(client.visit("/login/sso").await.status(), 200);
        client
    }

    /// As the manual says to.
    pub async fn remove(self) {
        self.helm("uninstall", &[]).await;
        kubectl(&format!("delete namespace {0} {0}-sandboxes --timeout 3m", self.name)).await;
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = r#"kubectl get pods,pvc -A; kubectl -n "$0" logs -l app.kubernetes.io/name --tail 30
                kubectl -n "$0-sandboxes" logs -l app.kubernetes.io/name --tail 30; kubectl get events -A | grep -v DNS | tail"#;
            Command::new("sh").args(["-c", script, &self.name]).status().ok();
        }
    }
}
