//! What was written for a terminal, as plain text in which nothing is hidden.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

/// Only whole sequences, so that one that never ends cannot swallow the text after it.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-B]|[78=>M])").expect("it is valid")
});
/// A label, perhaps a bar, and a percentage that is not a table's field.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.*?)[\s#=>\[\]|.\-\x{2580}-\x{259f}]*?([0-9]{1,3}(?:\.[0-9]+)?) ?%(?:$|[^,;\t])")
        .expect("it is valid")
});
const CONTROL_PICTURES: u32 = 0x2400;

pub fn without_escapes(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') { ESCAPE.replace_all(text, "") } else { text.into() }
}

fn is_hidden(character: char) -> bool {
    character.is_control() && character != '\n' && character != '\t'
}

/// With a sign for each control character, such as ␁ for byte 1 and ␍ for a carriage return.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in without_escapes(text).chars() {
        match character {
            plain if !is_hidden(plain) => shown.push(plain),
            '\0'..' ' => shown.extend(char::from_u32(CONTROL_PICTURES + u32::from(character))),
            other => shown.extend(other.escape_unicode()),
        }
    }
    shown
}

/// As a reader would put it together who skips the signs. That may spell a secret.
pub fn without_controls(text: &str) -> String {
    without_escapes(text).replace(is_hidden, "")
}

/// Whether `next` is a later state of the same progress bar, and has all its words.
fn redraws(state: &str, next: &str) -> bool {
    fn read(state: &str) -> Option<(&str, f32)> {
        let parts = PROGRESS.captures(state)?;
        Some((parts.get(1)?.as_str(), parts[2].parse().ok()?))
    }
    fn words(state: &str) -> HashSet<&str> {
        let parts = state.split(|letter: char| !letter.is_alphanumeric());
        parts.filter(|word| word.starts_with(char::is_alphabetic)).collect()
    }
    read(state).zip(read(next)).is_some_and(|((label, done), (same, more))| label == same && done <= more)
        && words(state).is_subset(&words(next))
}

/// Without escapes, and with only the last state of a progress bar. All other text stays.
pub fn clean(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    for line in raw.split_inclusive('\n') {
        if !line.contains(is_hidden) {
            text.push_str(line);
            continue;
        }
        let plain = without_escapes(line.trim_end_matches('\n'));
        let mut states = plain.split('\r').filter(|state| !state.is_empty()).peekable();
        while let Some(state) = states.next() {
            match states.peek() {
                Some(next) if redraws(state, next) => {}
                Some(_) => text.extend([visible(state), visible("\r")]),
                None => text.push_str(&visible(state)),
            }
        }
        text.push_str(if line.ends_with('\n') { "\n" } else { "" });
    }
    text
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn cleaning_leaves_no_escape_and_loses_no_line(raw in r"(\x1b|\x1b\[|\x1b\]|\x1bP|[0-9;m%\r\n\x07\x00\x08\x7f\u{9b}é€😀 a]){0,60}") {
            let cleaned = clean(&raw);
            prop_assert!(!cleaned.contains(is_hidden), "{cleaned:?}");
            prop_assert_eq!(cleaned.matches('\n').count(), raw.matches('\n').count());
            prop_assert_eq!(clean(&cleaned), cleaned);
        }

        #[test]
        fn without_a_progress_bar_no_letter_is_lost(raw in r"[0-9a,é\r\n\x00\x01\x08 ]{0,60}") {
            let letters = |text: &str| text.matches(char::is_alphanumeric).collect::<String>();
            prop_assert_eq!(letters(&clean(&raw)), letters(&raw));
        }
    }
}
