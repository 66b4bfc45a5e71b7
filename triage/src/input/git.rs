//! The output of `git log`, in its formats of several lines.

use std::sync::LazyLock;

use regex::Regex;

use super::source::{Content, Source};
use crate::error::Result;
use crate::logs::{Entry, Level};
use crate::time::Millis;

static COMMIT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[*|\\/ ]*commit ([0-9a-f]{7,64})\b").expect("it is valid"));
static ONE_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9a-f]{7,9}[ |\t]|(?:^|[ |\t])(?:[0-9a-f]{7}|[0-9a-f]{40})[ |\t]").expect("it is valid")
});

pub fn is_log(head: &str) -> bool {
    head.lines().take(5).any(|line| COMMIT.is_match(line))
}

/// As with `--format='%h %cI %s'`: each line has a hash of its own.
pub fn has_a_commit_on_each_line(head: &str) -> bool {
    let mut hashes = std::collections::HashSet::new();
    let mut lines = head.lines().filter(|line| !line.trim().is_empty()).take(50);
    lines.all(|line| {
        ONE_LINE.find(line).is_some_and(|hash| hash.start() < 50 && hashes.insert(hash.as_str()))
            && super::levels::stated(&line[..line.floor_char_boundary(45)]).is_none()
    }) && hashes.iter().any(|hash| hash.contains(char::is_alphabetic))
}

#[derive(Default)]
struct Commit {
    hash: String,
    line_number: u64,
    author: String,
    at: Option<Millis>,
}

pub fn read(content: Content<'_>, source: &mut Source<'_>) -> Result<()> {
    let mut open: Option<Commit> = None;
    let add = |Commit { hash, line_number, author, at }, subject: &str, source: &mut Source<'_>| {
        let text = format!("{hash:.12} {subject} ({author})");
        match at {
            Some(at) => {
                let entry = Entry { at, line_number, level: Level::Info, text: &text, raw: &text, duration: None };
                source.entry(&entry, Some("commit"));
            }
            None => source.unplaced(&text),
        }
    };
    source.for_each_line(content, |source, line| {
        if let Some(start) = COMMIT.captures(line).filter(|_| !line.starts_with(' ')) {
            let next = Commit { hash: start[1].to_owned(), line_number: source.line_number, ..Commit::default() };
            open.replace(next).into_iter().for_each(|without_subject| add(without_subject, "", source));
            return Ok(());
        }
        let (Some(commit), text) = (&mut open, line.trim_start_matches(['|', '\\', '/', ' '])) else { return Ok(()) };
        match text.split_once(':') {
            _ if text.is_empty() => {}
            Some(("Author", name)) => name.split('<').next().unwrap_or_default().trim().clone_into(&mut commit.author),
            // The last is when it was committed, which is nearer to when it took effect.
            Some(("Date" | "AuthorDate" | "CommitDate", date)) => commit.at = source.times.whole(date)?,
            Some(("Merge" | "Commit" | "gpg", _)) => {}
            _ => open.take().into_iter().for_each(|commit| add(commit, text, source)),
        }
        Ok(())
    })?;
    open.into_iter().for_each(|commit| add(commit, "", source));
    Ok(())
}
