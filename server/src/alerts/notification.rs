//! What a delivery says, whoever has sent it.

use serde::{Deserialize, Serialize};

use crate::event::AlertItem;

/// From the least urgent to the most. Any other counts as a warning.
const SEVERITIES: [&str; 4] = [
    "none debug info informational low minor p4 p5 sev4 sev5",
    "warning",
    "error high major p2 sev2",
    "critical crit fatal emergency disaster page urgent p0 p1 sev0 sev1",
];

#[derive(Serialize, Deserialize)]
pub struct Notification {
    /// A digest of what names the group.
    pub group_key: String,
    pub title: String,
    /// Empty if it has none.
    pub severity: String,
    pub is_firing: bool,
    /// When the sender says that this happened. With it, a delivery that comes late is known.
    pub sent_at: Option<i64>,
    /// When its newest member began to fire.
    pub started_at: Option<i64>,
    /// A member's id is new each time that it begins to fire.
    pub has_starts: bool,
    /// Each with its id.
    pub members: Vec<(String, AlertItem)>,
    /// How many the sender has left out.
    pub truncated: usize,
}

pub fn urgency(severity: &str) -> i64 {
    let word = severity.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    (0..).zip(SEVERITIES).find(|(_, names)| names.split(' ').any(|name| name == word)).map_or(1, |(rank, _)| rank)
}
