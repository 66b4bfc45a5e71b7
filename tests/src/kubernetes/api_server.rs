//! A real kube-apiserver with its etcd. No controller, scheduler or kubelet runs.

use std::process::Command;

use serde_json::Value;

use crate::process::{Daemon, Scratch, end_at_exit};
use crate::tls::Authority;
use crate::{free_port, tool, until, write_files};

const ADMIN_TOKEN: &str = "dummy-admin-token";
/// All that service accounts send and get, which is what Glovebox does.
const AUDIT: &str = "{ apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived],
    rules: [{ level: RequestResponse, userGroups: ['system:serviceaccounts'] }] }";

pub struct ApiServer {
    api: Daemon,
    etcd: Daemon,
    pub folder: Scratch,
    pub port: u16,
}

/// It checks no certificate.
pub fn kubeconfig(port: u16, token: &str) -> String {
    format!(
        "{{ current-context: a, contexts: [{{ name: a, context: {{ cluster: a, user: a }} }}], users: [{{ name: a, user: {{ token: '{token}' }} }}],
        clusters: [{{ name: a, cluster: {{ server: 'https://127.0.0.1:{port}', insecure-skip-tls-verify: true }} }}] }}"
    )
    .replacen("{ ", "---\n{ ", 1)
}

impl ApiServer {
    pub async fn start(authority: &Authority, more_flags: &str) -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let (tokens, admin) = (format!("{ADMIN_TOKEN},admin,1,system:masters\n"), kubeconfig(port, ADMIN_TOKEN));
        write_files(
            &folder,
            &[("tokens.csv", &tokens), ("admin.yaml", &admin), ("audit.yaml", &format!("---\n{AUDIT}"))],
        );
        let start = |program: &str, flags: String| {
            let mut command = Command::new(tool(&format!("kubernetes/bin/{program}")));
            Daemon::spawn(
                command.env_clear().current_dir(&*folder).args(flags.split_whitespace()),
                folder.join(format!("{program}.log")),
            )
        };
        let etcd = start(
            "etcd",
            format!(
                "--listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers} \
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
            ),
        );
        let [certificate, key] = ["tls.pem", "tls.key"].map(|file| authority.path(file));
        let api = start(
            "kube-apiserver",
            format!(
                "--etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --tls-cert-file={certificate} \
             --tls-private-key-file={key} --service-account-issuer=https://127.0.0.1:{port} --service-account-key-file={certificate} \
             --service-account-signing-key-file={key} --disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection \
             --authorization-mode=RBAC --token-auth-file=tokens.csv --audit-policy-file=audit.yaml --audit-log-path=audit.log \
             {more_flags}"
            ),
        );
        let mut server = Self { api, etcd, folder, port };
        until("the API server", async || {
            assert!(server.api.exited().is_none());
            server.request("GET", "/readyz").send().await.is_ok_and(|answer| answer.status().is_success())
        })
        .await;
        server
    }

    pub(super) fn end_at_exit(&self, authority: &Authority) {
        end_at_exit(self.api.id(), &self.folder);
        end_at_exit(self.etcd.id(), &authority.folder);
    }

    /// `kubectl` or `helm`, as an administrator.
    pub fn command(&self, program: &str) -> Command {
        let folder = if program == "helm" { program } else { "kubernetes" };
        let mut command = Command::new(tool(&format!("{folder}/bin/{program}")));
        command.env_clear().env("HOME", &*self.folder).env("KUBECONFIG", self.folder.join("admin.yaml"));
        command
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        thread_local!(static HTTP: reqwest::Client = crate::http().tls_danger_accept_invalid_certs(true).build().unwrap());
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        HTTP.with(|http| http.request(method.parse().unwrap(), url)).bearer_auth(ADMIN_TOKEN)
    }

    /// As an administrator. The object may be gone or have changed, but any other refusal is the test's mistake.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = self.request(method, path).header("content-type", kind);
        let answer = if body.is_null() { request } else { request.body(body.to_string()) }.send().await.unwrap();
        let (status, answer) = (answer.status().as_u16(), answer.json().await.unwrap());
        assert!(status < 300 || [404, 409].contains(&status), "{method} {path}: {answer}");
        answer
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        self.api.end(rustix::process::Signal::KILL);
    }
}
