//! The episodes of groups of alerts, each with its session, and the queue for their investigations.

use super::events::parse;
use super::outbox;
use super::sessions::{NewSessionRow, RANK, insert_session};
use super::statements::{Statement, ToValue};
use super::{Result, Store};
use crate::clock;
use crate::event::{AlertChange, EarlierEpisode, EventKind, Reason, StoredEvent, Via};
use crate::id::{Id, SessionId, ShareId};
use crate::oauth::Profile;
use crate::principal::Principal;

/// Of an investigation that has failed, or that a restart has cut short.
const MOST_RESTARTS: i64 = 8;
/// The later ones grow with the cube of their number, to under four hours in all.
const FIRST_PAUSE_MS: i64 = 10_000;
const HOUR_MS: i64 = 3_600_000;

const LONGEST_FINDING: usize = 300;
const MOST_QUEUED_AT_A_TIME: i64 = 1000;

pub struct AlertRow {
    pub session_id: SessionId,
    pub source: String,
    pub title: String,
    pub severity: String,
    pub urgency: i64,
    /// Its place among those that fire. The highest comes first.
    pub rank: i64,
    /// How many other episodes its group had in the hour before.
    pub recent_episodes: i64,
    pub restarts: i64,
    has_failed: bool,
    pub is_firing: bool,
    /// How often it was sent as firing.
    pub count: i64,
    pub began_at: i64,
    pub heard_at: i64,
    pub queue_cause: String,
    pub finding: String,
    is_queued: bool,
    pub is_working: bool,
    pub was_asked: bool,
    is_claimed: bool,
}

from_row!(AlertRow: session_id, source, title, severity, count, began_at, heard_at, queue_cause, finding,
    urgency, rank, recent_episodes, restarts; has_failed, was_asked, is_firing, is_queued, is_working, is_claimed);

fn select(rest: &str) -> String {
    format!(
        "SELECT session_id, source, title, severity, count, began_at, heard_at, queue_cause, finding, is_firing, urgency, {RANK} AS rank,
         recent_episodes, restarts, has_failed, queued_at AS is_queued, asked_seq AS was_asked, claimed_seq AS is_claimed,
         (SELECT COUNT(*) FROM open_turns WHERE open_turns.session_id = alerts.session_id) AS is_working FROM alerts {rest}"
    )
}

/// How far the unattended work on an alert has come.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Investigation {
    Queued,
    Running,
    Ended,
    /// It may be waiting to be tried again.
    Failed,
    /// It resolved, or waited for too long, before its turn came.
    Skipped,
    Claimed,
}

impl AlertRow {
    pub fn investigation(&self) -> Investigation {
        match self {
            Self { is_claimed: true, .. } => Investigation::Claimed,
            Self { is_working: true, .. } => Investigation::Running,
            Self { has_failed: true, .. } => Investigation::Failed,
            Self { is_queued: true, .. } | Self { count: 0, .. } => Investigation::Queued,
            Self { was_asked: true, .. } => Investigation::Ended,
            _ => Investigation::Skipped,
        }
    }

    pub fn wants_investigation(&self) -> bool {
        self.is_queued && !self.is_claimed
    }
}

/// What a further delivery is compared with.
#[derive(Clone, Default)]
pub struct Episode {
    pub session_id: SessionId,
    pub number: i64,
    pub severity: String,
    pub urgency: i64,
    pub is_firing: bool,
    pub count: i64,
    pub heard_at: i64,
    pub sent_at: i64,
    pub started_at: i64,
    /// JSON.
    pub members: String,
}

from_row!(Episode: session_id, number, severity, urgency, count, heard_at, sent_at, started_at, members; is_firing);

pub struct NewEpisode<'a> {
    pub session: NewSessionRow<'a>,
    pub source: &'a str,
    pub group_key: &'a str,
    pub number: i64,
    pub began_at: i64,
    /// The key and the name of each audience.
    pub watchers: &'a [(String, String)],
}

fn one_line(text: &str) -> String {
    glovebox_text::one_line(&text.replace('\0', " "), LONGEST_FINDING)
}

/// What an event changes in its session's alert.
pub(super) fn updates(id: &SessionId, stored: &StoredEvent) -> Vec<Statement> {
    const LAST_SEQ: &str = "(SELECT last_seq FROM sessions WHERE id = $1)";
    let set = |fields: &str| format!("UPDATE alerts SET {fields} WHERE session_id = $1");
    let dequeue =
        |seq: &str| sql!(set(&format!("queued_at = 0, queue_cause = '', has_failed = 0, {seq} = {LAST_SEQ}")), id);
    match &stored.event.kind {
        EventKind::Alert(update) if !update.claimed => {
            let condition = match update.change {
                AlertChange::Fired | AlertChange::News => " AND (queued_at = 0 OR queued_at > $2)",
                // It had resolved before its turn came.
                AlertChange::FiredAgain => " AND queued_at = 0 AND asked_seq = 0",
                AlertChange::PartlyResolved | AlertChange::Resolved => return Vec::new(),
            };
            vec![sql!(set("queued_at = $2") + condition, id, clock::now())]
        }
        EventKind::AlertQueued { cause } => vec![sql!(set("queue_cause = $2"), id, cause)],
        EventKind::UserMessage { .. } if stored.event.via == Some(Via::Alert) => vec![dequeue("asked_seq")],
        EventKind::Report(report) => {
            vec![sql!(set("finding = $2, restarts = 0"), id, one_line(report.cause_in_words()))]
        }
        EventKind::TurnFinished { reason: reason @ (Reason::Interrupted | Reason::Error), .. } => {
            let fail = "has_failed = 1, restarts = restarts + 1, queued_at = CASE WHEN restarts < $3
                        THEN $2 + $4 * (restarts + 1) * (restarts + 1) * (restarts + 1) ELSE 0 END";
            let is_unreported = " AND claimed_seq = 0 AND NOT EXISTS
                (SELECT 1 FROM events WHERE events.session_id = $1 AND mark <> '' AND mark = 'report' AND seq > asked_seq)";
            let first_pause = if *reason == Reason::Error { FIRST_PAUSE_MS } else { 0 };
            // A refusal or an empty answer would most likely come again, and each attempt is paid for.
            let most =
                if *reason == Reason::Interrupted || stored.model_state.provider_failed { MOST_RESTARTS } else { 1 };
            vec![sql!(set(fail) + is_unreported, id, clock::now(), most, first_pause)]
        }
        EventKind::Claimed => {
            vec![
                sql!("UPDATE sessions SET owner_id = $2 WHERE id = $1", id, stored.actor_id.as_deref()),
                dequeue("claimed_seq"),
            ]
        }
        _ => Vec::new(),
    }
}

/// Shares the sessions for which `condition` holds, with `value` as its `$4`.
fn share(condition: &'static str, value: &str, watchers: &[(String, String)]) -> Vec<Statement> {
    let text = format!(
        "INSERT INTO shares (session_id, id, audience, name) SELECT id, $1, $2, $3 FROM sessions WHERE {condition} ON CONFLICT DO NOTHING"
    );
    watchers.iter().map(|(audience, name)| sql!(text.clone(), ShareId::random(), audience, name, value)).collect()
}

impl Store {
    /// Lets the source own sessions, and makes these the watchers of all that it owns.
    pub async fn register_source(&self, owner: &Principal, name: &str, watchers: &[(String, String)]) -> Result<()> {
        let add = "INSERT INTO users (id, issuer, subject, login, profile, created_at) VALUES ($1, '', $1, '', $2, $3)
                   ON CONFLICT DO NOTHING";
        let profile = Profile { subject: owner.to_string(), name: name.to_owned(), ..Profile::default() };
        let add = sql!(add, owner, serde_json::to_string(&profile)?, clock::now());
        let unshare =
            sql!("DELETE FROM shares WHERE session_id IN (SELECT id FROM sessions WHERE owner_id = $1)", owner);
        self.transaction([add, unshare].into_iter().chain(share("owner_id = $4", owner.id(), watchers))).await.map(drop)
    }

    pub async fn last_heard_from(&self, source: &str) -> Result<Option<i64>> {
        self.value(sql!("SELECT heard_at FROM alerts WHERE source = $1 ORDER BY heard_at DESC LIMIT 1", source)).await
    }

    pub async fn latest_episode(&self, source: &str, group_key: &str) -> Result<Option<Episode>> {
        let statement = "SELECT *, episode AS number FROM alerts WHERE source = $1 AND group_key = $2 ORDER BY episode DESC LIMIT 1";
        self.row(sql!(statement, source, group_key)).await
    }

    /// It fails if another server has been quicker.
    pub async fn begin_episode(&self, new: NewEpisode<'_>) -> Result<Episode> {
        let NewEpisode { session, source, group_key, number, began_at, watchers } = new;
        let id = SessionId::random();
        let end_earlier = "UPDATE alerts SET is_firing = 0 WHERE source = $1 AND group_key = $2 AND is_firing = 1";
        let add = "INSERT INTO alerts (session_id, source, group_key, episode, title, began_at, heard_at, recent_episodes)
                   SELECT $1, $2, $3, $4, $5, $6, $6, COUNT(*) FROM alerts WHERE source = $2 AND group_key = $3 AND began_at > $6 - $7";
        let add = [
            sql!(end_earlier, source, group_key),
            sql!(add, id, source, group_key, number, session.title, began_at, HOUR_MS),
        ];
        self.transaction(insert_session(&id, &session).into_iter().chain(add).chain(share("id = $4", &id, watchers)))
            .await?;
        Ok(Episode { session_id: id, number, is_firing: true, ..Episode::default() })
    }

    /// Stores what a delivery has made of its episode, and removes the delivery. It does nothing the second time.
    pub async fn finish_delivery(&self, delivery_id: i64, episode: &Episode, is_repeat: bool) -> Result<()> {
        let Episode { session_id, severity, urgency, is_firing, count, heard_at, sent_at, started_at, members, .. } =
            episode;
        let lock = sql!("UPDATE deliveries SET size = size WHERE id = $1", delivery_id);
        let save = "UPDATE alerts SET severity = $3, urgency = $4, is_firing = $5, count = $6, heard_at = $7, sent_at = $8, members = $9,
                    started_at = $10
                    WHERE session_id = $1 AND EXISTS (SELECT 1 FROM deliveries WHERE id = $2)";
        let save = sql!(
            save,
            session_id,
            delivery_id,
            severity,
            urgency,
            is_firing,
            count,
            heard_at,
            sent_at,
            members,
            started_at
        );
        let remove = sql!("DELETE FROM deliveries WHERE id = $1", delivery_id);
        let status =
            if is_repeat { vec![outbox::add_count(session_id)] } else { outbox::add_status(session_id).into() };
        self.transaction([lock, save, remove].into_iter().chain(status)).await.map(drop)
    }

    /// The group's latest earlier episode that has a confirmed cause, or else the one before. A session that its owner has
    /// closed to any of this one's watchers is left out.
    pub async fn earlier_episode(&self, session_id: &SessionId) -> Result<Option<EarlierEpisode>> {
        let statement = "SELECT old.session_id, old.began_at, old.claimed_seq, COALESCE(report_seq, 0), COALESCE(cause, ''), COALESCE(body, '')
            FROM alerts own JOIN alerts old ON old.source = own.source AND old.group_key = own.group_key AND old.episode < own.episode
            LEFT JOIN marks ON marks.session_id = old.session_id AND (is_right = 1 OR cause <> '')
            LEFT JOIN events ON events.session_id = old.session_id AND seq = report_seq
            WHERE own.session_id = $1 AND NOT EXISTS (SELECT 1 FROM shares WHERE session_id = $1
                AND audience NOT IN (SELECT audience FROM shares WHERE session_id = old.session_id))
            ORDER BY COALESCE(marked_at, 0) DESC, old.episode DESC LIMIT 1";
        let row: Option<(SessionId, i64, i64, i64, String, String)> = self.row(sql!(statement, session_id)).await?;
        Ok(row.map(|(session_id, began_at, claimed_seq, report_seq, stated, body)| {
            let reported = || match (report_seq > 0).then(|| parse((report_seq, body)).kind)? {
                EventKind::Report(report) => report.cause,
                _ => None,
            };
            let private = stated.is_empty() && report_seq > claimed_seq;
            let cause = Some(stated).filter(|cause| !cause.is_empty()).or_else(reported);
            EarlierEpisode { session_id, began_at: clock::rfc3339(began_at), cause, private }
        }))
    }

    pub async fn alert(&self, session_id: &SessionId) -> Result<Option<AlertRow>> {
        Ok(self.alerts_of(&[session_id]).await?.pop())
    }

    pub async fn alerts_of(&self, session_ids: &[&SessionId]) -> Result<Vec<AlertRow>> {
        let placeholders: String = (1..=session_ids.len()).map(|number| format!("${number}, ")).collect();
        let text = select(&format!("WHERE session_id IN ({placeholders}'')")).into();
        self.rows(Statement { text, values: session_ids.iter().map(ToValue::to_value).collect() }).await
    }

    /// In the order of their turns: those that fire, then by severity, then by age.
    pub async fn queued_alerts(&self, source: &str) -> Result<Vec<AlertRow>> {
        let text = select(
            "WHERE source = $1 AND queued_at > 0 AND queued_at <= $3 AND count > 0 ORDER BY is_working DESC, is_firing DESC, urgency DESC, began_at LIMIT $2 + 0",
        );
        self.rows(sql!(text, source, MOST_QUEUED_AT_A_TIME, clock::now())).await
    }

    pub async fn count_investigations(&self, owner: &Principal) -> Result<i64> {
        let statement =
            "SELECT COUNT(*) FROM sessions WHERE owner_id = $1 AND id IN (SELECT session_id FROM open_turns)";
        Ok(self.value(sql!(statement, owner)).await?.unwrap_or(0))
    }

    pub async fn alerts_queued_before(&self, time: i64) -> Result<Vec<SessionId>> {
        self.values(sql!("SELECT session_id FROM alerts WHERE queued_at > 0 AND queued_at < $1", time)).await
    }

    pub async fn skip_investigation(&self, session_id: &SessionId) -> Result<()> {
        let skip = sql!("UPDATE alerts SET queued_at = 0, queue_cause = '' WHERE session_id = $1", session_id);
        self.transaction([skip].into_iter().chain(outbox::add_status(session_id))).await.map(drop)
    }

    /// For an investigation that has ended without a report. It never takes the place of a report's cause.
    pub async fn set_finding(&self, session_id: &SessionId, text: &str) -> Result<()> {
        let statement = "UPDATE alerts SET finding = $2 WHERE session_id = $1
                         AND NOT EXISTS (SELECT 1 FROM events WHERE events.session_id = $1 AND mark <> '' AND mark = 'report')";
        self.write(sql!(statement, session_id, one_line(text))).await
    }
}
