//! The one path by which an action waits: for the session's owner, and then for a second person if its service wants one.

use std::pin::Pin;

use futures_util::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::action::sanitize;
use super::approvals::{Answer, Decision, TurnApproval};
use super::classify::{Class, Classification};
use super::decide::{ApprovalContext, Gate, GateError, Refusal};
use super::describe::Description;
use crate::clock;
use crate::event::{EventKind, Explanation, StoredEvent};

/// Ends with the cause, if the action is no longer wanted.
type Withdrawn<'a> = Pin<&'a mut (dyn Future<Output = &'static str> + Send)>;

/// What ends the wait for one approval.
enum Resolution {
    Decided(Decision),
    CoveredByEarlierYes,
    Lapsed { cause: &'static str },
}

/// Whether an action may go on.
#[derive(Default)]
pub(super) struct HoldOutcome {
    pub refusal: Option<Refusal>,
    /// Tells the person who has decided that all is in the log.
    pub recorded: Option<oneshot::Sender<()>>,
}

impl HoldOutcome {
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
    ) -> Result<HoldOutcome, GateError> {
        let ApprovalContext { call, approvals, groups, redactor, .. } = session;
        // A yes to a connection holds for the rest of the session.
        let connection = classification
            .action
            .address()
            .map(|address| address.target)
            .filter(|_| classification.class == Class::Opaque);
        let service = classification.service.map(|service| service.name.clone());
        let scope = description.scope.as_ref().filter(|_| classification.approvers.is_none());
        let turn_approval = call.turn_id.zip(scope).map(|(turn_id, scope)| {
            (turn_id.clone(), format!("{:?}", (&service, &classification.identity, classification.class, scope)))
        });
        let is_allowed_already = match &connection {
            Some(url) => approvals.has_allowed(url).await?,
            None => turn_approval.as_ref().is_some_and(|turn_approval| approvals.has_turn_approval(turn_approval)),
        };
        if is_allowed_already {
            return Ok(HoldOutcome::default());
        }
        if let Some(group) = classification.approvers
            && !groups.has_member_besides(group, &approvals.owner).await?
        {
            return Ok(HoldOutcome::refused(format!(
                "it needs a second person from the group `{group}`, and nobody else in it has signed in"
            )));
        }
        let show = |text: &String| sanitize(text, redactor);
        let explanation = Explanation {
            summary: show(&classification.in_one_line(description)),
            detail: Some(show(&description.detail)).filter(|detail| !detail.is_empty()),
            scope: scope.filter(|_| turn_approval.is_some()).map(show),
            approvers: classification.approvers.map(str::to_owned),
            second: false,
            service,
        };
        let mut held = self
            .wait_for_approval(classification, explanation.clone(), turn_approval, session, withdrawn.as_mut())
            .await?;
        if held.refusal.is_none() && classification.approvers.is_some() {
            held.recorded.take().map(|recorded| recorded.send(()));
            held = self
                .wait_for_approval(
                    classification,
                    Explanation { second: true, ..explanation },
                    None,
                    session,
                    withdrawn,
                )
                .await?;
        }
        if let Some(url) = connection.filter(|_| held.refusal.is_none()) {
            approvals.remember(&url).await?;
        }
        Ok(held)
    }

    async fn wait_for_approval(
        &self,
        classification: &Classification<'_>,
        explanation: Explanation,
        turn_approval: Option<TurnApproval>,
        session: &ApprovalContext<'_>,
        withdrawn: Withdrawn<'_>,
    ) -> Result<HoldOutcome, GateError> {
        let ApprovalContext { call, approvals, redactor, .. } = session;
        let limit = self.policy.project.approval_timeout;
        let expires_at = clock::rfc3339(clock::now() + clock::millis(limit));
        let subject = classification.action.subject(classification, call.command, redactor, expires_at);
        let is_second = explanation.second;
        let mut pending =
            approvals.open(explanation.approvers.as_deref().filter(|_| is_second), turn_approval.is_some());
        let approval_id = pending.id.clone();
        let requested = EventKind::ApprovalRequested {
            approval_id: approval_id.clone(),
            call_id: call.call_id.clone(),
            subject,
            explanation: Box::new(explanation),
        };
        self.held.send_modify(|count| *count += 1);
        session.record(StoredEvent::new(requested)).await?;
        let too_late = if is_second { "no second person answered in time" } else { "the user did not answer in time" };
        let covered = OptionFuture::from(
            turn_approval.as_ref().map(|turn_approval| approvals.until_turn_approval(turn_approval)),
        );
        let resolution = tokio::select! {
            biased;
            cause = withdrawn => Resolution::Lapsed { cause },
            answer = timeout(limit, &mut pending.decision) => match answer {
                Ok(Ok(decision)) => Resolution::Decided(decision),
                _ => Resolution::Lapsed { cause: too_late },
            },
            Some(()) = covered => Resolution::CoveredByEarlierYes,
        };
        drop(pending);
        self.held.send_modify(|count| *count -= 1);

        let (Answer { allow, reason, for_turn }, cause) = match &resolution {
            Resolution::Decided(decision) => (decision.answer.clone(), None),
            Resolution::CoveredByEarlierYes => {
                (Answer { allow: true, ..Answer::default() }, Some("an earlier yes in this turn covers it"))
            }
            Resolution::Lapsed { cause } => (Answer { allow: false, ..Answer::default() }, Some(*cause)),
        };
        let reason = reason.map(|reason| sanitize(&reason, redactor));
        let resolved = StoredEvent::new(EventKind::ApprovalResolved {
            approval_id,
            call_id: call.call_id.clone(),
            allow,
            cause: cause.map(str::to_owned),
            reason: reason.clone(),
            for_turn,
        });
        let Resolution::Decided(Decision { actor, recorded, .. }) = resolution else {
            session.record(resolved).await?;
            return Ok(HoldOutcome { refusal: cause.filter(|_| !allow).map(str::to_owned), recorded: None });
        };
        session.record(resolved.by(&actor)).await?;
        if for_turn && let Some(turn_approval) = turn_approval {
            approvals.add_turn_approval(turn_approval);
        }
        let who = if actor.user_id.as_ref() == Some(&approvals.owner) { "the user" } else { &actor.name };
        let why = reason.map(|reason| format!(", and said: \"{reason}\"")).unwrap_or_default();
        Ok(HoldOutcome { refusal: (!allow).then(|| format!("{who} denied it{why}")), recorded: Some(recorded) })
    }
}
