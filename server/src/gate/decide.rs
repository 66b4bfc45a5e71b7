//! The one path by which an action passes, is held for approval or is refused, and the one by which that is logged.

use std::time::Duration;

use glovebox_redact::Redactor;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::action::{Action, Summary, sanitize};
use super::approvals::{Approvals, Decision};
use super::classify::{Class, Classification, Policy, classify};
use crate::clock;
use crate::config::Writes;
use crate::event::{EventKind, EventSink, LogUnavailable, StoredEvent};
use crate::id::{CallId, Id, RequestId, TurnId};
use crate::store::StoreError;

/// Of one command's reads, and of the rest. Further reads pass unlogged, and all else is refused.
const MOST_LOGGED: usize = 5000;
const MOST_NOTES: usize = 10;
const TOO_MANY: &str = "a command may send 5000 writes, with URLs of up to 8192 bytes";
const NOBODY_TO_ASK: &str = "nobody can approve it during `setup`; see the setting `pass_through`";
const DENIED_BY_PROJECT: &str = r#"the project allows nothing but ordinary reads (writes = "deny")"#;

/// Why an action does not happen, in words.
pub type Refusal = &'static str;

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
    pub log: &'a dyn EventSink,
    pub approvals: &'a Approvals,
    pub redactor: &'a Redactor,
}

type Result<T> = std::result::Result<T, GateError>;

pub struct Verdict {
    pub refusal: Option<Refusal>,
    /// Why it needed an approval.
    pub reason: String,
    /// Where a service can itself refuse writes, a protocol runs what was taken for a read in that way.
    pub class: Class,
    /// It is in the log under this id.
    pub request_id: Option<RequestId>,
}

/// The gate of one command.
pub struct Gate<'a> {
    policy: Policy<'a>,
    /// Without one, nobody can be asked and nothing is logged.
    session: Option<ApprovalContext<'a>>,
    /// How many actions are waiting for approval.
    held: watch::Sender<usize>,
    /// How many reads and how many other actions have been logged.
    logged: Mutex<[usize; 2]>,
    notes: Mutex<Vec<String>>,
}

impl<'a> Gate<'a> {
    pub fn new(policy: Policy<'a>, session: Option<ApprovalContext<'a>>) -> Self {
        Self { policy, session, held: watch::Sender::new(0), logged: Mutex::default(), notes: Mutex::default() }
    }

    /// A held action is refused if it is `withdrawn` first. After an error nothing may leave, since it would go unlogged.
    pub async fn decide(&self, action: Action<'_>, withdrawn: impl Future<Output = Refusal>) -> Result<Verdict> {
        let classification = classify(action, self.policy);
        let class = classification.class;
        let is_read = class == Class::Read;
        if self.session.is_some() && !self.counts_toward_log(&classification) {
            return Ok(Verdict {
                refusal: (!is_read).then_some(TOO_MANY),
                reason: String::new(),
                class,
                request_id: None,
            });
        }
        let (refusal, decision) = match (classification.rule, &self.session) {
            _ if is_read => (None, None),
            (Writes::Allow, _) => (None, None),
            (_, None) => (Some(NOBODY_TO_ASK), None),
            (Writes::Deny, _) => (Some(DENIED_BY_PROJECT), None),
            (Writes::Ask, Some(session)) => self.hold(&classification, session, withdrawn).await?,
        };
        let request_id = self.log(&classification, refusal).await?;
        if let Some(decision) = decision {
            decision.recorded.send(()).ok();
        }
        Ok(Verdict { refusal, reason: self.sanitize(&classification.reason), class, request_id })
    }

    /// A read is logged only if it carries a credential.
    fn counts_toward_log(&self, classification: &Classification<'_>) -> bool {
        let is_read = classification.class == Class::Read;
        let is_too_long = classification.action.is_too_long_to_log();
        let logged = &mut self.logged.lock()[usize::from(is_read)];
        let counts = *logged < MOST_LOGGED && !is_too_long && (!is_read || classification.identity.is_some());
        *logged += usize::from(counts);
        counts
    }

    /// Asks the session's owner. A yes to a connection holds for the rest of the session.
    async fn hold(
        &self,
        classification: &Classification<'_>,
        session: &ApprovalContext<'_>,
        withdrawn: impl Future<Output = Refusal>,
    ) -> Result<(Option<Refusal>, Option<Decision>)> {
        let ApprovalContext { call, approvals, redactor, .. } = session;
        let connection = classification
            .action
            .summary()
            .map(|summary| summary.target)
            .filter(|_| classification.class == Class::Opaque);
        if let Some(url) = &connection
            && approvals.has_allowed(url).await?
        {
            return Ok((None, None));
        }
        let limit = self.policy.project.approval_timeout;
        let expires_at = clock::rfc3339(clock::now() + clock::millis(limit));
        let subject = classification.action.detail(classification, call.command, redactor, expires_at);
        let mut pending = approvals.open();
        let approval_id = pending.id.clone();
        let call_id = call.call_id.clone();
        let requested =
            EventKind::ApprovalRequested { approval_id: approval_id.clone(), call_id: call_id.clone(), subject };
        self.held.send_modify(|count| *count += 1);
        session.record(StoredEvent::new(requested)).await?;
        let answer = tokio::select! {
            answer = timeout(limit, &mut pending.decision) => answer.ok().and_then(|sent| sent.ok()).ok_or("the user did not answer in time"),
            cause = withdrawn => Err(cause),
        };
        drop(pending);
        self.held.send_modify(|count| *count -= 1);

        let allow = answer.as_ref().is_ok_and(|decision| decision.allow);
        let cause = answer.as_ref().err().copied();
        let resolved = EventKind::ApprovalResolved { approval_id, call_id, allow, cause: cause.map(str::to_owned) };
        let resolved = StoredEvent::new(resolved);
        session.record(answer.iter().fold(resolved, |resolved, decision| resolved.by(&decision.actor))).await?;
        if let Some(url) = connection.filter(|_| allow) {
            approvals.remember(&url).await?;
        }
        Ok(((!allow).then(|| cause.unwrap_or("the user denied it")), answer.ok()))
    }

    /// It comes before the action leaves.
    async fn log(&self, classification: &Classification<'_>, refusal: Option<Refusal>) -> Result<Option<RequestId>> {
        let Some(Summary { operation, target }) = classification.action.summary() else { return Ok(None) };
        let [method, url] = [operation, target].map(|text| self.sanitize(&text));
        if let Some(refusal) = refusal {
            let mut notes = self.notes.lock();
            notes.push(format!("{method} {url} was not sent: {refusal}."));
            notes.truncate(MOST_NOTES);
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
        };
        session.record(StoredEvent::new(request)).await?;
        Ok(Some(request_id))
    }

    pub(super) async fn log_answer(&self, request_id: RequestId, status: Option<u16>) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        session.record(StoredEvent::new(EventKind::RequestAnswered { request_id, status })).await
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

    /// What was refused, for the model.
    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_inner()
    }
}

impl ApprovalContext<'_> {
    async fn record(&self, mut stored: StoredEvent) -> Result<()> {
        stored.event.turn_id = self.call.turn_id.cloned();
        Ok(self.log.record(stored).await?)
    }
}
