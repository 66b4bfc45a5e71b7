//! The findings, with every quote checked against stored output.

mod own_words;
mod quote;
#[cfg(test)]
mod tests;
mod verify;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::own_words::OwnWords;
use self::verify::{Check, Observation};
use super::{Display, ToolCall, ToolSpec};
use crate::event::{CauseKind, EventKind, ModelState, Outcome, Report};
use crate::store::FinishedCall;

const MOST_ITEMS: usize = 20;
const MOST_CORRECTIONS: usize = 10;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Input {
    cause: Option<String>,
    /// When it began, with the date and zone
    onset: Option<String>,
    /// The component or metric
    first_failing: Option<String>,
    /// How the cause leads to the symptom
    mechanism: Option<String>,
    /// `change` if the team changed something, `outside` if not
    #[schemars(with = "CauseKind")]
    kind: Option<CauseKind>,
    evidence: Vec<Claim>,
    ruled_out: Vec<RuledOut>,
    not_checked: Vec<String>,
    fix: Option<String>,
}

impl Input {
    fn fits(&self) -> bool {
        self.evidence.len().max(self.ruled_out.len()) <= MOST_ITEMS
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["claim"]))]
struct Claim {
    claim: String,
    quote: String,
    call_id: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
enum RuledOut {
    Quoted(Claim),
    Plain(String),
}

impl RuledOut {
    fn into_claim(self) -> Claim {
        match self {
            Self::Quoted(claim) => claim,
            Self::Plain(claim) => Claim { claim, ..Claim::default() },
        }
    }
}

/// A claim, as it stands in a report that may have been sent in parts.
struct Item {
    claim: Claim,
    is_ruled_out: bool,
    /// Its place in the latest call. One from an earlier call has had its answer.
    number: Option<usize>,
}

pub fn spec() -> ToolSpec {
    let description = "Give your findings. Each quote must be copied from a tool's output, and is checked; ... marks a gap. \
                       Leave out `cause` if none was established.";
    let spec = ToolSpec::new("report", description, |input, call| Box::pin(run(input, call)));
    ToolSpec { is_for_subagents: false, display: Display::Report, subject_arguments: Vec::new(), ..spec }
}

/// A call adds to the refused ones before it, unless it is a whole report with another cause.
fn merge(inputs: impl Iterator<Item = Input>) -> (Input, Vec<Item>) {
    let mut whole = Input::default();
    let mut items = Vec::<Item>::new();
    for input in inputs {
        let is_whole = input.evidence.len() >= items.iter().filter(|item| !item.is_ruled_out).count().max(1);
        if is_whole && input.cause.is_some() && input.cause != whole.cause {
            (whole, items) = Default::default();
        }
        let evidence = input.evidence.into_iter().zip(1..).map(|(claim, number)| (claim, false, number));
        let ruled_out = input.ruled_out.into_iter().zip(1..).map(|(entry, number)| (entry.into_claim(), true, number));
        items.iter_mut().for_each(|item| item.number = None);
        for (claim, is_ruled_out, number) in evidence.chain(ruled_out) {
            let is_same = |old: &Claim| {
                old.claim == claim.claim && is_ruled_out || old.quote == claim.quote && !old.quote.is_empty()
            };
            items.retain(|old| old.number.is_some() || old.is_ruled_out != is_ruled_out || !is_same(&old.claim));
            items.push(Item { claim, is_ruled_out, number: Some(number) });
        }
        whole = Input {
            cause: input.cause.or(whole.cause),
            onset: input.onset.or(whole.onset),
            first_failing: input.first_failing.or(whole.first_failing),
            mechanism: input.mechanism.or(whole.mechanism),
            kind: input.kind.or(whole.kind),
            not_checked: if input.not_checked.is_empty() { whole.not_checked } else { input.not_checked },
            fix: input.fix.or(whole.fix),
            ..Input::default()
        };
    }
    (whole, items)
}

fn stated(text: Option<String>) -> Option<String> {
    text.filter(|text| !["", "unknown"].contains(&text.trim().trim_end_matches('.').to_lowercase().as_str()))
}

async fn run(input: Input, call: &ToolCall<'_>) -> anyhow::Result<Outcome> {
    let finished = call.context.outputs.list().await?;
    let reports = finished.iter().filter(|earlier| earlier.tool.as_ref() == Some(&call.spec.schema.name));
    anyhow::ensure!(
        input.fits(),
        "Not accepted: give at most {MOST_ITEMS} pieces of evidence, and as many things ruled out."
    );
    // A report that was given up in an earlier turn comes back only if this call is nothing but a correction.
    let is_correction = input.cause.is_none() && input.not_checked.is_empty() && !input.evidence.is_empty();
    let is_open = |earlier: &&FinishedCall| {
        earlier.outcome.is_error && (is_correction || earlier.turn_id.as_ref() == Some(&call.turn.id))
    };
    let refused = Vec::from_iter(reports.take_while(is_open).take(MOST_CORRECTIONS));
    let earlier =
        refused.iter().rev().filter_map(|earlier| Input::deserialize(&earlier.input).ok()).filter(Input::fits);
    let (whole, items) = merge(earlier.chain([input]));
    let has_quote = |item: &&Item| !item.is_ruled_out || !item.claim.quote.trim().is_empty();
    let checks = items.iter().filter(has_quote).map(|item| Check::new(&item.claim)).collect();
    let mut verdicts = check(checks, &finished, call).await?.into_iter();

    let model = call.context.agent.as_ref().map_or("", |agent| agent.model.name()).to_owned();
    let [cause, onset, first_failing, mechanism] =
        [whole.cause, whole.onset, whole.first_failing, whole.mechanism].map(stated);
    let Input { kind, not_checked, fix, .. } = whole;
    let mut report =
        Report { cause, onset, first_failing, mechanism, kind, not_checked, fix, model, ..Report::default() };
    let mut refusals = String::new();
    for item in &items {
        let list = if item.is_ruled_out { "ruled_out" } else { "evidence" };
        match (has_quote(&item).then(|| verdicts.next()).flatten().transpose(), item.number) {
            (Ok(evidence), _) if item.is_ruled_out => {
                report.ruled_out.push(item.claim.claim.clone());
                report.ruled_out_evidence.extend(evidence);
            }
            (Ok(evidence), _) => report.evidence.extend(evidence),
            (Err(refusal), Some(number)) => refusals.push_str(&format!("\n- {list} {number}: {refusal}")),
            (Err(_), None) => {}
        }
    }
    anyhow::ensure!(
        refusals.is_empty(),
        "Not accepted yet:{refusals}\nAll else is kept. Call `report` with only these items, corrected, or with {{}} to drop them. \
         Leave out `cause`, unless you mean to start a new report."
    );
    anyhow::ensure!(
        report.cause.is_none() || !report.evidence.is_empty(),
        "Not accepted: a cause needs evidence. Send only that, or if you have none, set `cause` to \"unknown\"."
    );
    let verdict = match report.cause {
        Some(_) => "Accepted, and shown to the user.",
        None => "Shown to the user: nothing was established.",
    };
    call.turn.record(EventKind::Report(Box::new(report)), ModelState::default()).await?;
    Ok(Outcome::success(verdict))
}

/// `finished` is the session's calls and jobs, newest first.
async fn check(
    mut checks: Vec<Check>,
    finished: &[FinishedCall],
    call: &ToolCall<'_>,
) -> anyhow::Result<Vec<verify::Verdict>> {
    let context = call.context;
    let spec_of = |finished: &FinishedCall| context.catalog.get(finished.tool.as_deref()?);
    let words_of = |finished: &FinishedCall| match &finished.job_command {
        Some(command) => OwnWords::of_script(command),
        None => spec_of(finished).map(|spec| (spec.own_words)(&finished.input)).unwrap_or_default(),
    };
    let words: Vec<_> = finished.iter().map(words_of).collect();
    for (index, finished) in finished.iter().enumerate() {
        let spec = spec_of(finished);
        // Any other call, such as `output` or `delegate`, can only have passed on what one of these printed.
        let is_observation = finished.tool.is_none() || spec.is_some_and(|spec| spec.is_evidence);
        if !is_observation || !checks.iter().any(|check| check.wants(finished)) {
            continue;
        }
        let output = context.outputs.text(&finished.id, &finished.outcome).await?;
        let own_code = || finished.input[spec?.code_argument.as_ref()?].as_str();
        let observation = Observation {
            finished,
            code: finished.job_command.as_deref().or_else(own_code),
            output: &output,
            words: &words[index..],
        };
        tokio::task::block_in_place(|| checks.iter_mut().for_each(|check| check.look_in(&observation)));
    }
    Ok(checks.into_iter().map(Check::into_verdict).collect())
}
