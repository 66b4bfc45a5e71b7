//! One command's sealed credentials, and its line to the server for verdicts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use data_encoding::BASE64;
use glovebox_redact::{Redactor, TooLarge};
use hyper::header::{self, HeaderName, HeaderValue};
use sandbox_client::lock;
use sandbox_client::secrets::{Request, Sealed, Traffic, Verdict};
use secrecy::ExposeSecret;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::outside::Route;

const MOST_UNDECIDED: usize = 32;
/// Room for each undecided request's three messages, and for many that are being answered.
const QUEUE: usize = 512;
const ENDED: &str = "the command has ended";

pub struct Seal {
    credentials: Vec<Sealed>,
    pub(super) redactor: Redactor,
    /// Cancelled when the command or its socket ends. That cuts what it has open, too.
    pub revoked: CancellationToken,
    traffic: mpsc::Sender<Traffic>,
    undecided: Mutex<HashMap<u64, oneshot::Sender<Option<String>>>>,
    /// Further requests wait for a place, each on its own connection, of which there is a bounded number.
    places: Semaphore,
    next_id: AtomicU64,
}

/// Tells the server if the request is dropped while it waits.
struct Waiting<'a>(&'a Seal, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.0.undecided().remove(&self.1).is_some() {
            self.0.report(Traffic::Withdrawn { id: self.1 });
        }
    }
}

impl Seal {
    pub fn new(
        credentials: Vec<Sealed>,
        traffic: mpsc::Sender<Traffic>,
        revoked: CancellationToken,
    ) -> Result<Self, TooLarge> {
        let redactor = Redactor::new(credentials.iter().map(|credential| &credential.token.0))?;
        Ok(Self {
            credentials,
            redactor,
            revoked,
            traffic,
            undecided: Mutex::default(),
            places: Semaphore::new(MOST_UNDECIDED),
            next_id: AtomicU64::new(0),
        })
    }

    pub fn channel() -> (mpsc::Sender<Traffic>, mpsc::Receiver<Traffic>) {
        mpsc::channel(QUEUE)
    }

    fn undecided(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Option<String>>>> {
        lock(&self.undecided)
    }

    pub(super) fn longest_token(&self) -> usize {
        self.credentials.iter().map(|credential| credential.token.0.expose_secret().len()).max().unwrap_or(0)
    }

    pub(super) fn covers(&self, route: &Route) -> bool {
        !self.revoked.is_cancelled() && self.credentials_for(route, true).next().is_some()
    }

    pub(super) fn credentials_for(&self, route: &Route, over_tls: bool) -> impl Iterator<Item = &Sealed> {
        self.credentials.iter().filter(move |credential| {
            credential
                .hosts
                .iter()
                .any(|host| host.covers(&route.host, route.port) && (over_tls || host.allows_plain_http()))
        })
    }

    /// Returns the request's id once it is allowed, or why it is not.
    pub(super) async fn ask(&self, mut request: Request) -> Result<u64, String> {
        let _place = self.revoked.run_until_cancelled(self.places.acquire()).await.and_then(Result::ok).ok_or(ENDED)?;
        let (id, (sender, verdict)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.undecided().insert(id, sender);
        let _waiting = Waiting(self, id);
        request.id = id;
        let conversation = async {
            self.traffic.send(Traffic::Asked(request)).await.ok()?;
            verdict.await.ok()
        };
        match self.revoked.run_until_cancelled(conversation).await.flatten() {
            Some(None) if !self.revoked.is_cancelled() => Ok(id),
            Some(Some(refusal)) => Err(refusal),
            _ => Err(ENDED.into()),
        }
    }

    pub fn decide(&self, verdict: Verdict) {
        if let Some(waiting) = self.undecided().remove(&verdict.id) {
            waiting.send(verdict.refusal).ok();
        }
    }

    pub(super) fn report(&self, traffic: Traffic) {
        self.traffic.try_send(traffic).ok();
    }
}

/// The header's value with the token in place of the stand-in, if it holds that.
pub(super) fn swap(name: &HeaderName, value: &HeaderValue, credential: &Sealed) -> Option<HeaderValue> {
    // Servers log these, and show them back in ways that no filter would recognise.
    let reflected = [header::HOST, header::USER_AGENT, header::REFERER, header::ORIGIN].contains(name)
        || ["accept", "content-", "if-", "x-forwarded-", "sec-"].iter().any(|prefix| name.as_str().starts_with(prefix));
    let text = value.to_str().ok().filter(|_| !reflected)?;
    let (stand_in, token) = (credential.stand_in.0.expose_secret(), credential.token.0.expose_secret());
    let swapped = match text.split_once(' ') {
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") && !encoded.contains(stand_in) => {
            let pair = String::from_utf8(BASE64.decode(encoded.trim().as_bytes()).ok()?).ok()?;
            pair.contains(stand_in)
                .then(|| format!("{scheme} {}", BASE64.encode(pair.replace(stand_in, token).as_bytes())))?
        }
        // A Fly.io token comes with its own scheme.
        Some((_, rest)) if rest == stand_in && token.contains(' ') => token.to_owned(),
        _ => text.contains(stand_in).then(|| text.replace(stand_in, token))?,
    };
    let mut value = HeaderValue::try_from(swapped).ok()?;
    value.set_sensitive(true);
    Some(value)
}
