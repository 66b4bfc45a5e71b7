//! The reads that are known to hand out secrets.

use std::sync::LazyLock;

use regex::RegexSet;
use sandbox_protocol::gate::Request;

use super::classify_http::resolved;

/// Each is matched against `HOST/PATH` in lower case. An API may stand behind a proxy's prefix.
const PLACES: [&str; 9] = [
    // Kubernetes. Even a list of names can hold each value in an annotation.
    r"/api/v1/(watch/)?(namespaces/[^/]+/)?secrets(/|$)",
    // Vault and OpenBao, for a client that does not send their headers.
    r"^[^/]+/v1/(secret|kv|cubbyhole)/",
    r"^[^/]+/v1/.+/(static-)?creds/",
    // GitLab's CI variables, trigger tokens and Terraform states.
    r"/api/v4/(admin/ci|(projects|groups)/.+)/(variables(/[^/.]+)?|triggers(/\d+)?|terraform/state/.+)$",
    // Google's Secret Manager, Azure's Key Vault and Heroku.
    r"/secrets/[^/]+/versions/[^/]+:access$",
    r"^[^/]+\.vault\.azure\.net(:\d+)?/secrets/",
    r"/apps/[^/]+/(releases/[^/]+/)?config-vars$",
    // The credentials of a machine in the cloud.
    r"/security-credentials/|/service-accounts/[^/]+/(token|identity)$|/identity/oauth2/token$",
    r"\.tfstate$",
];
const VAULT_HEADERS: [&str; 2] = ["x-vault-token", "x-vault-request"];
const VAULT_STATUS: [&str; 4] = ["health", "seal-status", "leader", "internal"];

pub fn hands_out_secrets(request: &Request) -> bool {
    static KNOWN: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(PLACES).expect("they are valid"));
    let segments = resolved(request.path());
    let host = request.origin.rsplit('/').next().unwrap_or_default().to_lowercase();
    // Vault's secrets can be mounted at any path.
    let is_vault = request.headers.iter().any(|(name, _)| VAULT_HEADERS.contains(&name.as_str()));
    let is_status =
        matches!(&segments[..], [_, sys, what, ..] if sys == "sys" && VAULT_STATUS.contains(&what.as_str()));
    is_vault && !is_status || KNOWN.is_match(&format!("{host}/{}", segments.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_of_secrets_are_told_from_their_neighbours() {
        for (url, header, expected) in [
            ("k8s.test/api/v1/namespaces/shop/secrets/db", "", true),
            ("k8s.test/api/v1/secrets?limit=500", "", true),
            ("k8s.test/k8s/clusters/c-1/api/v1/watch/namespaces/shop//%73ecrets/", "", true),
            ("k8s.test/api/v1/namespaces/shop/pods/../secrets", "", true),
            ("k8s.test/api/v1/namespaces/secrets/pods", "", false),
            ("k8s.test/api/v1/namespaces/shop/configmaps/secrets", "", false),
            ("vault.test/v1/team/data/db", "x-vault-token", true),
            ("vault.test/v1/database/creds/reader", "", true),
            ("vault.test/v1/sys/health", "x-vault-request", false),
            ("git.test/api/v4/projects/shop%2Fapi/variables", "", true),
            ("git.test/api/v4/projects/7/repository/files/variables.tf", "", false),
            ("google.test/v1/projects/a/secrets/db/versions/latest:access", "", true),
            ("shop.vault.azure.net/secrets/db?api-version=7.4", "", true),
            ("heroku.test/apps/shop/config-vars", "", true),
            ("metadata.test/latest/meta-data/iam/security-credentials/role", "", true),
            ("bucket.test/prod/terraform.tfstate", "", true),
            ("pypi.test/simple/secrets/", "", false),
        ] {
            let (host, target) = url.split_at(url.find('/').unwrap());
            let origin = format!("https://{host}");
            let headers = vec![(header.to_owned(), String::new())];
            let request = Request { origin, target: target.into(), headers, ..Request::default() };
            assert_eq!(hands_out_secrets(&request), expected, "{url}");
        }
    }
}
