//! The chart, installed on an API server that all tests share. A server that is started with its configuration has the
//! rights of its service account, and no more.

use std::process::Command;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::api_server::kubeconfig;
use super::{ApiServer, Node};
use crate::client::text;
use crate::process::run;
use crate::tls::Authority;
use crate::{eventually, write_files};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");

pub struct Release {
    pub api: &'static ApiServer,
    pub node: Node,
    /// Of the release, and of its namespace.
    pub name: String,
    /// The sandboxes' namespace.
    pub namespace: String,
    /// What `helm install` printed.
    pub notes: String,
    token: String,
}

async fn shared_api() -> &'static ApiServer {
    static SHARED: OnceCell<(ApiServer, Authority)> = OnceCell::const_new();
    let start = async || {
        let authority = Authority::default();
        let api = ApiServer::start(&authority, "").await;
        api.end_at_exit(&authority);
        let version = json!({ "name": "v1", "served": true, "storage": true,
            "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } } });
        let monitors = json!({ "metadata": { "name": "servicemonitors.monitoring.coreos.com" }, "spec": {
            "group": "monitoring.coreos.com", "scope": "Namespaced", "versions": [version],
            "names": { "kind": "ServiceMonitor", "plural": "servicemonitors" } } });
        api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", monitors).await;
        (api, authority)
    };
    &SHARED.get_or_init(start).await.0
}

impl Release {
    /// Unless `values` says otherwise, there is no warm pod.
    pub async fn install(values: Value) -> Self {
        let (api, name) = (shared_api().await, format!("glovebox-{:08x}", rand::random::<u32>()));
        let mut helm = api.command("helm");
        helm.args(["install", &name, CHART, "--namespace", &name, "--create-namespace"]);
        helm.args(["--set-json", r#"{ "image": { "repository": "example.test" }, "sandboxes": { "warmPods": 0 } }"#]);
        helm.args(["--set-json", &values.to_string()]);
        let notes = tokio::task::spawn_blocking(move || run(&mut helm)).await.unwrap();
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/{name}/token");
        let token = api.call("POST", &account, json!({ "spec": { "expirationSeconds": 7200 } })).await;
        let namespace = format!("{name}-sandboxes");
        let token = text(&token["status"]["token"]).to_owned();
        Self { api, node: Node::start(api, &namespace), name, namespace, notes, token }
    }

    /// For the tests of other backends, when they are run again on this one.
    pub async fn shared_table() -> String {
        static SHARED: OnceCell<Release> = OnceCell::const_new();
        let start = async || {
            let release = Self::install(json!({ "sandboxes": { "coldAfter": "30s" } })).await;
            release.node.end_at_exit();
            release
        };
        let config = SHARED.get_or_init(start).await.config().await;
        config[config.find("[sandboxes.").unwrap()..].to_owned()
    }

    /// The path of a file with which the servers reach the API server at this port.
    pub fn kubeconfig(&self, port: u16) -> String {
        let file = self.api.folder.join(format!("{}-{port}.yaml", self.name));
        if !file.exists() {
            write_files(&self.api.folder, &[(file.to_str().unwrap(), &kubeconfig(port, &self.token))]);
        }
        file.display().to_string()
    }

    /// The chart's `glovebox.toml`. It ends in `[sandboxes.default]`.
    pub async fn config(&self) -> String {
        self.config_through(self.api.port).await
    }

    pub async fn config_through(&self, port: u16) -> String {
        let map = self.api.call("GET", &format!("/api/v1/namespaces/{0}/configmaps/{0}", self.name), Value::Null).await;
        format!("{}\nkubeconfig = '{}'\n", text(&map["data"]["glovebox.toml"]), self.kubeconfig(port))
    }

    /// On the sandboxes' namespace, as an administrator.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let group = if path.starts_with("networkpolicies") { "apis/networking.k8s.io/v1" } else { "api/v1" };
        self.api.call(method, &format!("/{group}/namespaces/{}/{path}", self.namespace), body).await
    }

    pub async fn all(&self, kind: &str) -> Vec<Value> {
        self.call("GET", kind, Value::Null).await["items"].as_array().unwrap().clone()
    }

    /// Waits until there are just that many, and returns them.
    pub async fn until_count(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} {kind}"), async || Some(self.all(kind).await).filter(|all| all.len() == count))
            .await
    }

    pub async fn only_pod(&self) -> Value {
        self.until_count("pods", 1).await.remove(0)
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut command = self.api.command("kubectl");
        command.args(["--namespace", &self.name]).args(arguments.split(' '));
        command
    }
}
