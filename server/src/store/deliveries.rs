//! What alert sources have sent. A delivery stays here until its session has all that follows from it.

use super::{Result, Store};
use crate::clock;

/// Of one source's deliveries that wait.
const MOST_WAITING: i64 = 5000;
const MOST_WAITING_BYTES: i64 = 256 << 20;

pub struct Delivery {
    pub id: i64,
    pub received_at: i64,
    pub body: String,
}

from_row!(Delivery: id, received_at, body);

impl Store {
    /// Returns `false` if too many are waiting.
    pub async fn add_delivery(&self, source: &str, body: &str) -> Result<bool> {
        let statement = "INSERT INTO deliveries (source, size, received_at, body) SELECT $1, $2, $3, $4
                         FROM (SELECT COUNT(*) AS number, COALESCE(SUM(size), 0) AS total FROM deliveries WHERE source = $1) AS waiting
                         WHERE number < $5 AND total < $6";
        self.changes_a_row(sql!(
            statement,
            source,
            body.len() as i64,
            clock::now(),
            body,
            MOST_WAITING,
            MOST_WAITING_BYTES
        ))
        .await
    }

    pub async fn next_delivery(&self, source: &str, after: i64) -> Result<Option<Delivery>> {
        self.row(sql!("SELECT * FROM deliveries WHERE source = $1 AND id > $2 ORDER BY id LIMIT 1", source, after))
            .await
    }

    pub async fn is_delivery_waiting(&self, id: i64) -> Result<bool> {
        Ok(self.value::<i64>(sql!("SELECT id FROM deliveries WHERE id = $1", id)).await?.is_some())
    }

    pub async fn drop_delivery(&self, id: i64) -> Result<()> {
        self.write(sql!("DELETE FROM deliveries WHERE id = $1", id)).await
    }
}
