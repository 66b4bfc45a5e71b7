//! The search for one quote through a session's outputs, and what to say if it fails.

use super::Claim;
use super::own_words::{self, OwnWords};
use super::quote::Quote;
use crate::event::Evidence;
use crate::store::FinishedCall;
use crate::tools::line_range::around;

const LONGEST_COMMAND: usize = 2000;
/// How many places in one output are tried.
const MOST_PLACES: usize = 200;

pub type Verdict = Result<Evidence, Refusal>;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the quote is empty or too long. Copy a line or a few from a tool's output.")]
    Unusable,
    #[error("you wrote `{0}` yourself, so it proves nothing. Quote what a tool found, without your own lines.")]
    OwnWords(String),
    #[error("no output has that quote, in whole words and numbers. The nearest real line, in {call_id}, is:\n  {line}")]
    Misquoted { call_id: String, line: String },
    #[error("no output has that quote, or anything like it.")]
    Absent,
}

/// The output of one call or job.
pub struct Observation<'a> {
    pub finished: &'a FinishedCall,
    /// What it ran, if it runs code.
    pub code: Option<&'a str>,
    pub output: &'a str,
    /// What the agent wrote in this call, and then in each earlier one.
    pub words: &'a [OwnWords],
}

impl Observation<'_> {
    fn command(&self) -> String {
        let FinishedCall { tool, input, .. } = self.finished;
        let arguments = input.as_object().into_iter().flatten().map(|(name, value)| format!(" {name}={value}"));
        let command = self.code.map_or_else(|| tool.iter().cloned().chain(arguments).collect(), str::to_owned);
        match command.len() > LONGEST_COMMAND {
            true => format!("{}…", &command[..command.floor_char_boundary(LONGEST_COMMAND)]),
            false => command,
        }
    }
}

pub struct Check {
    claim: Claim,
    quote: Option<Quote>,
    verdict: Verdict,
    /// The share of the quote's words that the nearest line has.
    nearness: f64,
}

impl Check {
    pub fn new(claim: &Claim) -> Self {
        let quote = Quote::new(&claim.quote);
        let verdict = Err(if quote.is_some() { Refusal::Absent } else { Refusal::Unusable });
        Self { claim: claim.clone(), quote, verdict, nearness: 0.0 }
    }

    /// Models misremember ids, so the call that is named is only preferred.
    pub fn wants(&self, finished: &FinishedCall) -> bool {
        self.quote.is_some() && (self.verdict.is_err() || finished.is_called(&self.claim.call_id))
    }

    pub fn look_in(&mut self, observation: &Observation<'_>) {
        let Observation { finished, output, words, .. } = *observation;
        let Some(quote) = self.quote.as_ref().filter(|_| self.wants(finished)) else { return };
        let own_part = |range| own_words::in_output(output, range, words, &finished.input.to_string());
        for parts in quote.places_in(output).take(MOST_PLACES) {
            if let Some(own) = parts.iter().cloned().find_map(own_part) {
                if self.verdict.is_err() {
                    self.verdict = Err(Refusal::OwnWords(around(own, 0)));
                }
                continue;
            }
            let line_at = |at: usize| output[..at].matches('\n').count() + 1;
            let line = line_at(parts[0].start);
            let last_line = line_at(parts[parts.len() - 1].end);
            let Claim { claim, quote, .. } = self.claim.clone();
            self.verdict = Ok(Evidence {
                claim,
                quote,
                call_id: finished.id.clone(),
                line,
                last_line,
                command: observation.command(),
            });
            return;
        }
        if matches!(self.verdict, Err(Refusal::Absent | Refusal::Misquoted { .. }))
            && let Some((nearness, range, at)) = quote.nearest_line(output)
            && nearness > self.nearness
            && own_part(range.clone()).is_none()
        {
            let line = around(&output[range], at);
            (self.nearness, self.verdict) =
                (nearness, Err(Refusal::Misquoted { call_id: finished.id.to_string(), line }));
        }
    }

    pub fn into_verdict(self) -> Verdict {
        self.verdict
    }
}
