//! A case's folder, in Harbor's format. Only what is in `environment` ever reaches the agent.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sandbox_client::quoted;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::EvalOptions;
use super::dockerfile::{self, Build, CONTEXT};
use crate::config::{self, CaseSettings, Writes};
use crate::tools::{Catalog, Display, ToolSpec};

const INSTRUCTION: &str = "instruction.md";
const MOST_CASES: usize = 10_000;
const LARGEST_TEXT: u64 = 256 << 10;
const USUAL_AGENT_TIMEOUT: f64 = 1800.0;
const USUAL_VERIFIER_TIMEOUT: f64 = 600.0;

/// What Glovebox uses of `task.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    agent: Phase,
    verifier: Phase,
    solution: Phase,
    environment: Phase,
    steps: Option<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    timeout_sec: Option<f64>,
    workdir: Option<String>,
    env: BTreeMap<String, String>,
}

impl Phase {
    fn timeout(&self, usual: f64) -> anyhow::Result<Duration> {
        let timeout = Duration::try_from_secs_f64(self.timeout_sec.unwrap_or(usual)).ok();
        timeout.filter(|timeout| !timeout.is_zero()).context("a `timeout_sec` in task.toml is not above zero")
    }

    fn exports(&self) -> String {
        self.env.iter().map(|(name, value)| format!("export {}\n", quoted(&format!("{name}={value}")))).collect()
    }
}

pub struct Case {
    pub name: String,
    pub folder: PathBuf,
    /// Of all its files.
    pub digest: String,
    pub instruction: String,
    pub agent_timeout: Duration,
    pub verifier_timeout: Duration,
    pub verifier_exports: String,
    pub solution_exports: String,
    build: Build,
    /// From a path in the build's context to the file here.
    files: BTreeMap<String, PathBuf>,
    number: usize,
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let file = fs::File::open(path)?;
        let text = glovebox_text::to_string(file, LARGEST_TEXT + 1)?;
        ensure!(text.len() as u64 <= LARGEST_TEXT, "it is larger than {}", bytesize::ByteSize(LARGEST_TEXT));
        Ok(text)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A link must not lead out of the folder, where the answer may be.
fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut walk = WalkBuilder::new(folder);
    let mut files = Vec::new();
    walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);

    for entry in walk.build().filter(|_| folder.exists()) {
        let path = entry?.into_path();
        ensure!(path.canonicalize()?.starts_with(folder), "{} is a link that leads out of its folder", path.display());
        files.extend(path.is_file().then_some(path));
    }
    Ok(files)
}

/// Unlike git's, each of Docker's patterns starts from the top.
fn docker_ignores(context: &Path) -> anyhow::Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(context);
    let file = context.join(".dockerignore");
    let text = if file.exists() { read_text(&file)? } else { String::new() };
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (negation, pattern) = line.split_at(usize::from(line.starts_with('!')));
        rules.add_line(None, &format!("{negation}/{}", pattern.trim_start_matches("./").trim_start_matches('/')))?;
    }
    Ok(rules.build()?)
}

impl Case {
    pub fn all_in(top: &Path) -> anyhow::Result<Vec<Self>> {
        let top = top.canonicalize().with_context(|| format!("there is no folder at {}", top.display()))?;
        let is_case = |folder: &Path| folder.join(INSTRUCTION).exists() || folder.join("task.toml").exists();
        let mut walk = WalkBuilder::new(&top);
        walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(3)).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| entry.path().is_dir() && !entry.path().parent().is_some_and(is_case));
        let folders =
            Vec::from_iter(walk.build().flatten().map(ignore::DirEntry::into_path).filter(|folder| is_case(folder)));
        ensure!(!folders.is_empty(), "{} holds no case, which is a folder with an {INSTRUCTION}", top.display());
        ensure!(folders.len() <= MOST_CASES, "{} holds more than {MOST_CASES} cases", top.display());
        let mut cases = Vec::new();
        let mut problems = String::new();
        for (folder, number) in folders.iter().zip(1..) {
            let base = if *folder == top { top.parent().unwrap_or(&top) } else { &top };
            let name = folder.strip_prefix(base).unwrap_or(folder).display().to_string();
            match Self::read(name.clone(), folder.canonicalize()?, number) {
                Ok(case) => cases.push(case),
                Err(error) => problems.push_str(&format!("\n- {name}: {error:#}")),
            }
        }
        ensure!(problems.is_empty(), "nothing was run, because of these cases:{problems}");
        Ok(cases)
    }

    fn read(name: String, folder: PathBuf, number: usize) -> anyhow::Result<Self> {
        let settings = folder.join("task.toml");
        let task: Task = if settings.exists() {
            toml::from_str(&read_text(&settings)?).context("task.toml")?
        } else {
            Task::default()
        };
        let environment = folder.join("environment");
        if task.steps.is_some()
            || ["docker-compose.yaml", "docker-compose.yml"].iter().any(|file| environment.join(file).exists())
        {
            bail!("a case with several steps or several containers is not supported");
        }
        ensure!(folder.join("tests/test.sh").is_file(), "tests/test.sh is missing");
        // Benchmarks mark their text with a first line that is not part of the task.
        let is_canary = |line: &&str| {
            line.trim().is_empty() || line.starts_with(['#', '<']) && line.to_lowercase().contains("canary")
        };
        let instruction =
            Vec::from_iter(read_text(&folder.join(INSTRUCTION))?.lines().skip_while(is_canary)).join("\n");
        ensure!(!instruction.is_empty(), "{INSTRUCTION} is empty");

        let recipe = environment.join("Dockerfile");
        let work_dir = task.environment.workdir.as_deref();
        let mut build = match recipe.exists() {
            true => dockerfile::translate(&read_text(&recipe)?).context("environment/Dockerfile")?,
            false => {
                dockerfile::translate(&format!("FROM scratch\nWORKDIR {}\nCOPY . .", work_dir.unwrap_or("/workdir")))?
            }
        };
        build.work_dir = work_dir.map_or(build.work_dir, str::to_owned);
        build.exports.push_str(&task.environment.exports());
        let in_context =
            |file: PathBuf| (format!("{CONTEXT}/{}", file.strip_prefix(&environment).unwrap_or(&file).display()), file);
        let ignored = docker_ignores(&environment)?;
        let is_sent = |file: &PathBuf| !ignored.matched_path_or_any_parents(file, false).is_ignore();
        let files = files_in(&environment)?.into_iter().filter(is_sent).map(in_context).collect();

        let mut digest = Sha256::new();
        for file in files_in(&folder)? {
            digest.update(format!("{:?} {}", file.strip_prefix(&folder)?, file.metadata()?.len()));
            std::io::copy(&mut fs::File::open(file)?, &mut digest)?;
        }
        Ok(Self {
            digest: format!("{:x}", digest.finalize())[..16].to_owned(),
            // With `!` in front, it would be a command.
            instruction: if instruction.starts_with('!') { format!(" {instruction}") } else { instruction },
            agent_timeout: task.agent.timeout(USUAL_AGENT_TIMEOUT)?,
            verifier_timeout: task.verifier.timeout(USUAL_VERIFIER_TIMEOUT)?,
            verifier_exports: task.verifier.exports(),
            solution_exports: task.solution.exports(),
            name,
            folder,
            build,
            files,
            number,
        })
    }

    pub fn has_solution(&self) -> bool {
        self.folder.join("solution/solve.sh").exists()
    }

    /// Not the folder's name, which may tell the answer.
    pub fn project_name(&self) -> String {
        format!("case-{}", self.number)
    }

    pub fn project(&self, options: &EvalOptions, catalog: &Catalog) -> config::Project {
        let Build { script, work_dir, exports } = self.build.clone();
        // A private tool reaches the owner's notes or other sessions, and so would carry an answer to the next attempt.
        let is_off = |tool: &ToolSpec| tool.is_private || options.baseline && tool.display != Display::Shell;
        config::Project {
            sandbox: config::DEFAULT_NAME.to_owned(),
            instructions: format!(
                "Commands and relative paths start in {work_dir}. Nobody can answer a question, so finish the task by yourself."
            ),
            files: self.files.clone(),
            setup: Some(script),
            disabled_tools: catalog.names_where(is_off),
            network: options.allow.clone(),
            // Nobody is there to approve one.
            writes: (!options.allow.is_empty()).then_some(Writes::Deny),
            case: Some(CaseSettings { work_dir, exports, is_bare: options.baseline }),
            ..config::Project::default()
        }
    }
}
