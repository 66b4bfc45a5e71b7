//! The findings, with every quote checked against stored output.

use super::{Display, ToolCall, ToolSpec};
use crate::event::{EventKind, ModelState, Outcome, Report};
use crate::store::Finished;

const MOST_EVIDENCE: usize = 20;
const SHORTEST_QUOTE: usize = 3;

/// The line on which `quote` begins. Only white space may differ, and it cuts no word or number in two.
fn line_of(quote: &str, output: &str) -> Option<usize> {
    let pattern = quote.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"(?-u:\s)+");
    let edge = |end: Option<char>| if end.is_some_and(|end| end.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" };
    let (start, end) = (edge(quote.trim().chars().next()), edge(quote.trim().chars().last()));
    let found = regex::Regex::new(&format!("{start}{pattern}{end}")).ok()?.find(output)?;
    Some(output[..found.start()].matches('\n').count() + 1)
}

pub fn spec() -> ToolSpec {
    let description = "Give your findings. Each quote must be copied exactly from a tool's output, and is checked. Leave out `cause` if none was established.";
    let spec = ToolSpec::new("report", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { is_for_subagents: false, display: Display::Hidden, ..spec }
}

async fn run(mut report: Report, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    report.cause.take_if(|cause| ["", "unknown"].contains(&cause.trim().trim_end_matches('.').to_lowercase().as_str()));
    anyhow::ensure!(
        report.evidence.len() <= MOST_EVIDENCE,
        "Not accepted: give at most {MOST_EVIDENCE} pieces of evidence."
    );
    let grounded = report.cause.is_none() || !report.evidence.is_empty();
    anyhow::ensure!(grounded, "Not accepted: a cause needs evidence. If you have none, leave `cause` out.");

    let is_evidence = |finished: &Finished| {
        finished.tool.as_ref().is_none_or(|tool| call.context.catalog.get(tool).is_some_and(|spec| spec.is_evidence))
    };
    let (observations, others): (Vec<_>, Vec<_>) =
        call.context.outputs.list().await?.into_iter().partition(is_evidence);
    // Such a call, as `output` or `delegate`, can only have passed on what another one printed.
    for evidence in &mut report.evidence {
        if others.iter().any(|other| other.is_called(&evidence.call_id)) {
            evidence.call_id = Default::default();
        }
    }
    for finished in &observations {
        let open = report
            .evidence
            .iter_mut()
            .filter(|evidence| evidence.line == 0 && evidence.quote.trim().len() >= SHORTEST_QUOTE);
        let open: Vec<_> =
            open.filter(|evidence| evidence.call_id.is_empty() || finished.is_called(&evidence.call_id)).collect();
        let output =
            if open.is_empty() { continue } else { call.context.outputs.text(&finished.id, &finished.outcome).await? };
        for evidence in open {
            let is_echo = || line_of(&evidence.quote, &finished.input.to_string()).is_some();
            if let Some(line) = line_of(&evidence.quote, &output).filter(|_| !is_echo()) {
                (evidence.call_id, evidence.line) = (finished.id.clone(), line);
            }
        }
    }
    let unfounded: Vec<_> =
        report.evidence.iter().zip(1..).filter(|(evidence, _)| evidence.line == 0).map(|(_, number)| number).collect();
    anyhow::ensure!(
        unfounded.is_empty(),
        "Not accepted: the quote of evidence {unfounded:?} is not in the output of that call, or of any if you named none. \
         Copy a whole line exactly, with more in it than the call's own arguments, or drop the claim."
    );
    let verdict = if report.cause.is_some() {
        "Accepted, and shown to the user."
    } else {
        "Shown to the user: nothing was established."
    };
    call.turn.record(EventKind::Report(report), ModelState::default()).await?;
    Ok(Outcome::success(verdict))
}
