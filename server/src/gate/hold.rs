//! The one path by which an action waits: for the session's owner, and then for a second person if its service wants one.

use std::pin::Pin;

use futures_util::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::action::sanitize;
use super::approvals::{Answer, Cover, Decision};
use super::classify::{Class, Classification};
use super::decide::{ApprovalContext, Gate, GateError, Refusal};
use super::describe::Description;
use crate::clock;
use crate::event::{EventKind, Explanation, StoredEvent};

const COVERED: &str = "an earlier yes in this turn covers it";

/// Ends with the cause, if the action is no longer wanted.
type Withdrawn<'a> = Pin<&'a mut (dyn Future<Output = &'static str> + Send)>;

/// How a wait has ended.
#[derive(Default)]
pub(super) struct Held {
    pub refusal: Option<Refusal>,
    /// Tells the person who has decided that all is in the log.
    pub recorded: Option<oneshot::Sender<()>>,
}

impl Held {
    pub fn refused(refusal: impl Into<Refusal>) -> Self {
        Self { refusal: Some(refusal.into()), recorded: None }
    }
}

impl Gate<'_> {
    pub(super) async fn hold(
        &self,
        classification: &Classification<'_>,
        description: &Description,
        session: &ApprovalContext<'_>,
        mut withdrawn: Withdrawn<'_>,
    ) -> Result<Held, GateError> {
        let ApprovalContext { call, approvals, groups, redactor, .. } = session;
        // A yes to a connection holds for the rest of the session.
        let connection = classification
            .action
            .address()
            .map(|address| address.target)
            .filter(|_| classification.class == Class::Opaque);
        let service = classification.service.map(|service| service.name.clone());
        let scope = description.scope.as_ref().filter(|_| classification.approvers.is_none());
        let cover = call.turn_id.zip(scope).map(|(turn_id, scope)| {
            (turn_id.clone(), format!("{:?}", (&service, &classification.identity, classification.class, scope)))
        });
        let is_allowed_already = match &connection {
            Some(url) => approvals.has_allowed(url).await?,
            None => cover.as_ref().is_some_and(|cover| approvals.is_covered(cover)),
        };
        if is_allowed_already {
            return Ok(Held::default());
        }
        if let Some(group) = classification.approvers
            && !groups.has_member_besides(group, &approvals.owner).await?
        {
            return Ok(Held::refused(format!(
                "it needs a second person from the group `{group}`, and nobody else in it has signed in"
            )));
        }
        let show = |text: &String| sanitize(text, redactor);
        let explanation = Explanation {
            summary: show(&classification.in_one_line(description)),
            detail: Some(show(&description.detail)).filter(|detail| !detail.is_empty()),
            scope: scope.filter(|_| cover.is_some()).map(show),
            approvers: classification.approvers.map(str::to_owned),
            second: false,
            service,
        };
        let mut held = self.ask(classification, explanation.clone(), cover, session, withdrawn.as_mut()).await?;
        if held.refusal.is_none() && classification.approvers.is_some() {
            held.recorded.take().map(|recorded| recorded.send(()));
            held =
                self.ask(classification, Explanation { second: true, ..explanation }, None, session, withdrawn).await?;
        }
        if let Some(url) = connection.filter(|_| held.refusal.is_none()) {
            approvals.remember(&url).await?;
        }
        Ok(held)
    }

    async fn ask(
        &self,
        classification: &Classification<'_>,
        explanation: Explanation,
        cover: Option<Cover>,
        session: &ApprovalContext<'_>,
        withdrawn: Withdrawn<'_>,
    ) -> Result<Held, GateError> {
        let ApprovalContext { call, approvals, redactor, .. } = session;
        let limit = self.policy.project.approval_timeout;
        let expires_at = clock::rfc3339(clock::now() + clock::millis(limit));
        let subject = classification.action.subject(classification, call.command, redactor, expires_at);
        let is_second = explanation.second;
        let mut pending = approvals.open(explanation.approvers.as_deref().filter(|_| is_second), cover.is_some());
        let (approval_id, call_id, explanation) = (pending.id.clone(), call.call_id.clone(), Box::new(explanation));
        let requested = EventKind::ApprovalRequested {
            approval_id: approval_id.clone(),
            call_id: call_id.clone(),
            subject,
            explanation,
        };
        self.held.send_modify(|count| *count += 1);
        session.record(StoredEvent::new(requested)).await?;
        let too_late = if is_second { "no second person answered in time" } else { "the user did not answer in time" };
        let covered = OptionFuture::from(cover.as_ref().map(|cover| approvals.until_covered(cover)));
        let decision = tokio::select! {
            biased;
            cause = withdrawn => Err(cause),
            answer = timeout(limit, &mut pending.decision) => answer.ok().and_then(Result::ok).ok_or(too_late),
            Some(()) = covered => Err(COVERED),
        };
        drop(pending);
        self.held.send_modify(|count| *count -= 1);

        let cause = decision.as_ref().err().copied();
        let unasked = Answer { allow: cause == Some(COVERED), ..Answer::default() };
        let Answer { allow, reason, for_turn } = decision.as_ref().map_or(unasked, |decision| decision.answer.clone());
        let reason = reason.map(|reason| sanitize(&reason, redactor));
        let resolved = EventKind::ApprovalResolved {
            approval_id,
            call_id,
            allow,
            cause: cause.map(str::to_owned),
            reason: reason.clone(),
            for_turn,
        };
        session
            .record(decision.iter().fold(StoredEvent::new(resolved), |resolved, decision| resolved.by(&decision.actor)))
            .await?;
        cover.filter(|_| for_turn).into_iter().for_each(|cover| approvals.add_cover(cover));
        let denial = |Decision { actor, .. }: &Decision| {
            let who = if actor.user_id.as_ref() == Some(&approvals.owner) { "the user" } else { &actor.name };
            format!("{who} denied it{}", reason.map(|reason| format!(", and said: \"{reason}\"")).unwrap_or_default())
        };
        let refusal = (!allow).then(|| decision.as_ref().map_or_else(|cause| (*cause).to_owned(), denial));
        Ok(Held { refusal, recorded: decision.ok().map(|decision| decision.recorded) })
    }
}
