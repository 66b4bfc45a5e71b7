//! The output of a `!` command, with no gap. Live output is printed for as long as it is unbroken, and the rest comes
//! from what the server has stored.

use std::io::{self, Write};

use glovebox_text as text;
use sha2::{Digest, Sha256};

use super::terminal::print_to_stderr;
use crate::event::{Delta, Outcome};

/// A longer one is left to the stored output.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Default)]
pub struct DirectOutput {
    /// How many bytes of live output have been taken in.
    received_bytes: usize,
    /// Lines are printed whole and clean, because that is how they are stored.
    open_line: String,
    has_gap: bool,
    printed: usize,
    digest: Sha256,
}

impl DirectOutput {
    /// After a reconnect, a delta overlaps what has been heard.
    pub fn add(&mut self, Delta { offset, text, .. }: &Delta) -> io::Result<()> {
        if *offset > self.received_bytes || self.open_line.len() > LONGEST_LINE {
            if !std::mem::replace(&mut self.has_gap, true) {
                print_to_stderr("[The output comes too fast to follow. The rest is printed when the command ends.]\n");
            }
            return Ok(());
        }
        let unshown_part = text.get(self.received_bytes - offset..).unwrap_or_default();
        self.received_bytes += unshown_part.len();
        let (lines, rest) = unshown_part.split_at(unshown_part.rfind('\n').map_or(0, |end| end + 1));
        self.open_line.push_str(lines);
        if !lines.is_empty() {
            self.flush()?;
        }
        self.open_line.push_str(rest);
        Ok(())
    }

    /// Prints the line that is still open.
    pub fn flush(&mut self) -> io::Result<()> {
        let text = text::clean(&std::mem::take(&mut self.open_line));
        self.printed += text.len();
        self.digest.update(&text);
        print(&text)
    }

    /// Whether the live output has left a part out.
    pub fn is_behind(&self, outcome: &Outcome) -> bool {
        outcome.printed_bytes.is_some_and(|all| self.received_bytes < all)
    }

    /// Returns `false` if `stored` does not begin with what has been printed, as when more of it is masked.
    pub fn complete(&mut self, stored: &str) -> io::Result<bool> {
        let parts = stored.split_at_checked(self.printed);
        match parts.filter(|(start, _)| Sha256::digest(start) == self.digest.clone().finalize()) {
            Some((_, rest)) => print(&text::visible(rest)).map(|()| true),
            None => Ok(false),
        }
    }
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}
