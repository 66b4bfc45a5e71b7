//! A command as the gateway knows it: its sealed credentials, and its channel to the server for verdicts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use glovebox_redact::{Redactor, TooLarge};
use parking_lot::{Mutex, MutexGuard};
use sandbox_network::Route;
use sandbox_protocol::gate::{GatewayMessage, Instruction, Verdict};
use sandbox_protocol::postgres::Database;
use sandbox_protocol::secrets::Sealed;
use secrecy::ExposeSecret;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::postgres::Databases;

const MOST_UNDECIDED: usize = 32;
/// Room for each undecided request's three messages, and for many that are being answered.
const QUEUE: usize = 512;
const ENDED: &str = "the command has ended";

pub struct GatedCommand {
    /// All of its processes descend from this one.
    pub(super) process_id: u32,
    credentials: Vec<Sealed>,
    pub(super) databases: Databases,
    pub(super) redactor: Redactor,
    /// Cancelled when the command or its socket ends. That cuts what it has open, too.
    pub revoked: CancellationToken,
    traffic: mpsc::Sender<GatewayMessage>,
    undecided: Mutex<HashMap<u64, oneshot::Sender<Verdict>>>,
    /// Further requests wait for a place, each on its own connection, of which there is a bounded number.
    permits: Semaphore,
    next_id: AtomicU64,
}

/// What the gate says to a question.
pub(super) enum Answer {
    /// With the question's id.
    Pass(u64, Option<Instruction>),
    LookUp,
    Refuse(String),
}

/// Tells the server if the request is dropped while it waits.
struct Waiting<'a>(&'a GatedCommand, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.0.undecided().remove(&self.1).is_some() {
            self.0.report(GatewayMessage::Withdrawn { id: self.1 });
        }
    }
}

impl GatedCommand {
    pub fn new(
        process_id: u32,
        credentials: Vec<Sealed>,
        databases: Vec<Database>,
        traffic: mpsc::Sender<GatewayMessage>,
        revoked: CancellationToken,
    ) -> Result<Self, TooLarge> {
        let redactor = Redactor::new(credentials.iter().map(|credential| &credential.token.0))?;
        Ok(Self {
            process_id,
            credentials,
            databases: Databases::new(databases),
            redactor,
            revoked,
            traffic,
            undecided: Mutex::default(),
            permits: Semaphore::new(MOST_UNDECIDED),
            next_id: AtomicU64::new(0),
        })
    }

    pub fn channel() -> (mpsc::Sender<GatewayMessage>, mpsc::Receiver<GatewayMessage>) {
        mpsc::channel(QUEUE)
    }

    fn undecided(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Verdict>>> {
        self.undecided.lock()
    }

    pub(super) fn longest_token(&self) -> usize {
        self.credentials.iter().map(|credential| credential.token.0.expose_secret().len()).max().unwrap_or(0)
    }

    pub(super) fn has_token_for(&self, route: &Route) -> bool {
        self.credentials_for(route, true).next().is_some()
    }

    pub(super) fn credentials_for(&self, route: &Route, over_tls: bool) -> impl Iterator<Item = &Sealed> {
        self.credentials.iter().filter(move |credential| {
            let mut hosts = credential.hosts.iter();
            hosts.any(|host| host.covers(&route.host, route.port) && (over_tls || host.allows_plain_http()))
        })
    }

    pub(super) async fn ask(&self, question: impl FnOnce(u64) -> GatewayMessage) -> Answer {
        let conversation = async {
            let _place = self.permits.acquire().await.ok()?;
            let id = self.next_id.fetch_add(1, Ordering::Relaxed);
            let (sender, verdict) = oneshot::channel();
            self.undecided().insert(id, sender);
            let _waiting = Waiting(self, id);
            self.traffic.send(question(id)).await.ok()?;
            verdict.await.ok()
        };
        match self.revoked.run_until_cancelled(conversation).await.flatten() {
            Some(Verdict { instruction: Some(Instruction::LookUp), .. }) => Answer::LookUp,
            Some(Verdict { refusal: Some(refusal), .. }) => Answer::Refuse(refusal),
            Some(Verdict { id, instruction, .. }) if !self.revoked.is_cancelled() => Answer::Pass(id, instruction),
            _ => Answer::Refuse(ENDED.into()),
        }
    }

    pub fn decide(&self, verdict: Verdict) {
        if let Some(waiting) = self.undecided().remove(&verdict.id) {
            waiting.send(verdict).ok();
        }
    }

    pub(super) fn report(&self, traffic: GatewayMessage) {
        self.traffic.try_send(traffic).ok();
    }

    /// For reports that come in numbers, and must wait for room.
    pub(super) async fn report_in_turn(&self, traffic: GatewayMessage) {
        self.traffic.send(traffic).await.ok();
    }
}
