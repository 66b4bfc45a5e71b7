//! Several servers on one PostgreSQL. One holds a busy session at a time; the others call it, and relay what it says.
//! On SQLite there is one server, and all of this costs nothing.

mod calls;
mod leader;
mod lease;
mod messages;
mod shared_storage;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

pub use self::leader::RetryDelays;
use self::lease::ServerLease;
pub use self::lease::{LeaseOutcome, SessionLease};
pub use self::messages::{PeerMessage, SessionUpdate};
pub use self::shared_storage::SharedStorage;
use crate::id::ServerId;
use crate::store::{ServerInfo, Servers, Store, StoreError};

/// Holds the id of the last server that ran on this data folder.
const ID_FILE: &str = "server.id";
const QUEUE: usize = 4096;

pub struct Cluster {
    servers: Option<Servers>,
    lease: Duration,
    info: ServerInfo,
    shared: OnceLock<SharedStorage>,
    id_file: std::path::PathBuf,
    /// By this it knows its own messages, whatever its lease.
    sender_id: String,
    current: Mutex<Arc<ServerLease>>,
    draining: AtomicBool,
    /// Without any, nothing needs announcing.
    has_peers: AtomicBool,
    outbox: mpsc::Sender<PeerMessage>,
    /// The calls whose answers are awaited.
    awaited: Mutex<HashMap<crate::id::PeerCallId, Arc<Notify>>>,
}

impl Cluster {
    /// The caller must have the data folder's lock. Returns what the other servers say, too.
    pub async fn join(
        store: &Store,
        data_dir: &Path,
        lease: Duration,
        info: ServerInfo,
    ) -> anyhow::Result<(Arc<Self>, mpsc::Receiver<PeerMessage>)> {
        let (outbox, unsent) = mpsc::channel(QUEUE);
        let (received, inbox) = mpsc::channel(QUEUE);
        let cluster = Arc::new(Self {
            servers: store.servers().cloned(),
            id_file: data_dir.join(ID_FILE),
            sender_id: crate::id::random(),
            current: Mutex::new(ServerLease::new(None)),
            draining: AtomicBool::new(false),
            has_peers: AtomicBool::new(false),
            awaited: Mutex::default(),
            shared: OnceLock::new(),
            lease,
            info,
            outbox,
        });
        if let Some(servers) = store.servers() {
            let listener = servers.listen().await?;
            // It has let go of the lock, so it is dead, and its lease need not be waited out.
            servers
                .leave(&std::fs::read_to_string(&cluster.id_file).unwrap_or_default().trim().to_owned().into())
                .await?;
            cluster.begin_lease(servers).await?;
            tokio::spawn(cluster.clone().keep_lease(servers.clone()));
            tokio::spawn(cluster.clone().send(servers.clone(), unsent));
            tokio::spawn(cluster.clone().receive(listener, received));
        }
        Ok((cluster, inbox))
    }

    async fn begin_lease(&self, servers: &Servers) -> anyhow::Result<()> {
        let current = ServerLease::new(Some(self.lease));
        std::fs::write(&self.id_file, &*current.id)?;
        let others = servers.join(&current.id, self.lease, &self.info).await?;
        let own = Some(&self.info.unshareable).filter(|_| !others.is_empty());
        if let Some(reason) = own.into_iter().chain(&others).find(|reason| !reason.is_empty()) {
            servers.leave(&current.id).await?;
            bail!(
                "another server is using this database, and one of the two {reason}; docs/scaling.md says what they must share"
            );
        }
        if let Some(shared) = self.shared.get()
            && let Err(error) = shared.check(servers, &current.id).await
        {
            servers.leave(&current.id).await?;
            return Err(error);
        }
        self.has_peers.store(!others.is_empty(), Ordering::Relaxed);
        *self.current.lock() = current;
        self.announce(PeerMessage::Joined);
        Ok(())
    }

    fn current_lease(&self) -> Arc<ServerLease> {
        self.current.lock().clone()
    }

    pub fn id(&self) -> ServerId {
        self.current_lease().id.clone()
    }

    /// How often to look for what a lost message would have told. `None` if there can be no other server.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.servers.as_ref().map(|_| self.lease / 5)
    }

    pub fn is_ready(&self) -> bool {
        !self.is_draining() && self.current_lease().is_running()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// From now on, it takes up no further session, and starts no turn.
    pub fn begin_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Its turns end where they stand, and others may take their sessions at once.
    pub async fn leave(&self) {
        self.begin_draining();
        let current = self.current_lease();
        current.end();
        if let Some(servers) = &self.servers {
            tokio::time::timeout(self.lease, servers.leave(&current.id)).await.ok();
        }
    }

    pub async fn others(&self) -> Result<Vec<ServerId>, StoreError> {
        let Some(servers) = &self.servers else { return Ok(Vec::new()) };
        let live = servers.live().await?;
        let own = self.id();
        Ok(live.into_iter().filter(|id| *id != own).collect())
    }
}
