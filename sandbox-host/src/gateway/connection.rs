//! One connection out of a sandbox. The gate decides on HTTP by request, and on anything else as a whole.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sandbox_network::Route;
use sandbox_network::relay::Stream;
use sandbox_protocol::Notice;
use sandbox_protocol::gate::{GatewayMessage, WhyUnreadable};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::rustls;

use super::first_bytes::{Peer, Protocol, detect_protocol};
use super::gated_command::{Answer, GatedCommand};
use super::{Relay, connection_owner, intercept, postgres};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const MISSES_NEEDED: u8 = 3;
/// A server may give up on a connection that has waited longer for a person.
const LONGEST_UNUSED: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Connection {
    pub relay: Relay,
    pub route: Route,
    /// The command whose gate is asked.
    pub command: Arc<GatedCommand>,
    /// The connection is known to be that command's own, so it may get the command's credentials unasked.
    pub is_owner_known: bool,
    /// The command's port, and the gateway's.
    ports: (u16, u16),
    /// If the gateway terminates TLS, the name whose certificate the server must have.
    pub tls_name: Option<String>,
}

pub(super) async fn proxy(relay: Relay, route: Route, mut inner: TcpStream) -> io::Result<()> {
    inner.set_nodelay(true)?;
    if route.is_gated && relay.shared.commands().iter().any(|command| command.databases.at(&route).next().is_some()) {
        postgres::serve(&relay, &route, inner).await;
        return Ok(());
    }
    let ports = (inner.peer_addr()?.port(), inner.local_addr()?.port());
    let command = if route.is_gated { find_command(&relay, ports).await? } else { None };
    // A reset, so that a failure does not look like an empty answer.
    if route.is_gated && command.is_none() {
        return inner.set_zero_linger();
    }
    let Some(mut outer) = relay.dial(&route).await else { return inner.set_zero_linger() };
    match command {
        Some((command, is_owner_known)) => {
            Connection { relay, route, command, is_owner_known, ports, tls_name: None }
                .ask_gate(Peer::new(inner), Peer::new(outer))
                .await
        }
        None => tokio::io::copy_bidirectional(&mut inner, &mut outer).await.map(drop),
    }
}

/// All of a sandbox's commands answer to one person, so where the owner is not found, the latest will do.
/// Also returns whether it was found.
async fn find_command(relay: &Relay, (from, to): (u16, u16)) -> io::Result<Option<(Arc<GatedCommand>, bool)>> {
    let commands = relay.shared.commands();
    let latest = commands.last().map(|command| (command.clone(), commands.len() == 1));
    if commands.len() <= 1 {
        return Ok(latest);
    }
    let find =
        move || commands.into_iter().find(|command| connection_owner::has_connection(command.process_id, from, to));
    Ok(tokio::task::spawn_blocking(find).await?.map(|owner| (owner, true)).or(latest))
}

impl Connection {
    async fn ask_gate(self, mut inner: Peer, mut outer: Peer) -> io::Result<()> {
        match detect_protocol(&mut inner, Some(&mut outer)).await? {
            Protocol::Tls(name) => self.terminate_tls(inner, outer, name).await,
            protocol => self.pass_on(protocol, inner, Some(outer)).await,
        }
    }

    async fn pass_on(self, protocol: Protocol, inner: Peer, outer: Option<Peer>) -> io::Result<()> {
        match protocol {
            Protocol::Closed => Ok(()),
            Protocol::Http => intercept::serve(self, inner.into_stream(), outer.map(Peer::into_stream)).await,
            Protocol::Tls(_) | Protocol::Other => self.tunnel(WhyUnreadable::NotHttp, inner, outer).await,
        }
    }

    async fn terminate_tls(self, inner: Peer, outer: Peer, asked_for: Option<String>) -> io::Result<()> {
        let dialled = self.route.host.to_string();
        // Inside, `localhost` and 127.0.0.1 are one listener.
        let twin = self.route.host.is_localhost().then(|| "localhost".to_owned());
        let names = asked_for.iter().cloned().chain([dialled.clone()]).chain(twin).collect();
        let secured = Self { tls_name: Some(asked_for.unwrap_or(dialled)), ..self.clone() };
        let mut outer = match secured.start_tls(outer.into_stream()).await {
            Ok(outer) => Some(Peer::new(outer)),
            // The answer to each request will say why its token was not sent.
            Err(_) if !self.with_token().is_empty() => None,
            Err(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidMessage(_)) | None => {
                    self.relay
                        .notify(Notice::DialFailed { destination: self.route.authority(), cause: error.to_string() });
                    return Ok(());
                }
                // The program may know this server's authority, or want to look at its certificate.
                Some(_) => return self.tunnel(WhyUnreadable::Tls(error.to_string()), inner, None).await,
            },
        };
        let handshake = self.relay.shared.dialer.tls.acceptor_for(names)?.accept(inner.into_stream());
        let distrust =
            |_: &io::Error| self.relay.notify(Notice::GatewayNotTrusted { destination: self.route.authority() });
        let under_way = self.relay.shared.handshakes.token();
        let mut inner = Peer::new(timeout(HANDSHAKE_TIMEOUT, handshake).await?.inspect_err(distrust)?);
        drop(under_way);
        secured.pass_on(detect_protocol(&mut inner, outer.as_mut()).await?, inner, outer).await
    }

    async fn tunnel(self, obstacle: WhyUnreadable, inner: Peer, outer: Option<Peer>) -> io::Result<()> {
        let asked_at = Instant::now();
        let destination = self.route.authority();
        let Answer::Pass(..) = self.command.ask(|id| GatewayMessage::Connecting { id, destination, obstacle }).await
        else {
            return Ok(());
        };
        let mut outer = match outer.filter(|_| asked_at.elapsed() < LONGEST_UNUSED) {
            Some(outer) => outer.into_stream(),
            None => self.start_tls(self.relay.dial(&self.route).await.ok_or(io::ErrorKind::HostUnreachable)?).await?,
        };
        tokio::io::copy_bidirectional(&mut inner.into_stream(), &mut outer).await.map(drop)
    }

    /// A hang-up queues behind whatever the gateway has not read, so this looks at the command's open sockets.
    pub async fn until_abandoned(&self) {
        let process = self.command.process_id;
        let (from, to) = self.ports;
        let mut misses = None;
        // Only after it was seen, and more than once, since /proc changes while it is read.
        while misses < Some(MISSES_NEEDED) {
            let look = tokio::task::spawn_blocking(move || connection_owner::has_connection(process, from, to));
            misses = if look.await.unwrap_or(true) { Some(0) } else { misses.map(|count| count + 1) };
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Adds TLS if the gateway has terminated the client's.
    pub async fn start_tls(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let Some(name) = self.tls_name.clone() else { return Ok(stream) };
        let handshake =
            self.relay.shared.dialer.tls.connector()?.connect(name.try_into().map_err(io::Error::other)?, stream);
        Ok(Box::new(timeout(HANDSHAKE_TIMEOUT, handshake).await??))
    }

    /// The running commands that have a sealed token for this destination.
    pub fn with_token(&self) -> Vec<Arc<GatedCommand>> {
        self.relay.shared.commands().into_iter().filter(|command| command.has_token_for(&self.route)).collect()
    }
}
