//! A sandbox can reach the network only through this gateway.
//!
//! The namespace has no interface to the outside. The gateway answers DNS in it, gives each allowed
//! name a loopback address, listens there, and relays. So any TCP client works, with no proxy setting.

mod connection;
mod connection_owner;
mod dialer;
mod dns;
mod first_bytes;
mod forward;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod gated_command;
mod intercept;
mod postgres;
mod ranges;
mod request_line;
mod seal;
mod tls;

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::UnshareFlags;
use sandbox_network::relay::Stream;
use sandbox_network::{AllowedAddresses, Policy, Route};
use sandbox_protocol::{HostPattern, Notice};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::dialer::Dialer;
pub use self::gated_command::GatedCommand;
pub use self::tls::tls_acceptor;
use crate::machine::{RESOLVER, namespace};
use crate::sys;

/// Past this many, the least recently asked name loses its address.
const MOST_NAMES: usize = 64;
const MOST_CONNECTIONS: usize = 256;
/// Another command's handshake may have stalled.
const LONGEST_WAIT_FOR_HANDSHAKES: Duration = Duration::from_millis(500);

pub struct Network {
    shared: Arc<GatewayState>,
}

struct GatewayState {
    namespace: OwnedFd,
    connections: Arc<Semaphore>,
    notices: broadcast::Sender<Notice>,
    /// Closed from the start, so that a wait ends whenever there is none.
    handshakes: TaskTracker,
    commands: Mutex<Vec<Weak<GatedCommand>>>,
    dialer: Arc<Dialer>,
}

impl GatewayState {
    /// The running commands that have a gate, oldest first.
    fn commands(&self) -> Vec<Arc<GatedCommand>> {
        self.commands
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|command| !command.revoked.is_cancelled())
            .collect()
    }
}

/// A sandbox's listeners and connections. Dropping it cuts them all.
pub struct Gateway {
    listening: DropGuard,
    listeners: TaskTracker,
    policy: watch::Sender<Arc<Policy>>,
}

#[derive(Clone)]
struct Relay {
    shared: Arc<GatewayState>,
    policy: watch::Receiver<Arc<Policy>>,
    closed: CancellationToken,
    tasks: TaskTracker,
}

impl Network {
    pub fn create(dialer: Arc<Dialer>) -> io::Result<Self> {
        let namespace = namespace::on_disposable_thread(|| {
            sys::unshare(UnshareFlags::NEWNET)?;
            sys::loopback_up()?;
            // With 127.0.0.1 as its only address, the C library concludes that there is no IPv4.
            sys::add_loopback_address(RESOLVER.into())?;
            // Lets commands serve on low ports. A container may have /proc/sys read-only.
            std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").ok();
            namespace::current("net")
        })??;
        let shared = GatewayState {
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            notices: broadcast::Sender::new(8),
            handshakes: TaskTracker::new(),
            commands: Mutex::default(),
            namespace,
            dialer,
        };
        shared.handshakes.close();
        Ok(Self { shared: Arc::new(shared) })
    }

    pub fn add_command(&self, command: &Arc<GatedCommand>) {
        let mut commands = self.shared.commands.lock();
        commands.retain(|command| command.strong_count() > 0);
        commands.push(Arc::downgrade(command));
    }

    pub fn namespace(&self) -> BorrowedFd<'_> {
        self.shared.namespace.as_fd()
    }

    /// What is refused or fails from now on.
    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.shared.notices.subscribe()
    }

    /// A program that rejects the gateway's certificate can end before the gateway has read that, and made its notice.
    pub async fn until_handshakes_end(&self) {
        tokio::time::timeout(LONGEST_WAIT_FOR_HANDSHAKES, self.shared.handshakes.wait()).await.ok();
    }

    pub fn open_gateway(&self, policy: Policy) -> io::Result<Gateway> {
        self.listen_for(watch::Sender::new(Arc::new(policy)))
    }

    /// The connections that the new policy also allows stay open.
    pub async fn change_policy(&self, gateway: Gateway, policy: Policy) -> io::Result<Gateway> {
        gateway.policy.send_replace(Arc::new(policy));
        drop(gateway.listening);
        gateway.listeners.close();
        // Their ports must be free.
        gateway.listeners.wait().await;
        self.listen_for(gateway.policy)
    }

    fn listen_for(&self, policies: watch::Sender<Arc<Policy>>) -> io::Result<Gateway> {
        let closed = CancellationToken::new();
        let tasks = TaskTracker::new();
        let policy = policies.borrow().clone();
        let relay = Relay { shared: self.shared.clone(), policy: policies.subscribe(), closed, tasks };
        let gateway =
            Gateway { listening: relay.closed.clone().drop_guard(), listeners: relay.tasks.clone(), policy: policies };
        let resolver = relay.inside(|| std::net::UdpSocket::bind((RESOLVER, 53)))?;
        resolver.set_nonblocking(true)?;
        for address in policy.addresses() {
            let listener = relay.listen(address).map_err(|error| io::Error::other(format!("{address}: {error}")))?;
            let route =
                Route::new(HostPattern::Address(address.ip()), address.port(), AllowedAddresses::Anywhere, &policy);
            relay.spawn(relay.clone().accept(listener, route));
        }
        relay.spawn(relay.clone().resolve(UdpSocket::from_std(resolver)?, policy));
        Ok(gateway)
    }
}

/// A name with a loopback address, for as long as its listeners live.
struct Alias {
    name: String,
    address: Ipv4Addr,
    _listeners: Vec<AbortOnDropHandle<Option<()>>>,
}

impl Relay {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<Option<()>> {
        self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(task))
    }

    fn inside<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        namespace::on_disposable_thread(|| namespace::join(&self.shared.namespace).and_then(|()| work()))?
    }

    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = self.inside(|| {
            if !address.ip().is_loopback() {
                sys::add_loopback_address(address.ip())?;
            }
            std::net::TcpListener::bind(address)
        })?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    }

    async fn resolve(self, socket: UdpSocket, policy: Arc<Policy>) {
        let mut aliases: VecDeque<Alias> = VecDeque::new();
        let mut packet = [0; 1232];
        while let Ok((length, client)) = socket.recv_from(&mut packet).await {
            let Some(query) = dns::Query::parse(&packet[..length]) else { continue };
            let known = aliases.iter().position(|alias| alias.name == query.name);
            let alias = known.and_then(|index| aliases.remove(index)).or_else(|| self.alias(&query.name, &policy));
            let address = alias.as_ref().map(|alias| alias.address);
            aliases.extend(alias);
            if aliases.len() > MOST_NAMES {
                aliases.pop_front();
            }
            if let Some(reply) = query.reply(address) {
                socket.send_to(&reply, client).await.ok();
            }
        }
    }

    fn alias(&self, name: &str, policy: &Policy) -> Option<Alias> {
        let ports = policy.ports_for(name);
        if ports.is_empty() {
            self.notify(Notice::NetworkRefused { destination: name.to_owned() });
            return None;
        }
        // Random, so that an address that a program remembers does not come to mean another name.
        let address = Ipv4Addr::new(127, rand::random_range(64..255), rand::random(), rand::random_range(1..255));
        let listen = |(port, reach)| {
            let listener = self.listen((address, port).into()).ok()?;
            let route = Route::new(HostPattern::Name(name.to_owned()), port, reach, policy);
            Some(AbortOnDropHandle::new(self.spawn(self.clone().accept(listener, route))))
        };
        Some(Alias { name: name.to_owned(), address, _listeners: ports.into_iter().filter_map(listen).collect() })
    }

    async fn accept(self, listener: TcpListener, route: Route) {
        loop {
            let Ok((inner, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(permit) = self.shared.connections.clone().acquire_owned().await else { return };
            let own = Self { closed: CancellationToken::new(), tasks: TaskTracker::new(), ..self.clone() };
            tokio::spawn(own.relay_while_allowed(route.clone(), inner, permit));
        }
    }

    async fn relay_while_allowed(mut self, route: Route, inner: TcpStream, _permit: OwnedSemaphorePermit) {
        let _open = self.closed.clone().drop_guard();
        let relay = self.clone();
        let own_route = route.clone();
        self.spawn(async move { drop(connection::proxy(relay, own_route, inner).await) });
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => {}
            _ = self.policy.wait_for(|policy| !route.is_allowed_by(policy)) => {}
        }
    }

    fn notify(&self, notice: Notice) {
        self.shared.notices.send(notice).ok();
    }

    /// A failure is told to the running commands.
    async fn dial(&self, route: &Route) -> Option<Box<dyn Stream>> {
        self.shared.dialer.dial(route).await.map_err(|notice| self.notify(notice)).ok()
    }
}
