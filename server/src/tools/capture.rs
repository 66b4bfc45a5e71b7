//! Turns any amount of a command's output into what the model sees, in bounded memory.

use std::io::{Read, Seek, Write};

use bytesize::ByteSize;
use glovebox_redact::Redactor;
use glovebox_text as text;
use tempfile::SpooledTempFile;

use super::ToolContext;
use crate::agent::LONGEST_RESULT;
use crate::event::Outcome;
use crate::id::ItemId;

pub const MOST_LINES: usize = 2000;
/// Of a `!` command, which is for a person. The model's history cuts it further.
pub const MOST_BYTES_FOR_USER: usize = 50_000;
/// How much of each end is kept.
const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 256 << 10;
/// Up to this size, the output of a `!` command is kept whole.
const LARGEST_WHOLE: usize = 32 << 20;
const GAP: &str = " here were not kept. …]";
const RUN_AGAIN: &str = "For all of it, run the command again into a file, and `grep` that.";

#[derive(Default)]
pub struct Capture {
    head: String,
    tail: String,
    pub bytes: usize,
    lines: usize,
    /// All of it, unless that is too much or the disk is full.
    whole: Option<SpooledTempFile>,
}

impl Capture {
    pub fn keeping_the_middle() -> Self {
        Self { whole: Some(SpooledTempFile::new(MOST_BYTES_FOR_USER)), ..Self::default() }
    }

    /// Call it when the command has ended.
    pub fn restore_the_middle(&mut self) {
        let Some(mut file) = self.whole.take().filter(|_| self.lost() > 0) else { return };
        let mut whole = String::with_capacity(self.bytes);
        if file.rewind().and_then(|()| file.read_to_string(&mut whole)).is_ok() {
            (self.head, self.tail) = (whole, String::new());
        }
    }

    pub fn push(&mut self, text: &str) {
        self.bytes += text.len();
        self.whole.take_if(|file| self.bytes > LARGEST_WHOLE || file.write_all(text.as_bytes()).is_err());
        self.lines += text.bytes().filter(|byte| *byte == b'\n').count();
        let room = if self.tail.is_empty() { HEAD_BYTES - self.head.len() } else { 0 };
        let (front, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(front);
        self.tail.push_str(rest);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - TAIL_BYTES));
        }
    }

    pub fn lost(&self) -> usize {
        self.bytes - self.head.len() - self.tail.len()
    }

    /// All that is kept, as it was written.
    pub fn raw(&self) -> String {
        match self.lost() {
            0 => format!("{}{}", self.head, self.tail),
            lost => format!("{}\n[… {}{GAP}\n{}", self.head, ByteSize(lost as u64), self.tail),
        }
    }

    /// The two ends of `whole` with its size, or `None` if all of it fits. `id` is where `output` finds the rest.
    pub fn excerpt(&self, whole: &str, most_bytes: usize, id: Option<&str>) -> Option<String> {
        if whole.len() <= most_bytes && whole.lines().count() <= MOST_LINES {
            return None;
        }
        let head = &whole[..whole.floor_char_boundary(most_bytes / 2)];
        let head = head.match_indices('\n').take(MOST_LINES / 2).last().map_or(head, |(end, _)| &head[..end]);
        let tail = whole[whole.ceil_char_boundary(whole.len().saturating_sub(most_bytes / 2))..].trim_end();
        let tail = tail.rmatch_indices('\n').take(MOST_LINES / 2).last().map_or(tail, |(start, _)| &tail[start + 1..]);
        let end = if whole.ends_with('\n') { "\n" } else { "" };
        let lines = self.lines;
        let size = ByteSize(self.bytes as u64);
        let kept = match self.lost() {
            0 => String::new(),
            lost => format!(", but for {} in the middle that were not kept", ByteSize(lost as u64)),
        };
        let way_to_the_rest = id.map_or("For the rest, filter it".to_owned(), |id| {
            format!("`output` can page and search it under the id {id}")
        });
        let shown = head.lines().count() + tail.lines().count();
        Some(format!(
            "{head}\n[… The middle is cut: there were {lines} lines, {size}, and {shown} lines are shown. {way_to_the_rest}{kept}. …]\n{tail}{end}"
        ))
    }

    /// Gives `outcome` the output `whole`, or its two ends if it is long, and then stores all of it. `annotated` adds remarks.
    pub async fn cut_to_fit(
        &self,
        context: &ToolContext,
        id: &ItemId,
        whole: String,
        outcome: Outcome,
        annotated: impl Fn(String) -> String,
    ) -> Outcome {
        let most_bytes = if context.agent.is_some() { LONGEST_RESULT } else { MOST_BYTES_FOR_USER };
        let is_bare = context.sandbox.project().is_ok_and(|project| project.config.is_bare());
        let Some(excerpt) = self.excerpt(&whole, most_bytes, (!is_bare).then_some(id)) else {
            return Outcome { output: annotated(whole), ..outcome };
        };
        let kept = context.outputs.blobs.put_output(&context.outputs.session_id, id, annotated(whole)).await;
        let has_full_output = kept.inspect_err(|error| tracing::error!("{error}")).is_ok();
        let lost =
            if has_full_output { "" } else { "\n[Storing this output failed, so `output` has only what is shown.]" };
        let stored_bytes = outcome.stored_bytes.filter(|_| has_full_output);
        Outcome { output: annotated(excerpt + lost), has_full_output, stored_bytes, ..outcome }
    }
}

/// Says which part of a stored output is missing, if any is.
pub fn gap_in(stored: &str) -> Option<String> {
    let is_gap = |line: &str| line.starts_with("[… ") && line.ends_with(GAP);
    let (line, number) = stored.lines().zip(1..).find(|(line, _)| is_gap(line))?;
    let size = line.trim_start_matches("[… ").trim_end_matches(GAP);
    Some(format!(
        "[{size} of this output, at line {number}, were not kept, so they cannot be searched or shown. {RUN_AGAIN}]"
    ))
}

/// A command's output, clean and masked.
pub fn for_model(raw: &str, redactor: &Redactor) -> String {
    masked(raw, text::clean, redactor)
}

/// Where control characters lie within a secret, as in UTF-16, they are dropped so that it is found.
pub fn masked(raw: &str, show: fn(&str) -> String, redactor: &Redactor) -> String {
    let shown = show(raw);
    if shown != raw {
        let joined = text::without_controls(&redactor.text(&text::without_escapes(raw)));
        let masked = redactor.text(&joined);
        if masked != joined {
            return masked;
        }
    }
    redactor.text(&shown)
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_the_model_gets_is_bounded(pieces in prop::collection::vec((r"[a€😀\n ]{0,5}", prop_oneof![50 => 0usize..6000, 1 => 300_000usize..900_000]), 0..4)) {
            let mut capture = Capture::default();
            pieces.iter().for_each(|(piece, times)| capture.push(&piece.repeat(*times)));
            let whole = capture.raw();
            let shown = capture.excerpt(&whole, LONGEST_RESULT, Some("id")).unwrap_or(whole);
            prop_assert!(shown.len() < LONGEST_RESULT + 250 && shown.lines().count() < MOST_LINES + 5);
        }
    }
}
