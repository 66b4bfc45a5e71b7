//! The guard: a read-only transaction of the gateway's own, which is always rolled back. All that has not been approved
//! runs inside it. In a transaction of the client's, it is a read-only savepoint.

use super::exchange::{Exchange, Shown, Status};
use super::wire::Result;

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    Transaction,
    Savepoint,
}

/// The writes between two `Sync` messages form one transaction, even if the client has begun none.
#[derive(Clone, Copy, PartialEq)]
enum Batch {
    Empty,
    HasWrites,
    /// The gateway has made a real transaction of it, to set a savepoint, and must commit it.
    Begun,
}

#[derive(derive_more::Deref, derive_more::DerefMut)]
pub struct Transaction<'a> {
    #[deref]
    #[deref_mut]
    exchange: Exchange<'a>,
    guard: Option<Guard>,
    batch: Batch,
}

impl<'a> Transaction<'a> {
    pub fn new(exchange: Exchange<'a>) -> Self {
        Self { exchange, guard: None, batch: Batch::Empty }
    }

    pub fn is_open(&self) -> bool {
        self.status != Status::Idle || self.batch != Batch::Empty
    }

    fn run_own_sql(&mut self, sql: &str) {
        self.exchange.run(sql.as_bytes(), Shown::Errors);
    }

    fn begin_batch(&mut self) {
        if self.batch == Batch::HasWrites {
            self.run_own_sql("BEGIN");
            (self.batch, self.status) = (Batch::Begun, Status::Open);
        }
    }

    /// It stays until something else must run, so cursors and a dump's locks last from one read to the next.
    pub fn before_read(&mut self) {
        self.begin_batch();
        if self.guard.is_none() && self.status == Status::Idle {
            self.run_own_sql("BEGIN READ ONLY");
            // Inside a savepoint, no statement can make a read-only transaction writable.
            self.run_own_sql("SAVEPOINT glovebox");
            self.guard = Some(Guard::Transaction);
        } else if self.guard.is_none() {
            self.run_own_sql("SAVEPOINT glovebox");
            self.run_own_sql("SET LOCAL transaction_read_only = on");
            self.guard = Some(Guard::Savepoint);
        }
    }

    /// Undoes all that has happened inside the guard.
    pub async fn leave_guard(&mut self) -> Result<()> {
        self.drain().await?;
        match self.guard.take_if(|_| !self.exchange.has_failed) {
            Some(Guard::Transaction) => self.run_own_sql("ROLLBACK"),
            // A failed transaction must stay failed. The client can only leave it by rolling back further.
            Some(Guard::Savepoint) if self.status != Status::Failed => {
                self.run_own_sql("ROLLBACK TO glovebox");
                self.run_own_sql("RELEASE glovebox");
            }
            _ => {}
        }
        Ok(())
    }

    pub async fn before_control(&mut self) -> Result<()> {
        self.begin_batch();
        self.leave_guard().await
    }

    pub async fn before_write(&mut self) -> Result<()> {
        self.leave_guard().await?;
        if !self.is_open() {
            self.batch = Batch::HasWrites;
        }
        Ok(())
    }

    /// Learns whether what has run outside the guard has begun or ended a transaction.
    pub async fn after_unguarded(&mut self) -> Result<()> {
        self.drain().await?;
        let has_begun = self.outcomes.last().is_some_and(|last| last.has_tag(&["BEGIN", "START TRANSACTION"]));
        if !self.has_failed && (self.batch != Batch::HasWrites || has_begun) {
            self.sync().await?;
            if has_begun || self.status == Status::Idle {
                self.batch = Batch::Empty;
            }
        }
        Ok(())
    }

    /// Gives the client an error. As with any error, its transaction fails, so that it cannot commit half of its work.
    pub async fn refuse(&mut self, code: &str, text: &str) -> Result<()> {
        self.drain().await?;
        if !self.has_failed {
            self.client.to.push_error("ERROR", code, text);
            if self.is_open() {
                self.run(b"Glovebox has refused a statement of this transaction", Shown::Nothing);
                self.drain().await?;
            }
            self.has_failed = true;
        }
        Ok(())
    }

    /// Ends what the gateway has begun, as the client's `Sync` asks. Returns whether there was no error since the last.
    pub async fn finish(&mut self) -> Result<bool> {
        let is_ours = self.guard == Some(Guard::Transaction) || self.batch == Batch::Begun;
        if is_ours {
            self.leave_guard().await?;
        }
        if self.batch == Batch::Begun {
            self.run_own_sql("COMMIT");
        }
        self.sync().await?;
        let has_failed = std::mem::take(&mut self.has_failed);
        if is_ours && self.status != Status::Idle {
            self.run(b"ROLLBACK", Shown::Nothing);
            self.sync().await?;
        }
        // After an error, the guard may not have been entered in full.
        if self.status != Status::Open {
            self.guard = None;
        }
        (self.batch, self.has_failed) = (Batch::Empty, false);
        Ok(!has_failed)
    }
}
