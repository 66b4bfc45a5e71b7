//! Mistakes in the configuration, told with their line, key and remedy.
//! The line itself is never quoted, because it may hold a secret.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use toml::de::DeValue;

pub struct Problem {
    /// Such as `projects.shop.sources[0].path`.
    pub key: String,
    pub mistake: String,
    pub remedy: String,
    /// Where in the file, if the parser has said.
    pub offset: Option<usize>,
}

impl Problem {
    pub fn new(key: impl Display, mistake: impl Display, remedy: impl Display) -> Self {
        Self { key: key.to_string(), mistake: mistake.to_string(), remedy: remedy.to_string(), offset: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the configuration {file}: {cause}")]
    Unreadable { file: PathBuf, cause: String },
    #[error("the configuration needs mending{0}")]
    Mistakes(String),
}

/// Where the file has each key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lines {
    /// Empty if there is none.
    file: PathBuf,
    modified_at: Option<SystemTime>,
    line_ends: Vec<usize>,
    offsets: BTreeMap<String, usize>,
}

/// The key itself, and then those of the tables and lists around it.
pub(super) fn key_and_parents(key: &str) -> impl Iterator<Item = &str> {
    std::iter::once(key).chain(key.rmatch_indices(['.', '[']).map(|(end, _)| &key[..end]))
}

fn modified_at(file: &Path) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}

impl Lines {
    pub fn file(&self) -> Option<&Path> {
        Some(&*self.file).filter(|file| !file.as_os_str().is_empty())
    }

    /// Whether the file has been saved since it was read.
    pub fn are_out_of_date(&self) -> bool {
        modified_at(&self.file) != self.modified_at
    }

    pub(super) fn new(file: &Path, text: &str, root: &DeValue<'_>) -> Self {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let mut lines =
            Self { file: file.to_owned(), modified_at: modified_at(file), line_ends, offsets: BTreeMap::new() };
        lines.add("", root);
        lines
    }

    fn add(&mut self, key: &str, value: &DeValue<'_>) {
        let dot = if key.is_empty() { "" } else { "." };
        let fields = value
            .as_table()
            .into_iter()
            .flatten()
            .map(|(name, inner)| (format!("{key}{dot}{}", name.get_ref()), inner));
        let items =
            value.as_array().into_iter().flatten().enumerate().map(|(index, inner)| (format!("{key}[{index}]"), inner));
        for (key, inner) in fields.chain(items) {
            self.add(&key, inner.get_ref());
            self.offsets.insert(key, inner.span().start);
        }
    }

    /// For a key that is not written, that of the nearest table around it.
    pub(super) fn line_of(&self, problem: &Problem) -> Option<usize> {
        let of_key = |key: &str| self.offsets.get(key).copied();
        let offset =
            of_key(&problem.key).or(problem.offset).or_else(|| key_and_parents(&problem.key).find_map(of_key))?;
        Some(self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    /// Fails with all of them, in the order of the file, unless there are none.
    pub fn explain(&self, mut problems: Vec<Problem>) -> Result<(), ConfigError> {
        problems.sort_by_key(|problem| self.line_of(problem));
        let mut report = String::new();
        for problem in problems {
            let location = self.line_of(&problem).map(|line| format!("{}, line {line}: ", self.file.display()));
            let key = Some(problem.key).filter(|key| !key.is_empty()).map(|key| format!("`{key}`: "));
            let location = location.unwrap_or_default();
            let key = key.unwrap_or_default();
            write!(report, "\n\n{location}{key}{}\n  To mend it: {}", problem.mistake.trim(), problem.remedy).ok();
        }
        if report.is_empty() { Ok(()) } else { Err(ConfigError::Mistakes(report)) }
    }
}
