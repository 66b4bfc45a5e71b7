//! The forge that a repository's remote is at.

use std::path::Path;
use std::process::Command;

use url::Url;

use super::found::{Found, FoundService};

pub fn discover(folder: &Path, found: &mut Found) {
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
    if !url.host_str().is_some_and(|host| host.contains('.')) && url.scheme() == "https" && url.port().is_none() {
        return found.notes.push(format!(
            "The git remote's host, {}, may be an alias. Add its forge as a service.",
            url.host_str().unwrap_or_default()
        ));
    }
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
        _ => {
            let host = real_ssh_host(url.host_str()?).or(url.host_str().map(str::to_owned))?;
            Url::parse(&format!("https://{}", host.trim_start_matches("ssh."))).ok()
        }
    }
}

/// SSH's own settings may make the name an alias. With `-G`, it prints them and connects to nothing.
fn real_ssh_host(name: &str) -> Option<String> {
    let settings = String::from_utf8(Command::new("ssh").args(["-G", "--", name]).output().ok()?.stdout).ok()?;
    settings.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}
