//! An answer that is still arriving. Each block is rendered for good once the next has begun, so the work stays linear.

use pulldown_cmark::Event;
use serde::Serialize;

use crate::markdown::{parse, render};

/// A longer block is cut in two until the whole answer replaces the draft.
const LONGEST_OPEN: usize = 16 << 10;

#[derive(Default)]
pub struct Draft {
    /// The text of the last block.
    open: String,
    /// The offset just past what has arrived.
    end: usize,
    has_begun: bool,
}

#[derive(Serialize)]
pub struct Revision {
    /// Drop what you have of this answer.
    reset: bool,
    /// HTML to add for good.
    settled: String,
    /// HTML in place of the last revision's `open`.
    open: String,
}

impl Draft {
    pub fn extend(&mut self, offset: usize, text: &str) -> Revision {
        if offset > self.end {
            self.open.push_str("\n\n\\[…\\]\n\n");
        }
        self.open.push_str(text);
        self.end = offset + text.len();
        let cut = if self.open.len() > LONGEST_OPEN { self.open.len() } else { start_of_last_block(&self.open) };
        let settled: String = self.open.drain(..cut).collect();
        Revision {
            reset: !std::mem::replace(&mut self.has_begun, true),
            settled: render(&settled, 0),
            open: render(&self.open, 0),
        }
    }
}

/// Only whole lines count: until it has ended, a line may yet turn out to continue the block above it.
fn start_of_last_block(text: &str) -> usize {
    let mut depth = 0;
    let mut start = 0;
    for (event, range) in parse(&text[..text.rfind('\n').unwrap_or(0)]).into_offset_iter() {
        if depth == 0 {
            start = text[..range.start].rfind('\n').map_or(0, |line_end| line_end + 1);
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    start
}
