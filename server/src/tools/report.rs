//! The findings, with every quote checked against stored output.

use async_trait::async_trait;
use serde_json::json;

use super::{TypedTool, object};
use crate::agent::CallContext;
use crate::event::{Body, Memo, Outcome, Report};
use crate::model::ToolSpec;
use crate::store::Outputs;

/// The tools that observe. Others give back the model's own words.
const WITNESSES: [&str; 6] = ["bash", "execute_code", "read", "grep", "find", "job"];
const MOST_EVIDENCE: usize = 20;
const SHORTEST_QUOTE: usize = 3;

pub struct ReportTool(pub Outputs);

/// The line on which `quote` begins. Only white space may differ, and it cuts no word or number in two.
fn line_of(quote: &str, output: &str) -> Option<usize> {
    let pattern = quote.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"(?-u:\s)+");
    let edge = |end: Option<char>| if end.is_some_and(|end| end.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" };
    let (start, end) = (edge(quote.trim().chars().next()), edge(quote.trim().chars().last()));
    let found = regex::Regex::new(&format!("{start}{pattern}{end}")).ok()?.find(output)?;
    Some(output[..found.start()].matches('\n').count() + 1)
}

#[async_trait]
impl TypedTool for ReportTool {
    type Input = Report;

    fn spec() -> ToolSpec {
        let text = json!({ "type": "string" });
        let list = json!({ "type": "array", "items": text });
        let evidence = json!({ "type": "array", "items": object(json!({ "claim": text, "quote": text, "call_id": text }), &["claim", "quote"]) });
        ToolSpec::new(
            "report",
            "Give your findings. Each quote must be copied exactly from a tool's output, and is checked. Leave out `cause` if none was established.",
            object(
                json!({ "cause": text, "evidence": evidence, "ruled_out": list, "not_checked": list, "fix": text }),
                &[],
            ),
        )
    }

    async fn run(&self, mut report: Report, call: &CallContext<'_>) -> anyhow::Result<Outcome> {
        report
            .cause
            .take_if(|cause| ["", "unknown"].contains(&cause.trim().trim_end_matches('.').to_lowercase().as_str()));
        anyhow::ensure!(
            report.evidence.len() <= MOST_EVIDENCE,
            "Not accepted: give at most {MOST_EVIDENCE} pieces of evidence."
        );
        let grounded = report.cause.is_none() || !report.evidence.is_empty();
        anyhow::ensure!(grounded, "Not accepted: a cause needs evidence. If you have none, leave `cause` out.");

        let (witnesses, others): (Vec<_>, Vec<_>) =
            self.0.list().await?.into_iter().partition(|finished| WITNESSES.contains(&finished.tool.as_str()));
        // Such a call, as `output` or `delegate`, can only have passed on what another one printed.
        for evidence in &mut report.evidence {
            if others.iter().any(|other| other.is_called(&evidence.call_id)) {
                evidence.call_id.clear();
            }
        }
        for finished in &witnesses {
            let open = report
                .evidence
                .iter_mut()
                .filter(|evidence| evidence.line == 0 && evidence.quote.trim().len() >= SHORTEST_QUOTE);
            let open: Vec<_> =
                open.filter(|evidence| evidence.call_id.is_empty() || finished.is_called(&evidence.call_id)).collect();
            let output = if open.is_empty() { continue } else { self.0.text(&finished.id, &finished.outcome).await? };
            for evidence in open {
                let is_echo = || line_of(&evidence.quote, &finished.input.to_string()).is_some();
                if let Some(line) = line_of(&evidence.quote, &output).filter(|_| !is_echo()) {
                    (evidence.call_id, evidence.line) = (finished.id.clone(), line);
                }
            }
        }
        let unfounded: Vec<_> = report
            .evidence
            .iter()
            .zip(1..)
            .filter(|(evidence, _)| evidence.line == 0)
            .map(|(_, number)| number)
            .collect();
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
        call.turn.record(Body::Report(report), Memo::default()).await?;
        Ok(Outcome::success(verdict))
    }
}
