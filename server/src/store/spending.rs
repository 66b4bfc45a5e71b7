//! What has been spent on models.

use super::{Result, Store};
use crate::clock;

const DAY_MS: i64 = 24 * 3600 * 1000;

#[derive(Clone, Copy, Default, sqlx::FromRow)]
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

    /// Each user's id and total, over today and the days before it.
    pub async fn spent_by_users(&self, days: i64) -> Result<Vec<(String, Spent)>> {
        let sql = "SELECT user_id, CAST(SUM(tokens) AS BIGINT), CAST(SUM(micro_cost) AS BIGINT) FROM spending
                   WHERE day > $1 GROUP BY user_id";
        let rows: Vec<(String, i64, i64)> =
            sqlx::query_as(sql).bind(clock::now() / DAY_MS - days).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(user_id, tokens, micro_cost)| (user_id, Spent { tokens, micro_cost })).collect())
    }

    pub async fn spent_today(&self, user_id: &str) -> Result<Spent> {
        Ok(sqlx::query_as(total!("user_id = $1 AND day = $2"))
            .bind(user_id)
            .bind(clock::now() / DAY_MS)
            .fetch_one(&self.reader)
            .await?)
    }
}
