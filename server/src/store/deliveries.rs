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
    pub async fn add_delivery(&self, source: &str, group_key: &str, body: &str) -> Result<bool> {
        let statement = "INSERT INTO deliveries (source, size, received_at, body, group_key) SELECT $1, $2, $3, $4, $7
                         FROM (SELECT COUNT(*) AS number, COALESCE(SUM(size), 0) AS total FROM deliveries WHERE source = $1) AS waiting
                         WHERE number < $5 AND total < $6";
        self.changes_a_row(sql!(
            statement,
            source,
            body.len() as i64,
            clock::now(),
            body,
            MOST_WAITING,
            MOST_WAITING_BYTES,
            group_key
        ))
        .await
    }

    /// The id and the group of each, oldest first.
    pub async fn waiting_deliveries(&self, source: &str) -> Result<Vec<(i64, String)>> {
        self.rows(sql!("SELECT id, group_key FROM deliveries WHERE source = $1 ORDER BY id", source)).await
    }

    pub async fn delivery(&self, id: i64) -> Result<Option<Delivery>> {
        self.row(sql!("SELECT * FROM deliveries WHERE id = $1", id)).await
    }

    pub async fn drop_delivery(&self, id: i64) -> Result<()> {
        self.write(sql!("DELETE FROM deliveries WHERE id = $1", id)).await
    }
}
