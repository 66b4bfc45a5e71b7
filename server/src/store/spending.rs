//! What has been spent on models.

use super::statements::Statement;
use super::{Result, Store};
use crate::clock;
use crate::id::{SessionId, UserId};
use crate::principal::Principal;

const DAY_MS: i64 = 24 * 3600 * 1000;

#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub tokens: i64,
    /// In millionths of the prices' currency.
    pub micro_cost: i64,
}

from_row!(Spent: tokens, micro_cost);

macro_rules! total {
    ($filter:literal) => {
        concat!(
            "SELECT CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens, CAST(COALESCE(SUM(micro_cost), 0) AS BIGINT) AS micro_cost
             FROM spending WHERE ",
            $filter
        )
    };
}

pub(super) fn add(session_id: &SessionId, spent: Spent) -> Statement {
    let text = "INSERT INTO spending (user_id, day, session_id, tokens, micro_cost)
                SELECT owner_id, $2, id, $3, $4 FROM sessions WHERE id = $1 ON CONFLICT (user_id, day, session_id)
                DO UPDATE SET tokens = spending.tokens + $3, micro_cost = spending.micro_cost + $4";
    sql!(text, session_id, clock::now() / DAY_MS, spent.tokens, spent.micro_cost)
}

impl Store {
    pub async fn add_spending(&self, session_id: &SessionId, spent: Spent) -> Result<()> {
        self.write(add(session_id, spent)).await
    }

    pub async fn spent_in_session(&self, session_id: &SessionId) -> Result<Spent> {
        Ok(self.row(sql!(total!("session_id = $1"), session_id)).await?.unwrap_or_default())
    }

    /// Each user's id and total, over today and the days before it.
    pub async fn spent_by_users(&self, days: i64) -> Result<Vec<(UserId, Spent)>> {
        let statement = "SELECT user_id, CAST(SUM(tokens) AS BIGINT), CAST(SUM(micro_cost) AS BIGINT) FROM spending
                   WHERE day > $1 GROUP BY user_id";
        let rows: Vec<(UserId, i64, i64)> = self.rows(sql!(statement, clock::now() / DAY_MS - days)).await?;
        Ok(rows.into_iter().map(|(user_id, tokens, micro_cost)| (user_id, Spent { tokens, micro_cost })).collect())
    }

    pub async fn spent_today(&self, owner: &Principal) -> Result<Spent> {
        Ok(self.row(sql!(total!("user_id = $1 AND day = $2"), owner, clock::now() / DAY_MS)).await?.unwrap_or_default())
    }
}
