//! Glovebox needs connections of its own, for prepared statements, settings and `LISTEN`. A pooler that shares them
//! would lose messages without a word, so it is found at start.

use std::time::Duration;

use sqlx::{Connection, Executor, PgConnection, Row};

use super::{Result, StoreError};

/// PgBouncer gives this code to all of its own refusals.
const PROTOCOL_VIOLATION: &str = "08P01";
/// A pooler with spare backends may hand out the same ones by chance.
const ROUNDS: usize = 5;

/// Unprepared, so that any pooler passes it.
async fn backend(connection: &mut PgConnection) -> sqlx::Result<i32> {
    connection.fetch_one("SELECT pg_backend_pid()").await?.try_get(0)
}

/// While one connection holds a backend in a transaction, the other must still have the one that it had.
async fn shares_backends(url: &str) -> sqlx::Result<bool> {
    let mut first = PgConnection::connect(url).await?;
    let mut second = PgConnection::connect(url).await?;
    let own = backend(&mut first).await?;
    let mut is_shared = false;
    for _ in 0..ROUNDS {
        // Twice in a row, or a pooler that takes two backends in turn would give each connection the same one.
        is_shared |= backend(&mut first).await? != own;
        second.execute("BEGIN").await?;
        is_shared |= backend(&mut second).await? == own || backend(&mut first).await? != own;
        second.execute("ROLLBACK").await?;
        is_shared |= backend(&mut first).await? != own;
    }
    first.close().await?;
    second.close().await?;
    Ok(is_shared)
}

pub fn explain(error: sqlx::Error) -> StoreError {
    match error {
        sqlx::Error::Database(error) if error.code().is_some_and(|code| code == PROTOCOL_VIOLATION) => {
            StoreError::Pooler(format!("a pooler refused the connection ({error})"))
        }
        other => other.into(),
    }
}

pub async fn check(url: &str, patience: Duration) -> Result<()> {
    let problem = match tokio::time::timeout(patience, shares_backends(url)).await {
        Ok(Ok(false)) => return Ok(()),
        Ok(Ok(true)) => "a pooler shares its connections between clients",
        Ok(Err(error)) => return Err(explain(error)),
        Err(_) => "the database gives one connection, and keeps further ones waiting",
    };
    Err(StoreError::Pooler(problem.into()))
}
