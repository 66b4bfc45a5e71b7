//! A range of a text's lines, and the words that say what lies outside it.

use std::collections::VecDeque;

use super::capture::MOST_LINES;
use crate::agent::LONGEST_RESULT;
use crate::event::Outcome;

pub struct LineRange {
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
#[display("{}{}", if *is_partial { "at least " } else { "" }, self.lines())]
pub struct LineCounter {
    ended: usize,
    is_in_line: bool,
    /// The text goes on past what was counted.
    pub is_partial: bool,
}

impl LineCounter {
    pub fn lines(&self) -> usize {
        self.ended + usize::from(self.is_in_line)
    }

    pub fn is_zero(&self) -> bool {
        self.ended == 0 && !self.is_in_line
    }

    pub fn count(&mut self, text: &str) {
        self.ended += text.matches('\n').count();
        self.is_in_line = text.bytes().last().map_or(self.is_in_line, |last| last != b'\n');
    }
}

impl LineRange {
    pub fn new(first: Option<usize>, count: Option<usize>) -> Self {
        let first = first.unwrap_or(1).max(1);
        let count = count.unwrap_or(MOST_LINES).clamp(1, MOST_LINES);
        Self { first, last: first.saturating_add(count - 1), line: 1, text: String::new(), overflowed: false }
    }

    pub fn push(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            if self.overflowed || self.line > self.last {
                self.overflowed = true;
                return;
            }
            if self.line >= self.first {
                let fitting = &piece[..piece.floor_char_boundary(LONGEST_RESULT - self.text.len())];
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

/// The last lines of a text, as many as were asked for and fit.
pub struct Tail {
    count: usize,
    lines: VecDeque<String>,
    bytes: usize,
}

impl Tail {
    pub fn new(count: usize) -> Self {
        Self { count: count.clamp(1, MOST_LINES), lines: VecDeque::new(), bytes: 0 }
    }

    pub fn push(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            match self.lines.back_mut().filter(|last| !last.ends_with('\n')) {
                Some(last) => last.push_str(piece),
                None => self.lines.push_back(piece.to_owned()),
            }
            self.bytes += piece.len();
            while self.lines.len() > self.count || self.bytes > LONGEST_RESULT && self.lines.len() > 1 {
                self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
            }
            if let Some(long) = self.lines.front_mut().filter(|line| line.len() > LONGEST_RESULT) {
                long.replace_range(..long.ceil_char_boundary(long.len() - LONGEST_RESULT + 20), "[… cut …]");
                self.bytes = long.len();
            }
        }
    }

    pub fn into_outcome(self, total: &LineCounter, show: impl Fn(&str) -> String) -> Outcome {
        let last = total.lines();
        let shown = self.lines.len();
        let mut outcome =
            Outcome::success(if shown == 0 { "[Empty.]".to_owned() } else { show(&String::from_iter(self.lines)) });
        if last > shown {
            remark(
                &mut outcome,
                &format!("[Lines {} to {last} of {total}. For earlier ones, use offset.]", last - shown + 1),
            );
        }
        outcome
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
