use std::time::Duration;

use async_trait::async_trait;
use encoding_rs::{Encoding, UTF_8};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::capture::{MOST_BYTES, MOST_LINES, clean};
use super::{SandboxTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, TextStream, WorkspaceError, within};

const TIMEOUT: Duration = Duration::from_secs(60);
const SNIFFED_BYTES: usize = 4096;

pub struct Read;

#[derive(Deserialize)]
pub struct Input {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl SandboxTool for Read {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "offset": { "type": "integer", "description": "First line, from 1" },
            "limit": { "type": "integer", "minimum": 1, "description": "Lines" },
        });
        ToolSpec { name: "read", description: "Read a text file.", parameters: object(properties, &["path"]) }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    fn effect(&self, _: &Input) -> Effect {
        Effect::None
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        within(TIMEOUT, &call.turn.stop, read(input, sandbox)).await
    }
}

async fn read(input: &Input, sandbox: &Open<'_>) -> Result<Outcome, WorkspaceError> {
    let mut content = sandbox.read(&input.path).await?;
    let mut start = Vec::new();
    while start.len() < SNIFFED_BYTES
        && let Some(chunk) = content.try_next().await?
    {
        start.extend_from_slice(&chunk);
    }
    let (encoding, mark_length) = Encoding::for_bom(&start).unwrap_or((UTF_8, 0));
    if encoding == UTF_8 && start.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0) {
        return Ok(Outcome::failure(format!(
            "{} is a binary file. Inspect it with `bash`: file, xxd, strings.",
            input.path
        )));
    }

    let redactor = sandbox.redactor().await?;
    let mut text = TextStream::new(&redactor, encoding);
    let mut window = Window::new(input.offset.unwrap_or(1), input.limit.unwrap_or(MOST_LINES));
    window.push(&text.push(&start[mark_length..]));
    while !window.overflowed {
        match content.try_next().await? {
            Some(chunk) => window.push(&text.push(&chunk)),
            None => {
                window.push(&text.finish());
                break;
            }
        }
    }
    let outcome = window.into_outcome();
    Ok(Outcome { output: redactor.text_and_shapes(&outcome.output), ..outcome })
}

/// A range of lines, filled from a stream.
pub struct Window {
    first: usize,
    last: usize,
    /// The line that the next text belongs to.
    line: usize,
    text: String,
    /// There is more than fits.
    pub overflowed: bool,
}

impl Window {
    pub fn new(first: usize, count: usize) -> Self {
        let first = first.max(1);
        Self { first, last: first + count.clamp(1, MOST_LINES) - 1, line: 1, text: String::new(), overflowed: false }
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

    pub fn into_outcome(self) -> Outcome {
        let Self { first, line, text, .. } = &self;
        match (self.overflowed, text.rfind('\n')) {
            (false, _) if text.is_empty() && *first > 1 => {
                Outcome::failure(format!("There is no line {first}: the text ends before it."))
            }
            (false, _) if text.is_empty() => Outcome::success("[Empty.]"),
            (false, _) => Outcome::success(clean(text)),
            (true, Some(end)) => Outcome::success(format!(
                "{}[Lines {first} to {}. For more, use offset {line}.]",
                clean(&text[..=end]),
                line - 1
            )),
            (true, None) => Outcome::success(format!(
                "{}\n[Line {first} is cut here. The next is at offset {}.]",
                clean(text),
                first + 1
            )),
        }
    }
}
