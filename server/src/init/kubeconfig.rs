//! The cluster of the kubeconfig's current context. Its users are never looked at.

use std::path::PathBuf;

use data_encoding::BASE64_MIME;
use serde_norway::Value;

use super::found::{Found, FoundService, read_text};

pub fn discover(found: &mut Found) {
    let files: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let configs = Vec::from_iter(
        files.iter().filter(|file| file.exists()).filter_map(|file| Some((file, found.read_yaml(file)?))),
    );
    // As in kubectl, the first file that has a name wins.
    let named = |list: &str, name: &Value| {
        configs.iter().find_map(|(file, config)| {
            Some((*file, config[list].as_sequence()?.iter().find(|entry| entry["name"] == *name)?))
        })
    };
    let cluster = || {
        let mut currents = configs.iter().map(|(_, config)| &config["current-context"]);
        let (_, context) =
            named("contexts", currents.find(|name| name.as_str().is_some_and(|name| !name.is_empty()))?)?;
        let (file, cluster) = named("clusters", &context["context"]["cluster"])?;
        let url = url::Url::parse(cluster["cluster"]["server"].as_str()?)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))?;
        Some((file, &cluster["cluster"], url))
    };
    let Some((file, cluster, url)) = cluster() else {
        let note = "The kubeconfig has no current context with a server, so no cluster is listed.";
        return found.notes.extend((!configs.is_empty()).then(|| note.into()));
    };
    let inline = cluster["certificate-authority-data"]
        .as_str()
        .and_then(|data| String::from_utf8(BASE64_MIME.decode(data.trim().as_bytes()).ok()?).ok());
    let beside = || read_text(&file.parent()?.join(cluster["certificate-authority"].as_str()?)).ok();
    found.cluster_ca =
        inline.or_else(beside).filter(|pem| pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY"));
    let url = format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let origin = "the kubeconfig's current context";
    found.add(FoundService { name: "cluster".into(), kind: "kubernetes", url, personal: Some("token"), origin });
}
