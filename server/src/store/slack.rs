//! The messages that have come from Slack, and which Slack account is whose.

use super::outbox::{self, SlackReply};
use super::{Result, Store};
use crate::clock;
use crate::id::UserId;

const MOST_UNHANDLED: i64 = 1000;
/// Far longer than Slack retries.
const REMEMBERED_FOR_MS: i64 = 24 * 3600 * 1000;

pub struct SlackMessageRow {
    pub id: i64,
    pub received_at: i64,
    pub sealed: String,
}

from_row!(SlackMessageRow: id, received_at, sealed);

impl Store {
    /// A name that is known is left as it is. Returns `false` if too many are waiting.
    pub async fn add_slack_message(&self, name: &str, sealed: &str) -> Result<bool> {
        if self.value(sql!("SELECT COUNT(*) FROM slack_inbox WHERE sealed <> ''")).await? >= Some(MOST_UNHANDLED) {
            return Ok(false);
        }
        let statement =
            "INSERT INTO slack_inbox (name, received_at, sealed) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.write(sql!(statement, name, clock::now(), sealed)).await.map(|()| true)
    }

    pub async fn next_slack_message(&self, after: i64) -> Result<Option<SlackMessageRow>> {
        self.row(sql!("SELECT * FROM slack_inbox WHERE sealed <> '' AND id > $1 ORDER BY id LIMIT 1", after)).await
    }

    /// The reply comes with its channel.
    pub async fn finish_slack_message(&self, id: i64, reply: Option<(&str, SlackReply)>) -> Result<()> {
        let reply = reply.map(|(channel, reply)| outbox::add_reply(channel, &reply)).transpose()?;
        let empty = sql!("UPDATE slack_inbox SET sealed = '' WHERE id = $1", id);
        let forget =
            sql!("DELETE FROM slack_inbox WHERE received_at < $1 AND sealed = ''", clock::now() - REMEMBERED_FOR_MS);
        self.transaction(reply.into_iter().chain([empty, forget])).await.map(drop)
    }

    /// It replaces the user's earlier code.
    pub async fn save_slack_code(&self, user_id: &UserId, hash: &str, expires_at: i64) -> Result<()> {
        let statement = "INSERT INTO slack_codes (user_id, hash, expires_at, used_by) VALUES ($1, $2, $3, '')
                         ON CONFLICT (user_id) DO UPDATE SET hash = $2, expires_at = $3, used_by = ''";
        self.write(sql!(statement, user_id, hash, expires_at)).await
    }

    /// Returns whose code it is, unless it has expired or another account has used it.
    pub async fn use_slack_code(&self, hash: &str, account: &str) -> Result<Option<UserId>> {
        let statement =
            "UPDATE slack_codes SET used_by = $2 WHERE hash = $1 AND expires_at > $3 AND used_by IN ('', $2)
                         RETURNING user_id";
        self.returning(sql!(statement, hash, account, clock::now())).await
    }

    /// It replaces any other link of the account's, or of the user's.
    pub async fn link_slack(&self, account: &str, user_id: &UserId, channel: &str) -> Result<()> {
        let remove = sql!("DELETE FROM slack_links WHERE account = $1 OR user_id = $2", account, user_id);
        let add =
            sql!("INSERT INTO slack_links (account, user_id, channel) VALUES ($1, $2, $3)", account, user_id, channel);
        self.transaction([remove, add]).await.map(drop)
    }

    /// Returns whether there was a link.
    pub async fn unlink_slack(&self, user_id: &UserId) -> Result<bool> {
        let statements = [
            "DELETE FROM slack_codes WHERE user_id = $1",
            "DELETE FROM slack_links WHERE user_id = $1 RETURNING account",
        ];
        Ok(!self.transaction(statements.map(|text| sql!(text, user_id))).await?.is_empty())
    }

    pub async fn user_of_slack_account(&self, account: &str) -> Result<Option<UserId>> {
        self.value(sql!("SELECT user_id FROM slack_links WHERE account = $1", account)).await
    }

    pub async fn slack_account_of(&self, user_id: &UserId) -> Result<Option<String>> {
        self.value(sql!("SELECT account FROM slack_links WHERE user_id = $1", user_id)).await
    }
}
