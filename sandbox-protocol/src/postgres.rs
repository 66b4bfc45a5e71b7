//! What the gateway is told about a PostgreSQL service, and what it asks about each statement.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::secrets::{TokenHost, WireSecret};

/// A database that a command may use. The gateway signs in to it, so the password stays there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub service: String,
    pub host: TokenHost,
    pub user: String,
    /// Without one, any database of that server.
    pub name: Option<String>,
    pub tls: TlsMode,
    pub password: WireSecret,
    /// The password that the command gives the gateway.
    pub stand_in: WireSecret,
}

/// The values of `sslmode` that never fall back to less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TlsMode {
    Disable,
    Require,
    VerifyFull,
}

/// The text of one query, which may hold several statements.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Query {
    pub id: u64,
    pub service: String,
    pub database: String,
    pub user: String,
    pub sql: String,
    /// The database may read the text in another way: it is not UTF-8, or a setting changes what its backslashes mean.
    pub is_ambiguous: bool,
    /// Each as SQL would write it.
    pub parameters: Vec<String>,
    /// The names in the text that the database has for volatile functions, and for catalogs that hold a password.
    pub risky_names: Vec<String>,
    /// An earlier write on this connection may have prepared a statement of any kind.
    pub has_written: bool,
    pub is_in_transaction: bool,
    /// A pooler may lend this connection to others, with whatever has been set on it.
    pub is_pooled: bool,
    /// It decides which table a name means. The gateway looks it up when the gate asks for it.
    pub search_path: Option<String>,
}

/// One statement of a query that needs no approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// In bytes of the query's text.
    pub range: Range<usize>,
    pub kind: StepKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// It runs read-only, and is rolled back.
    Read,
    /// It begins or ends a transaction, or changes a harmless setting. A rollback would undo that.
    Control,
}
