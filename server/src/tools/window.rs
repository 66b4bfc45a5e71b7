//! A range of a text's lines, and the words that say what lies outside it.

use super::capture::{MOST_BYTES, MOST_LINES};
use crate::event::Outcome;

pub struct Window {
    first: usize,
    last: usize,
    /// The line that the next text belongs to.
    line: usize,
    text: String,
    /// There is more than fits.
    pub overflowed: bool,
}

/// Counts a text's lines as it goes by.
#[derive(Default, derive_more::Display)]
#[display("{}{}", if *is_partial { "at least " } else { "" }, ended + usize::from(*is_in_line))]
pub struct LineCounter {
    ended: usize,
    is_in_line: bool,
    /// The text goes on past what was counted.
    pub is_partial: bool,
}

impl LineCounter {
    pub fn is_zero(&self) -> bool {
        self.ended == 0 && !self.is_in_line
    }

    pub fn count(&mut self, text: &str) {
        self.ended += text.matches('\n').count();
        self.is_in_line = text.bytes().last().map_or(self.is_in_line, |last| last != b'\n');
    }
}

impl Window {
    pub fn new(first: Option<usize>, count: Option<usize>) -> Self {
        let (first, count) = (first.unwrap_or(1).max(1), count.unwrap_or(MOST_LINES).clamp(1, MOST_LINES));
        Self { first, last: first.saturating_add(count - 1), line: 1, text: String::new(), overflowed: false }
    }

    pub fn push(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            if self.overflowed || self.line > self.last {
                self.overflowed = true;
                return;
            }
            if self.line >= self.first {
                let fitting = &piece[..piece.floor_char_boundary(MOST_BYTES - self.text.len())];
                self.text.push_str(fitting);
                self.overflowed = fitting.len() < piece.len();
            }
            self.line += usize::from(piece.ends_with('\n') && !self.overflowed);
        }
    }

    pub fn wants_next_line(&self) -> bool {
        !self.overflowed && (self.first..=self.last).contains(&self.line)
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// `unit` is what a line stands for, in the plural. `show` makes the lines fit for the model.
    pub fn into_outcome(self, unit: &str, total: &LineCounter, show: impl Fn(&str) -> String) -> Outcome {
        let Self { first, line, text, .. } = &self;
        Outcome::success(match (self.overflowed, text.rfind('\n')) {
            (false, _) if text.is_empty() && *first > 1 => {
                return Outcome::failure(format!("There is nothing at offset {first}. {unit} in all: {total}."));
            }
            (false, _) if text.is_empty() => "[Empty.]".to_owned(),
            (false, _) => show(text),
            (true, Some(end)) => format!(
                "{}[{unit} {first} to {} of {total}. For more, use offset {line}.]",
                show(&text[..=end]),
                line - 1
            ),
            (true, None) => format!(
                "{}\n[Line {first} of {total} is cut here, after {} bytes. A search shows the text around a match in it, and \
                 `cut -b` any part of a file's line. The next line is at offset {}.]",
                show(text),
                text.len(),
                first.saturating_add(1)
            ),
        })
    }
}

/// Adds a remark of the tool's own, on a line by itself.
pub fn remark(outcome: &mut Outcome, remark: &str) {
    let line_break = if outcome.output.is_empty() || outcome.output.ends_with('\n') { "" } else { "\n" };
    outcome.output.extend([line_break, remark]);
}

/// Of a long line, the text around the match that begins at `at`.
pub fn around(line: &str, at: usize) -> String {
    const CONTEXT_BYTES: usize = 250;
    if line.len() <= 3 * CONTEXT_BYTES {
        return line.to_owned();
    }
    let start = line.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
    let end = line.floor_char_boundary(at + 2 * CONTEXT_BYTES);
    let cut = |bytes: usize| if bytes == 0 { String::new() } else { format!("[… {bytes} bytes …]") };
    format!("{}{}{}", cut(start), &line[start..end], cut(line.len() - end))
}
