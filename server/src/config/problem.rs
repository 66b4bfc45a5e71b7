//! Mistakes in the configuration, told with their line, key and remedy.
//! The line itself is never quoted, because it may hold a secret.

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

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

impl ConfigError {
    pub(super) fn new(file: Option<&Path>, text: &str, problems: Vec<Problem>) -> Self {
        let mut report = String::new();
        for problem in problems {
            let offset = problem.offset.or_else(|| locate(text, &problem.key));
            let line = offset.map(|offset| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1);
            let location = file.zip(line).map(|(file, line)| format!("{}, line {line}: ", file.display()));
            let key = Some(problem.key).filter(|key| key.len() > 1).map(|key| format!("`{key}`: "));
            let (location, key) = (location.unwrap_or_default(), key.unwrap_or_default());
            write!(report, "\n\n{location}{key}{}\n  To mend it: {}", problem.mistake.trim(), problem.remedy).ok();
        }
        Self::Mistakes(report)
    }
}

/// Where the key is written, or else the nearest table around it.
fn locate(text: &str, key: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut offset) = (&root, None);
    for step in key.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        let index = step.parse::<usize>().ok();
        let Some(inner) = value.get(step).or_else(|| value.get(index?)) else { break };
        (value, offset) = (inner.get_ref(), Some(inner.span().start));
    }
    offset
}
