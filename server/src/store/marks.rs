//! What people have said of reports. The rows follow from events, and go with their session.

use super::events::parse;
use super::statements::{Statement, ToValue};
use super::{Result, Store};
use crate::clock;
use crate::event::{EventKind, Mark, Report};
use crate::id::SessionId;
use crate::principal::Principal;

/// How many of the latest confirmed cases are compared with a question.
const MOST_CASES: i64 = 300;

/// A report that was marked right, or that was given its true cause.
pub struct ConfirmedCase {
    pub session_id: SessionId,
    pub title: String,
    /// An alert has started its session, and so has written its title.
    pub is_alert: bool,
    pub at: String,
    pub is_right: bool,
    /// Empty if the person added nothing.
    pub true_cause: String,
    pub report: Report,
}

pub struct ModelMarks {
    pub model: String,
    pub marked: i64,
    pub right: i64,
}

pub fn save(session_id: &SessionId, mark: &Mark) -> Statement {
    let statement =
        "INSERT INTO marks (session_id, report_seq, is_right, cause, model, marked_at) VALUES ($1, $2, $3, $4, $5, $6)
                     ON CONFLICT (session_id, report_seq) DO UPDATE SET is_right = $3, cause = $4, marked_at = $6";
    sql!(
        statement,
        session_id,
        mark.report_seq,
        mark.right,
        mark.cause.as_deref().unwrap_or_default(),
        mark.model,
        clock::now()
    )
}

impl Store {
    /// The latest first, from the project's other sessions that `reader` owns or that are shared with one of `audiences`.
    pub async fn confirmed_cases(
        &self,
        project: &str,
        reader: &Principal,
        audiences: &[String],
        except_session: &SessionId,
    ) -> Result<Vec<ConfirmedCase>> {
        let mut values = sql!("", project, reader, except_session, MOST_CASES).values;
        let placeholders: String =
            (1..=audiences.len()).map(|number| format!("${}, ", values.len() + number)).collect();
        values.extend(audiences.iter().map(ToValue::to_value));
        let text = format!(
            "SELECT id, title, (SELECT COUNT(*) FROM alerts WHERE alerts.session_id = id), is_right, cause, seq, body FROM marks JOIN sessions ON id = marks.session_id
             JOIN events ON events.session_id = id AND seq = report_seq
             WHERE project = $1 AND id <> $3 AND (is_right = 1 OR cause <> '')
               AND (owner_id = $2 OR id IN (SELECT session_id FROM shares WHERE audience IN ({placeholders}'')))
             ORDER BY marked_at DESC LIMIT $4 + 0"
        );
        let case = |(session_id, title, alerts, is_right, true_cause, seq, body): (
            SessionId,
            String,
            i64,
            i64,
            String,
            i64,
            String,
        )| {
            let event = parse((seq, body));
            let EventKind::Report(report) = event.kind else { return None };
            Some(ConfirmedCase {
                session_id,
                title,
                is_alert: alerts != 0,
                at: event.at,
                is_right: is_right != 0,
                true_cause,
                report: *report,
            })
        };
        Ok(self.rows(Statement { text: text.into(), values }).await?.into_iter().filter_map(case).collect())
    }

    pub async fn marks_by_model(&self) -> Result<Vec<ModelMarks>> {
        let statement = "SELECT model, COUNT(*), COUNT(NULLIF(is_right, 0)) FROM marks GROUP BY model ORDER BY model";
        let rows = self.rows(sql!(statement)).await?;
        Ok(rows.into_iter().map(|(model, marked, right)| ModelMarks { model, marked, right }).collect())
    }
}
