//! Reads the file as far as it can be read. Each wrong value is noted and left out, so that one run finds them all.

use std::collections::BTreeSet;
use std::path::Path;

use serde_path_to_error::Segment;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::problem::{Lines, Problem, key_and_parents};
use super::schema::Config;

const MOST_MISTAKES: usize = 100;
/// These decide what the other keys of their table must be.
const DECIDING_KEYS: [&str; 3] = [".backend", ".base_url", ".cloud"];

#[derive(Default)]
pub struct Mistakes {
    pub all: Vec<Problem>,
    /// The keys that are left out, as the file has them.
    left_out: Vec<String>,
    /// Each list that has lost an item, with the item's index at that time.
    shortened: Vec<(String, usize)>,
    /// Those that are not valid TOML.
    broken_lines: BTreeSet<Option<usize>>,
}

impl Mistakes {
    /// Keeps it unless it only follows from an earlier one. Returns its key as the file has it.
    pub fn add(&mut self, mut problem: Problem, lines: &Lines) -> String {
        for (list, lost) in self.shortened.iter().rev() {
            let item = problem.key.strip_prefix(list).and_then(|rest| rest.strip_prefix('[')?.split_once(']'));
            if let Some((index, rest)) = item.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest))) {
                problem.key = format!("{list}[{}]{rest}", index + usize::from(index >= *lost));
            }
        }
        let key = problem.key.clone();
        let is_within = |inner: &str, outer: &str| key_and_parents(inner).any(|parent| parent == outer);
        let follows = self.left_out.iter().any(|lost| {
            let decided =
                DECIDING_KEYS.iter().find_map(|name| lost.strip_suffix(name)).filter(|_| problem.offset.is_none());
            is_within(lost, &key) || is_within(&key, decided.unwrap_or(lost))
        });
        if !follows && !self.broken_lines.contains(&lines.line_of(&problem)) {
            self.all.push(problem);
        }
        key
    }
}

fn remove(value: &mut DeValue<'_>, path: &[&Segment]) -> Option<()> {
    match (value, path.split_first()?) {
        (DeValue::Table(table), (Segment::Map { key }, [])) => table.remove(key.as_str()).map(drop),
        (DeValue::Table(table), (Segment::Map { key }, rest)) => remove(table.get_mut(key.as_str())?.get_mut(), rest),
        (DeValue::Array(items), (Segment::Seq { index }, [])) => {
            *items = items.iter().enumerate().filter(|(own, _)| own != index).map(|(_, item)| item.clone()).collect();
            Some(())
        }
        (DeValue::Array(items), (Segment::Seq { index }, rest)) => remove(items.get_mut(*index)?.get_mut(), rest),
        _ => None,
    }
}

/// If there are too many mistakes to go on, the configuration is the default one.
pub fn parse(file: &Path, text: &str) -> (Config, Mistakes) {
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut root = DeValue::Table(table.into_inner());
    let lines = Lines::new(file, text, &root);
    let mut mistakes = Mistakes::default();
    let at = |key: &str, error: &toml::de::Error, remedy| Problem {
        offset: Some(error.span().map_or(0, |span| span.start)),
        ..Problem::new(key, error.message(), remedy)
    };
    for error in errors.iter().take(MOST_MISTAKES) {
        let problem =
            at("", error, "mend the TOML here: text goes in straight \"quotes\", and a key or table appears once");
        let line = lines.line_of(&problem);
        mistakes.add(problem, &lines);
        mistakes.broken_lines.insert(line);
    }
    for _ in 0..MOST_MISTAKES {
        let error = match serde_path_to_error::deserialize(ValueDeserializer::from(Spanned::new(0..0, root.clone()))) {
            Ok(config) => return (Config { lines, ..config }, mistakes),
            Err(error) => error,
        };
        let key = error.path().to_string();
        let path = Vec::from_iter(error.path());
        let remedy = "correct it as described; docs/configuration.md lists each key and its values";
        let left_out = mistakes.add(at(&key, error.inner(), remedy), &lines);
        mistakes.left_out.push(left_out);
        if let (Some(Segment::Seq { index }), Some((list, _))) = (path.last(), key.rsplit_once('[')) {
            mistakes.shortened.push((list.to_owned(), *index));
        }
        if remove(&mut root, &path).is_none() {
            break;
        }
    }
    mistakes.all.push(Problem::new("", "there may be more mistakes than these", "mend these, and try again"));
    (Config { lines, ..Config::default() }, mistakes)
}
