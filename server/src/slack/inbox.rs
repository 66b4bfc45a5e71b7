//! Passes each stored message on to its thread's session, as the user whose account has sent it.

use std::collections::HashSet;
use std::time::Duration;

use super::Slack;
use super::incoming::{Incoming, codes_in};
use crate::auth::{ReadableSession, SLACK_CODE_PREFIX, SlackIdentity, User};
use crate::clock;
use crate::event::{Via, direct_command};
use crate::id::SessionId;
use crate::sandbox::SandboxError;
use crate::sessions::{Kind, NewMessage, NewSession, SessionError, Task, check_message};
use crate::store::{Destination, SlackReply, StoreError, Thread};

/// Whoever wrote it has moved on by then, and would not expect it to run.
const LONGEST_WAIT: Duration = Duration::from_mins(10);

const NOT_LINKED: &str = "This Slack account is not linked to Glovebox. Get a code on your account page, and send it to me in a direct message.";
const LAPSED: &str = "Your sign-in to Glovebox has ended. Sign in, and then ask again.";
const BAD_CODE: &str = "That code is unknown, has expired or has been used. Get a new one on your account page.";
const PUBLIC_CODE: &str =
    "Others can see that code here, so it no longer works. Get a new one, and send it to me in a direct message.";
const UNCLAIMED: &str = "Nobody has claimed this alert. Claim it, and then you can ask me here.";
const NOT_YOURS: &str = "This thread belongs to someone else's session. Mention me in a new message to start your own.";
const TOO_LATE: &str =
    "Glovebox could not take this message in time, and has done nothing with it. Please send it again.";
const STILL_BUSY: &str =
    "The session has not taken this message in time. Look whether it has arrived before you send it again.";
const FILES_UNSEEN: &str = "\n\n[The user also shared files in Slack, which you cannot see.]";

type Result<T> = std::result::Result<T, SessionError>;

/// Its text, and perhaps a link's label and path.
type Answer = (String, Option<(&'static str, String)>);

fn with_account_page(text: &str) -> Option<Answer> {
    Some((text.to_owned(), Some(("Your account page", "/account".to_owned()))))
}

fn with_session(text: &str, label: &'static str, id: &SessionId) -> Option<Answer> {
    Some((text.to_owned(), Some((label, format!("/sessions/{id}")))))
}

impl Slack {
    /// In order. A message that has to wait holds back only the later ones of its own thread.
    pub(super) async fn pass_on_messages(&self) -> std::result::Result<(), StoreError> {
        let mut after = 0;
        let mut waiting_threads = HashSet::new();
        while let Some(row) = self.store.next_slack_message(after).await? {
            after = row.id;
            let plain = self.credentials.unseal_from_peer(&row.sealed);
            let Some(message) = plain.and_then(|plain| serde_json::from_slice::<Incoming>(&plain).ok()) else {
                tracing::error!("a stored message from Slack cannot be decrypted");
                self.store.finish_slack_message(row.id, None).await?;
                continue;
            };
            if waiting_threads.contains(&message.thread_ts) {
                continue;
            }
            let is_late = clock::now() - row.received_at > clock::millis(LONGEST_WAIT);
            let step = async {
                match self.handle(&message, is_late).await {
                    Err(error) if matches!(error.kind(), Kind::TryAgain | Kind::Internal) => {
                        if is_late {
                            Ok(None)
                        } else {
                            Err(error)
                        }
                    }
                    Err(error) => Ok(Some((format!("That did not work: {error}."), None))),
                    answer => answer,
                }
            };
            let Some(answer) = self.retry_delays.attempt(&message.thread_ts, step).await else {
                waiting_threads.insert(message.thread_ts);
                continue;
            };
            let reply = answer.map(|(text, link)| {
                let link = link.map(|(label, path)| (label.to_owned(), path));
                (message.channel.as_str(), SlackReply { thread_ts: message.thread_ts.clone(), text, link })
            });
            self.store.finish_slack_message(row.id, reply).await?;
        }
        Ok(())
    }

    /// It is safe to repeat.
    async fn handle(&self, message: &Incoming, is_late: bool) -> Result<Option<Answer>> {
        if message.text.contains(SLACK_CODE_PREFIX) {
            return self.link(message).await;
        }
        let thread = Thread {
            destination: Destination::Slack { channel: message.channel.clone() },
            ts: message.thread_ts.clone(),
        };
        // Asked first, since the doubt ends when the thread becomes known.
        let is_in_doubt = message.is_reply() && !is_late && self.store.has_thread_in_doubt(&thread.destination).await?;
        let session_id = self.store.session_in(&thread).await?;
        if session_id.is_none() && is_in_doubt {
            return Err(SessionError::ThreadInDoubt);
        }
        if session_id.is_none() && !message.is_addressed {
            return Ok(None);
        }
        // People talk to each other in these threads too, and need no answer to that.
        let if_addressed = |answer: Option<Answer>| Ok(answer.filter(|_| message.is_addressed));
        let user = match self.auth.identify_slack(&message.account).await.map_err(SandboxError::from)? {
            SlackIdentity::Linked(user) => user,
            SlackIdentity::Lapsed => return if_addressed(with_account_page(LAPSED)),
            SlackIdentity::Unknown => return if_addressed(with_account_page(NOT_LINKED)),
        };
        let (project, text) = split_project(&user, &message.text);
        let key = format!("\nslack {}", message.name());
        let session_id = match session_id {
            Some(id) if is_late && self.store.event_with_key(&id, &key).await?.is_some() => return Ok(None),
            // An attempt that was too slow is still waiting for the session.
            Some(id) if is_late => return if_addressed(with_session(STILL_BUSY, "Open the session", &id)),
            None if is_late => return if_addressed(Some((TOO_LATE.into(), None))),
            Some(session_id) => session_id,
            None if text.is_empty() => {
                return Ok(Some(("Tell me what went wrong, and I will look into it.".into(), None)));
            }
            None => {
                check_message(text)?;
                let project = project.as_deref().or(self.default_project.as_deref());
                let new = NewSession { project, title: "", model: "", task: Task::Unnamed, thread: Some(&thread) };
                self.sessions.create(&user, new).await?.id
            }
        };
        let readable = self.auth.readable_session(user, &session_id).await?;
        if readable.as_ref().is_some_and(|readable| readable.session().owner.is_unattended()) {
            return if_addressed(with_session(UNCLAIMED, "Claim this session", &session_id));
        }
        let Some(own) = readable.and_then(ReadableSession::into_own) else {
            return if_addressed(Some((NOT_YOURS.into(), None)));
        };
        let project = own.session().project.clone();
        let writable = own.into_writable().ok_or(SessionError::NotInGroup(project))?;
        let note = if message.has_files && direct_command(text).is_none() { FILES_UNSEEN } else { "" };
        let key = Some(key);
        let sent = self
            .sessions
            .send(&writable, NewMessage { text: format!("{text}{note}"), key, zone: None, via: Some(Via::Slack) })
            .await?;
        let unseen =
            if message.is_reply() { " I have only your message, and not the earlier ones in this thread." } else { "" };
        Ok(with_session(&format!("I am on it, and will answer here.{unseen}"), "Watch it live", &session_id)
            .filter(|_| sent.seq == Some(1)))
    }

    async fn link(&self, message: &Incoming) -> Result<Option<Answer>> {
        if !message.is_direct {
            let mut has_voided = false;
            for code in codes_in(&message.text) {
                has_voided |= self.auth.void_slack_code(code, &message.name()).await?;
            }
            return Ok(with_account_page(PUBLIC_CODE).filter(|_| has_voided || message.is_addressed));
        }
        let code = codes_in(&message.text).next().unwrap_or_default();
        Ok(match self.auth.link_slack(code, &message.account, &message.channel).await.map_err(SandboxError::from)? {
            Some(user) => with_account_page(&format!(
                "This Slack account now acts as {} in Glovebox. If that is not you, tell them at once.",
                user.name()
            )),
            None => with_account_page(BAD_CODE),
        })
    }
}

/// A message may begin with one of the user's projects and a colon.
fn split_project<'a>(user: &User, text: &'a str) -> (Option<String>, &'a str) {
    let named = text.split_once(':').and_then(|(start, rest)| {
        Some((user.projects().iter().find(|project| project.eq_ignore_ascii_case(start))?, rest))
    });
    named.map_or((None, text), |(project, rest)| (Some(project.clone()), rest.trim_start()))
}
