//! What a run has shown.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::Evaluation;
use super::results::{Attempt, Results};

/// For an interval of 95%.
const Z: f64 = 1.96;

#[derive(Serialize)]
pub struct Score {
    model: String,
    baseline: bool,
    /// The mean of the cases' mean rewards. It is absent if no attempt was counted.
    score: Option<f64>,
    interval: Option<[f64; 2]>,
    attempts: usize,
    /// Those that were asked for, and were not made or could not be judged.
    missing_attempts: usize,
    #[serde(flatten)]
    spent: Spent,
    cases: Vec<CaseScore>,
    transcripts: PathBuf,
}

#[derive(Serialize)]
struct CaseScore {
    name: String,
    score: Option<f64>,
    rewards: Vec<f64>,
    #[serde(flatten)]
    spent: Spent,
}

#[derive(Serialize)]
struct Spent {
    calls: usize,
    input_tokens: i64,
    output_tokens: i64,
    /// Absent if the model has no price.
    cost: Option<f64>,
    /// The agent's time, summed over the attempts.
    seconds: f64,
}

impl Spent {
    fn by(attempts: &[&Attempt]) -> Self {
        let all = || attempts.iter();
        Self {
            calls: all().map(|attempt| attempt.calls).sum(),
            input_tokens: all().map(|attempt| attempt.usage.input_tokens).sum(),
            output_tokens: all().map(|attempt| attempt.usage.output_tokens).sum(),
            cost: all().filter_map(|attempt| attempt.usage.cost).reduce(|a, b| a + b),
            seconds: all().fold(0.0, |sum, attempt| sum + attempt.seconds),
        }
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Wilson's. Attempts at one case are not independent, so it counts cases.
fn interval(score: f64, cases: usize) -> [f64; 2] {
    let count = cases as f64;
    let square = Z * Z;
    let centre = score + square / (2.0 * count);
    let half = Z * (score * (1.0 - score) / count + square / (4.0 * count * count)).sqrt();
    [centre - half, centre + half].map(|bound| (bound / (1.0 + square / count)).clamp(0.0, 1.0))
}

impl Score {
    pub(super) fn of(Evaluation { options, cases, model, .. }: &Evaluation, results: &Results) -> Self {
        let wanted = options.attempts.get();
        let made = Vec::from_iter(
            cases.iter().map(|case| Vec::from_iter((1..=wanted).filter_map(|number| results.get(case, number)))),
        );
        let scores = Vec::from_iter(cases.iter().zip(&made).map(|(case, attempts)| {
            let rewards = Vec::from_iter(attempts.iter().map(|attempt| attempt.reward));
            CaseScore { name: case.name.clone(), score: mean(&rewards), rewards, spent: Spent::by(attempts) }
        }));
        let means = Vec::from_iter(scores.iter().filter_map(|case| case.score));
        let made = made.concat();
        Self {
            model: model.clone(),
            baseline: options.baseline,
            score: mean(&means),
            interval: mean(&means).map(|score| interval(score, means.len())),
            attempts: made.len(),
            missing_attempts: cases.len() * usize::from(wanted) - made.len(),
            spent: Spent::by(&made),
            cases: scores,
            transcripts: results.folder.clone(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.missing_attempts == 0
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, input_tokens, output_tokens, cost, seconds } = self;
        let cost = cost.map_or("no price".to_owned(), |cost| format!("cost {cost:.4}"));
        let time = humantime::format_duration(Duration::from_secs(seconds.round() as u64));
        write!(formatter, "{calls} calls, {input_tokens} tokens in, {output_tokens} out, {cost}, {time}")
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.cases.iter().map(|case| case.name.chars().count()).max().unwrap_or(0);
        for CaseScore { name, score, rewards, spent } in &self.cases {
            match score {
                Some(score) => {
                    writeln!(formatter, "{name:width$}  {:>3.0}% of {}  {spent}", 100.0 * score, rewards.len())?
                }
                None => writeln!(formatter, "{name:width$}  not scored")?,
            }
        }
        let model = &self.model;
        let with = if self.baseline { "a bare shell" } else { "Glovebox" };
        match self.score.zip(self.interval).map(|(score, [low, high])| [score, low, high].map(|share| 100.0 * share)) {
            Some([score, low, high]) => {
                writeln!(formatter, "\n{model} with {with}: {score:.0}% (95% interval: {low:.0}% to {high:.0}%)")?
            }
            None => writeln!(formatter, "\n{model} with {with}: no score")?,
        }
        if !self.is_complete() {
            writeln!(
                formatter,
                "This is incomplete: {} attempt(s) are missing. The same command tries them again.",
                self.missing_attempts
            )?;
        }
        write!(formatter, "{} attempt(s): {}\nTranscripts: {}", self.attempts, self.spent, self.transcripts.display())
    }
}
