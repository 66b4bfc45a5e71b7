//! A project's skills, plain runbooks and `AGENTS.md` files. They are read on the server, so they need no sandbox.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use glovebox_text as text;
use ignore::WalkBuilder;

use super::listing::walker;
use super::{Project, checkout};
use crate::config;

/// Where a source may keep skills.
pub const SKILL_FOLDERS: [&str; 4] = [".agents/skills", ".claude/skills", "skills", "runbooks"];
/// Where sandboxes have the project's own `runbooks` folders.
const PLACE: &str = "/opt/glovebox/runbooks";
const MOST_RUNBOOKS: usize = 1000;
const MOST_FILES: usize = 50_000;
const LARGEST: u64 = 256 << 10;
/// The most that the format of skills allows.
const LONGEST_DESCRIPTION: usize = 1024;

pub struct Runbook {
    pub description: String,
    pub text: String,
    /// The folder in a sandbox that has it and the files beside it.
    pub sandbox_path: String,
}

#[derive(Default)]
pub struct Runbooks {
    pub by_name: BTreeMap<String, Runbook>,
    /// For the operator: what is not offered as it was written, and why.
    pub problems: Vec<String>,
}

/// A source, or one of the project's `runbooks` folders.
struct Root {
    folder: PathBuf,
    sandbox_path: String,
    /// The name of the source.
    source: Option<String>,
    /// All in it is committed.
    is_checkout: bool,
}

impl Root {
    /// The files in `folder` that git does not ignore.
    fn shared_in(&self, folder: &Path) -> HashSet<PathBuf> {
        let mut walk = walker(&self.folder, !self.is_checkout);
        let folder = folder.to_owned();
        let top = self.folder.clone();
        walk.follow_links(true).filter_entry(move |entry| {
            let is_inside = || entry.path().canonicalize().is_ok_and(|real| real.starts_with(&top));
            entry.path().starts_with(&folder) && entry.file_name() != ".git" && (is_inside() || !entry.path().is_dir())
        });
        walk.build().flatten().take(MOST_FILES).map(ignore::DirEntry::into_path).collect()
    }
}

fn is_named(file: &Path, name: &str) -> bool {
    file.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// The folders of a source's skills, from its top. They go into sandboxes even if git ignores them.
pub fn skills_in(source: &Path) -> Vec<PathBuf> {
    let found = SKILL_FOLDERS.iter().flat_map(|folder| walker(&source.join(folder), false).build().take(MOST_FILES));
    let skills = found.flatten().filter(|entry| is_named(entry.path(), "SKILL.md"));
    skills.filter_map(|entry| Some(entry.path().parent()?.strip_prefix(source).ok()?.to_owned())).collect()
}

fn own_folders(project: &config::Project, is_isolated: bool) -> impl Iterator<Item = (String, &Path)> {
    project.runbooks.iter().zip(1..).map(move |(folder, number)| {
        (if is_isolated { format!("{PLACE}/{number}") } else { folder.display().to_string() }, folder.as_path())
    })
}

impl Project {
    /// Each of the project's `runbooks` folders, with its place in a sandbox.
    pub(super) fn runbook_folders(&self) -> impl Iterator<Item = (String, &Path)> {
        own_folders(&self.config, self.capabilities().isolated)
    }

    /// A source that cannot be fetched just has none.
    pub async fn runbooks(&self) -> Runbooks {
        let mut checkouts = BTreeMap::new();
        for source in self.config.sources.iter().filter(|source| source.path.is_none()) {
            let checkout =
                checkout::existing_or_fetched(source, &self.outbound, &self.cache, &self.locks.fetching).await;
            checkouts.extend(checkout.map(|folder| (source.name.clone(), folder)));
        }
        let project = self.config.clone();
        let private = self.private_paths.clone();
        let is_isolated = self.capabilities().isolated;
        let collect = move || Runbooks::collect(&project, &checkouts, &private, is_isolated);
        let runbooks = tokio::task::spawn_blocking(collect).await.unwrap_or_default();
        let logged = std::mem::replace(&mut self.state.lock().runbook_problems, runbooks.problems.clone());
        for problem in runbooks.problems.iter().filter(|problem| !logged.contains(problem)) {
            tracing::warn!(project = self.name, "{problem}");
        }
        runbooks
    }
}

impl Runbooks {
    /// `checkouts` has the folder of each git source that has been fetched.
    pub fn collect(
        project: &config::Project,
        checkouts: &BTreeMap<String, PathBuf>,
        private: &[PathBuf],
        is_isolated: bool,
    ) -> Self {
        let own = own_folders(project, is_isolated).map(|(sandbox_path, folder)| (folder, sandbox_path, None));
        let sources = project.sources.iter().filter_map(|source| {
            let folder = source.path.as_deref().or_else(|| Some(checkouts.get(&source.name)?))?;
            Some((folder, format!("/workspace/{}", source.name), Some(source.name.clone())))
        });
        let private: Vec<_> = private.iter().flat_map(|path| path.canonicalize()).collect();
        let mut all = Self::default();
        for (folder, sandbox_path, source) in own.chain(sources) {
            let Ok(folder) = folder.canonicalize() else { continue };
            let is_checkout = source.as_ref().is_some_and(|name| checkouts.contains_key(name));
            let root = Root { folder, sandbox_path, source, is_checkout };
            for file in all.files_in(&root, &private) {
                if let Err(problem) = all.add(&root, &file) {
                    all.problems.push(format!("The runbook {} is not offered: {problem}.", file.display()));
                }
            }
        }
        all
    }

    /// With their links followed.
    fn files_in(&mut self, root: &Root, private: &[PathBuf]) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut folders = vec![root.folder.clone()];
        if root.source.is_some() {
            let top = fs::read_dir(&root.folder).into_iter().flatten().flatten().map(|entry| entry.path());
            files.extend(top.filter(|file| is_named(file, "AGENTS.md")));
            folders =
                SKILL_FOLDERS.iter().map(|folder| root.folder.join(folder)).filter(|folder| folder.exists()).collect();
        }
        // A repository's link must not lead to one of the server's own files.
        let top = root.folder.clone();
        let private = private.to_vec();
        let is_inside = move |path: &Path| {
            let is_private = |real: &Path| private.iter().any(|own| real.starts_with(own) && !top.starts_with(own));
            path.canonicalize().is_ok_and(|real| real.starts_with(&top) && !is_private(&real))
        };
        for folder in folders {
            let may_enter = is_inside.clone();
            let mut walk = WalkBuilder::new(&folder);
            walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
                !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"))
                    && entry.path().parent().is_some_and(&may_enter)
            });
            let found: Vec<_> = walk.build().flatten().take(MOST_FILES + 1).collect();
            if found.len() > MOST_FILES {
                self.problems
                    .push(format!("Only {MOST_FILES} files of {} are searched for runbooks.", folder.display()));
            }
            let skill_files = found.iter().filter(|entry| is_named(entry.path(), "SKILL.md"));
            let skills: Vec<_> = skill_files.filter_map(|entry| entry.path().parent()).collect();
            let takes_plain_files = root.source.is_none() || folder.ends_with("runbooks");
            let shared = if takes_plain_files { root.shared_in(&folder) } else { HashSet::new() };
            let is_plain = |file: &Path| {
                let is_markdown = file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
                is_markdown && shared.contains(file) && !skills.iter().any(|skill| file.starts_with(skill))
            };
            let leads_out =
                |entry: &ignore::DirEntry| entry.path_is_symlink() && entry.path().is_dir() && !is_inside(entry.path());
            let wanted = found
                .iter()
                .filter(|entry| is_named(entry.path(), "SKILL.md") || is_plain(entry.path()) || leads_out(entry));
            files.extend(wanted.map(|entry| entry.path().to_owned()));
        }
        let (inside, outside): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_inside(file));
        let problem =
            |file: &PathBuf| format!("The runbook {} is not offered: it is a link that leads outside.", file.display());
        self.problems.extend(outside.iter().map(problem));
        inside.into_iter().filter(|file| file.is_file()).collect()
    }

    fn add(&mut self, root: &Root, file: &Path) -> anyhow::Result<()> {
        let text = text::to_string(fs::File::open(file)?, LARGEST + 1)?;
        anyhow::ensure!(text.len() as u64 <= LARGEST, "it is larger than {}", ByteSize(LARGEST));
        let relative = file.strip_prefix(&root.folder)?;
        let folder = relative.parent().unwrap_or(relative);
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let (mut name, description) = match &root.source {
            Some(source) if relative.components().count() == 1 => {
                (format!("{source}/AGENTS.md"), format!("How to work in {source}. Read it first."))
            }
            _ => {
                let own_name = file.parent().and_then(Path::file_name).filter(|_| stem.eq_ignore_ascii_case("skill"));
                let (name, description) = self.describe(&text, file);
                (name.unwrap_or_else(|| own_name.map_or(stem, |name| name.to_string_lossy()).into_owned()), description)
            }
        };
        let sandbox_path =
            Path::new(&root.sandbox_path).join(folder).display().to_string().trim_end_matches('/').to_owned();
        match self.by_name.get(&name) {
            // The same skill is often linked from several folders.
            Some(same) if same.text == text => return Ok(()),
            Some(_) => name = format!("{name} ({})", Path::new(&root.sandbox_path).join(relative).display()),
            None => {}
        }
        anyhow::ensure!(self.by_name.len() < MOST_RUNBOOKS, "there are more than {MOST_RUNBOOKS}");
        self.by_name.insert(name, Runbook { description, text, sandbox_path });
        Ok(())
    }

    /// The name and description from the front matter. Without the latter, the first line serves.
    fn describe(&mut self, text: &str, file: &Path) -> (Option<String>, String) {
        let fenced = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (front, body) =
            fenced.map_or(("", text), |(front, rest)| (front, rest.split_once('\n').map_or("", |(_, body)| body)));
        let one_line = |text: &str| glovebox_text::one_line(text, LONGEST_DESCRIPTION);
        // People write "description: Use when: …", which other agents take.
        let quoted = |line: &str| match line.split_once(": ") {
            Some((key @ "description", text)) => format!("{key}: {}\n", serde_json::Value::from(text)),
            _ => format!("{line}\n"),
        };
        let parse = |front: &str| serde_norway::from_str::<Option<FrontMatter>>(front);
        let fields = match parse(front).or_else(|_| parse(&front.lines().map(quoted).collect::<String>())) {
            Ok(fields) => fields.unwrap_or_default(),
            Err(error) => {
                self.problems.push(format!(
                    "The front matter of {} is not valid YAML ({error}), so it is shown as it is.",
                    file.display()
                ));
                return (None, one_line(front));
            }
        };
        let first_line = || body.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty());
        let description = fields.description.as_deref().or_else(first_line).unwrap_or_default();
        (fields.name.as_deref().map(one_line).filter(|name| !name.is_empty()), one_line(description))
    }
}

#[derive(Default, serde::Deserialize)]
struct FrontMatter {
    #[serde(alias = "Name")]
    name: Option<String>,
    #[serde(alias = "Description")]
    description: Option<String>,
}
