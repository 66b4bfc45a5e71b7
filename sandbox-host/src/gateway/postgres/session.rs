//! One client's messages. The gate decides on each query, and on each binding of a prepared statement.
//!
//! Prepared statements stay in the gateway, and their text is sent again with each binding. So the database holds no
//! statement that could be run in another way, and what runs is the very text that the gate has seen.

use std::collections::HashMap;

use bytes::{Buf, Bytes};
use sandbox_protocol::gate::{GatewayMessage, Instruction};
use sandbox_protocol::postgres::{Query, Step, StepKind};
use tokio::sync::Notify;

use super::exchange::{Exchange, LARGEST_MESSAGE, LARGEST_STATEMENT, Outcome, Shown, Status};
use super::parameters;
use super::transaction::Transaction;
use super::wire::{Failure, Message, Result, ask, lossy, malformed, reply, take_text};
use crate::gateway::gated_command::{Answer, GatedCommand};

/// Of the prepared statements, and of the portals of one transaction.
const MOST_NAMED: usize = 2000;
const MOST_PREPARED_BYTES: usize = 8 << 20;
const MOST_OUTCOMES: usize = 10;
/// A read-only transaction does not stop a function that ends a process or calls another server, but those are volatile.
const RISKY_NAMES: &str = "SELECT proname FROM pg_catalog.pg_proc WHERE provolatile OPERATOR(pg_catalog.=) 'v' \
    AND prorettype OPERATOR(pg_catalog.<>) 'pg_catalog.trigger'::pg_catalog.regtype \
    UNION SELECT 'pg_subscription' FROM pg_catalog.pg_subscription";
/// If a read ends with one of these, the gate has misjudged it and the guard may be gone.
const CONTROL_OUTCOMES: [&str; 8] =
    ["BEGIN", "COMMIT", "PREPARE TRANSACTION", "RELEASE", "RESET", "ROLLBACK", "SAVEPOINT", "SET"];

const NOT_ALLOWED: &str = "42501";
const CANCELLED: &str = "57014";
const TOO_LARGE: &str = "54000";
const NO_SUCH_STATEMENT: &str = "26000";

#[derive(Clone)]
struct Prepared {
    sql: Bytes,
    /// As the database has resolved them. `Parse` takes them in the same form.
    types: Bytes,
    columns: Message,
}

/// How something may run.
#[derive(Clone, Copy)]
enum Permit {
    Step(StepKind),
    /// With the id of the gate's verdict.
    Write(u64),
}

enum Plan {
    Steps(Vec<Step>),
    Write(u64),
}

pub struct Session<'a> {
    database: Transaction<'a>,
    command: &'a GatedCommand,
    cancelled: &'a Notify,
    /// What is the same in the next question to the gate.
    query: Query,
    /// Each in lower case, and as it is.
    risky_names: Vec<(String, String)>,
    prepared: HashMap<Bytes, Prepared>,
    portals: HashMap<Bytes, Permit>,
    /// A portal that may run outside the guard, until it first runs.
    unrun: Option<Bytes>,
    /// The writes since the last `Sync`, with what the database said to each.
    writes: Vec<(u64, Vec<Outcome>)>,
}

impl<'a> Session<'a> {
    pub fn new(exchange: Exchange<'a>, command: &'a GatedCommand, cancelled: &'a Notify, query: Query) -> Self {
        let database = Transaction::new(exchange);
        let prepared = HashMap::new();
        let portals = HashMap::new();
        Self {
            database,
            command,
            cancelled,
            query,
            risky_names: Vec::new(),
            prepared,
            portals,
            unrun: None,
            writes: Vec::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.database.is_busy()
    }

    /// `process_id` is the one in the database's greeting. A pooler makes that up.
    pub async fn run(&mut self, process_id: u32) -> Result<()> {
        let real = self.database.values("SELECT pg_catalog.pg_backend_pid()").await?.concat();
        self.query.is_pooled = real != process_id.to_string();
        self.load_risky_names().await?;
        self.finish().await?;
        loop {
            let Message { tag, mut body } = self.database.next_from_client().await?;
            self.close_unless_next(tag, &body);
            match tag {
                ask::TERMINATE => return Ok(()),
                ask::SYNC => self.finish().await?,
                // What is left of a COPY that has failed.
                ask::COPY_DATA | ask::COPY_DONE | ask::COPY_FAIL => {}
                _ if self.database.has_failed => continue,
                _ if body.len() > LARGEST_STATEMENT => {
                    self.database.refuse(TOO_LARGE, "a statement, and its parameters, may each have 1 MiB").await?
                }
                ask::QUERY => self.simple_query(take_text(&mut body)?).await?,
                ask::PARSE => self.parse(body).await?,
                ask::BIND => self.bind(body).await?,
                ask::EXECUTE => self.execute(body).await?,
                ask::DESCRIBE => self.describe(body).await?,
                ask::CLOSE => self.close(body).await?,
                ask::FLUSH => self.database.drain().await?,
                ask::FUNCTION_CALL => {
                    let text =
                        "large objects cannot be read through the fast path; use lo_get(), or pg_dump --no-blobs";
                    self.database.refuse(NOT_ALLOWED, text).await?
                }
                _ => return Err(malformed()),
            }
            if matches!(tag, ask::QUERY | ask::FUNCTION_CALL) {
                self.finish().await?;
            }
        }
    }

    /// Nothing may run between a verdict and its statement. A new search path would make a write mean another table, and
    /// a `FETCH` would run a setting where its effect on how text is read goes unnoticed.
    fn close_unless_next(&mut self, tag: u8, body: &Bytes) {
        if let Some(portal) = self.unrun.take_if(|_| !matches!(tag, ask::DESCRIBE | ask::FLUSH | ask::SYNC))
            && (tag != ask::EXECUTE || !take_text(&mut body.clone()).is_ok_and(|named| named == portal))
        {
            self.portals.remove(&portal);
            self.database.send(ask::CLOSE, &[b"P", &portal, b"\0"], Shown::Errors);
        }
    }

    async fn load_risky_names(&mut self) -> Result<()> {
        let names = self.database.values(RISKY_NAMES).await?;
        self.risky_names = names.into_iter().map(|name| (name.to_ascii_lowercase(), name)).collect();
        self.database.sync().await?;
        if self.database.has_failed {
            return Err(Failure::Service("does not tell which of its functions can change something".into()));
        }
        Ok(())
    }

    /// Tells the gate what has become of each write, and the client that it may go on.
    async fn finish(&mut self) -> Result<()> {
        let has_succeeded = self.database.finish().await?;
        let status = self.database.status;
        let has_written = !self.writes.is_empty();
        self.database.outcomes.clear();
        for (id, outcomes) in std::mem::take(&mut self.writes) {
            let remark = match status {
                _ if outcomes.is_empty() => "no result",
                Status::Idle if has_succeeded => "",
                _ if matches!(outcomes[..], [Outcome::Failed { .. }]) => "",
                Status::Open => "in a transaction that was still open",
                _ => "an error undid what was not committed",
            };
            let shown = outcomes.iter().take(MOST_OUTCOMES).map(Outcome::in_words);
            let more = if outcomes.len() > MOST_OUTCOMES { "and more" } else { "" };
            let parts = shown.chain([more, remark].map(str::to_owned));
            let outcome = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(", ");
            self.command.report_in_turn(GatewayMessage::Executed { id, outcome }).await;
        }
        if status == Status::Idle {
            self.portals.clear();
            // A write may have made a function.
            if has_written {
                self.load_risky_names().await?;
            }
        }
        self.database.client.to.push(reply::READY, &[&[status as u8]]);
        Ok(())
    }

    /// `None` if it must not run. The client has then been given an error.
    async fn ask_gate(&mut self, sql: &[u8], parameters: Vec<String>) -> Result<Option<Plan>> {
        let lower_case = lossy(sql).to_ascii_lowercase();
        let risky_names = self.risky_names.iter().filter(|name| lower_case.contains(&name.0));
        let mut query = Query {
            sql: lossy(sql),
            is_ambiguous: str::from_utf8(sql).is_err() || self.database.may_misread(sql),
            parameters,
            risky_names: risky_names.map(|name| name.1.clone()).collect(),
            is_in_transaction: self.database.is_open(),
            ..self.query.clone()
        };
        loop {
            self.database.drain().await?;
            if self.database.has_failed {
                return Ok(None);
            }
            let answer = tokio::select! {
                biased;
                full = self.database.client.from.read_ahead(LARGEST_MESSAGE) => {
                    return full.and(Err(Failure::Refused("a client may send 16 MiB ahead of a verdict".into())));
                }
                () = self.cancelled.notified() => None,
                answer = self.command.ask(|id| GatewayMessage::Queried(Query { id, ..query.clone() })) => Some(answer),
            };
            let (code, text) = match answer {
                Some(Answer::Pass(_, Some(Instruction::Steps(steps)))) => return Ok(Some(Plan::Steps(steps))),
                Some(Answer::Pass(id, Some(Instruction::Write))) => {
                    self.query.has_written = true;
                    self.writes.push((id, Vec::new()));
                    return Ok(Some(Plan::Write(id)));
                }
                Some(Answer::LookUp) if query.search_path.is_none() => {
                    query.search_path = Some(self.prepare_to_wait().await?);
                    continue;
                }
                Some(Answer::Refuse(refusal)) => (NOT_ALLOWED, format!("this was not run, because {refusal}")),
                Some(_) => (NOT_ALLOWED, "the gate gave no verdict".into()),
                None => (CANCELLED, "this was cancelled before it was approved".into()),
            };
            return self.database.refuse(code, &text).await.map(|()| None);
        }
    }

    /// Gives up the guard's locks, since a person may take long. Returns the search path.
    async fn prepare_to_wait(&mut self) -> Result<String> {
        self.database.leave_guard().await?;
        let search_path = self.database.values("SHOW search_path").await?.concat();
        if !self.database.is_open() {
            self.database.sync().await?;
        }
        Ok(search_path)
    }

    async fn before(&mut self, permit: Permit) -> Result<()> {
        match permit {
            Permit::Step(StepKind::Read) => self.database.before_read(),
            Permit::Step(StepKind::Control) => self.database.before_control().await?,
            Permit::Write(_) => self.database.before_write().await?,
        }
        self.database.outcomes.clear();
        Ok(())
    }

    async fn after(&mut self, permit: Permit) -> Result<()> {
        self.database.drain().await?;
        match permit {
            Permit::Step(StepKind::Read) => {
                if self.database.outcomes.iter().any(|outcome| outcome.has_tag(&CONTROL_OUTCOMES)) {
                    return Err(Failure::Refused("a statement that passed as a read was none".into()));
                }
                return Ok(());
            }
            Permit::Step(StepKind::Control) => {}
            Permit::Write(id) => {
                let own = self.writes.iter_mut().rfind(|(own, _)| *own == id);
                own.into_iter().for_each(|(_, outcomes)| outcomes.clone_from(&self.database.outcomes));
            }
        }
        self.database.after_unguarded().await
    }

    /// Drivers drop their prepared statements with SQL, but the database has none of them.
    async fn deallocates(&mut self, sql: &[u8]) -> Result<bool> {
        let Some((verb, name)) = str::from_utf8(sql).ok().and_then(|sql| sql.trim().split_once(' ')) else {
            return Ok(false);
        };
        let name = name.trim_matches([' ', ';', '"']).as_bytes();
        let is_known = verb.eq_ignore_ascii_case("deallocate") && self.prepared.remove(name).is_some();
        if is_known {
            self.database.answer(reply::COMPLETE, b"DEALLOCATE\0").await?;
        }
        Ok(is_known)
    }

    async fn simple_query(&mut self, sql: Bytes) -> Result<()> {
        if self.deallocates(&sql).await? {
            return Ok(());
        }
        match self.ask_gate(&sql, Vec::new()).await? {
            None => {}
            Some(Plan::Write(id)) => {
                // The query ends its own implicit transaction, so it does not begin a batch.
                self.database.leave_guard().await?;
                self.database.drain().await?;
                self.database.outcomes.clear();
                self.database.send(ask::QUERY, &[&sql, b"\0"], Shown::All);
                self.after(Permit::Write(id)).await?;
            }
            Some(Plan::Steps(steps)) => {
                for Step { range, kind } in steps {
                    let statement = sql.get(range).ok_or_else(malformed)?;
                    // An earlier step may have changed how this one is read.
                    if self.database.may_misread(statement) {
                        self.database
                            .refuse(NOT_ALLOWED, "send this statement apart from the setting before it")
                            .await?;
                    }
                    if self.database.has_failed {
                        break;
                    }
                    self.before(Permit::Step(kind)).await?;
                    self.database.run(statement, Shown::Results);
                    self.after(Permit::Step(kind)).await?;
                }
            }
        }
        Ok(())
    }

    async fn parse(&mut self, mut body: Bytes) -> Result<()> {
        let name = take_text(&mut body)?;
        let sql = take_text(&mut body)?;
        self.prepared.remove(&name);
        let size = |(name, Prepared { sql, types, columns }): (&Bytes, &Prepared)| {
            name.len() + sql.len() + types.len() + columns.body.len()
        };
        if self.prepared.len() >= MOST_NAMED || self.prepared.iter().map(size).sum::<usize>() > MOST_PREPARED_BYTES {
            let text = format!("a connection may keep {MOST_NAMED} prepared statements, of 8 MiB in all");
            return self.database.refuse(TOO_LARGE, &text).await;
        }
        // Even parsing can run a domain's check. A failed transaction parses only what ends it, and takes no savepoint.
        if self.database.status != Status::Failed {
            self.database.before_read();
        }
        self.database.send(ask::PARSE, &[b"\0", &sql, b"\0", &body], Shown::All);
        self.database.send(ask::DESCRIBE, &[b"S\0"], Shown::Errors);
        self.database.drain().await?;
        if let [types, columns] = &std::mem::take(&mut self.database.unshown)[..] {
            // Copies, since a slice would keep a whole buffer alive.
            let [name, sql, types, body] =
                [&name, &sql, &types.body, &columns.body].map(|part| Bytes::copy_from_slice(part));
            self.prepared.insert(name, Prepared { sql, types, columns: Message { tag: columns.tag, body } });
        }
        Ok(())
    }

    async fn find_prepared(&mut self, name: &[u8]) -> Result<Option<Prepared>> {
        if !self.prepared.contains_key(name) {
            self.database
                .refuse(NO_SUCH_STATEMENT, &format!("prepared statement \"{}\" does not exist", lossy(name)))
                .await?;
        }
        Ok(self.prepared.get(name).cloned())
    }

    async fn bind(&mut self, mut body: Bytes) -> Result<()> {
        let portal = take_text(&mut body)?;
        let name = take_text(&mut body)?;
        let Some(Prepared { sql, types, .. }) = self.find_prepared(&name).await? else { return Ok(()) };
        // The database tells names apart by their first 63 bytes.
        if self.portals.len() >= MOST_NAMED || portal.len() > 63 {
            let text = format!("a transaction may keep {MOST_NAMED} portals, with names of up to 63 bytes");
            return self.database.refuse(TOO_LARGE, &text).await;
        }
        let parameters = parameters::as_sql(&types, &body).ok_or_else(malformed)?;
        let permit = match self.ask_gate(&sql, parameters).await? {
            None => return Ok(()),
            Some(Plan::Write(id)) => Permit::Write(id),
            Some(Plan::Steps(steps)) if steps.iter().all(|step| step.kind == StepKind::Control) => {
                Permit::Step(StepKind::Control)
            }
            Some(Plan::Steps(_)) => Permit::Step(StepKind::Read),
        };

        self.before(permit).await?;
        self.database.send(ask::PARSE, &[b"\0", &sql, b"\0", &types], Shown::Errors);
        self.database.send(ask::BIND, &[&portal, b"\0\0", &body], Shown::All);
        let portal = Bytes::copy_from_slice(&portal);
        self.unrun = (!matches!(permit, Permit::Step(StepKind::Read))).then(|| portal.clone());
        self.portals.insert(portal, permit);
        Ok(())
    }

    async fn execute(&mut self, body: Bytes) -> Result<()> {
        // Any other is a cursor. A portal of a read cannot run unguarded, since leaving the guard destroys it.
        let portal = take_text(&mut body.clone())?;
        let permit = self.portals.get(&portal).copied().unwrap_or(Permit::Step(StepKind::Read));
        self.before(permit).await?;
        self.database.send(ask::EXECUTE, &[&body], Shown::All);
        self.after(permit).await?;
        // A later cursor may take the name of one that has finished.
        if !self.database.outcomes.is_empty() {
            self.portals.remove(&portal);
        }
        Ok(())
    }

    async fn describe(&mut self, mut body: Bytes) -> Result<()> {
        if body.try_get_u8().map_err(|_| malformed())? != b'S' {
            self.database.send(ask::DESCRIBE, &[b"P", &body], Shown::All);
            return self.database.drain().await;
        }
        let Some(Prepared { types, columns, .. }) = self.find_prepared(&take_text(&mut body)?).await? else {
            return Ok(());
        };
        self.database.answer(reply::PARAMETER_TYPES, &types).await?;
        self.database.answer(columns.tag, &columns.body).await
    }

    async fn close(&mut self, mut body: Bytes) -> Result<()> {
        let kind = body.try_get_u8().map_err(|_| malformed())?;
        let name = take_text(&mut body)?;
        if kind == b'S' {
            self.prepared.remove(&name);
            return self.database.answer(reply::CLOSED, &[]).await;
        }
        self.portals.remove(&name);
        self.database.send(ask::CLOSE, &[b"P", &name, b"\0"], Shown::All);
        self.database.drain().await
    }
}
