//! How serious an entry is.

use std::sync::LazyLock;

use regex::Regex;

use crate::logs::Level;

const NAMES: [(Level, &[&str]); 3] = [
    (Level::Error, &["error", "err", "fatal", "crit", "critical", "panic", "severe", "emerg", "alert", "fail", "ftl"]),
    (Level::Warning, &["warn", "warning", "wrn"]),
    (
        Level::Info,
        &[
            "info",
            "inf",
            "information",
            "notice",
            "log",
            "debug",
            "dbg",
            "trace",
            "normal",
            "detail",
            "hint",
            "statement",
        ],
    ),
];
/// How many words may come before the level.
const MOST_WORDS: usize = 10;

static SPEAKS_OF_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"errors?|fail(ed|ure|ing)|fatal|panic|refused|timed out|out of memory|oom-?kill\w*|segfault|denied|no space left|\w+(?-i:Exception|Error)";
    Regex::new(&format!(r"(?i)(?:^|[^\w/=.-])(?:{words})(?:$|[^\w=/-])")).expect("it is valid")
});
static DENIES_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(no|0|without) (errors?|fail\w+)|(errors?|fail\w+): ?0\b").expect("it is valid")
});

pub fn named(name: &str) -> Option<Level> {
    NAMES.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name))).map(|(level, _)| *level)
}

/// Of a field, which may hold a letter, or a number of syslog's or of Pino's.
pub fn of_field(value: &str) -> Option<Level> {
    named(value).or(match (value, value.parse::<u8>()) {
        ("E" | "F", _) | (_, Ok(0..=3 | 50..)) => Some(Level::Error),
        ("W", _) | (_, Ok(4 | 40..)) => Some(Level::Warning),
        ("I" | "D", _) | (_, Ok(_)) => Some(Level::Info),
        _ => None,
    })
}

pub fn of_status(status: &str) -> Option<Level> {
    match status.parse::<u16>().ok()? {
        500..600 => Some(Level::Error),
        401 | 403 | 408 | 429 | 499 => Some(Level::Warning),
        100..500 => Some(Level::Info),
        _ => None,
    }
}

/// The level that a line names near its start.
pub fn stated(text: &str) -> Option<Level> {
    if let Some(priority) = text.strip_prefix('<').and_then(|rest| rest.split_once('>')?.0.parse::<u8>().ok()) {
        return of_field(&(priority % 8).to_string());
    }
    // Most logs begin with it.
    let first = &text[..text.bytes().take_while(u8::is_ascii_alphabetic).count()];
    if let Some(level) = named(first).filter(|_| text[first.len()..].starts_with(' ')) {
        return Some(level);
    }
    text.split_whitespace().take(MOST_WORDS).enumerate().find_map(|(place, word)| {
        let name = word.trim_end_matches(|c: char| !c.is_alphabetic());
        let name = name.strip_prefix("level=").unwrap_or(name).rsplit(['[', ':', '|', '(', '"', '.']).next()?;
        // Further on, a word in lower case is the message's own, unless it is marked.
        let is_marked = place == 0
            || word.ends_with([']', '|'])
            || word.starts_with("level=")
            || !name.contains(char::is_lowercase);
        named(name).filter(|_| is_marked)
    })
}

/// For an entry that names no level.
pub fn from_words(text: &str) -> Level {
    if SPEAKS_OF_FAILURE.is_match(text) && !DENIES_FAILURE.is_match(text) { Level::Error } else { Level::Info }
}
