//! `grep`, with ripgrep's libraries. The files are searched here, so that it is the same on every backend.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glovebox_redact::Redactor;
use glovebox_text::{self as text, TextFile};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use unicode_normalization::UnicodeNormalization;

use super::capture::for_model;
use super::files::text_of;
use super::line_range::{LineCounter, LineRange, around, remark};
use super::selection::{Glob, MOST_RESULTS, SkippedFiles, nothing_picked};
use super::{ToolCall, ToolSpec};
use crate::clock::with_deadline;
use crate::event::Outcome;
use crate::sandbox::{EntryKind, Result, SandboxError, SandboxHandle, Tree, TreeEntry};

const TIMEOUT: Duration = Duration::from_secs(60);
const FILES_AT_ONCE: usize = 256;
const MOST_CONTEXT: usize = 100;
const LONGEST_LINE: usize = 64 << 20;
const LARGEST_PATTERN: usize = 10 << 20;
/// How a pattern asks for bytes that are gone from the text.
const UNSEEN: [&str; 5] = [r"\r", r"\x0d", r"\x1b", "\x1b", r"\x00"];

#[derive(Deserialize, JsonSchema)]
struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    /// Give each file's number of matching lines instead
    #[serde(default)]
    count: bool,
    /// Lines around each match
    #[schemars(range(max = MOST_CONTEXT))]
    context: Option<usize>,
    offset: Option<usize>,
}

pub fn spec() -> ToolSpec {
    let description = "Search files as ripgrep does, hidden and gzipped ones too, in any encoding. `glob` picks files.";
    ToolSpec::in_sandbox("grep", description, |input, sandbox, call| Box::pin(run(input, sandbox, call))).read_only()
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    let mut matcher = RegexMatcherBuilder::new();
    matcher.case_insensitive(input.ignore_case).multi_line(true).line_terminator(Some(b'\n'));
    // An accent is one character or two, and looks the same either way.
    let spellings =
        BTreeSet::from([input.pattern.clone(), input.pattern.nfc().collect(), input.pattern.nfd().collect()]);
    let matcher = match matcher
        .size_limit(LARGEST_PATTERN)
        .dfa_size_limit(LARGEST_PATTERN)
        .build_many(&Vec::from_iter(spellings))
    {
        Ok(matcher) => matcher,
        Err(error) => {
            return Ok(Outcome::failure(format!("Not run: {error}\nFor look-around, use `bash` with grep -P.")));
        }
    };
    let tree = sandbox.tree(input.path.as_deref().unwrap_or_default(), &call.turn.stop).await?;
    let pattern = input.glob.as_deref().filter(|_| !tree.is_one_file).unwrap_or_default();
    let glob = match Glob::new(pattern, &tree) {
        Ok(glob) => glob,
        Err(error) => return Ok(Outcome::failure(error)),
    };
    let mut search = Search::new(matcher, sandbox.redactor().await?, &input);
    let mut files = Vec::new();
    for entry in tree.entries.iter().filter(|entry| !glob.leaves_out_a_folder_of(entry)) {
        match entry.kind {
            EntryKind::LinkToFolder => search.skipped_files.add(tree.name_of(&entry.path), EntryKind::LINK_TO_FOLDER),
            kind if !kind.is_folder() && glob.picks(entry) => files.push(entry),
            _ => {}
        }
    }
    let (stop, _deadline) = with_deadline(&call.turn.stop, TIMEOUT);
    for batch in files.chunks(FILES_AT_ONCE) {
        search = search.in_files(batch, &tree, sandbox, &stop).await?;
    }
    if call.turn.stop.is_cancelled() {
        return Err(SandboxError::Stopped);
    }
    let Search { found: Found { window, total, matches, .. }, searched, guessed, skipped_files, redactor, .. } = search;
    let mut outcome = match total.is_zero() {
        true if files.is_empty() && !pattern.trim().is_empty() => Outcome::success(nothing_picked(pattern, &tree)),
        true => Outcome::success(format!("[No match in the {searched} file(s) that were searched.]")),
        false if input.count => {
            let mut outcome = window.into_outcome("Files", &total, str::to_owned);
            remark(&mut outcome, &format!("[{matches} matching line(s) in {total} of {searched} file(s).]"));
            outcome
        }
        false => window.into_outcome(if input.context > Some(0) { "Lines" } else { "Matches" }, &total, str::to_owned),
    };
    let unseen = UNSEEN.iter().any(|sign| input.pattern.to_lowercase().contains(sign)).then(|| {
        "[Line ends are searched as \\n, and colour codes and runs of NUL not at all. `bash` sees the bytes.]"
            .to_owned()
    });
    let guessed = (!guessed.is_empty() && !input.pattern.is_ascii() && total.is_zero()).then(|| {
        format!("[What is not UTF-8 was read as {}, which is a guess.]", Vec::from_iter(guessed).join(" or "))
    });
    let remarks = [tree.git_remark().filter(|_| total.is_zero()), unseen, guessed, skipped_files.remark(&tree)];
    remarks.iter().flatten().for_each(|text| remark(&mut outcome, text));
    Ok(Outcome { output: for_model(&outcome.output, &redactor), ..outcome })
}

struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    redactor: Redactor,
    counts_only: bool,
    found: Found,
    searched: usize,
    /// The encodings that files were taken to be in.
    guessed: BTreeSet<&'static str>,
    skipped_files: SkippedFiles,
}

struct Found {
    window: LineRange,
    /// Of the result's own lines.
    total: LineCounter,
    matches: u64,
}

impl Found {
    fn add(&mut self, line: impl FnOnce() -> String) {
        self.total.count("\n");
        let line = if self.window.wants_next_line() { line() } else { String::new() };
        self.window.push(&(line + "\n"));
    }
}

/// Takes the lines that are found in one file.
struct FileSink<'a> {
    name: &'a str,
    matcher: &'a RegexMatcher,
    redactor: &'a Redactor,
    /// Absent if they are only counted.
    found: Option<&'a mut Found>,
    matches: u64,
    stop: &'a CancellationToken,
}

impl FileSink<'_> {
    fn add(&mut self, number: Option<u64>, mark: char, bytes: &[u8]) -> io::Result<bool> {
        let Self { name, matcher, redactor, .. } = *self;
        let show = || {
            // Masked before it is cut, which could leave half a secret.
            let line = redactor.text(String::from_utf8_lossy(bytes).trim_end_matches('\n'));
            let at = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
            let at = text::visible(&line[..line.floor_char_boundary(at)]).len();
            let line = text::visible(&line);
            format!("{name}{mark}{}{mark}{}", number.unwrap_or_default(), around(&line, at))
        };
        if let Some(found) = &mut self.found {
            found.add(show);
        }
        Ok(!self.stop.is_cancelled())
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        self.add(line.line_number(), ':', line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.line_number(), '-', line.bytes())
    }
}

impl Search {
    fn new(matcher: RegexMatcher, redactor: Redactor, input: &Input) -> Self {
        let context = input.context.unwrap_or(0);
        Self {
            matcher,
            searcher: SearcherBuilder::new()
                .bom_sniffing(false)
                .heap_limit(Some(LONGEST_LINE))
                .before_context(context)
                .after_context(context)
                .build(),
            redactor,
            counts_only: input.count,
            found: Found {
                window: LineRange::new(input.offset, Some(MOST_RESULTS)),
                total: LineCounter::default(),
                matches: 0,
            },
            searched: 0,
            guessed: BTreeSet::new(),
            skipped_files: SkippedFiles::default(),
        }
    }

    async fn in_files(
        mut self,
        files: &[&TreeEntry],
        tree: &Tree,
        sandbox: &SandboxHandle<'_>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let mut small = sandbox.read_small_files(tree, files, stop).await?;
        for entry in files {
            let name = tree.name_of(&entry.path);
            let content = match small.remove(&entry.path) {
                _ if stop.is_cancelled() => None,
                Some(content) => Some(Ok(stream::iter([Ok(content)]).boxed())),
                None => stop.run_until_cancelled(sandbox.read(&tree.path_of(&entry.path))).await,
            };
            match content {
                None => self.skipped_files.add(name, "was not reached in a minute, so narrow the search"),
                Some(Err(error)) if error.is_sandbox_gone() || tree.is_one_file => return Err(error),
                Some(Err(error)) => {
                    let cause = error.to_string().replace(&format!("{}: ", tree.path_of(&entry.path)), "");
                    self.skipped_files.add(name, format!("cannot be read: {cause}"));
                }
                Some(Ok(content)) => {
                    let open = text_of(content, stop);
                    let stop = stop.clone();
                    let work = move || {
                        match open() {
                            Ok(file) => self.in_file(name, file, stop),
                            Err(reason) => self.skipped_files.add(name, reason),
                        }
                        self
                    };
                    self = tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?;
                }
            }
        }
        Ok(self)
    }

    fn in_file(&mut self, name: String, mut file: TextFile<'_>, stop: CancellationToken) {
        let Self { matcher, searcher, redactor, found, counts_only, .. } = &mut *self;
        let shown = name.replace('\n', "␊");
        let mut sink = FileSink {
            name: &shown,
            matcher,
            redactor,
            found: (!*counts_only).then_some(&mut *found),
            matches: 0,
            stop: &stop,
        };
        let outcome = searcher.search_reader(&*matcher, &mut file, &mut sink);
        let matches = sink.matches;
        found.matches += matches;
        if *counts_only && matches > 0 {
            found.add(|| format!("{shown}:{matches}"));
        }
        match outcome {
            Ok(()) if file.is_mixed => self.skipped_files.add(name, text::MIXED),
            Ok(()) if !stop.is_cancelled() => self.searched += 1,
            Ok(()) => self.skipped_files.add(name, "was searched only in part: the time ran out"),
            Err(error) => self.skipped_files.add(name, format!("was searched only in part: {error}")),
        }
        self.guessed.extend(file.guessed.map(|encoding| encoding.name()));
    }
}
