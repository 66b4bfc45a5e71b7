//! What the API says of alerts.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::clock;
use crate::store::{AlertRow, Investigation};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum AlertState {
    Firing,
    Resolved,
}

#[derive(Serialize, ToSchema)]
pub struct Alert {
    source: String,
    state: AlertState,
    severity: Option<String>,
    /// The severity as a number, from 0 to 3 for the most severe.
    urgency: i64,
    /// How often it was sent as firing.
    count: i64,
    began_at: String,
    /// When its source last spoke of it.
    heard_at: String,
    investigation: Investigation,
    /// Why it is queued.
    queue_cause: Option<String>,
    /// The latest cause, in one line.
    finding: Option<String>,
}

impl From<&AlertRow> for Alert {
    fn from(row: &AlertRow) -> Self {
        let stated = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Self {
            source: row.source.clone(),
            state: if row.is_firing { AlertState::Firing } else { AlertState::Resolved },
            severity: stated(&row.severity),
            urgency: row.urgency,
            count: row.count,
            began_at: clock::rfc3339(row.began_at),
            heard_at: clock::rfc3339(row.heard_at),
            investigation: row.investigation(),
            queue_cause: stated(&row.queue_cause),
            finding: stated(&row.finding),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct AlertTotals {
    firing: i64,
    /// How many of them are queued, for each cause.
    queued: BTreeMap<String, i64>,
}

impl From<Vec<(String, i64)>> for AlertTotals {
    fn from(counts: Vec<(String, i64)>) -> Self {
        let firing = counts.iter().map(|(_, count)| count).sum();
        Self { firing, queued: counts.into_iter().filter(|(cause, _)| !cause.is_empty()).collect() }
    }
}
