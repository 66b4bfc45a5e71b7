//! Stores a source's deliveries. Those that arrive during one commit share the next, so a storm takes few commits, and
//! people's writes wait behind at most one.

use std::sync::Arc;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::HookError;
use crate::store::{NewDelivery, Store, StoreError};

/// Of one commit. A larger delivery has a commit to itself.
const MOST_BYTES: usize = 1 << 20;
const MOST_DELIVERIES: usize = 50;

/// Where to say whether a delivery was stored, and its share of the commit's bytes.
type Waiter = (oneshot::Sender<Result<bool, Arc<StoreError>>>, Option<OwnedSemaphorePermit>);

pub struct Intake {
    waiting: mpsc::Sender<(NewDelivery, Waiter)>,
    bytes: Arc<Semaphore>,
}

impl Intake {
    /// Its task ends when it is dropped.
    pub fn start(store: Store, source: String, delivered: Arc<Notify>) -> Self {
        let (waiting, mut arrivals) = mpsc::channel(MOST_DELIVERIES);
        let intake = Self { waiting, bytes: Arc::new(Semaphore::new(MOST_BYTES)) };
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while arrivals.recv_many(&mut batch, MOST_DELIVERIES).await > 0 {
                let (deliveries, senders): (_, Vec<Waiter>) = batch.drain(..).unzip();
                let outcome = store.add_deliveries(&source, deliveries).await.map_err(Arc::new);
                senders.into_iter().for_each(|(sender, _)| drop(sender.send(outcome.clone())));
                delivered.notify_one();
            }
        });
        intake
    }

    /// Waits for room in the queue. What it returns is ready once the delivery is stored.
    pub async fn add(&self, delivery: NewDelivery) -> impl Future<Output = Result<(), HookError>> + use<> {
        let room = self.bytes.clone().acquire_many_owned(delivery.body.len().min(MOST_BYTES) as u32).await.ok();
        let (sender, outcome) = oneshot::channel();
        self.waiting.send((delivery, (sender, room))).await.ok();
        async { outcome.await.unwrap_or(Ok(false))?.then_some(()).ok_or(HookError::Backlog) }
    }
}
