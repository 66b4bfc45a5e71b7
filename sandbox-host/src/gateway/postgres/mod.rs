//! PostgreSQL out of a sandbox. The gateway is the database to the client, and a client to the database.
//! This file admits the client. `session.rs` decides what reaches the database.

mod exchange;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod parameters;
mod session;
mod sign_in;
mod transaction;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use sandbox_network::Route;
use sandbox_network::relay::Stream;
use sandbox_protocol::Notice;
use sandbox_protocol::postgres::{Database, Query, TlsMode};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use self::exchange::Exchange;
use self::session::Session;
use self::wire::{
    CANCEL_REQUEST, Failure, GSS_REQUEST, PROTOCOL_3, Result, Side, TLS_REQUEST, lossy, malformed, reply, take_text,
};
use super::Relay;
use super::gated_command::GatedCommand;

/// For one command. A production database has few to spare.
const MOST_CONNECTIONS: usize = 20;
const LARGEST_OPENING: usize = 10_000;
const OPENING_TIMEOUT: Duration = Duration::from_secs(20);
/// Any other could change a setting without the gate's verdict.
const FIRST_SETTINGS: &str = "user database application_name client_encoding datestyle intervalstyle timezone extra_float_digits \
    search_path statement_timeout lock_timeout idle_in_transaction_session_timeout default_transaction_read_only";
const CONNECTION_FAILURE: &str = "08006";

/// A command's databases, and its connections to them.
pub struct Databases {
    all: Vec<Database>,
    places: Semaphore,
    /// By the key that the client was given.
    cancellers: Mutex<HashMap<Bytes, Weak<Canceller>>>,
}

/// Stops what one connection is running or waiting for.
struct Canceller {
    route: Route,
    tls: TlsMode,
    /// The database's own, which the client never sees.
    key: Bytes,
    asked: Notify,
}

impl Canceller {
    async fn cancel(&self, relay: &Relay) {
        self.asked.notify_waiters();
        timeout(OPENING_TIMEOUT, sign_in::cancel(&relay.shared.dialer, &self.route, self.tls, &self.key)).await.ok();
    }
}

impl Databases {
    pub fn new(all: Vec<Database>) -> Self {
        Self { all, places: Semaphore::new(MOST_CONNECTIONS), cancellers: Mutex::default() }
    }

    pub fn at(&self, route: &Route) -> impl Iterator<Item = &Database> {
        self.all.iter().filter(|database| database.host.covers(&route.host, route.port))
    }

    /// Returns the client's key. It begins with the database's process id, which drivers look at.
    fn add_canceller(&self, canceller: &Arc<Canceller>) -> Bytes {
        let key = Bytes::from([canceller.key.get(..4).unwrap_or(&[0; 4]), &rand::random::<[u8; 4]>()].concat());
        let mut cancellers = self.cancellers.lock();
        cancellers.retain(|_, canceller| canceller.strong_count() > 0);
        cancellers.insert(key.clone(), Arc::downgrade(canceller));
        key
    }
}

pub(super) async fn serve(relay: &Relay, route: &Route, stream: TcpStream) {
    let Ok(Some((stream, code, body))) = timeout(OPENING_TIMEOUT, opening(relay, route, Box::new(stream))).await else {
        return;
    };
    if code == CANCEL_REQUEST {
        let find = |command: &Arc<GatedCommand>| command.databases.cancellers.lock().get(&body)?.upgrade();
        if let Some(canceller) = relay.shared.commands().iter().find_map(find) {
            canceller.cancel(relay).await;
        }
        return;
    }
    let mut client = Side::new(stream, Failure::ClientGone);
    if let Err(failure) = connect(relay, route, &mut client, code, body).await {
        client.to.push_error("FATAL", CONNECTION_FAILURE, &failure.to_string());
        timeout(OPENING_TIMEOUT, client.to.flush()).await.ok();
    }
}

/// Agrees on encryption, and returns the message that follows. Nothing is read ahead, so no plain byte counts as encrypted.
async fn opening(relay: &Relay, route: &Route, mut stream: Box<dyn Stream>) -> Option<(Box<dyn Stream>, u32, Bytes)> {
    // A client may ask for each kind of encryption once.
    for _ in 0..3 {
        let length =
            (stream.read_u32().await.ok()? as usize).checked_sub(8).filter(|length| *length < LARGEST_OPENING)?;
        let code = stream.read_u32().await.ok()?;
        let mut body = vec![0; length];
        stream.read_exact(&mut body).await.ok()?;
        match code {
            GSS_REQUEST => stream.write_all(b"N").await.ok()?,
            TLS_REQUEST => {
                stream.write_all(b"S").await.ok()?;
                let names =
                    [route.host.to_string()].into_iter().chain(route.host.is_localhost().then(|| "localhost".into()));
                stream =
                    Box::new(relay.shared.dialer.tls.acceptor_for(names.collect()).ok()?.accept(stream).await.ok()?);
            }
            _ => return Some((stream, code, body.into())),
        }
    }
    None
}

/// `PGOPTIONS`, such as `-c statement_timeout=5s`. The database gets these as separate settings.
fn split_options(options: &str) -> Vec<(&str, &str)> {
    let words = options.split_whitespace().filter(|word| *word != "-c");
    words
        .map(|word| word.trim_start_matches("--").trim_start_matches("-c").split_once('=').unwrap_or((word, word)))
        .collect()
}

/// The settings of the client's first message. It is told if it has asked for more than protocol 3.0.
fn first_settings(client: &mut Side, version: u32, mut body: Bytes) -> Result<BTreeMap<String, String>> {
    if version >> 16 != PROTOCOL_3 >> 16 {
        return Err(malformed());
    }
    let mut settings = BTreeMap::new();
    let mut extensions = Vec::new();
    while body.len() > 1 {
        let name = lossy(&take_text(&mut body)?);
        let value = lossy(&take_text(&mut body)?);
        if name.starts_with("_pq_.") {
            extensions.push(name + "\0");
            continue;
        }
        for (name, value) in if name == "options" { split_options(&value) } else { vec![(&*name, &*value)] } {
            if FIRST_SETTINGS.split(' ').any(|known| known.eq_ignore_ascii_case(name)) {
                settings.insert(name.to_ascii_lowercase(), value.to_owned());
            } else if !value.is_empty() {
                return Err(Failure::Refused(format!("`{name}` cannot be given while connecting; use SET afterwards")));
            }
        }
    }
    if version != PROTOCOL_3 || !extensions.is_empty() {
        let numbers = [PROTOCOL_3, extensions.len() as u32].map(u32::to_be_bytes).concat();
        client.to.push(reply::OLDER_PROTOCOL, &[&numbers, extensions.concat().as_bytes()]);
    }
    Ok(settings)
}

/// The command whose stand-in the client gives as its password.
async fn identify(relay: &Relay, route: &Route, client: &mut Side) -> Result<Arc<GatedCommand>> {
    client.to.push(reply::AUTHENTICATION, &[&sign_in::PLAIN_PASSWORD.to_be_bytes()]);
    client.to.flush().await?;
    let mut answer =
        timeout(OPENING_TIMEOUT, client.from.message(LARGEST_OPENING)).await.map_err(|_| Failure::ClientGone)??;
    let password = take_text(&mut answer.body)?;
    let is_given = |database: &Database| database.stand_in.0.expose_secret().as_bytes().ct_eq(&password).into();
    let command = relay.shared.commands().into_iter().find(|command| command.databases.at(route).any(is_given));
    command.ok_or_else(|| Failure::Refused("the password must be this command's $PGPASSWORD".into()))
}

async fn connect(relay: &Relay, route: &Route, client: &mut Side, version: u32, body: Bytes) -> Result<()> {
    let settings = first_settings(client, version, body)?;
    let command = identify(relay, route, client).await?;
    let user = settings.get("user").cloned().unwrap_or_default();
    let name = settings.get("database").filter(|name| !name.is_empty()).unwrap_or(&user).clone();
    let is_meant =
        |database: &&Database| database.user == user && database.name.as_ref().is_none_or(|own| *own == name);
    let database = command.databases.at(route).find(is_meant).ok_or_else(|| {
        Failure::Refused(format!("no service of this project leads to the database `{name}` as `{user}`"))
    })?;
    let _place =
        command.databases.places.try_acquire().map_err(|_| {
            Failure::Refused(format!("a command may have {MOST_CONNECTIONS} database connections at once"))
        })?;
    let settings: String = settings.iter().map(|(name, value)| format!("{name}\0{value}\0")).collect();
    let query = Query { service: database.service.clone(), database: name, user, ..Query::default() };
    match run(relay, route, client, &command, database, &settings, query).await {
        Err(Failure::Service(cause)) => {
            let told = format!("the service `{}` {cause}", database.service);
            relay.notify(Notice::ServiceFailed { service: database.service.clone(), cause });
            Err(Failure::Service(told))
        }
        other => other,
    }
}

/// `query` has what is the same for all queries of the connection.
async fn run(
    relay: &Relay,
    route: &Route,
    client: &mut Side,
    command: &GatedCommand,
    database: &Database,
    settings: &str,
    query: Query,
) -> Result<()> {
    let signed_in = async {
        let mut side = sign_in::sign_in(&relay.shared.dialer, route, database, settings.as_bytes()).await?;
        let mut greeting = Vec::new();
        while greeting.last().is_none_or(|last: &wire::Message| last.tag != reply::READY)
            && greeting.len() < LARGEST_OPENING
        {
            greeting.push(sign_in::next(&mut side).await?);
        }
        Ok((side, greeting))
    };
    let (side, greeting) =
        timeout(OPENING_TIMEOUT, signed_in).await.map_err(|_| Failure::Service("did not answer in time".into()))??;
    let key = greeting.iter().find(|message| message.tag == reply::KEY).map(|message| message.body.clone());
    let canceller = Arc::new(Canceller {
        route: route.clone(),
        tls: database.tls,
        key: key.unwrap_or_default(),
        asked: Notify::new(),
    });
    client.to.push(reply::AUTHENTICATION, &[&[0; 4]]);
    client.to.push(reply::KEY, &[command.databases.add_canceller(&canceller).chunk()]);
    let mut exchange = Exchange::new(client, side);
    greeting
        .iter()
        .filter(|message| message.tag == reply::SETTING)
        .for_each(|message| exchange.pass_setting(&message.body));

    let mut session = Session::new(exchange, command, &canceller.asked, query);
    let outcome =
        command.revoked.run_until_cancelled(session.run(canceller.key.clone().try_get_u32().unwrap_or_default())).await;
    // The database would notice the closed connection only once it has a result to send.
    if session.is_busy() {
        canceller.cancel(relay).await;
    }
    outcome.unwrap_or(Ok(()))
}
