//! The table of what is known about each kind of service. `kinds.toml` explains its fields.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::{Service, ServiceKind};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    hint: String,
    pub check: String,
    pub scheme: Option<String>,
    pub variables: BTreeMap<String, String>,
    reads: Vec<String>,
    writes: Vec<String>,
    secrets: Vec<String>,
    summaries: BTreeMap<String, String>,
}

/// The segments that stand for the pattern's stars.
fn captures<'a>(pattern: &str, segments: &'a [impl AsRef<str>]) -> Option<Vec<&'a str>> {
    let mut found = Vec::new();
    let mut segments = segments.iter().map(AsRef::as_ref);
    for wanted in pattern.split('/').skip(1) {
        match (wanted, segments.next()) {
            ("**", _) => return Some(found),
            ("*", Some(segment)) => found.push(segment),
            (_, segment) if segment == Some(wanted) => {}
            _ => return None,
        }
    }
    segments.next().is_none().then_some(found)
}

fn is_plain(captured: &[&str]) -> bool {
    captured.iter().all(|segment| !segment.is_empty() && !segment.starts_with('_'))
}

impl Kind {
    pub fn of(service: &Service) -> &'static Self {
        static ALL: LazyLock<BTreeMap<ServiceKind, Kind>> =
            LazyLock::new(|| toml::from_str(include_str!("kinds.toml")).expect("the table is valid"));
        &ALL[&service.kind]
    }

    /// Whether a POST to this path only reads.
    pub fn reads(&self, segments: &[&str]) -> bool {
        self.reads.iter().filter_map(|pattern| captures(pattern, segments)).any(|found| is_plain(&found))
    }

    pub fn always_writes(&self, segments: &[String]) -> bool {
        self.writes.iter().any(|pattern| captures(pattern, segments).is_some())
    }

    pub fn hands_out_secrets(&self, segments: &[String]) -> bool {
        self.secrets.iter().any(|pattern| captures(pattern, segments).is_some())
    }

    /// The sentence for such a request, with the segments that its numbers stand for.
    pub fn summary<'a>(&self, method: &str, segments: &'a [&str]) -> Option<(&str, Vec<&'a str>)> {
        self.summaries.iter().find_map(|(pattern, sentence)| {
            let found = captures(pattern.strip_prefix(method)?.strip_prefix(' ')?, segments)?;
            is_plain(&found).then_some((sentence.as_str(), found))
        })
    }
}

/// What the model is told of a service.
pub fn prompt_line(service: &Service) -> String {
    let hint = Kind::of(service)
        .hint
        .replace("{url}", &format!("${}", service.variable("URL")))
        .replace("{name}", &service.name);
    let kind = serde_json::to_value(service.kind).unwrap_or_default();
    format!("{} ({}): {hint}\n", service.name, kind.as_str().unwrap_or_default())
}
