//! The messages that have yet to be sent to a chat or a webhook. Each is added in the transaction of what it tells of.

use serde::{Deserialize, Serialize};

use super::statements::Statement;
use super::{Result, Store};
use crate::clock;
use crate::event::{AlertChange, Event, EventKind, Reason, Via};
use crate::id::SessionId;

/// More replies than this to one channel are dropped, so that nobody can fill the outbox by writing to the app.
const MOST_REPLIES: i64 = 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Destination {
    #[display("slack:{channel}")]
    Slack { channel: String },
    #[display("webhook:{source}")]
    Webhook { source: String },
}

impl From<String> for Destination {
    fn from(text: String) -> Self {
        match text.strip_prefix("slack:") {
            Some(channel) => Self::Slack { channel: channel.to_owned() },
            None => Self::Webhook { source: text.trim_start_matches("webhook:").to_owned() },
        }
    }
}

/// Where a session is told of.
#[derive(Clone)]
pub struct Thread {
    pub destination: Destination,
    /// Of its first message in Slack. It is empty until that has been posted.
    pub ts: String,
}

from_row!(Thread: destination, ts);

/// Glovebox's own answer to a message in Slack.
#[derive(Serialize, Deserialize)]
pub struct SlackReply {
    pub thread_ts: String,
    pub text: String,
    /// Its label, and a path of this site.
    pub link: Option<(String, String)>,
}

pub struct OutboxRow {
    pub id: i64,
    session_id: Option<SessionId>,
    first_seq: i64,
    seq: i64,
    reply: String,
    /// Before this one.
    pub attempts: i64,
    pub is_in_doubt: bool,
    pub created_at: i64,
}

from_row!(OutboxRow: id, session_id, first_seq, seq, reply, attempts, created_at; is_in_doubt);

pub enum Outgoing<'a> {
    /// As it is when it is sent.
    Status(&'a SessionId),
    Events {
        session_id: &'a SessionId,
        first_seq: i64,
        seq: i64,
    },
    Reply(SlackReply),
}

impl OutboxRow {
    pub fn content(&self) -> Result<Outgoing<'_>> {
        Ok(match &self.session_id {
            None => Outgoing::Reply(serde_json::from_str(&self.reply)?),
            Some(session_id) if self.seq == 0 => Outgoing::Status(session_id),
            Some(session_id) => Outgoing::Events { session_id, first_seq: self.first_seq, seq: self.seq },
        })
    }
}

fn status(id: &SessionId, can_wait: &str) -> Statement {
    let add = format!(
        "INSERT INTO outbox (destination, session_id, can_wait, created_at) SELECT destination, session_id, {can_wait}, $2 FROM threads
         WHERE session_id = $1 AND destination LIKE 'slack:%' AND EXISTS (SELECT 1 FROM alerts WHERE session_id = $1)
         AND NOT EXISTS (SELECT 1 FROM outbox WHERE session_id = $1 AND seq = 0 AND attempts = 0)"
    );
    sql!(add, id, clock::now())
}

/// It takes the place of one that has not been tried yet. In a storm, correcting a thread comes before beginning another.
pub(super) fn add_status(id: &SessionId) -> [Statement; 2] {
    [
        sql!("DELETE FROM outbox WHERE session_id = $1 AND seq = 0 AND attempts = 0", id),
        status(id, "CASE WHEN ts = '' THEN 1 ELSE 0 END"),
    ]
}

/// For a status of which only the count has changed. It waits for everything else, however severe its alert is.
pub(super) fn add_count(id: &SessionId) -> Statement {
    status(id, "2")
}

pub(super) fn add_reply(channel: &str, reply: &SlackReply) -> Result<Statement> {
    let statement = "INSERT INTO outbox (destination, reply, created_at) SELECT $1, $2, $3
                     WHERE (SELECT COUNT(*) FROM outbox WHERE destination = $1 AND reply <> '') < $4";
    let destination = Destination::Slack { channel: channel.to_owned() };
    Ok(sql!(statement, destination, serde_json::to_string(reply)?, clock::now(), MOST_REPLIES))
}

/// What an event adds. These come before the statement that closes its turn.
pub(super) fn updates(id: &SessionId, event: &Event) -> Vec<Statement> {
    let add = |first_seq: &str, from: &str| {
        format!(
            "INSERT INTO outbox (destination, session_id, first_seq, seq, created_at)
             SELECT destination, id, {first_seq}, last_seq, $2 FROM sessions, {from} AND id = $1"
        )
    };
    let to_thread = || sql!(add("last_seq", "threads WHERE session_id = id"), id, clock::now());
    let to_webhook =
        || sql!(add("last_seq", "threads WHERE session_id = id AND destination LIKE 'webhook:%'"), id, clock::now());
    match &event.kind {
        // No findings will follow, so it is told in the thread too.
        EventKind::Alert(update) if update.claimed && update.change == AlertChange::News => vec![to_thread()],
        EventKind::Alert(_) => vec![to_webhook()],
        EventKind::Claimed | EventKind::AlertQueued { .. } => {
            add_status(id).into_iter().chain([to_webhook()]).collect()
        }
        EventKind::UserMessage { .. } if event.via == Some(Via::Alert) => add_status(id).into(),
        EventKind::Posted { .. } => vec![to_thread()],
        EventKind::TurnFinished { reason, .. } => {
            let turn =
                "threads, open_turns WHERE threads.session_id = id AND open_turns.session_id = id AND turn_id = $3";
            let tell = |from: &str| sql!(add("first_seq", from), id, clock::now(), event.turn_id.as_deref());
            let told_failures = match reason {
                Reason::Error => 1,
                Reason::Interrupted => 0,
                _ => return vec![tell(turn)],
            };
            // Of an investigation's failed attempts, only the first error and the last attempt are told.
            let is_told = format!(
                "{turn} AND NOT EXISTS (SELECT 1 FROM alerts WHERE alerts.session_id = $1
                 AND has_failed = 1 AND queued_at > 0 AND restarts > {told_failures})"
            );
            add_status(id).into_iter().chain([tell(&is_told)]).collect()
        }
        EventKind::ApprovalRequested { explanation, .. } if !explanation.second => {
            let from = "(SELECT user_id, 'slack:' || channel AS destination FROM slack_links) AS links WHERE user_id = owner_id";
            vec![sql!(add("last_seq", from), id, clock::now())]
        }
        _ => Vec::new(),
    }
}

impl Store {
    pub async fn thread_of(&self, session_id: &SessionId) -> Result<Option<Thread>> {
        self.row(sql!("SELECT * FROM threads WHERE session_id = $1", session_id)).await
    }

    /// Its status would otherwise say for ever that the alert is firing.
    pub async fn say_thread_is_deleted(&self, session_id: &SessionId) -> Result<()> {
        let is_firing = self.alert(session_id).await?.is_some_and(|alert| alert.is_firing);
        let thread = self.thread_of(session_id).await?.filter(|thread| is_firing && !thread.ts.is_empty());
        let Some(Thread { destination: Destination::Slack { channel }, ts }) = thread else { return Ok(()) };
        let text = "This alert's session has been deleted, so its status is no longer updated.".to_owned();
        self.write(add_reply(&channel, &SlackReply { thread_ts: ts, text, link: None })?).await
    }

    pub async fn refresh_status(&self, session_id: &SessionId) -> Result<()> {
        self.transaction(add_status(session_id)).await.map(drop)
    }

    pub async fn session_in(&self, thread: &Thread) -> Result<Option<SessionId>> {
        let statement = "SELECT session_id FROM threads WHERE destination = $1 AND ts = $2 AND ts <> ''";
        self.value(sql!(statement, thread.destination, thread.ts)).await
    }

    /// Whether a thread may have begun there of which the first message is not known yet.
    pub async fn has_thread_in_doubt(&self, destination: &Destination) -> Result<bool> {
        let statement = "SELECT COUNT(*) FROM outbox JOIN threads USING (session_id, destination)
                         WHERE destination = $1 AND is_in_doubt = 1 AND ts = ''";
        Ok(self.value(sql!(statement, destination)).await? > Some(0i64))
    }

    /// Those that have a message, and no pause.
    pub async fn due_destinations(&self) -> Result<Vec<Destination>> {
        let statement = "SELECT DISTINCT destination FROM outbox
                         WHERE destination NOT IN (SELECT destination FROM outbox_pauses WHERE ends_at > $1)";
        self.values(sql!(statement, clock::now())).await
    }

    /// Pauses the destination for everyone else, and returns its next message. One that has been tried goes on. Then
    /// comes what a person is waiting for, and then the most severe alert.
    pub async fn begin_sending(&self, destination: &Destination, until: i64) -> Result<Option<OutboxRow>> {
        let pause = "INSERT INTO outbox_pauses (destination, ends_at) VALUES ($1, $2)
                     ON CONFLICT (destination) DO UPDATE SET ends_at = $2 WHERE outbox_pauses.ends_at <= $3";
        if !self.changes_a_row(sql!(pause, destination, until, clock::now())).await? {
            return Ok(None);
        }
        let take = "UPDATE outbox SET attempts = attempts + 1 WHERE id =
                    (SELECT id FROM outbox LEFT JOIN alerts ON alerts.session_id = outbox.session_id AND claimed_seq = 0
                     WHERE destination = $1 ORDER BY attempts DESC, can_wait = 2, COALESCE(urgency, 9) DESC, can_wait, id LIMIT 1)
                    RETURNING id, session_id, first_seq, seq, reply, attempts - 1 AS attempts, is_in_doubt, created_at";
        let rows = self.transaction([sql!(take, destination)]).await?;
        if rows.is_empty() {
            self.finish_sending(destination, None, 0).await?;
        }
        Ok(rows.first().map(sqlx::FromRow::from_row).transpose()?)
    }

    pub async fn set_in_doubt(&self, row: &OutboxRow, is_in_doubt: bool) -> Result<()> {
        self.write(sql!("UPDATE outbox SET is_in_doubt = $2 WHERE id = $1", row.id, is_in_doubt)).await
    }

    /// The row was in doubt only about the thread's first message.
    pub async fn set_thread_start(&self, session_id: &SessionId, ts: &str, row: &OutboxRow) -> Result<()> {
        let start = sql!("UPDATE threads SET ts = $2 WHERE session_id = $1", session_id, ts);
        let take_back = "DELETE FROM threads WHERE ts = $2 AND session_id <> $1
                         AND destination = (SELECT destination FROM threads WHERE session_id = $1)";
        self.transaction([
            sql!(take_back, session_id, ts),
            start,
            sql!("UPDATE outbox SET is_in_doubt = 0 WHERE id = $1", row.id),
        ])
        .await
        .map(drop)
    }

    /// With a row, that is removed.
    pub async fn finish_sending(
        &self,
        destination: &Destination,
        done: Option<&OutboxRow>,
        pause_until: i64,
    ) -> Result<()> {
        let pause = sql!("UPDATE outbox_pauses SET ends_at = $2 WHERE destination = $1", destination, pause_until);
        let remove = done.map(|row| sql!("DELETE FROM outbox WHERE id = $1", row.id));
        self.transaction(remove.into_iter().chain([pause])).await.map(drop)
    }

    /// Returns how many messages were given up.
    pub async fn forget_outbox_before(&self, time: i64) -> Result<usize> {
        if self.value::<i64>(sql!("SELECT id FROM outbox WHERE created_at < $1 LIMIT 1", time)).await?.is_none() {
            return Ok(0);
        }
        Ok(self.transaction([sql!("DELETE FROM outbox WHERE created_at < $1 RETURNING id", time)]).await?.len())
    }
}
