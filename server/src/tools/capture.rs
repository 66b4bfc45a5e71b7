//! Turns any amount of a command's output into what the model sees, in bounded memory.

use bytesize::ByteSize;

pub const MOST_LINES: usize = 2000;
pub const MOST_BYTES: usize = 50_000;
/// How much of each end is kept.
const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Capture {
    head: String,
    tail: String,
    bytes: usize,
    lines: usize,
}

impl Capture {
    pub fn push(&mut self, text: &str) {
        self.bytes += text.len();
        self.lines += text.bytes().filter(|byte| *byte == b'\n').count();
        let room = if self.tail.is_empty() { HEAD_BYTES - self.head.len() } else { 0 };
        let (front, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(front);
        self.tail.push_str(rest);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - TAIL_BYTES));
        }
    }

    /// All that is kept, as it was written.
    pub fn raw(&self) -> String {
        match self.bytes - self.head.len() - self.tail.len() {
            0 => format!("{}{}", self.head, self.tail),
            lost => format!("{}\n[… {} here were not kept. …]\n{}", self.head, ByteSize(lost as u64), self.tail),
        }
    }

    /// The two ends of `whole` with its size, or `None` if all of it fits.
    pub fn excerpt(&self, whole: &str, id: &str) -> Option<String> {
        if whole.len() <= MOST_BYTES && whole.lines().count() <= MOST_LINES {
            return None;
        }
        let head = &whole[..whole.floor_char_boundary(MOST_BYTES / 2)];
        let head = head.match_indices('\n').take(MOST_LINES / 2).last().map_or(head, |(end, _)| &head[..end]);
        let tail = whole[whole.ceil_char_boundary(whole.len().saturating_sub(MOST_BYTES / 2))..].trim_end();
        let tail = tail.rmatch_indices('\n').take(MOST_LINES / 2).last().map_or(tail, |(start, _)| &tail[start + 1..]);
        let end = if whole.ends_with('\n') { "\n" } else { "" };
        let (lines, size) = (self.lines, ByteSize(self.bytes as u64));
        Some(format!(
            "{head}\n[… The middle is cut: there were {lines} lines, {size}. `output` can page and search it under the id {id}. …]\n{tail}{end}"
        ))
    }
}

/// The last state of each line, without escapes.
pub fn clean(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    for line in raw.split_inclusive('\n') {
        if !line.trim_end_matches('\n').contains(char::is_control) {
            text.push_str(line);
            continue;
        }
        // Line by line, so that an escape that never ends cannot swallow the rest.
        let plain = anstream::adapter::strip_str(line.trim_end_matches('\n')).to_string();
        let state = plain.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
        // Some terminals take U+009B and its kin as escapes.
        text.extend(state.chars().filter(|c| c.is_ascii() || !c.is_control()));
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
        fn cleaning_leaves_no_escape_and_loses_no_line(raw in r"(\x1b|\x1b\[|\x1b\]|\x1bP|[0-9;m\r\n\x07\x00\x08\x7f\u{9b}é€😀 a]){0,60}") {
            let cleaned = clean(&raw);
            prop_assert!(!cleaned.contains(['\x1b', '\r', '\0', '\u{9b}']), "{cleaned:?}");
            prop_assert_eq!(cleaned.matches('\n').count(), raw.matches('\n').count());
            prop_assert_eq!(clean(&cleaned), cleaned);
        }

        #[test]
        fn what_the_model_gets_is_bounded(pieces in prop::collection::vec((r"[a€😀\n ]{0,5}", prop_oneof![50 => 0usize..6000, 1 => 300_000usize..900_000]), 0..4)) {
            let mut capture = Capture::default();
            pieces.iter().for_each(|(piece, times)| capture.push(&piece.repeat(*times)));
            let whole = capture.raw();
            let shown = capture.excerpt(&whole, "id").unwrap_or(whole);
            prop_assert!(shown.len() < MOST_BYTES + 200 && shown.lines().count() < MOST_LINES + 5);
        }
    }
}
