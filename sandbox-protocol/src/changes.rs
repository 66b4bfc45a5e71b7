//! Builds the list of what a step changed, within bounds.

use std::time::Duration;

use crate::{Change, ChangeKind, Changes};

pub const LARGEST_DIFFED_FILE: u64 = 256 << 10;
const MOST_CHANGES: usize = 200;
const ROOM_FOR_DIFFS: usize = 64 << 10;
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ChangeList {
    pub changes: Changes,
    bytes_of_diffs: usize,
}

impl ChangeList {
    /// `contents` are those before and after. They give a diff if both are text.
    pub fn add(&mut self, path: String, kind: ChangeKind, contents: Option<[&[u8]; 2]>) {
        self.changes.truncated |= self.changes.files.len() == MOST_CHANGES;
        if self.changes.truncated {
            return;
        }
        let diff = contents.and_then(|[before, after]| {
            let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(text(before)?, text(after)?);
            Some(diff.unified_diff().to_string())
        });
        let diff = diff.filter(|diff| (1..=ROOM_FOR_DIFFS - self.bytes_of_diffs).contains(&diff.len()));
        self.bytes_of_diffs += diff.as_ref().map_or(0, String::len);
        self.changes.files.push(Change { path, kind, diff });
    }
}

fn text(content: &[u8]) -> Option<&str> {
    (content.len() as u64 <= LARGEST_DIFFED_FILE && !content.contains(&0)).then(|| str::from_utf8(content).ok())?
}
