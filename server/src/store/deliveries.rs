//! What alert sources have sent. A delivery stays here until its session has all that follows from it.

use super::statements::{Statement, Value};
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

pub struct NewDelivery {
    pub group_key: String,
    pub body: String,
}

impl Store {
    /// Stores them in order. Returns `false`, and stores none, if too many would be waiting.
    pub async fn add_deliveries(&self, source: &str, deliveries: Vec<NewDelivery>) -> Result<bool> {
        let room = MOST_WAITING - deliveries.len() as i64;
        let mut values = sql!("", source, clock::now(), room, MOST_WAITING_BYTES).values;
        let rows = deliveries.into_iter().enumerate().map(|(place, NewDelivery { group_key, body })| {
            values.extend([Value::Number(body.len() as i64), Value::Text(Some(body)), Value::Text(Some(group_key))]);
            format!("({place}, ${}, ${}, ${})", values.len() - 2, values.len() - 1, values.len())
        });
        let text = format!(
            "INSERT INTO deliveries (source, received_at, size, body, group_key) SELECT $1, $2, column2, column3, column4
             FROM (SELECT COUNT(*) AS number, COALESCE(SUM(size), 0) AS total FROM deliveries WHERE source = $1) AS waiting
             CROSS JOIN (VALUES {}) AS sent WHERE number <= $3 AND total < $4 ORDER BY column1",
            Vec::from_iter(rows).join(", ")
        );
        self.changes_a_row(Statement { text: text.into(), values }).await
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
