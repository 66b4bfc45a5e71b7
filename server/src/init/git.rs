//! The forge that a repository's remote is at.

use std::path::Path;
use std::process::Command;

use url::Url;

use super::found::{Found, FoundService};

pub fn look(folder: &Path, found: &mut Found) {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").arg("-C").arg(folder).args(arguments).output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    };
    let remotes = git(&["remote"]).unwrap_or_default();
    let name = remotes.lines().find(|name| *name == "origin").or(remotes.lines().next());
    let Some(url) =
        name.and_then(|name| git(&["remote", "get-url", "--", name])).and_then(|remote| forge_of(remote.trim()))
    else {
        return;
    };
    let (kind, personal) = match url.host_str().unwrap_or_default() {
        "github.com" => ("github", None),
        host if host.starts_with("github.") => ("github", Some("token")),
        host if host.starts_with("gitlab.") => ("gitlab", Some("token")),
        _ => ("git", None),
    };
    let url = url.origin().ascii_serialization();
    found.add(FoundService { name: "forge".into(), kind, url, personal, origin: "the git remote" });
}

/// A forge that is reached by SSH is taken to serve the web under the same name. A folder has no forge.
fn forge_of(remote: &str) -> Option<Url> {
    let url = match remote.contains("://") {
        true => Url::parse(remote).ok()?,
        false => {
            Url::parse(&format!("ssh://{}", remote.split_once(':').filter(|(host, _)| !host.contains('/'))?.0)).ok()?
        }
    };
    match url.scheme() {
        "http" | "https" => Some(url),
        _ => Url::parse(&format!("https://{}", url.host_str()?.trim_start_matches("ssh."))).ok(),
    }
}
