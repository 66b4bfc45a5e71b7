//! Turns any amount of a command's output into what the model sees, in bounded memory.

use bytesize::ByteSize;

pub const MOST_LINES: usize = 2000;
pub const MOST_BYTES: usize = 50_000;
/// Kept of each end before cleaning, which can shrink text a lot.
const RAW_BYTES: usize = 256 << 10;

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
        let room = if self.tail.is_empty() { RAW_BYTES - self.head.len() } else { 0 };
        let (front, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(front);
        self.tail.push_str(rest);
        if self.tail.len() > 2 * RAW_BYTES {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - RAW_BYTES));
        }
    }

    /// All of it if it fits, or else its two ends and its size.
    pub fn excerpt(&self) -> String {
        let (head, tail) = if self.head.len() + self.tail.len() == self.bytes {
            let whole = clean(&format!("{}{}", self.head, self.tail));
            if whole.len() <= MOST_BYTES && whole.lines().count() <= MOST_LINES {
                return whole;
            }
            (whole.clone(), whole)
        } else {
            (clean(&self.head), clean(&self.tail))
        };
        let head = &head[..head.floor_char_boundary(MOST_BYTES / 2)];
        let head = head.match_indices('\n').take(MOST_LINES / 2).last().map_or(head, |(end, _)| &head[..end]);
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(MOST_BYTES / 2))..];
        let breaks = tail.trim_end().rmatch_indices('\n').take(MOST_LINES / 2);
        let tail = breaks.last().map_or(tail, |(start, _)| &tail[start + 1..]);
        let size = ByteSize(self.bytes as u64);
        format!("{head}\n[… The middle is cut: the output had {} lines, {size}. …]\n{tail}", self.lines)
    }
}

/// The last state of each line, without escapes.
pub fn clean(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    for line in raw.split_inclusive('\n') {
        // Line by line, so that an escape that never ends cannot swallow the rest.
        let plain = anstream::adapter::strip_str(line.trim_end_matches('\n')).to_string();
        text.push_str(plain.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default());
        text.push_str(if line.ends_with('\n') { "\n" } else { "" });
    }
    text
}
