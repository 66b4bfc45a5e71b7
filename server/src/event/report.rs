//! The findings of an investigation, and what a person says of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use crate::id::ItemId;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Report {
    /// Absent when nothing was established.
    pub cause: Option<String>,
    /// When the fault began.
    pub onset: Option<String>,
    pub first_failing: Option<String>,
    /// How the cause leads to the symptom.
    pub mechanism: Option<String>,
    pub kind: Option<CauseKind>,
    pub evidence: Vec<Evidence>,
    pub ruled_out: Vec<String>,
    /// For those of `ruled_out` that have a quote. Each has the entry as its `claim`.
    pub ruled_out_evidence: Vec<Evidence>,
    pub not_checked: Vec<String>,
    pub fix: Option<String>,
    /// The provider's name for the model that wrote it.
    pub model: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Change,
    Outside,
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Evidence {
    pub claim: String,
    pub quote: String,
    pub call_id: ItemId,
    /// The line of the stored output on which the quote begins.
    pub line: usize,
    pub last_line: usize,
    /// What printed it.
    pub command: String,
}

/// A later mark of the same report replaces this one.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub report_seq: i64,
    pub right: bool,
    /// The true cause, in the person's words.
    pub cause: Option<String>,
    /// The report's.
    pub model: String,
}

impl Report {
    pub fn cause_in_words(&self) -> &str {
        self.cause.as_deref().unwrap_or("Nothing was established.")
    }

    /// Its short answers, each with a label, in the order in which things happened.
    pub fn labelled_answers(&self) -> Vec<(&'static str, &str)> {
        let kind = self.kind.map(|kind| match kind {
            CauseKind::Change => "a change",
            CauseKind::Outside => "outside, with nothing changed",
            CauseKind::Unknown => "unknown",
        });
        let [onset, first, mechanism] = [&self.onset, &self.first_failing, &self.mechanism].map(Option::as_deref);
        let all = [("Onset", onset), ("First to fail", first), ("Mechanism", mechanism), ("Kind of cause", kind)];
        all.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    pub fn quote_for(&self, ruled_out: &str) -> Option<&Evidence> {
        self.ruled_out_evidence.iter().find(|evidence| evidence.claim == ruled_out)
    }
}
