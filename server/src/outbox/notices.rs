//! What is said of a session, whatever the destination. This is the one place that decides what may leave a session.

use serde::Serialize;

use super::Outbox;
use crate::event::{AlertChange, Event, EventKind, Reason, Report, TurnSummary, Via};
use crate::id::SessionId;
use crate::store::{AlertRow, Investigation, Result};

const MOST_QUOTES: usize = 5;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Fired,
    News,
    PartlyResolved,
    Resolved,
    FiredAgain,
    Queued,
    Findings,
    Claimed,
    Posted,
    /// It goes to the session's owner alone.
    Approval,
    /// An alert's status, or an answer to what was asked in Slack.
    #[default]
    Other,
}

/// All of its text may be an alert's or the model's, but for the labels.
#[derive(Default)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: String,
    /// Each with its label.
    pub parts: Vec<(&'static str, String)>,
    /// Its label and its URL.
    pub link: Option<(String, String)>,
    pub report: Option<Report>,
}

fn lines(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join("\n")
}

impl Notice {
    fn with_text(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), ..Self::default() }
    }

    fn of_report(kind: NoticeKind, report: Report) -> Self {
        let quotes =
            report.evidence.iter().take(MOST_QUOTES).map(|piece| format!("• {}: “{}”", piece.claim, piece.quote));
        let parts = vec![
            (
                "How it went",
                lines(report.labelled_answers().into_iter().map(|(label, text)| format!("{label}: {text}"))),
            ),
            ("Proposed fix", report.fix.clone().unwrap_or_default()),
            ("Evidence", lines(quotes)),
            ("Not checked", lines(report.not_checked.iter().map(|item| format!("• {item}")))),
        ];
        let text = report.cause.as_ref().map_or(report.cause_in_words().to_owned(), |cause| format!("Cause: {cause}"));
        Self { parts, report: Some(report), ..Self::with_text(kind, text) }
    }

    fn of_turn(kind: NoticeKind, turn: TurnSummary) -> Self {
        let ending = match turn.reason {
            Some(Reason::Stopped) => Some("The turn was stopped.".to_owned()),
            Some(Reason::Interrupted) => Some("The server restarted before the turn had ended.".to_owned()),
            _ => turn.detail,
        };
        let mut notice = match (turn.report, turn.answer) {
            (Some(report), answer) => {
                let mut notice = Self::of_report(kind, report);
                notice
                    .parts
                    .extend(answer.filter(|_| kind != NoticeKind::Findings).map(|answer| ("The agent adds", answer)));
                notice
            }
            (None, Some(answer)) if !answer.trim().is_empty() => Self::with_text(kind, answer),
            _ => Self::with_text(kind, "There is no answer."),
        };
        let proposed = lines(turn.proposed.iter().map(|change| format!("• {change}")));
        notice.parts.splice(0..0, [("It ended early", ending.unwrap_or_default())]);
        notice.parts.push(("Refused, because it needs a person's yes", proposed));
        notice
    }
}

/// One line on where an alert stands.
fn status_line(alert: &AlertRow, owner: &str) -> String {
    let severity =
        Some(&alert.severity).filter(|severity| !severity.is_empty()).map(|severity| format!(" ({severity})"));
    let state = if alert.is_firing {
        format!("🔴 Firing{}", severity.unwrap_or_default())
    } else {
        "🟢 Resolved".to_owned()
    };
    let count = if alert.count > 1 { format!(" · Sent {} times", alert.count) } else { String::new() };
    let work = match alert.investigation() {
        Investigation::Queued => format!("Queued. {}", alert.queue_cause),
        Investigation::Running => "Investigating".to_owned(),
        Investigation::Ended => "Investigated; see the thread".to_owned(),
        Investigation::Failed if alert.wants_investigation() => {
            "The investigation has failed, and will be tried again".to_owned()
        }
        Investigation::Failed => "The investigation has failed".to_owned(),
        Investigation::Skipped => "Not investigated".to_owned(),
        Investigation::Claimed => format!("Claimed by {owner}"),
    };
    format!("{state}{count} · {}", work.trim_end())
}

impl Outbox {
    pub(super) fn session_url(&self, id: &SessionId) -> String {
        format!("{}/sessions/{id}", self.site_url)
    }

    async fn with_link(&self, id: &SessionId, mut notice: Notice) -> Result<Notice> {
        let label = match self.store.session(id).await? {
            _ if notice.kind == NoticeKind::Approval => "Approve or deny it in Glovebox",
            Some(session) if session.owner.is_unattended() => "Open it in Glovebox, and claim it",
            _ => "Open it in Glovebox",
        };
        notice.parts.retain(|(_, text)| !text.trim().is_empty());
        Ok(Notice { link: Some((label.to_owned(), self.session_url(id))), ..notice })
    }

    /// It has nothing that was found, which after a claim may come from a person's credentials.
    pub(super) async fn status_notice(&self, id: &SessionId) -> Result<Option<Notice>> {
        let Some((alert, session)) = self.store.alert(id).await?.zip(self.store.session(id).await?) else {
            return Ok(None);
        };
        let text = format!("{}\n{}", alert.title, status_line(&alert, &session.owner_name()));
        self.with_link(id, Notice::with_text(NoticeKind::Other, text)).await.map(Some)
    }

    /// Also returns the last of the events. `None` if there is nothing to say, or nothing that may be said.
    pub(super) async fn events_notice(
        &self,
        id: &SessionId,
        first_seq: i64,
        seq: i64,
    ) -> Result<Option<(Notice, Event)>> {
        let mut events = self.store.events(id, first_seq - 1, seq - first_seq + 1).await?;
        let turn = TurnSummary::of(events.iter());
        let Some(last) = events.pop() else { return Ok(None) };
        let notice = match &last.kind {
            EventKind::Alert(update) => {
                let kind = match update.change {
                    AlertChange::Fired => NoticeKind::Fired,
                    AlertChange::News => NoticeKind::News,
                    AlertChange::PartlyResolved => NoticeKind::PartlyResolved,
                    AlertChange::Resolved => NoticeKind::Resolved,
                    AlertChange::FiredAgain => NoticeKind::FiredAgain,
                };
                let severity = update.severity.as_ref().map(|severity| format!(" ({severity})")).unwrap_or_default();
                Notice::with_text(kind, format!("{}: {}{severity}", update.change.in_words(), update.title))
            }
            EventKind::AlertQueued { cause } => {
                Notice::with_text(NoticeKind::Queued, format!("Its investigation is queued. {cause}"))
            }
            EventKind::Claimed => Notice::with_text(
                NoticeKind::Claimed,
                format!("{} has claimed it.", last.actor.as_deref().unwrap_or_default()),
            ),
            EventKind::ApprovalRequested { explanation, .. } if self.store.is_approval_open(id, seq).await? => {
                Notice::with_text(NoticeKind::Approval, format!("Approval needed: {}", explanation.summary))
            }
            EventKind::Posted { posted_seq } => {
                let mut notice = match self.store.event(id, *posted_seq).await?.map(|event| event.kind) {
                    Some(EventKind::Report(report)) => Notice::of_report(NoticeKind::Posted, *report),
                    Some(EventKind::AssistantMessage { text, .. }) => Notice::with_text(NoticeKind::Posted, text),
                    _ => return Ok(None),
                };
                notice.parts.push(("Posted by", last.actor.clone().unwrap_or_default()));
                notice
            }
            // A claim has stopped it, and the status says so.
            _ if turn.came_only_via(Via::Alert) && turn.report.is_none() && turn.reason == Some(Reason::Stopped) => {
                return Ok(None);
            }
            _ if turn.came_only_via(Via::Alert) => Notice::of_turn(NoticeKind::Findings, turn),
            // What a person's credentials have read goes to a channel only as the answer to what they asked there.
            _ if turn.came_only_via(Via::Slack) => Notice::of_turn(NoticeKind::Other, turn),
            _ if turn.vias.contains(&Some(Via::Slack)) => {
                Notice::with_text(NoticeKind::Other, "A part of this was asked in Glovebox, so the answer is there.")
            }
            _ => return Ok(None),
        };
        Ok(Some((self.with_link(id, notice).await?, last)))
    }
}
