//! Watches over one command: judges its requests, holds its writes for the user, and keeps its clock,
//! which stands still while the user is being asked.

use std::collections::HashMap;
use std::time::Duration;

use glovebox_redact::Redactor;
use sandbox_client::secrets::{self, Request, Traffic, Verdict};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::approvals::{Approvals, Decision, Listing};
use super::reads::is_read;
use crate::clock;
use crate::config::Writes;
use crate::credentials::Granted;
use crate::event::{Body, Entry, LogUnavailable, Sink, Subject};
use crate::id;

const QUEUE: usize = 64;
const MOST_REQUESTS: usize = 5000;
const MOST_NOTES: usize = 10;
const LONGEST_URL: usize = 8192;
/// These say nothing about what a request does, or hold its stand-in.
const UNREMARKABLE_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "authorization", "connection", "content-length", "host", "user-agent"];

/// The call that a command belongs to.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// A job belongs to no turn.
    pub turn_id: Option<&'a str>,
    pub call_id: &'a str,
    pub command: &'a str,
    pub with_credentials: bool,
}

pub struct Judge<'a> {
    pub origin: Origin<'a>,
    pub granted: &'a [Granted<'a>],
    pub redactor: &'a Redactor,
    pub sink: &'a dyn Sink,
    pub approvals: &'a Approvals,
    pub approval_timeout: Duration,
}

/// The judge's end of its line to the gateway.
pub struct Line {
    traffic: mpsc::Receiver<Traffic>,
    verdicts: mpsc::Sender<Verdict>,
}

pub fn line() -> (secrets::Judge, Line) {
    let ((reports, traffic), (verdicts, rulings)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
    (secrets::Judge { traffic: reports, verdicts: rulings }, Line { traffic, verdicts })
}

struct Case {
    id: u64,
    method: String,
    url: String,
    identity: String,
    write: bool,
}

struct Held<'a> {
    case: Case,
    listing: Listing<'a>,
    expires: Instant,
}

struct Sitting<'a> {
    judge: Judge<'a>,
    verdicts: mpsc::Sender<Verdict>,
    decisions: mpsc::Sender<Decision>,
    /// Oldest first.
    held: Vec<Held<'a>>,
    /// The log's id for each write that has left.
    unanswered: HashMap<u64, String>,
    requests: usize,
    notes: Vec<String>,
}

impl<'a> Judge<'a> {
    /// Returns when the command has ended, with what the model should know. It cancels `stop` when
    /// the command's time is up, or if the log fails: nothing may leave unlogged.
    pub async fn preside(self, line: Line, timeout: Duration, stop: &CancellationToken) -> Vec<String> {
        let (decisions, decided) = mpsc::channel(QUEUE);
        let mut sitting = Sitting {
            judge: self,
            verdicts: line.verdicts,
            decisions,
            held: Vec::new(),
            unanswered: HashMap::new(),
            requests: 0,
            notes: Vec::new(),
        };
        if sitting.run(line.traffic, decided, timeout, stop).await.is_err() {
            stop.cancel();
        }
        sitting.notes
    }
}

impl<'a> Sitting<'a> {
    async fn run(
        &mut self,
        mut traffic: mpsc::Receiver<Traffic>,
        mut decided: mpsc::Receiver<Decision>,
        mut time_left: Duration,
        stop: &CancellationToken,
    ) -> Result<(), LogUnavailable> {
        loop {
            let (began, clock_runs) = (Instant::now(), self.held.is_empty());
            let alarm = self.held.first().map_or(began + time_left, |oldest| oldest.expires);
            tokio::select! {
                message = traffic.recv() => match message {
                    Some(message) => self.hear(message).await?,
                    None => break,
                },
                Some(decision) = decided.recv() => self.apply(decision).await?,
                () = tokio::time::sleep_until(alarm), if !stop.is_cancelled() => match clock_runs {
                    true => stop.cancel(),
                    false => self.lapse(0, "the user did not answer in time").await?,
                },
            }
            if clock_runs {
                time_left = time_left.saturating_sub(began.elapsed());
            }
        }
        while !self.held.is_empty() {
            self.lapse(0, "the command ended first").await?;
        }
        for (_, request_id) in std::mem::take(&mut self.unanswered) {
            self.record(Body::RequestAnswered { request_id, status: None }, None).await?;
        }
        Ok(())
    }

    async fn record(&self, body: Body, actor: Option<&str>) -> Result<(), LogUnavailable> {
        let mut entry = Entry::new(body);
        entry.event.turn_id = self.judge.origin.turn_id.map(str::to_owned);
        entry.event.actor = actor.map(str::to_owned);
        self.judge.sink.record(entry).await
    }

    async fn hear(&mut self, traffic: Traffic) -> Result<(), LogUnavailable> {
        match traffic {
            Traffic::Asked(request) => self.consider(request).await,
            Traffic::Withdrawn { id } => match self.held.iter().position(|held| held.case.id == id) {
                Some(position) => self.lapse(position, "the program stopped waiting").await,
                None => Ok(()),
            },
            Traffic::Answered { id, status } => match self.unanswered.remove(&id) {
                Some(request_id) => self.record(Body::RequestAnswered { request_id, status }, None).await,
                None => Ok(()),
            },
        }
    }

    async fn consider(&mut self, request: Request) -> Result<(), LogUnavailable> {
        let Judge { granted, redactor, .. } = self.judge;
        let used: Vec<_> = granted
            .iter()
            .filter(|granted| request.credentials.contains(&granted.credential.env.to_string()))
            .collect();
        self.requests += 1;
        if self.requests > MOST_REQUESTS || request.target.len() > LONGEST_URL || used.is_empty() {
            let refusal =
                format!("a command may send {MOST_REQUESTS} such requests, with URLs of up to {LONGEST_URL} bytes");
            self.rule(request.id, Some(refusal));
            return Ok(());
        }
        let writing = used
            .iter()
            .filter(|granted| !is_read(&request, granted.credential.reads.iter().map(|pattern| pattern.0.as_str())));
        let policy = writing.map(|granted| granted.credential.writes.unwrap_or_default()).max();
        let case = Case {
            id: request.id,
            method: request.method.clone(),
            url: legible(&redactor.text(&format!("{}{}", request.origin, request.target))),
            identity: used.iter().map(|granted| granted.identity.as_str()).collect::<Vec<_>>().join(" and "),
            write: policy.is_some(),
        };
        match policy {
            None | Some(Writes::Allow) => self.conclude(case, None).await,
            Some(Writes::Deny) => self.conclude(case, Some(r#"the project allows no writes (writes = "deny")"#)).await,
            Some(Writes::Ask) => self.hold(case, &request).await,
        }
    }

    async fn hold(&mut self, case: Case, request: &Request) -> Result<(), LogUnavailable> {
        let Judge { origin, redactor, approvals, approval_timeout, .. } = self.judge;
        let listing = approvals.list(self.decisions.clone());
        let remarkable = request.headers.iter().filter(|(name, _)| !UNREMARKABLE_HEADERS.contains(&name.as_str()));
        let subject = Subject::Request {
            method: case.method.clone(),
            url: case.url.clone(),
            headers: remarkable.map(|(name, value)| legible(&redactor.text(&format!("{name}: {value}")))).collect(),
            body: legible(&redactor.text(&String::from_utf8_lossy(&request.body_start))),
            body_size: request.body_size,
            body_is_cut: request.body_start.len() < request.body_size,
            identity: case.identity.clone(),
            command: redactor.text(origin.command),
            expires_at: clock::rfc3339(clock::now() + clock::millis(approval_timeout)),
        };
        self.record(
            Body::ApprovalRequested { approval_id: listing.id.clone(), call_id: origin.call_id.to_owned(), subject },
            None,
        )
        .await?;
        self.held.push(Held { case, listing, expires: Instant::now() + approval_timeout });
        Ok(())
    }

    async fn apply(&mut self, decision: Decision) -> Result<(), LogUnavailable> {
        let Some(position) = self.held.iter().position(|held| held.listing.id == decision.approval_id) else {
            return Ok(());
        };
        let case = self.resolve(position, decision.allow, Some(&decision.actor), None).await?;
        self.conclude(case, (!decision.allow).then_some("the user denied it")).await?;
        decision.recorded.send(()).ok();
        Ok(())
    }

    async fn lapse(&mut self, position: usize, cause: &str) -> Result<(), LogUnavailable> {
        let case = self.resolve(position, false, None, Some(cause)).await?;
        self.conclude(case, Some(cause)).await
    }

    async fn resolve(
        &mut self,
        position: usize,
        allow: bool,
        actor: Option<&str>,
        cause: Option<&str>,
    ) -> Result<Case, LogUnavailable> {
        let Held { case, listing, .. } = self.held.remove(position);
        let (approval_id, call_id) = (listing.id.clone(), self.judge.origin.call_id.to_owned());
        drop(listing);
        self.record(Body::ApprovalResolved { approval_id, call_id, allow, cause: cause.map(str::to_owned) }, actor)
            .await?;
        Ok(case)
    }

    async fn conclude(&mut self, case: Case, refusal: Option<&str>) -> Result<(), LogUnavailable> {
        let Case { id, method, url, identity, write } = case;
        let (request_id, call_id) = (id::prefixed("request"), self.judge.origin.call_id.to_owned());
        match refusal {
            Some(refusal) if self.notes.len() < MOST_NOTES => {
                self.notes.push(format!("{method} {url} was not sent: {refusal}."))
            }
            None if write => drop(self.unanswered.insert(id, request_id.clone())),
            _ => {}
        }
        self.record(Body::Request { request_id, call_id, method, url, identity, write, sent: refusal.is_none() }, None)
            .await?;
        self.rule(id, refusal.map(str::to_owned));
        Ok(())
    }

    /// The gateway has fewer requests open than the queue holds, so this fails only once it is gone.
    fn rule(&self, id: u64, refusal: Option<String>) {
        self.verdicts.try_send(Verdict { id, refusal }).ok();
    }
}

/// What the user approves must not be able to hide or reorder its own text.
pub(super) fn legible(text: &str) -> String {
    let deceptive = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(deceptive, "\u{fffd}")
}
