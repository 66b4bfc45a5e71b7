//! Notices an agent that is going round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::event::Outcome;

const LONGEST_CYCLE: usize = 4;
const WARN_AT: usize = 3;
const WARN_AT_WHEN_FAILING: usize = 2;
const STUCK_AT: usize = 5;

/// The turn's calls so far, each reduced to what would make it a repeat.
#[derive(Default)]
pub struct Repetition {
    calls: Vec<u64>,
    pub is_stuck: bool,
}

impl Repetition {
    /// Returns a warning for the model, if this call earns one.
    pub fn observe(&mut self, tool: &str, input: &Value, outcome: &Outcome) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        // A failure's wording often varies, with a time or an id in it.
        (tool, input, outcome.is_error, (!outcome.is_error).then_some(&outcome.output)).hash(&mut hasher);
        self.calls.push(hasher.finish());
        let repeats = |period: usize| {
            let mut cycles = self.calls.rchunks_exact(period).peekable();
            let last = cycles.peek().copied();
            cycles.take_while(|cycle| Some(*cycle) == last).count()
        };
        let times = (1..=LONGEST_CYCLE).map(repeats).max().unwrap_or(0);
        self.is_stuck |= times >= STUCK_AT;
        (times >= if outcome.is_error { WARN_AT_WHEN_FAILING } else { WARN_AT }).then(|| {
            format!("[You have done this {times} times with the same result. Try something else; at {STUCK_AT} the turn ends.]")
        })
    }
}
