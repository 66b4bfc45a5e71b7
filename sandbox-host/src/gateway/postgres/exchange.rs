//! Sends messages to the database, and passes on those of its replies that the client should see.

use std::collections::VecDeque;

use bytes::Bytes;

use super::wire::{Failure, Message, Reader, Result, Side, Writer, ask, error_fields, lossy, reply, take_text};

/// Of a statement, and of its parameters.
pub const LARGEST_STATEMENT: usize = 1 << 20;
/// Of one piece of `COPY FROM`, of what a client sends ahead while the gate decides, and of a reply that is not a row. Rows have no limit.
pub const LARGEST_MESSAGE: usize = 16 << 20;
/// For the gateway's own statements. They must leave the client's unnamed portal alone.
const OWN_PORTAL: &[u8] = b"glovebox\0";
/// The names of the encodings in which no byte of another character looks like ASCII begin like this.
const PLAIN_ENCODINGS: [&str; 6] = ["UTF8", "SQL_ASCII", "LATIN", "WIN", "ISO_8859", "KOI8"];

/// What the client sees of the replies to a message.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    All,
    /// As in the simple protocol, which does not say that there are no columns.
    Results,
    Errors,
    Nothing,
}

/// The database's transaction, as it last reported it.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Status {
    Idle = b'I',
    Open = b'T',
    Failed = b'E',
}

pub struct Exchange<'a> {
    pub client: &'a mut Side,
    database: Side,
    /// For each message that has not been answered in full, the tags that end its answer.
    expected: VecDeque<(&'static [u8], Shown)>,
    pub status: Status,
    /// After an error, the database and the gateway both skip all up to the next `Sync`.
    pub has_failed: bool,
    /// The rows and descriptions that the client was not shown.
    pub unshown: Vec<Message>,
    /// What the database has said to the client's statements. Whoever needs it takes it.
    pub outcomes: Vec<Outcome>,
    has_plain_strings: bool,
    has_plain_encoding: bool,
}

#[derive(Clone)]
pub enum Outcome {
    /// With its tag, such as `UPDATE 3`.
    Completed(String),
    Failed {
        code: String,
    },
}

impl Outcome {
    pub fn has_tag(&self, tags: &[&str]) -> bool {
        matches!(self, Self::Completed(tag) if tags.contains(&tag.as_str()))
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::Completed(tag) => tag.clone(),
            Self::Failed { code } => format!("error {code}"),
        }
    }
}

impl<'a> Exchange<'a> {
    pub fn new(client: &'a mut Side, database: Side) -> Self {
        Self {
            client,
            database,
            expected: VecDeque::new(),
            status: Status::Idle,
            has_failed: false,
            unshown: Vec::new(),
            outcomes: Vec::new(),
            has_plain_strings: false,
            has_plain_encoding: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.expected.is_empty()
    }

    /// Whether the database could see strings end elsewhere than the gate does.
    pub fn may_misread(&self, sql: &[u8]) -> bool {
        let has_backslash = sql.contains(&b'\\');
        has_backslash && !self.has_plain_strings || !self.has_plain_encoding && (has_backslash || !sql.is_ascii())
    }

    pub fn pass_setting(&mut self, body: &Bytes) {
        let mut rest = body.clone();
        let [name, value] = [(); 2].map(|()| lossy(&take_text(&mut rest).unwrap_or_default()));
        match name.as_str() {
            "standard_conforming_strings" => self.has_plain_strings = value == "on",
            "client_encoding" => self.has_plain_encoding = PLAIN_ENCODINGS.iter().any(|start| value.starts_with(start)),
            _ => {}
        }
        self.client.to.push(reply::SETTING, &[body]);
    }

    /// It leaves with the next `drain`.
    pub fn send(&mut self, tag: u8, parts: &[&[u8]], shown: Shown) {
        let ends: &[u8] = match tag {
            ask::SYNC => &[reply::READY],
            _ if self.has_failed => return,
            ask::PARSE => &[reply::PARSED],
            ask::BIND => &[reply::BOUND],
            ask::CLOSE => &[reply::CLOSED],
            ask::DESCRIBE => &[reply::COLUMNS, reply::NO_COLUMNS],
            ask::EXECUTE => &[reply::COMPLETE, reply::EMPTY_QUERY, reply::SUSPENDED],
            _ => &[reply::READY],
        };
        self.database.to.push(tag, parts);
        self.expected.push_back((ends, shown));
    }

    /// Sends it in the extended protocol. There the database refuses a second statement, and skips it after an error.
    pub fn run(&mut self, sql: &[u8], shown: Shown) {
        let quiet = if shown == Shown::Nothing { shown } else { Shown::Errors };
        self.send(ask::CLOSE, &[b"P", OWN_PORTAL], quiet);
        self.send(ask::PARSE, &[b"\0", sql, b"\0\0\0"], quiet);
        self.send(ask::BIND, &[OWN_PORTAL, b"\0\0\0\0\0\0\0"], quiet);
        if shown == Shown::Results {
            self.send(ask::DESCRIBE, &[b"P", OWN_PORTAL], shown);
        }
        self.send(ask::EXECUTE, &[OWN_PORTAL, b"\0\0\0\0"], shown);
    }

    /// The first column of each row of one of the gateway's own statements.
    pub async fn values(&mut self, sql: &str) -> Result<Vec<String>> {
        self.run(sql.as_bytes(), Shown::Errors);
        self.drain().await?;
        Ok(self.unshown.drain(..).map(|row| lossy(row.body.get(6..).unwrap_or_default())).collect())
    }

    pub async fn sync(&mut self) -> Result<()> {
        self.send(ask::SYNC, &[], Shown::Errors);
        self.drain().await
    }

    /// Answers in the database's place, after all that it still owes.
    pub async fn answer(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        self.drain().await?;
        if !self.has_failed {
            self.client.to.push(tag, &[body]);
        }
        Ok(())
    }

    /// Returns once all that was sent has been answered.
    pub async fn drain(&mut self) -> Result<()> {
        let Some((last, _)) = self.expected.back() else { return Ok(()) };
        if *last != [reply::READY] {
            self.database.to.push(ask::FLUSH, &[]);
        }
        self.database.to.flush().await?;
        let mut is_copying = false;
        while self.is_busy() {
            if self.database.from.peek().is_none() {
                self.client.to.flush().await?;
                tokio::select! {
                    biased;
                    next = self.database.from.wait() => drop(next?),
                    done = copy_in(&mut self.client.from, &mut self.database.to, &mut is_copying) => { done?; continue }
                }
            }
            match self.take_reply().await? {
                reply::COPY_IN => is_copying = true,
                reply::ERROR => is_copying = false,
                _ => {}
            }
        }
        Ok(())
    }

    /// The client's next message. Meanwhile the database may notify it, or hang up.
    pub async fn next_from_client(&mut self) -> Result<Message> {
        loop {
            self.client.to.flush().await?;
            tokio::select! {
                message = self.client.from.message(LARGEST_MESSAGE) => return message,
                next = self.database.from.wait(), if self.expected.is_empty() => drop(next?),
            }
            self.take_reply().await?;
        }
    }

    /// Returns its tag.
    async fn take_reply(&mut self) -> Result<u8> {
        let (tag, size) = self.database.from.wait().await?;
        let (ends, shown) = self.expected.front().copied().unwrap_or((&[], Shown::All));
        let is_clients = matches!(shown, Shown::All | Shown::Results);
        if is_clients && matches!(tag, reply::ROW | reply::COPY_DATA) {
            return self.database.from.pass_on(size, &mut self.client.to).await.map(|()| tag);
        }
        let message = self.database.from.message(LARGEST_MESSAGE).await?;
        let is_shown = match tag {
            reply::SETTING => {
                self.pass_setting(&message.body);
                false
            }
            reply::READY => {
                self.status = match message.body[..] {
                    [b'I'] => Status::Idle,
                    [b'T'] => Status::Open,
                    _ => Status::Failed,
                };
                false
            }
            reply::ERROR => {
                self.has_failed = true;
                while self.expected.pop_front_if(|(ends, _)| *ends != [reply::READY]).is_some() {}
                let [code, ..] = error_fields(&message.body);
                self.outcomes.extend((shown != Shown::Nothing).then_some(Outcome::Failed { code }));
                shown != Shown::Nothing
            }
            reply::COMPLETE if is_clients => {
                self.outcomes.push(Outcome::Completed(lossy(&take_text(&mut message.body.clone())?)));
                true
            }
            reply::ROW | reply::PARAMETER_TYPES | reply::COLUMNS | reply::NO_COLUMNS if !is_clients => {
                self.unshown.push(message.clone());
                false
            }
            reply::NO_COLUMNS => shown == Shown::All,
            reply::NOTIFICATION => true,
            _ => is_clients,
        };
        if is_shown {
            self.client.to.push(tag, &[&message.body]);
        }
        if ends.contains(&tag) {
            self.expected.pop_front();
        }
        Ok(tag)
    }
}

/// Passes on one message of a `COPY FROM`. If there is none under way, it only fails when the client hangs up.
async fn copy_in(client: &mut Reader, database: &mut Writer, is_copying: &mut bool) -> Result<()> {
    database.flush().await?;
    if !*is_copying {
        client.read_ahead(LARGEST_STATEMENT).await?;
        return std::future::pending().await;
    }
    let Message { tag, body } = client.message(LARGEST_MESSAGE).await?;
    match tag {
        ask::COPY_DATA => database.push(tag, &[&body]),
        ask::COPY_DONE | ask::COPY_FAIL => {
            database.push(tag, &[&body]);
            database.push(ask::FLUSH, &[]);
            *is_copying = false;
        }
        // A client sends these before it knows that its statement is a copy.
        ask::FLUSH | ask::SYNC => {}
        _ => return Err(Failure::Refused("only data may be sent during a COPY".into())),
    }
    Ok(())
}
