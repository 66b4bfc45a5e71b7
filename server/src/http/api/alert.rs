//! What the API says of a session's alert.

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
            count: row.count,
            began_at: clock::rfc3339(row.began_at),
            heard_at: clock::rfc3339(row.heard_at),
            investigation: row.investigation(),
            queue_cause: stated(&row.queue_cause),
            finding: stated(&row.finding),
        }
    }
}
