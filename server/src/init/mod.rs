//! `glovebox init`: a first configuration, from what a folder holds. It takes addresses and names, and never a secret.

mod compose;
mod found;
mod git;
mod kubeconfig;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use self::found::{Found, FoundService};
use crate::config::DEFAULT_FILE;
use crate::id;
use crate::projects::SKILL_FOLDERS;

const CA_FILE: &str = "glovebox-cluster-ca.pem";
const RUNBOOK_FOLDERS: [&str; 4] = ["runbooks", "runbook", "playbooks", "run-books"];
const DEEPEST_RUNBOOKS: usize = 3;

#[derive(Debug, clap::Args)]
pub struct InitOptions {
    /// The folder to look at, and to write in
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn init(InitOptions { dir }: &InitOptions) -> anyhow::Result<()> {
    let folder = dir.canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder.with_context(|| format!("there is no folder at {}", dir.display()))?;
    let file = dir.join(DEFAULT_FILE);
    ensure!(
        file.symlink_metadata().is_err(),
        "{} exists, and is left as it is; move it away to begin anew",
        file.display()
    );

    let mut found = Found::default();
    compose::discover(&folder, &mut found);
    git::discover(&folder, &mut found);
    kubeconfig::discover(&mut found);
    let holds_home =
        std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(&folder));
    if holds_home {
        found.notes.push(
            "This folder holds your home, so it is no source. Name the folders of your code in `sources`.".into(),
        );
    }
    let has_ca = found.cluster_ca.take().is_some_and(|pem| {
        let path = folder.join(CA_FILE);
        let is_there = write_new(&path, &pem).is_ok() || std::fs::read_to_string(&path).is_ok_and(|own| own == pem);
        found.notes.extend(
            (!is_there).then(|| format!("{CA_FILE} is taken, so name the cluster's authority in `outbound.ca_file`.")),
        );
        is_there
    });
    let runbooks = if holds_home { Vec::new() } else { runbook_folders(&folder) };
    let text = configuration(&folder, &found, (!holds_home).then_some(&runbooks), has_ca);
    write_new(&file, &text).with_context(|| format!("cannot write {}", file.display()))?;

    let mut out = io::stdout();
    writeln!(out, "Wrote {}{}.", file.display(), if has_ca { format!(" and {CA_FILE}") } else { String::new() })?;
    if !holds_home {
        writeln!(out, "  This folder is the source")?;
    }
    if found.services.is_empty() {
        writeln!(out, "  No service was found; the file has lines for a Prometheus to uncomment")?;
    }
    for FoundService { name, kind, url, origin, .. } in &found.services {
        writeln!(out, "  {name} ({kind}) at {url}, from {origin}")?;
    }
    let notes = runbooks.iter().map(|path| format!("Runbooks in {path}")).chain(found.notes);
    notes.into_iter().try_for_each(|note| writeln!(out, "  {}", glovebox_text::one_line(&note, 400)))?;
    let there = if dir == Path::new(".") { "" } else { " in that folder" };
    Ok(writeln!(out, "Read it, and add what is missing. Then run `glovebox doctor` and `glovebox serve`{there}.")?)
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes())
}

/// Those with Markdown in them, but for the ones that every source is searched for anyway.
fn runbook_folders(top: &Path) -> Vec<String> {
    let walk = |folder: &Path| {
        ignore::WalkBuilder::new(folder).max_depth(Some(DEEPEST_RUNBOOKS)).sort_by_file_name(Ord::cmp).build().flatten()
    };
    let is_markdown =
        |entry: ignore::DirEntry| entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
    let mut folders: Vec<PathBuf> = Vec::new();
    for entry in walk(top).skip(1).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir())) {
        let name = entry.file_name();
        let relative = entry.path().strip_prefix(top).unwrap_or(entry.path());
        let is_known = SKILL_FOLDERS
            .iter()
            .map(Path::new)
            .chain(folders.iter().map(PathBuf::as_path))
            .any(|known| relative.starts_with(known));
        if RUNBOOK_FOLDERS.iter().any(|own| name.eq_ignore_ascii_case(own))
            && !is_known
            && walk(entry.path()).any(is_markdown)
        {
            folders.push(relative.to_owned());
        }
    }
    folders.iter().filter_map(|folder| folder.to_str().map(str::to_owned)).collect()
}

/// A name that fits a table, a folder and a variable.
fn plain_name(text: &str, fallback: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match Vec::from_iter(words).join("-").to_ascii_lowercase() {
        name if name.is_empty() => fallback.to_owned(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) || ["out", "attachments"].contains(&&*name) => {
            format!("{fallback}-{name}")
        }
        name => name,
    }
}

/// `runbooks` is `None` if the folder is no source.
fn configuration(folder: &Path, found: &Found, runbooks: Option<&Vec<String>>, has_ca: bool) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let project = plain_name(&folder.file_name().unwrap_or_default().to_string_lossy(), "project");
    let mark = &id::sha256(folder.as_os_str().as_encoded_bytes())[..6];
    let mut lines = vec![format!(
        r#"# `glovebox doctor` tries all of this. `glovebox schema` prints every key, for your editor.
# You sign in with the link that `glovebox serve` prints. After a change here, send the server SIGHUP.

# Sessions and their key are kept outside this folder, where no commit or image picks them up.
data_dir = "~/.local/share/glovebox/{project}-{mark}"

# The model comes from ANTHROPIC_API_KEY or OPENAI_API_KEY. For a server of your own:
# [models.default]
# api = "openai"
# name = "qwen3:32b"
# base_url = "http://127.0.0.1:11434/v1""#
    )];
    if has_ca {
        lines.push(format!("\n# The cluster's public certificate. It is trusted for every connection.\n[outbound]\nca_file = \"{CA_FILE}\""));
    }
    lines.push(format!("\n[projects.{project}]"));
    if let Some(runbooks) = runbooks {
        lines.push("# Each sandbox gets a copy, without keys, .env files and what git ignores.".into());
        lines.push(format!(r#"sources = [{{ name = "{project}", path = "." }}]"#));
        lines.extend((!runbooks.is_empty()).then(|| format!("runbooks = {}", toml::Value::from(runbooks.clone()))));
    }
    lines.extend(found.notes.iter().map(|note| format!("# {}", glovebox_text::one_line(note, 400))));
    let mut names = BTreeSet::new();
    for FoundService { name, kind, url, personal, origin } in &found.services {
        let name = plain_name(name, kind);
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let name =
            [name.clone()].into_iter().chain(numbered).find(|name| names.insert(name.clone())).unwrap_or_default();
        lines.push(format!(
            "\n# From {origin}.\n[projects.{project}.services.{name}]\nkind = \"{kind}\"\nurl = {}",
            quoted(url)
        ));
        lines.push(match personal {
            Some(what) => format!(r#"personal = "{name} {what}"  # Each person pastes their own. For a shared one: secret = {{ env = "NAME" }}"#),
            None => format!(r#"# personal = "{name} token"  # If it needs a credential"#),
        });
    }
    if found.services.iter().all(|service| service.kind != "prometheus") {
        lines.push(format!(
            "\n# To let the agent read your metrics:\n# [projects.{project}.services.metrics]\n# kind = \"prometheus\"\n# url = \"http://127.0.0.1:9090\""
        ));
    }
    lines.push(
        "\n# To have alerts start investigations, send them to /hooks/prod with this bearer token,\n\
         # and add `unattended = true` to each service that those may read.\n\
         # [alerts.prod]\n# kind = \"alertmanager\"\n# secret = { env = \"HOOK_SECRET\" }\n"
            .into(),
    );
    lines.join("\n")
}
