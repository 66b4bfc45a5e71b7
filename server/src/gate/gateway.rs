//! Answers the sandbox host's gateway, which asks about each request and connection of a command before it forwards it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use sandbox_client::GatewayEnd;
use sandbox_protocol::secrets::{Obstacle, Request, Traffic, Verdict};
use tokio::sync::{OnceCell, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::action::Action;
use super::classify::Class;
use super::decide::{Gate, GateError, Refusal};

/// The gateway has fewer questions open than this, so a verdict always fits.
const QUEUE: usize = 64;
const WITHDRAWN: Refusal = "the program stopped waiting";
const COMMAND_ENDED: Refusal = "the command ended first";

/// The server's end of a [`GatewayEnd`].
pub struct ServerEnd {
    traffic: mpsc::Receiver<Traffic>,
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
    /// Gets the answer's status, or `None` if the question is withdrawn. It closes when the command ends.
    end: oneshot::Receiver<Option<u16>>,
}

impl Question<'_> {
    fn answer(&self, refusal: Option<Refusal>) {
        self.verdicts.try_send(Verdict { id: self.id, refusal: refusal.map(str::to_owned) }).ok();
    }
}

impl Gate<'_> {
    /// Returns when the command has ended, and all that it has sent is in the log.
    pub async fn serve_requests(&self, ServerEnd { mut traffic, verdicts }: ServerEnd) -> Result<(), GateError> {
        let command_ended = CancellationToken::new();
        let mut connections = HashMap::<String, Arc<OnceCell<_>>>::new();
        let mut ends = HashMap::new();
        let mut open = FuturesUnordered::new();
        loop {
            let message = tokio::select! {
                message = traffic.recv() => message,
                Some(id) = open.next() => { ends.remove(&id?); continue }
            };
            let mut question = |id| {
                let (sender, end) = oneshot::channel();
                ends.insert(id, sender);
                Question { id, verdicts: &verdicts, end }
            };
            match message {
                Some(Traffic::Asked(request)) => open.push(self.serve_request(question(request.id), request).boxed()),
                Some(Traffic::Connecting { id, destination, obstacle }) => {
                    let shared = connections.entry(destination.clone()).or_default().clone();
                    open.push(
                        self.serve_connection(question(id), destination, obstacle, shared, &command_ended).boxed(),
                    );
                }
                Some(Traffic::Withdrawn { id }) => drop(ends.remove(&id).map(|end| end.send(None))),
                Some(Traffic::Answered { id, status }) => drop(ends.remove(&id).map(|end| end.send(status))),
                None => break,
            }
        }
        drop(ends);
        command_ended.cancel();
        open.try_for_each(|_| async { Ok(()) }).await
    }

    async fn serve_request(&self, mut question: Question<'_>, request: Request) -> Result<u64, GateError> {
        let withdrawn = async { (&mut question.end).await.map_or(COMMAND_ENDED, |_| WITHDRAWN) };
        let verdict = self.decide(Action::Http(&request), withdrawn).await?;
        question.answer(verdict.refusal);
        if let Some(request_id) =
            verdict.request_id.filter(|_| verdict.class == Class::Write && verdict.refusal.is_none())
        {
            self.log_answer(request_id, question.end.await.ok().flatten()).await?;
        }
        Ok(question.id)
    }

    /// A pool opens many connections, so all of a command's to one destination share one decision.
    async fn serve_connection(
        &self,
        mut question: Question<'_>,
        destination: String,
        obstacle: Obstacle,
        shared: Arc<OnceCell<Option<Refusal>>>,
        command_ended: &CancellationToken,
    ) -> Result<u64, GateError> {
        let withdrawn = async {
            // Besides this one, only the table holds it unless another connection is waiting.
            if (&mut question.end).await.is_ok() && Arc::strong_count(&shared) == 2 {
                return WITHDRAWN;
            }
            command_ended.cancelled().map(|()| COMMAND_ENDED).await
        };
        let decided = self.decide(Action::Connection { destination: &destination, obstacle: &obstacle }, withdrawn);
        let refusal = *shared.get_or_try_init(|| decided.map(|verdict| verdict.map(|verdict| verdict.refusal))).await?;
        question.answer(refusal);
        Ok(question.id)
    }
}
