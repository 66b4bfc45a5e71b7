use std::time::{Duration, Instant};

use glovebox_redact::Redactor;
use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::masked;
use super::files::text_of;
use super::window::{LineCounter, Window, remark};
use super::{ToolCall, ToolSpec};
use crate::clock::with_deadline;
use crate::event::Outcome;
use crate::sandbox::{Result, SandboxHandle, TextStream, with_timeout};
use crate::text::{self, TextFile};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Past this, the total is given as a lower bound.
const LONGEST_COUNT: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub fn spec() -> ToolSpec {
    let description = "Read a text file, in any encoding, gzipped or not.";
    ToolSpec::in_sandbox("read", description, |input, sandbox, call| Box::pin(run(input, sandbox, call))).read_only()
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    let content = with_timeout(TIMEOUT, &call.turn.stop, sandbox.read(&input.path)).await?;
    let (stop, _deadline) = with_deadline(&call.turn.stop, TIMEOUT);
    let (open, redactor, path) = (text_of(content, &stop), sandbox.redactor().await?, input.path.clone());
    let window = Window::new(input.offset, input.limit);
    let work = move || match open() {
        Ok(file) => read(file, window, &redactor),
        Err(reason) => Outcome::failure(format!("{path} {reason}.")),
    };
    Ok(tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?)
}

fn read(mut file: TextFile<'_>, mut window: Window, redactor: &Redactor) -> Outcome {
    let (mut masking, mut total, mut full_since) = (TextStream::new(redactor), LineCounter::default(), None);
    let mut broken = None;
    while let Some(lines) = file.next_lines().map_err(|error| broken = Some(error)).ok().flatten() {
        total.count(&lines);
        if !window.overflowed {
            window.push(&masking.push(lines.as_bytes()));
        } else if full_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_COUNT {
            total.is_partial = true;
            break;
        }
    }
    window.push(&masking.finish());
    if let Some(error) = broken.as_ref().filter(|_| window.is_empty()) {
        return Outcome::failure(format!("The file cannot be read past line {total}: {error}."));
    }
    let broken = broken.map(|error| format!("[The file cannot be read past line {total}: {error}.]"));
    total.is_partial |= broken.is_some();
    let mut outcome = window.into_outcome("Lines", &total, |lines| masked(lines, text::visible, redactor));
    let remarks = [
        file.guessed.map(|encoding| format!("[What is not UTF-8 in this file is read as {}.]", encoding.name())),
        file.had_padding.then(|| "[Runs of NUL bytes, as a crash leaves them, are left out.]".to_owned()),
        file.is_mixed.then(|| format!("[This file {}.]", text::MIXED)),
        broken,
    ];
    remarks.iter().flatten().for_each(|text| remark(&mut outcome, text));
    outcome
}
