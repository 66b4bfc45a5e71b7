//! What has been spent on models.

use super::{Result, Store};
use crate::clock;

const DAY_MS: i64 = 24 * 3600 * 1000;

#[derive(Clone, Copy, sqlx::FromRow)]
pub struct Spent {
    pub tokens: i64,
    /// In millionths of the prices' currency.
    pub micro_cost: i64,
}

macro_rules! total {
    ($filter:literal) => {
        concat!(
            "SELECT CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens, CAST(COALESCE(SUM(micro_cost), 0) AS BIGINT) AS micro_cost
             FROM spending WHERE ",
            $filter
        )
    };
}

impl Store {
    pub async fn add_spending(&self, user_id: &str, session_id: &str, spent: Spent) -> Result<()> {
        let sql = "INSERT INTO spending (user_id, day, session_id, tokens, micro_cost) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (user_id, day, session_id)
                   DO UPDATE SET tokens = spending.tokens + $4, micro_cost = spending.micro_cost + $5";
        let query = sqlx::query(sql).bind(user_id).bind(clock::now() / DAY_MS).bind(session_id);
        query.bind(spent.tokens).bind(spent.micro_cost).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn spent_in_session(&self, session_id: &str) -> Result<Spent> {
        Ok(sqlx::query_as(total!("session_id = $1")).bind(session_id).fetch_one(&self.reader).await?)
    }

    pub async fn spent_today(&self, user_id: &str) -> Result<Spent> {
        Ok(sqlx::query_as(total!("user_id = $1 AND day = $2"))
            .bind(user_id)
            .bind(clock::now() / DAY_MS)
            .fetch_one(&self.reader)
            .await?)
    }
}
