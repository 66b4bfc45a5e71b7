use std::time::{Duration, Instant};

use glovebox_redact::Redactor;
use glovebox_text::{self as text, NotText, TextFile};
use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::masked;
use super::files::text_of;
use super::line_range::{LineCounter, LineRange, Tail, remark};
use super::{ToolCall, ToolSpec, picture};
use crate::clock::with_deadline;
use crate::event::Outcome;
use crate::sandbox::{Result, SandboxHandle, TextStream, with_timeout};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Past this, the total is given as a lower bound.
const LONGEST_COUNT: Duration = Duration::from_secs(3);
const DATA_ENDINGS: [&str; 5] = [".log", ".csv", ".tsv", ".jsonl", ".ndjson"];
const USE_TRIAGE: &str = "[This is only its start. If it holds logs or metrics, `triage` in `bash` sums up all of it.]";

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// The last lines instead
    #[schemars(range(min = 1))]
    tail: Option<usize>,
}

pub fn spec() -> ToolSpec {
    let description = "Read a text file, in any encoding, gzipped or not, or look at a picture.";
    ToolSpec::in_sandbox("read", description, |input, sandbox, call| Box::pin(run(input, sandbox, call))).read_only()
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    if input.tail.is_some() && input.offset > Some(1) {
        return Ok(Outcome::failure("Not run: give `tail` or `offset`, and not both."));
    }
    let content = with_timeout(TIMEOUT, &call.turn.stop, sandbox.read(&input.path)).await?;
    let (stop, _deadline) = with_deadline(&call.turn.stop, TIMEOUT);
    let open = text_of(content, &stop);
    let redactor = sandbox.redactor().await?;
    let is_data = DATA_ENDINGS.iter().any(|ending| input.path.to_lowercase().contains(ending));
    let suggests_triage =
        is_data && input.offset.or(input.limit).is_none() && call.context.sandbox.project()?.has_triage();
    let work = move || {
        let mut file = open()?;
        let mut outcome = match input.tail {
            Some(count) => read_end(&mut file, Tail::new(count), &redactor),
            None => read(&mut file, LineRange::new(input.offset, input.limit), suggests_triage, &redactor),
        };
        let remarks = [
            file.guessed.map(|encoding| format!("[What is not UTF-8 in this file is read as {}.]", encoding.name())),
            file.had_padding.then(|| "[Runs of NUL bytes, as a crash leaves them, are left out.]".to_owned()),
            file.is_mixed.then(|| format!("[This file {}.]", text::MIXED)),
        ];
        remarks.iter().flatten().for_each(|text| remark(&mut outcome, text));
        Ok(outcome)
    };
    match tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)? {
        Ok(outcome) => Ok(outcome),
        Err(NotText::Picture) => {
            with_timeout(TIMEOUT, &call.turn.stop, picture::read(&input.path, sandbox, call)).await
        }
        Err(reason) => Ok(Outcome::failure(format!("{} {reason}.", input.path))),
    }
}

fn read(file: &mut TextFile<'_>, mut window: LineRange, suggests_triage: bool, redactor: &Redactor) -> Outcome {
    let mut masking = TextStream::new(redactor);
    let mut total = LineCounter::default();
    let mut full_since = None;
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
    let advice = (suggests_triage && window.overflowed).then(|| USE_TRIAGE.to_owned());
    let mut outcome = window.into_outcome("Lines", &total, |lines| masked(lines, text::visible, redactor));
    [broken, advice].iter().flatten().for_each(|text| remark(&mut outcome, text));
    outcome
}

fn read_end(file: &mut TextFile<'_>, mut tail: Tail, redactor: &Redactor) -> Outcome {
    let mut masking = TextStream::new(redactor);
    let mut total = LineCounter::default();
    let mut broken = None;
    while let Some(lines) = file.next_lines().map_err(|error| broken = Some(error)).ok().flatten() {
        total.count(&lines);
        tail.push(&masking.push(lines.as_bytes()));
    }
    tail.push(&masking.finish());
    let mut outcome = tail.into_outcome(&total, |lines| masked(lines, text::visible, redactor));
    broken.inspect(|error| {
        remark(
            &mut outcome,
            &format!(
                "[This is not the end: the file cannot be read past line {total}: {error}. Try `tail` in `bash`.]"
            ),
        )
    });
    outcome
}
