//! A project's skills and `AGENTS.md` files. They are read on the server, so they need no sandbox.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Project, git};

/// Where a source may keep skills.
const SKILL_FOLDERS: [&str; 4] = [".agents/skills", ".claude/skills", "skills", "runbooks"];
const MOST_RUNBOOKS: usize = 60;
const LARGEST: u64 = 48 << 10;
const LONGEST_DESCRIPTION: usize = 300;

pub struct Runbook {
    pub description: String,
    pub text: String,
}

impl Project {
    /// By name. A source that cannot be fetched just has none.
    pub async fn runbooks(&self) -> BTreeMap<String, Runbook> {
        let mut sources = Vec::new();
        for source in &self.config.sources {
            let root = match &source.path {
                Some(folder) => Some(folder.clone()),
                None => git::any_checkout(source, &self.outbound, &self.cache, &self.fetching).await,
            };
            sources.extend(root.map(|root| (source.name.clone(), root)));
        }
        let (folders, private) = (self.config.runbooks.clone(), self.private_paths.clone());
        tokio::task::spawn_blocking(move || collect(&folders, &sources, &private)).await.unwrap_or_default()
    }
}

fn collect(folders: &[PathBuf], sources: &[(String, PathBuf)], private: &[PathBuf]) -> BTreeMap<String, Runbook> {
    let private: Vec<_> = private.iter().flat_map(|path| path.canonicalize()).collect();
    // A repository's symlink must not lead to one of the server's own files.
    let read = |root: &Path, file: &Path| {
        let (root, file) = (root.canonicalize().ok()?, file.canonicalize().ok()?);
        let is_private = private.iter().any(|path| file.starts_with(path) && !root.starts_with(path));
        let mut bytes = Vec::new();
        (file.starts_with(&root) && file.is_file() && !is_private)
            .then(|| fs::File::open(file))?
            .ok()?
            .take(LARGEST)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
    };
    let mut found = BTreeMap::new();
    for (name, root) in sources {
        let description = format!("How to work in {name}. Read it first.");
        found.extend(
            read(root, &root.join("AGENTS.md"))
                .map(|text| (format!("{name}/AGENTS.md"), Runbook { description, text })),
        );
    }
    let in_sources = sources.iter().flat_map(|(_, root)| SKILL_FOLDERS.map(|folder| (root, root.join(folder))));
    for (root, folder) in folders.iter().map(|folder| (folder, folder.clone())).chain(in_sources) {
        let mut skills: Vec<_> =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        skills.sort();
        for skill in skills.into_iter().take(MOST_RUNBOOKS.saturating_sub(found.len())) {
            let Some(text) = read(root, &skill.join("SKILL.md")) else { continue };
            let name = front_matter(&text, "name")
                .unwrap_or_else(|| skill.file_name().unwrap_or_default().to_string_lossy().into_owned());
            found
                .entry(name)
                .or_insert(Runbook { description: front_matter(&text, "description").unwrap_or_default(), text });
        }
    }
    found
}

/// A top-level YAML value, plain, quoted or folded, as one line.
fn front_matter(text: &str, key: &str) -> Option<String> {
    let (block, _) = text.strip_prefix("---")?.split_once("\n---")?;
    let mut lines = block.lines().skip_while(|line| line.split_once(':').is_none_or(|(name, _)| name != key));
    let first = lines.next()?.split_once(':')?.1.trim().trim_start_matches(['>', '|']).trim_start_matches(['-', '+']);
    let words: Vec<_> = [first]
        .into_iter()
        .chain(lines.take_while(|line| line.starts_with(' ')))
        .flat_map(str::split_whitespace)
        .collect();
    Some(words.join(" ").trim_matches(['"', '\'']).chars().take(LONGEST_DESCRIPTION).collect())
        .filter(|value: &String| !value.is_empty())
}
