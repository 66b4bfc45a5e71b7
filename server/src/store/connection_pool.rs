//! Connections to the database. sqlx checks each one that comes back to its pool, which for SQLite doubles the hand-offs
//! between threads that a query costs. So there, a connection that has just worked is kept here.

use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ACQUIRE_TIMEOUT;

#[derive(Clone, Debug)]
pub struct ConnectionPool {
    pool: AnyPool,
    kept: Option<Arc<Mutex<Vec<PoolConnection<Any>>>>>,
    places: Arc<Semaphore>,
}

pub struct Connection {
    connection: PoolConnection<Any>,
    kept: Option<Arc<Mutex<Vec<PoolConnection<Any>>>>>,
    place: OwnedSemaphorePermit,
}

impl ConnectionPool {
    pub fn of_sqlite(pool: AnyPool) -> Self {
        Self { kept: Some(Arc::default()), ..Self::of_postgres(pool) }
    }

    pub fn of_postgres(pool: AnyPool) -> Self {
        Self { places: Arc::new(Semaphore::new(pool.options().get_max_connections() as usize)), pool, kept: None }
    }

    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let acquire = async {
            let place = self.places.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed)?;
            let connection = match self.kept.as_ref().and_then(|kept| kept.lock().pop()) {
                Some(connection) => connection,
                None => self.pool.acquire().await?,
            };
            Ok(Connection { connection, kept: self.kept.clone(), place })
        };
        tokio::time::timeout(ACQUIRE_TIMEOUT, acquire).await.map_err(|_| sqlx::Error::PoolTimedOut)?
    }

    /// sqlx's own pool, with the connections that were kept back in it.
    pub fn inner(&self) -> &AnyPool {
        self.kept.iter().for_each(|kept| kept.lock().clear());
        &self.pool
    }

    pub async fn close(&self) {
        self.places.close();
        self.inner().close().await;
    }
}

impl Connection {
    pub fn get(&mut self) -> &mut AnyConnection {
        &mut self.connection
    }

    /// After work that has ended well. Any other connection goes back to sqlx, to be checked.
    pub fn keep(self) {
        if let Some(mut kept) = self.kept.as_ref().map(|kept| kept.lock())
            && !self.place.semaphore().is_closed()
        {
            kept.push(self.connection);
        }
    }
}
