//! Answers the sandbox host's gateway, which asks about each request, query and connection of a command before it forwards it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use sandbox_client::GatewayEnd;
use sandbox_protocol::gate::{GatewayMessage, Instruction, Request, Verdict, WhyUnreadable};
use sandbox_protocol::postgres::Query;
use tokio::sync::{OnceCell, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::action::Action;
use super::classify::{Class, Classification, Parsed, classify};
use super::decide::{Gate, GateError, Refusal};
use crate::config::ServiceKind::{Aws, Git, Github, Gitlab, Http};
use crate::config::Writes;
use crate::services::aws;

/// The gateway has fewer questions open than this, so a verdict always fits.
const QUEUE: usize = 64;
const SWITCHING_PROTOCOLS: u16 = 101;
const WITHDRAWN: &str = "the program stopped waiting";
const COMMAND_ENDED: &str = "the command ended first";

/// The server's end of a [`GatewayEnd`].
pub struct ServerEnd {
    traffic: mpsc::Receiver<GatewayMessage>,
    verdicts: mpsc::Sender<Verdict>,
}

pub fn gateway_channel() -> (GatewayEnd, ServerEnd) {
    let (traffic_sender, traffic) = mpsc::channel(QUEUE);
    let (verdicts, verdict_receiver) = mpsc::channel(QUEUE);
    (GatewayEnd { traffic: traffic_sender, verdicts: verdict_receiver }, ServerEnd { traffic, verdicts })
}

/// One question of the gateway's.
struct Question<'a> {
    id: u64,
    verdicts: &'a mpsc::Sender<Verdict>,
    /// It closes when the command ends.
    outcome: oneshot::Receiver<QuestionOutcome>,
}

/// What has become of a question.
enum QuestionOutcome {
    Withdrawn,
    Answered(Option<u16>),
    Executed(String),
}

impl Question<'_> {
    fn answer(&self, refusal: Option<Refusal>, instruction: Option<Instruction>) -> u64 {
        self.verdicts.try_send(Verdict { id: self.id, refusal, instruction }).ok();
        self.id
    }

    fn ask_to_look_up(&self) -> u64 {
        self.answer(Some("the gate must know more".into()), Some(Instruction::LookUp))
    }

    async fn withdrawn(&mut self) -> &'static str {
        (&mut self.outcome).await.map_or(COMMAND_ENDED, |_| WITHDRAWN)
    }
}

impl Gate<'_> {
    /// Returns when the command has ended, and all that it has sent is in the log.
    pub async fn serve_requests(&self, ServerEnd { mut traffic, verdicts }: ServerEnd) -> Result<(), GateError> {
        let command_ended = CancellationToken::new();
        let mut connections = HashMap::<String, Arc<OnceCell<_>>>::new();
        let mut outcomes = HashMap::new();
        let mut open = FuturesUnordered::new();
        loop {
            let message = tokio::select! {
                message = traffic.recv() => message,
                Some(id) = open.next() => { outcomes.remove(&id?); continue }
            };
            let mut question = |id| {
                let (sender, outcome) = oneshot::channel();
                outcomes.insert(id, sender);
                Question { id, verdicts: &verdicts, outcome }
            };
            match message {
                Some(GatewayMessage::Asked(request)) => {
                    open.push(self.serve_request(question(request.id), request, &command_ended).boxed())
                }
                Some(GatewayMessage::Queried(query)) => open.push(self.serve_query(question(query.id), query).boxed()),
                Some(GatewayMessage::Connecting { id, destination, obstacle }) => {
                    let shared = connections.entry(destination.clone()).or_default().clone();
                    open.push(
                        self.serve_connection(question(id), destination, obstacle, shared, &command_ended).boxed(),
                    );
                }
                Some(GatewayMessage::Withdrawn { id }) => {
                    drop(outcomes.remove(&id).map(|sender| sender.send(QuestionOutcome::Withdrawn)))
                }
                Some(GatewayMessage::Answered { id, status }) => {
                    drop(outcomes.remove(&id).map(|sender| sender.send(QuestionOutcome::Answered(status))))
                }
                Some(GatewayMessage::Executed { id, outcome }) => {
                    drop(outcomes.remove(&id).map(|sender| sender.send(QuestionOutcome::Executed(outcome))))
                }
                None => break,
            }
        }
        drop(outcomes);
        command_ended.cancel();
        open.try_for_each(|_| async { Ok(()) }).await
    }

    async fn serve_request(
        &self,
        mut question: Question<'_>,
        request: Request,
        command_ended: &CancellationToken,
    ) -> Result<u64, GateError> {
        let mut classification = classify(Action::Http(&request), self.policy);
        let may_leave = classification.refused_because.is_none()
            && (classification.class == Class::Read || classification.rule != Writes::Deny);
        if may_leave && self.session.is_some() && classification.needs_look_up() {
            return Ok(question.ask_to_look_up());
        }
        // Nobody is asked about what could not be signed.
        let why_unsigned = if may_leave { self.signature(&request, &classification).await.err() } else { None };
        if why_unsigned.is_some() {
            classification.refused_because = Some("it could not be signed");
        }
        let verdict = self.decide_on(&classification, question.withdrawn()).await?;
        if verdict.refusal.is_some() {
            return Ok(question.answer(why_unsigned.or(verdict.refusal), None));
        }
        // Once more, since a signature lasts only minutes.
        let signature = self.signature(&request, &classification).await;
        let is_sent = signature.is_ok();
        let id = question.answer(signature.as_ref().err().cloned(), signature.ok().flatten());
        let status = match is_sent && (verdict.write_id.is_some() || classification.service.is_some()) {
            true if let Ok(QuestionOutcome::Answered(status)) = question.outcome.await => {
                self.note_failure(&classification, status);
                status
            }
            _ => None,
        };
        if let Some(request_id) = verdict.write_id {
            self.log_answer(request_id, status, (!is_sent).then_some("not sent")).await?;
        }
        if status == Some(SWITCHING_PROTOCOLS) || request.method == "CONNECT" && matches!(status, Some(200..300)) {
            self.end_command_if_revoked(&classification, &request.origin, command_ended).await;
        }
        Ok(id)
    }

    /// Only a request to AWS gets one.
    async fn signature(
        &self,
        request: &Request,
        classification: &Classification<'_>,
    ) -> Result<Option<Instruction>, Refusal> {
        let (Parsed::Aws(call, granted), Some(service), Some(session)) =
            (&classification.parsed, classification.service, &self.session)
        else {
            return Ok(None);
        };
        let signed = match session.clients.aws_session(service, granted, classification.class == Class::Read).await {
            Ok(keys) => aws::sign(request, &call.scope, &keys)
                .await
                .map_err(|error| format!("cannot get this request signed: {error}")),
            Err(error) => Err(error.to_string()),
        };
        signed.map(|headers| Some(Instruction::Sign(headers))).map_err(|cause| {
            self.note(&format!("The service `{}` {cause}.", service.name));
            format!("the service `{}` {cause}", service.name)
        })
    }

    /// A pipe can turn a service's error into an empty result, so it is told apart from the output.
    fn note_failure(&self, classification: &Classification<'_>, status: Option<u16>) {
        let Some(service) = classification.service else { return };
        let failure = match status {
            // git first tries without its credential.
            Some(401) if classification.identity.is_none() && service.has_credential() => return,
            Some(401) if classification.identity.is_none() => {
                "asks for a credential, and has none configured (401)".into()
            }
            Some(401) => "refused the credential (401)".into(),
            Some(403) => "did not allow this with the credential (403)".into(),
            Some(400) if service.kind == Aws => "refused a request (400)".into(),
            Some(status @ (302 | 303)) if !matches!(service.kind, Http | Git | Github | Gitlab) => {
                format!("redirected a request, perhaps to a sign-in page ({status})")
            }
            Some(429) => "is limiting requests (429)".into(),
            Some(status @ 500..) => format!("is down or has failed ({status})"),
            None => "gave no answer".into(),
            Some(_) => return,
        };
        self.note(&format!("The service `{}` {failure}.", service.name));
    }

    async fn serve_query(&self, mut question: Question<'_>, query: Query) -> Result<u64, GateError> {
        let classification = classify(Action::Sql(&query), self.policy);
        if classification.refused_because.is_none()
            && classification.rule != Writes::Deny
            && classification.needs_look_up()
        {
            return Ok(question.ask_to_look_up());
        }
        let verdict = self.decide_on(&classification, question.withdrawn()).await?;
        if verdict.refusal.is_some() {
            return Ok(question.answer(verdict.refusal, None));
        }
        let id = question.answer(None, Some(classification.instruction_for_query()));
        if let Some(request_id) = verdict.write_id {
            let outcome = match question.outcome.await {
                Ok(QuestionOutcome::Executed(outcome)) => Some(outcome),
                _ => None,
            };
            if outcome.is_none() {
                self.note("A write was approved, and its outcome is unknown. Check whether it has happened before you repeat it.");
            }
            self.log_answer(request_id, None, outcome.as_deref()).await?;
        }
        Ok(id)
    }

    /// A pool opens many connections, so all of a command's to one destination share one decision.
    async fn serve_connection(
        &self,
        mut question: Question<'_>,
        destination: String,
        obstacle: WhyUnreadable,
        shared: Arc<OnceCell<Option<Refusal>>>,
        command_ended: &CancellationToken,
    ) -> Result<u64, GateError> {
        let withdrawn = async {
            // Besides this one, only the table holds it unless another connection is waiting.
            if (&mut question.outcome).await.is_ok() && Arc::strong_count(&shared) == 2 {
                return WITHDRAWN;
            }
            command_ended.cancelled().map(|()| COMMAND_ENDED).await
        };
        let classification =
            classify(Action::Connection { destination: &destination, obstacle: &obstacle }, self.policy);
        let mut is_first = false;
        let decide = || {
            is_first = true;
            self.decide_on(&classification, withdrawn).map_ok(|verdict| verdict.refusal)
        };
        let refusal = shared.get_or_try_init(decide).await?;
        let id = question.answer(refusal.clone(), None);
        if is_first && refusal.is_none() {
            self.end_command_if_revoked(&classification, &destination, command_ended).await;
        }
        Ok(id)
    }
}
