//! Watches over one command: judges what it sends, holds its writes for the user, and keeps its clock, which stands
//! still while the user is being asked.

use std::collections::HashMap;
use std::time::Duration;

use glovebox_redact::Redactor;
use sandbox_client::secrets::{Obstacle, Request, Traffic};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::rules::{Assessment, Class, assess, rule_for_connection};
use super::{Line, MOST_NOTES, QUEUE, legible};
use crate::config::{self, Writes};
use crate::credentials::Granted;
use crate::event::{Body, Entry, Subject};
use crate::workspace::approvals::{Decision, Listing};
use crate::workspace::{Workspace, WorkspaceError};
use crate::{clock, id};

/// Of one command's reads, and of the rest. Further reads pass unlogged, and all else is refused.
const MOST_LOGGED: usize = 5000;
const LONGEST_URL: usize = 8192;
/// These say nothing about what a request does, or hold its credential.
const UNREMARKABLE_HEADERS: [&str; 6] =
    ["accept", "accept-encoding", "authorization", "connection", "content-length", "user-agent"];
const UNKNOWN_IDENTITY: &str = "an unknown identity";

type Result<T = ()> = std::result::Result<T, WorkspaceError>;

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
    pub workspace: &'a Workspace,
    pub project: &'a config::Project,
    pub origin: Origin<'a>,
    pub granted: &'a [Granted<'a>],
    pub redactor: &'a Redactor,
}

/// A request, or the connections to one destination.
struct Action {
    /// The gateway's ids for them.
    ids: Vec<u64>,
    class: Class,
    method: String,
    url: String,
    identity: String,
}

struct Held<'a> {
    action: Action,
    listing: Listing<'a>,
    expires: Instant,
}

struct Watch<'a> {
    judge: Judge<'a>,
    line: Line,
    decisions: mpsc::Sender<Decision>,
    /// Oldest first.
    held: Vec<Held<'a>>,
    /// The log's id for each write that has left.
    unanswered: HashMap<u64, String>,
    /// The refusal, if any, for each destination that this command has connected to.
    connections: HashMap<String, Option<&'static str>>,
    reads: usize,
    others: usize,
    notes: Vec<String>,
}

impl<'a> Judge<'a> {
    /// Returns when the command has ended, with what the model should know. It cancels `stop` when
    /// the command's time is up, or if the log fails: nothing may leave unlogged.
    pub async fn watch(self, line: Line, timeout: Duration, stop: &CancellationToken) -> Vec<String> {
        let (decisions, decided) = mpsc::channel(QUEUE);
        let (held, unanswered, connections, notes) = Default::default();
        let mut watch =
            Watch { judge: self, line, decisions, held, unanswered, connections, reads: 0, others: 0, notes };
        if watch.run(decided, timeout, stop).await.is_err() {
            stop.cancel();
        }
        watch.notes
    }

    fn shown(&self, text: &str) -> String {
        legible(&self.redactor.text(text))
    }

    fn expires_at(&self) -> String {
        clock::rfc3339(clock::now() + clock::millis(self.project.approval_timeout))
    }

    fn describe(&self, action: &Action, request: &Request) -> Subject {
        let remarkable = request.headers.iter().filter(|(name, value)| match name.as_str() {
            "host" => !request.origin.ends_with(&format!("//{value}")),
            name => !UNREMARKABLE_HEADERS.contains(&name),
        });
        Subject::Request {
            method: action.method.clone(),
            url: action.url.clone(),
            headers: remarkable.map(|(name, value)| self.shown(&format!("{name}: {value}"))).collect(),
            body: self.shown(&String::from_utf8_lossy(&request.body_start)),
            body_size: request.body_size,
            body_is_cut: request.body_start.len() < request.body_size,
            identity: action.identity.clone(),
            command: self.redactor.text(self.origin.command),
            expires_at: self.expires_at(),
            sensitive: action.class == Class::Sensitive,
        }
    }

    fn describe_connection(&self, destination: &str, obstacle: &Obstacle) -> Subject {
        let reason = match obstacle {
            Obstacle::NotHttp => {
                "it is not an ordinary web request, and may be a database connection, SSH or gRPC".to_owned()
            }
            Obstacle::Tls(cause) => format!("the gate could not set up TLS with that server ({})", self.shown(cause)),
        };
        let (destination, command) = (destination.to_owned(), self.redactor.text(self.origin.command));
        Subject::Connection { destination, reason, command, expires_at: self.expires_at() }
    }

    async fn record(&self, body: Body, actor: Option<&str>) -> Result {
        let mut entry = Entry::new(body);
        entry.event.turn_id = self.origin.turn_id.map(str::to_owned);
        entry.event.actor = actor.map(str::to_owned);
        Ok(self.workspace.sink.record(entry).await?)
    }
}

impl<'a> Watch<'a> {
    async fn run(
        &mut self,
        mut decided: mpsc::Receiver<Decision>,
        mut time_left: Duration,
        stop: &CancellationToken,
    ) -> Result {
        loop {
            let (began, clock_runs) = (Instant::now(), self.held.is_empty());
            let alarm = self.held.first().map_or(began + time_left, |oldest| oldest.expires);
            tokio::select! {
                message = self.line.traffic.recv() => match message {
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
            self.judge.record(Body::RequestAnswered { request_id, status: None }, None).await?;
        }
        Ok(())
    }

    async fn hear(&mut self, traffic: Traffic) -> Result {
        match traffic {
            Traffic::Asked(request) => self.consider_request(request).await,
            Traffic::Connecting { id, destination, obstacle } => {
                self.consider_connection(id, destination, obstacle).await
            }
            Traffic::Withdrawn { id } => match self.held.iter().position(|held| held.action.ids == [id]) {
                Some(position) => self.lapse(position, "the program stopped waiting").await,
                None => Ok(()),
            },
            Traffic::Answered { id, status } => match self.unanswered.remove(&id) {
                Some(request_id) => self.judge.record(Body::RequestAnswered { request_id, status }, None).await,
                None => Ok(()),
            },
        }
    }

    async fn consider_request(&mut self, request: Request) -> Result {
        let Assessment { class, rule, identity } = assess(&request, self.judge.project, self.judge.granted);
        let fits_the_log = request.target.len() <= LONGEST_URL;
        if class == Class::Read && (identity.is_none() || self.reads >= MOST_LOGGED || !fits_the_log) {
            self.line.answer(request.id, None);
            return Ok(());
        }
        if class != Class::Read && (self.others >= MOST_LOGGED || !fits_the_log) {
            let refusal = format!("a command may send {MOST_LOGGED} writes, with URLs of up to {LONGEST_URL} bytes");
            self.line.answer(request.id, Some(&refusal));
            return Ok(());
        }
        let action = Action {
            ids: vec![request.id],
            class,
            method: self.judge.shown(&request.method),
            url: self.judge.shown(&format!("{}{}", request.origin, request.target)),
            identity: identity.unwrap_or_else(|| UNKNOWN_IDENTITY.to_owned()),
        };
        let rule = if class == Class::Read { Writes::Allow } else { rule };
        self.follow(rule, action, |judge, action| judge.describe(action, &request)).await
    }

    /// A pool opens many, so a command is asked and logged once for each destination.
    async fn consider_connection(&mut self, id: u64, destination: String, obstacle: Obstacle) -> Result {
        let (Workspace { fleet, session_id, .. }, url) = (self.judge.workspace, format!("tcp://{destination}"));
        if let Some(held) = self.held.iter_mut().find(|held| held.action.url == url) {
            held.action.ids.push(id);
            return Ok(());
        }
        let too_many = (self.others >= MOST_LOGGED).then_some(Some("the command has made too many"));
        if let Some(refusal) = self.connections.get(&url).copied().or(too_many) {
            self.line.answer(id, refusal);
            return Ok(());
        }
        let rule = match rule_for_connection(&destination, self.judge.project) {
            Writes::Ask if fleet.store.allowed_connections(session_id).await?.contains(&url) => Writes::Allow,
            rule => rule,
        };
        let action = Action {
            ids: vec![id],
            class: Class::Opaque,
            method: "CONNECT".into(),
            url,
            identity: UNKNOWN_IDENTITY.into(),
        };
        self.follow(rule, action, |judge, _| judge.describe_connection(&destination, &obstacle)).await
    }

    async fn follow(
        &mut self,
        rule: Writes,
        action: Action,
        describe: impl FnOnce(&Judge<'a>, &Action) -> Subject,
    ) -> Result {
        *if action.class == Class::Read { &mut self.reads } else { &mut self.others } += 1;
        match rule {
            Writes::Allow => self.conclude(action, None).await,
            Writes::Deny => {
                self.conclude(action, Some(r#"the project allows nothing but ordinary reads (writes = "deny")"#)).await
            }
            Writes::Ask => {
                let listing = self.judge.workspace.approvals.list(self.decisions.clone());
                let (approval_id, call_id) = (listing.id.clone(), self.judge.origin.call_id.to_owned());
                let subject = describe(&self.judge, &action);
                self.judge.record(Body::ApprovalRequested { approval_id, call_id, subject }, None).await?;
                self.held.push(Held { action, listing, expires: Instant::now() + self.judge.project.approval_timeout });
                Ok(())
            }
        }
    }

    async fn apply(&mut self, decision: Decision) -> Result {
        let Some(position) = self.held.iter().position(|held| held.listing.id == decision.approval_id) else {
            return Ok(());
        };
        let action = self.resolve(position, decision.allow, Some(&decision.actor), None).await?;
        if decision.allow && action.class == Class::Opaque {
            let Workspace { fleet, session_id, .. } = self.judge.workspace;
            fleet.store.allow_connection(session_id, &action.url).await?;
        }
        self.conclude(action, (!decision.allow).then_some("the user denied it")).await?;
        decision.recorded.send(()).ok();
        Ok(())
    }

    async fn lapse(&mut self, position: usize, cause: &'static str) -> Result {
        let action = self.resolve(position, false, None, Some(cause)).await?;
        self.conclude(action, Some(cause)).await
    }

    async fn resolve(
        &mut self,
        position: usize,
        allow: bool,
        actor: Option<&str>,
        cause: Option<&str>,
    ) -> Result<Action> {
        let Held { action, listing, .. } = self.held.remove(position);
        let (approval_id, call_id) = (listing.id.clone(), self.judge.origin.call_id.to_owned());
        drop(listing);
        self.judge
            .record(Body::ApprovalResolved { approval_id, call_id, allow, cause: cause.map(str::to_owned) }, actor)
            .await?;
        Ok(action)
    }

    async fn conclude(&mut self, action: Action, refusal: Option<&'static str>) -> Result {
        let Action { ids, class, method, url, identity } = action;
        let (request_id, call_id) = (id::prefixed("request"), self.judge.origin.call_id.to_owned());
        if let Some(refusal) = refusal.filter(|_| self.notes.len() < MOST_NOTES) {
            self.notes.push(format!("{method} {url} was not sent: {refusal}."));
        }
        match class {
            Class::Write if refusal.is_none() => self.unanswered.extend(ids.iter().map(|id| (*id, request_id.clone()))),
            Class::Opaque => drop(self.connections.insert(url.clone(), refusal)),
            _ => {}
        }
        let (sensitive, opaque, sent) = (class == Class::Sensitive, class == Class::Opaque, refusal.is_none());
        let write = class == Class::Write || opaque;
        self.judge
            .record(Body::Request { request_id, call_id, method, url, identity, write, sent, sensitive, opaque }, None)
            .await?;
        ids.into_iter().for_each(|id| self.line.answer(id, refusal));
        Ok(())
    }
}
