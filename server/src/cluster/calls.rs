//! One server asks another to do something, through a table.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tokio::sync::Notify;

use super::{Cluster, PeerMessage};
use crate::id::{Id, PeerCallId, ServerId};
use crate::store::StoreError;

const POLL: Duration = Duration::from_millis(500);
const ANSWER_RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(POLL).with_max_times(20);

struct PendingCall<'a> {
    cluster: &'a Cluster,
    id: PeerCallId,
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        self.cluster.awaited.lock().remove(&self.id);
    }
}

impl Cluster {
    /// `None` if that server went away first. It may have done the work, so the request must be safe to repeat.
    /// The caller bounds the wait.
    pub async fn call(&self, server_id: &ServerId, request: &str) -> Result<Option<String>, StoreError> {
        let Some(servers) = &self.servers else { return Ok(None) };
        let call = PendingCall { cluster: self, id: PeerCallId::random() };
        let answered = Arc::new(Notify::new());
        self.awaited.lock().insert(call.id.clone(), answered.clone());
        servers.add_call(&call.id, server_id, request).await?;
        self.announce(PeerMessage::Called { server_id: server_id.to_owned() });
        loop {
            tokio::time::timeout(POLL, answered.notified()).await.ok();
            match servers.take_answer(&call.id).await {
                Ok(Some(answer)) => return Ok(answer),
                // The call is stored and will be done, so its caller must not be told that it failed.
                Err(error) if !error.is_outage() => return Err(error),
                _ => {}
            }
        }
    }

    pub(super) fn wake_caller(&self, call_id: &PeerCallId) {
        if let Some(caller) = self.awaited.lock().get(call_id) {
            caller.notify_one();
        }
    }

    /// The id and request of each new call to this server.
    pub async fn take_calls(&self) -> Result<Vec<(PeerCallId, String)>, StoreError> {
        match &self.servers {
            Some(servers) => servers.take_calls(&self.id()).await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn answer(&self, call_id: PeerCallId, answer: &str) {
        let Some(servers) = &self.servers else { return };
        if (|| servers.answer_call(&call_id, answer)).retry(ANSWER_RETRIES).await.is_ok() {
            self.announce(PeerMessage::Answered { call_id });
        }
    }
}
