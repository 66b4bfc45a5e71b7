//! `grep`, with ripgrep's libraries. The files are searched here, so that it is the same on every backend.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glovebox_redact::Redactor;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{Searcher, SearcherBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use unicode_normalization::UnicodeNormalization;

use super::capture::for_model;
use super::files::text_of;
use super::selection::{Glob, MOST_RESULTS, PassedOver, nothing_picked};
use super::window::{LineCounter, Window, around, remark};
use super::{ToolCall, ToolSpec};
use crate::clock::with_deadline;
use crate::event::Outcome;
use crate::sandbox::{EntryKind, Result, SandboxError, SandboxHandle, Tree, TreeEntry};
use crate::text::{self, TextFile};

const TIMEOUT: Duration = Duration::from_secs(60);
const FILES_AT_ONCE: usize = 256;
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
    let mut search = Search::new(matcher, sandbox.redactor().await?, input.offset);
    let mut files = Vec::new();
    for entry in tree.entries.iter().filter(|entry| !glob.leaves_out_a_folder_of(entry)) {
        match entry.kind {
            EntryKind::LinkToFolder => search.passed_over.add(tree.name_of(&entry.path), EntryKind::LINK_TO_FOLDER),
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
    let Search { window, total, searched, guessed, passed_over, redactor, .. } = search;
    let mut outcome = match total.is_zero() {
        true if files.is_empty() && !pattern.trim().is_empty() => Outcome::success(nothing_picked(pattern, &tree)),
        true => Outcome::success(format!("[No match in the {searched} file(s) that were searched.]")),
        false => window.into_outcome("Matches", &total, str::to_owned),
    };
    let unseen = UNSEEN.iter().any(|sign| input.pattern.to_lowercase().contains(sign)).then(|| {
        "[Line ends are searched as \\n, and colour codes and runs of NUL not at all. `bash` sees the bytes.]"
            .to_owned()
    });
    let guessed = (!guessed.is_empty() && !input.pattern.is_ascii() && total.is_zero()).then(|| {
        format!("[What is not UTF-8 was read as {}, which is a guess.]", Vec::from_iter(guessed).join(" or "))
    });
    let remarks = [tree.git_remark().filter(|_| total.is_zero()), unseen, guessed, passed_over.remark(&tree)];
    remarks.iter().flatten().for_each(|text| remark(&mut outcome, text));
    Ok(Outcome { output: for_model(&outcome.output, &redactor), ..outcome })
}

struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    redactor: Redactor,
    window: Window,
    total: LineCounter,
    searched: usize,
    /// The encodings that files were taken to be in.
    guessed: BTreeSet<&'static str>,
    passed_over: PassedOver,
}

impl Search {
    fn new(matcher: RegexMatcher, redactor: Redactor, offset: Option<usize>) -> Self {
        Self {
            matcher,
            searcher: SearcherBuilder::new().bom_sniffing(false).heap_limit(Some(LONGEST_LINE)).build(),
            redactor,
            window: Window::new(offset, Some(MOST_RESULTS)),
            total: LineCounter::default(),
            searched: 0,
            guessed: BTreeSet::new(),
            passed_over: PassedOver::default(),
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
                None => self.passed_over.add(name, "was not reached in a minute, so narrow the search"),
                Some(Err(error)) if error.is_sandbox_gone() || tree.is_one_file => return Err(error),
                Some(Err(error)) => {
                    let cause = error.to_string().replace(&format!("{}: ", tree.path_of(&entry.path)), "");
                    self.passed_over.add(name, format!("cannot be read: {cause}"));
                }
                Some(Ok(content)) => {
                    let (open, stop) = (text_of(content, stop), stop.clone());
                    let work = move || {
                        match open() {
                            Ok(file) => self.in_file(name, file, stop),
                            Err(reason) => self.passed_over.add(name, reason),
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
        let Self { matcher, searcher, redactor, window, total, .. } = self;
        let sink = Lossy(|number, line: &str| {
            total.count("\n");
            if window.wants_next_line() {
                // Masked before it is cut, which could leave half a secret.
                let line = redactor.text(line.trim_end_matches('\n'));
                let at = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
                let (at, line) = (text::visible(&line[..line.floor_char_boundary(at)]).len(), text::visible(&line));
                window.push(&format!("{}:{number}:{}\n", name.replace('\n', "␊"), around(&line, at)));
            } else {
                window.push("\n");
            }
            Ok(!stop.is_cancelled())
        });
        match searcher.search_reader(&*matcher, &mut file, sink) {
            Ok(()) if file.is_mixed => self.passed_over.add(name, text::MIXED),
            Ok(()) if !stop.is_cancelled() => self.searched += 1,
            Ok(()) => self.passed_over.add(name, "was searched only in part: the time ran out"),
            Err(error) => self.passed_over.add(name, format!("was searched only in part: {error}")),
        }
        self.guessed.extend(file.guessed.map(|encoding| encoding.name()));
    }
}
