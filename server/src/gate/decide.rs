//! The one path by which an action passes, is held or is refused, and the one by which that is logged.

use std::pin::pin;
use std::time::Duration;

use glovebox_redact::Redactor;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::action::{Action, Address, sanitize};
use super::approvals::{Approvals, Groups};
use super::classify::{Class, Classification, Parsed, Policy, classify};
use super::describe::Description;
use super::hold::HoldOutcome;
use super::revocation::REVOKED;
use crate::config::{Config, Writes};
use crate::current::Current;
use crate::event::{EventKind, EventSink, LogUnavailable, StoredEvent};
use crate::id::{CallId, Id, RequestId, TurnId};
use crate::principal::Actor;
use crate::services::Clients;
use crate::store::StoreError;

/// Of one command's reads, and of the rest. Further reads pass unlogged, and all else is refused.
const MOST_LOGGED: usize = 5000;
/// Only that of a read can be longer.
const LONGEST_LOGGED_URL: usize = 10_000;
const MOST_NOTES: usize = 10;
const TOO_MANY: &str = "a command may send 5000 writes, with URLs of up to 8192 bytes";
const NOBODY_TO_ASK: &str = "nobody can approve it during `setup`; see the setting `pass_through`";
const DENIED_BY_PROJECT: &str = r#"the project allows nothing but ordinary reads there (writes = "deny")"#;

/// Why an action does not happen, in words.
pub type Refusal = String;

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Log(#[from] LogUnavailable),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The call that a command belongs to.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    /// A job belongs to no turn.
    pub turn_id: Option<&'a TurnId>,
    pub call_id: &'a CallId,
    pub command: &'a str,
}

/// The session in which a command runs.
pub struct ApprovalContext<'a> {
    pub call: CallContext<'a>,
    /// The session's owner.
    pub actor: &'a Actor,
    pub log: &'a dyn EventSink,
    pub approvals: &'a Approvals,
    pub groups: &'a dyn Groups,
    pub clients: &'a Clients,
    pub redactor: &'a Redactor,
    pub config: &'a Current<Config>,
    pub project_name: &'a str,
}

type Result<T> = std::result::Result<T, GateError>;

pub struct Verdict {
    pub refusal: Option<Refusal>,
    /// Why it needed an approval.
    pub reason: String,
    /// If it is a write, it is in the log under this id, and its answer must be logged too.
    pub write_id: Option<RequestId>,
}

/// The gate of one command.
pub struct Gate<'a> {
    pub(super) policy: Policy<'a>,
    /// Without one, nobody can be asked and nothing is logged.
    pub(super) session: Option<ApprovalContext<'a>>,
    /// How many actions are waiting for approval.
    pub(super) held: watch::Sender<usize>,
    /// How many reads and how many other actions have been logged.
    logged: Mutex<[usize; 2]>,
    notes: Mutex<Vec<String>>,
    /// Cancelled when the command holds a connection that is no longer allowed.
    pub must_end: CancellationToken,
}

impl<'a> Gate<'a> {
    pub fn new(policy: Policy<'a>, session: Option<ApprovalContext<'a>>) -> Self {
        Self {
            policy,
            session,
            held: watch::Sender::new(0),
            logged: Mutex::default(),
            notes: Mutex::default(),
            must_end: CancellationToken::new(),
        }
    }

    /// A held action is refused if it is `withdrawn` first. After an error nothing may leave, since it would go unlogged.
    pub async fn decide(
        &self,
        action: Action<'_>,
        withdrawn: impl Future<Output = &'static str> + Send,
    ) -> Result<Verdict> {
        self.decide_on(&classify(action, self.policy), withdrawn).await
    }

    pub(super) async fn decide_on(
        &self,
        classification: &Classification<'_>,
        withdrawn: impl Future<Output = &'static str> + Send,
    ) -> Result<Verdict> {
        let class = classification.class;
        let refused_because =
            classification.refused_because.or_else(|| self.is_revoked(classification).then_some(REVOKED));
        let is_read = class == Class::Read && refused_because.is_none();
        if self.session.is_some() && !self.counts_toward_log(classification) {
            let refusal = (!is_read).then(|| refused_because.unwrap_or(TOO_MANY).into());
            return Ok(Verdict { refusal, reason: String::new(), write_id: None });
        }
        // Of a read over HTTP, the address says all.
        let is_described = !is_read
            || !matches!(classification.action, Action::Http(_))
            || matches!(classification.parsed, Parsed::Aws(..));
        let description = is_described.then(|| classification.describe());
        let HoldOutcome { refusal, recorded } = match (classification.rule, &self.session, &description) {
            _ if is_read => HoldOutcome::default(),
            _ if let Some(why) = refused_because => HoldOutcome::refused(why),
            (Writes::Allow, ..) => HoldOutcome::default(),
            (Writes::Ask, Some(session), Some(description)) => {
                let withdrawn = async {
                    tokio::select! { cause = withdrawn => cause, cause = self.until_revoked(classification) => cause }
                };
                self.hold(classification, description, session, pin!(withdrawn)).await?
            }
            (_, None, _) => HoldOutcome::refused(NOBODY_TO_ASK),
            _ => HoldOutcome::refused(DENIED_BY_PROJECT),
        };
        let request_id = self.log(classification, description.as_ref(), refusal.as_deref()).await?;
        recorded.map(|recorded| recorded.send(()));
        let write_id = request_id.filter(|_| class == Class::Write);
        Ok(Verdict { refusal, reason: self.sanitize(&classification.reason), write_id })
    }

    /// A read is logged only if it carries a credential.
    fn counts_toward_log(&self, classification: &Classification<'_>) -> bool {
        let is_read = classification.class == Class::Read;
        let is_too_long = !is_read && classification.action.is_too_long_to_log();
        let logged = &mut self.logged.lock()[usize::from(is_read)];
        let counts = *logged < MOST_LOGGED && !is_too_long && (!is_read || classification.identity.is_some());
        *logged += usize::from(counts);
        counts
    }

    /// It comes before the action leaves.
    async fn log(
        &self,
        classification: &Classification<'_>,
        description: Option<&Description>,
        refusal: Option<&str>,
    ) -> Result<Option<RequestId>> {
        let Some(Address { operation, target }) = classification.action.address() else { return Ok(None) };
        let [method, url] =
            [operation, target].map(|text| glovebox_text::cut(&self.sanitize(&text), LONGEST_LOGGED_URL));
        if let Some(refusal) = refusal {
            let what = description
                .filter(|_| classification.service.is_some())
                .map(|description| format!("\"{}\"", description.what));
            self.note(&format!("{} was not sent: {refusal}.", what.unwrap_or_else(|| format!("{method} {url}"))));
        }
        let Some(session) = &self.session else { return Ok(None) };
        let class = classification.class;
        let request_id = RequestId::random();
        let request = EventKind::Request {
            request_id: request_id.clone(),
            call_id: session.call.call_id.clone(),
            method,
            url,
            identity: classification.identity_in_words(),
            write: matches!(class, Class::Write | Class::Opaque),
            sent: refusal.is_none(),
            sensitive: class == Class::Sensitive,
            opaque: class == Class::Opaque,
            proposed: classification.is_proposed,
            service: classification.service.map(|service| service.name.clone()),
            summary: description.map(|description| self.sanitize(&classification.in_one_line(description))),
            body: classification
                .action
                .body()
                .zip(description)
                .filter(|_| class != Class::Read)
                .map(|(body, description)| self.sanitize(format!("{body}\n{}", description.detail).trim_end())),
        };
        session.record(StoredEvent::new(request).by(session.actor)).await?;
        Ok(Some(request_id))
    }

    /// `outcome` is for a protocol that has no statuses. With neither, the outcome is unknown.
    pub async fn log_answer(&self, request_id: RequestId, status: Option<u16>, outcome: Option<&str>) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        let outcome = outcome.map(|outcome| self.sanitize(outcome));
        session.record(StoredEvent::new(EventKind::RequestAnswered { request_id, status, outcome })).await
    }

    /// For the model and the user, below the command's output.
    pub(super) fn note(&self, text: &str) {
        let text = self.sanitize(text);
        let mut notes = self.notes.lock();
        if notes.len() < MOST_NOTES && !notes.contains(&text) {
            notes.push(text);
        }
    }

    fn sanitize(&self, text: &str) -> String {
        self.session.as_ref().map_or_else(|| text.to_owned(), |session| sanitize(text, session.redactor))
    }

    /// Returns once the command has had this much time. Its clock stands still while the owner is being asked.
    pub async fn until_time_is_up(&self, mut time_left: Duration) {
        let mut held = self.held.subscribe();
        while held.wait_for(|count| *count == 0).await.is_ok() {
            let began = Instant::now();
            if timeout(time_left, held.wait_for(|count| *count > 0)).await.is_err() {
                return;
            }
            time_left = time_left.saturating_sub(began.elapsed());
        }
    }

    /// What was refused, and what has failed.
    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_inner()
    }
}

impl ApprovalContext<'_> {
    pub(super) async fn record(&self, mut stored: StoredEvent) -> Result<()> {
        stored.event.turn_id = self.call.turn_id.cloned();
        Ok(self.log.record(stored).await?)
    }
}
