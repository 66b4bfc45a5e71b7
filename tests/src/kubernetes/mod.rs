//! Kubernetes, both as what a user investigates and as where sandboxes run.

mod api_server;
mod installed;
mod node;
mod release;

use self::api_server::ApiServer;
pub use self::installed::{IMAGES, Installed, kubectl};
pub use self::node::{Node, Scheduling};
pub use self::release::{CHART, Release};
use crate::gitea::Gitea;
use crate::process::run;
use crate::tls::Authority;

/// It trusts Gitea's ID tokens. The namespace `prod` has a pod `web` and a deployment `checkout`, which the group `ops`
/// may change.
#[derive(derive_more::Deref)]
pub struct Kubernetes(ApiServer);

impl Kubernetes {
    pub async fn start(authority: &Authority, gitea: &Gitea, client_id: &str) -> Self {
        let flags = format!(
            "--oidc-issuer-url={} --oidc-ca-file={} --oidc-client-id={client_id} --oidc-username-claim=preferred_username \
             --oidc-username-prefix=- --oidc-groups-claim=groups",
            gitea.url,
            authority.path("ca.pem")
        );
        let cluster = Self(ApiServer::start(authority, &flags).await);
        for step in [
            "create namespace prod",
            "run web --image example.test/web",
            "create deployment checkout --image example.test/checkout:1 --replicas 6",
            "create role operator --verb get,list,watch,delete,create,patch --resource pods,pods/exec,deployments,deployments/scale",
            "create rolebinding ops --role operator --group ops",
        ] {
            cluster.kubectl(step);
        }
        cluster
    }

    fn kubectl(&self, arguments: &str) -> String {
        run(self.command("kubectl").args(arguments.split(' ')).args(["-n", "prod"]))
    }

    pub fn pods(&self) -> String {
        self.kubectl("get pods -o name")
    }
}
