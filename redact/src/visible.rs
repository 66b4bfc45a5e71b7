//! The bytes that a reader would see: no white space, no control character and no colour code.

use std::iter;
use std::ops::Range;

const ESCAPE: u8 = 0x1b;
pub const LONGEST_ESCAPE: usize = 32;

pub const fn is_visible(byte: u8) -> bool {
    byte > b' '
}

/// What lies between escape sequences, in one part or more. The last one ends before `raw` does only if a sequence there is unfinished.
pub fn between_escapes(raw: &[u8]) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    for at in memchr::memchr_iter(ESCAPE, raw).filter(|at| raw.get(at + 1).is_none_or(|next| *next == b'[')) {
        let mut parameters = raw.iter().skip(at + 2).take(LONGEST_ESCAPE);
        match parameters.position(|byte| !(0x20..0x40).contains(byte)) {
            _ if at < start => {}
            Some(length) => parts.push(std::mem::replace(&mut start, at + 3 + length)..at),
            None if raw.len() < at + 2 + LONGEST_ESCAPE => {
                parts.push(start..at);
                return parts;
            }
            None => {}
        }
    }
    parts.push(start..raw.len());
    parts
}

/// Those bytes, and where each stands in the raw text.
pub struct Visible {
    pub bytes: Vec<u8>,
    pub positions: Vec<usize>,
    /// Where an escape sequence begins that the text ends in the middle of, or else the text's end.
    pub unfinished: usize,
    end: usize,
}

impl Visible {
    pub fn of(raw: &[u8]) -> Self {
        Self::of_parts(raw, between_escapes(raw))
    }

    /// Without the escape sequences, and with them if there are any: one that lacks its end swallows a secret's start.
    pub fn readings(raw: &[u8]) -> Vec<Self> {
        let parts = between_escapes(raw);
        let whole = (parts[0].end < raw.len()).then(|| Self::of_parts(raw, Vec::from_iter(iter::once(0..raw.len()))));
        iter::once(Self::of_parts(raw, parts)).chain(whole).collect()
    }

    fn of_parts(raw: &[u8], parts: Vec<Range<usize>>) -> Self {
        let unfinished = parts.last().map_or(0, |last| last.end);
        let mut positions = Vec::with_capacity(raw.len());
        parts.into_iter().for_each(|part| positions.extend(part.filter(|position| is_visible(raw[*position]))));
        Self { bytes: positions.iter().map(|position| raw[*position]).collect(), positions, unfinished, end: raw.len() }
    }

    /// In the raw text, of so many visible bytes.
    pub fn start_of_last(&self, count: usize) -> usize {
        self.positions.get(self.bytes.len().saturating_sub(count)).copied().unwrap_or(self.end)
    }
}
