//! Posts to Slack, and never twice: Slack has no key against that, so a post that is in doubt is first looked for.

use std::time::Duration;

use super::notices::{Notice, NoticeKind};
use super::{Attempt, Outbox, blocks};
use crate::event::EventKind;
use crate::id::SessionId;
use crate::slack::{SlackApi, SlackError};
use crate::store::{OutboxRow, Outgoing, StoreError};

/// Slack takes one message a second in a channel.
const PACE: Duration = Duration::from_secs(1);
/// In milliseconds, between Slack's clock and ours.
const LARGEST_SKEW: i64 = 5 * 60 * 1000;
/// These hold for all messages to a channel, and someone can mend their cause. After any other, one message must not keep
/// the rest waiting for long.
const CHANNEL_CODES: &str = "not_in_channel channel_not_found restricted_action restricted_action_read_only_channel invalid_auth \
    not_authed token_revoked token_expired account_inactive missing_scope access_denied ekm_access_denied team_access_not_granted \
    team_added_to_org org_login_required accesslimited no_permission message_limit_exceeded";
const MOST_RETRIES: i64 = 2;

#[derive(Debug, thiserror::Error)]
enum PostError {
    #[error(transparent)]
    Slack(#[from] SlackError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// One row on its way to one channel.
struct Posting<'a> {
    outbox: &'a Outbox,
    api: &'a SlackApi,
    channel: &'a str,
    row: &'a OutboxRow,
}

impl Outbox {
    pub(super) async fn send_to_slack(&self, channel: &str, row: &OutboxRow) -> Result<Attempt, StoreError> {
        let Some(api) = &self.slack else { return Ok(Attempt::Failed("there is no [slack] table".into(), None)) };
        let error = match (Posting { outbox: self, api, channel, row }).send().await {
            Ok(attempt) => return Ok(attempt),
            Err(PostError::Store(error)) => return Err(error),
            Err(PostError::Slack(error)) => error,
        };
        Ok(match &error {
            SlackError::RateLimited(pause) => Attempt::Failed(error.to_string(), Some(*pause)),
            SlackError::Refused(code)
                if row.attempts >= MOST_RETRIES && CHANNEL_CODES.split(' ').all(|own| own != code) =>
            {
                Attempt::Refused(error.to_string())
            }
            _ => Attempt::Failed(error.to_string(), None),
        })
    }
}

impl Posting<'_> {
    async fn send(&self) -> Result<Attempt, PostError> {
        let Self { outbox, row, .. } = self;
        let nothing = Attempt::Done(Duration::ZERO);
        let (id, notice) = match row.content()? {
            Outgoing::Reply(reply) => {
                let link = reply.link.map(|(label, path)| (label, format!("{}{path}", outbox.site_url)));
                return self
                    .post(Some(&reply.thread_ts), &Notice { text: reply.text, link, ..Notice::default() })
                    .await;
            }
            Outgoing::Status(id) => (id, None),
            Outgoing::Events { session_id: id, first_seq, seq } => {
                let last = outbox.store.event(id, seq).await?;
                // The status tells of an investigation's end too.
                if row.attempts == 0 && last.is_some_and(|last| matches!(last.kind, EventKind::TurnFinished { .. })) {
                    outbox.store.refresh_status(id).await?;
                }
                match outbox.events_notice(id, first_seq, seq).await? {
                    None => return Ok(nothing),
                    Some((notice, _)) if notice.kind == NoticeKind::Approval => return self.post(None, &notice).await,
                    Some((notice, _)) => (id, Some(notice)),
                }
            }
        };
        let Some(thread) = outbox.store.thread_of(id).await? else { return Ok(nothing) };
        match notice {
            Some(notice) if !thread.ts.is_empty() => self.post(Some(&thread.ts), &notice).await,
            _ => self.show_status(id, &thread.ts, notice.is_some()).await,
        }
    }

    /// The status is the thread's first message, so it comes before whatever else this row has to say.
    async fn show_status(&self, id: &SessionId, ts: &str, has_more: bool) -> Result<Attempt, PostError> {
        let Some(status) = self.outbox.status_notice(id).await? else { return Ok(Attempt::Done(Duration::ZERO)) };
        let block_id = format!("glovebox-{id}");
        if !ts.is_empty() {
            self.api.update(self.channel, ts, blocks::message(&status, &block_id)).await?;
            return Ok(Attempt::Done(PACE));
        }
        let ts = self.post_once(None, &status, &block_id).await?;
        self.outbox.store.set_thread_start(id, &ts, self.row).await?;
        // One that was found again may be out of date.
        Ok(if has_more || self.row.is_in_doubt { Attempt::Partly(PACE) } else { Attempt::Done(PACE) })
    }

    async fn post(&self, thread_ts: Option<&str>, notice: &Notice) -> Result<Attempt, PostError> {
        let block_id = format!("glovebox-{}-{}", self.row.created_at, self.row.id);
        self.post_once(thread_ts, notice, &block_id).await.map(|_| Attempt::Done(PACE))
    }

    /// Returns the message's `ts`.
    async fn post_once(&self, thread_ts: Option<&str>, notice: &Notice, block_id: &str) -> Result<String, PostError> {
        let Self { outbox: Outbox { store, .. }, api, channel, row } = self;
        if row.is_in_doubt
            && let Some(ts) = api.find(channel, thread_ts, block_id, row.created_at - LARGEST_SKEW).await?
        {
            return Ok(ts);
        }
        store.set_in_doubt(row, true).await?;
        let posted = api.post(channel, thread_ts, blocks::message(notice, block_id)).await;
        if posted.as_ref().is_err_and(|error| !matches!(error, SlackError::NoAnswer(_))) {
            store.set_in_doubt(row, false).await?;
        }
        Ok(posted?)
    }
}
