//! A real kube-apiserver that trusts Gitea's ID tokens. The namespace `prod` has a pod `web` and a
//! deployment `checkout`, which the group `ops` may change.

use std::process::Command;

use crate::gitea::Gitea;
use crate::process::{Daemon, Scratch, run};
use crate::tls::Authority;
use crate::{free_port, tool, until, write_files};

const ADMIN_TOKEN: &str = "dummy-admin-token";

pub struct Kubernetes {
    api: Daemon,
    _etcd: Daemon,
    folder: Scratch,
    pub port: u16,
}

impl Kubernetes {
    pub async fn start(authority: &Authority, gitea: &Gitea, client_id: &str) -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        write_files(&folder, &[("tokens.csv", &format!("{ADMIN_TOKEN},admin,1,system:masters\n"))]);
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
        let [ca, certificate, key] = ["ca.pem", "tls.pem", "tls.key"].map(|file| authority.path(file));
        let api = start(
            "kube-apiserver",
            format!(
                "--etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --tls-cert-file={certificate} \
             --tls-private-key-file={key} --service-account-issuer=https://127.0.0.1:{port} --service-account-key-file={certificate} \
             --service-account-signing-key-file={key} --disable-admission-plugins=ServiceAccount --authorization-mode=RBAC \
             --token-auth-file=tokens.csv --oidc-issuer-url={} --oidc-ca-file={ca} --oidc-client-id={client_id} \
             --oidc-username-claim=preferred_username --oidc-username-prefix=- --oidc-groups-claim=groups",
                gitea.url
            ),
        );
        let mut cluster = Self { api, _etcd: etcd, folder, port };
        until("the API server", async || {
            assert!(cluster.api.exited().is_none());
            cluster.kubectl("get --raw /readyz").output().unwrap().status.success()
        })
        .await;
        for step in [
            "create namespace prod",
            "run web --image example.test/web",
            "create deployment checkout --image example.test/checkout:1 --replicas 6",
            "create role operator --verb get,list,watch,delete,create,patch --resource pods,pods/exec,deployments,deployments/scale",
            "create rolebinding ops --role operator --group ops",
        ] {
            run(&mut cluster.kubectl(step));
        }
        cluster
    }

    fn kubectl(&self, arguments: &str) -> Command {
        let mut command = Command::new(tool("kubernetes/bin/kubectl"));
        command.env_clear().env("HOME", &*self.folder).args(arguments.split(' '));
        command.args([
            "-n",
            "prod",
            "--insecure-skip-tls-verify",
            "--token",
            ADMIN_TOKEN,
            "-s",
            &format!("https://127.0.0.1:{}", self.port),
        ]);
        command
    }

    pub fn pods(&self) -> String {
        run(&mut self.kubectl("get pods -o name"))
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        self.api.end(rustix::process::Signal::KILL);
    }
}
