//! Running SQL on either database.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::error::BoxDynError;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Database, Decode, Executor, FromRow, Row, Type};

use super::{ConnectionPool, Result, Store};
use crate::id;
use crate::principal::Principal;

/// Makes a [`Statement`] from text that holds nothing of a user's, and the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        crate::store::statements::Statement {
            text: $text.into(),
            values: vec![$(crate::store::statements::ToValue::to_value(&$value)),*],
        }
    };
}

/// Reads these fields from the columns of the same names. After a semicolon come flags, which are stored as numbers.
/// The derive macro would compile each database driver twice.
macro_rules! from_row {
    ($name:ident: $($field:ident),* $(; $($flag:ident),*)?) => {
        impl sqlx::FromRow<'_, sqlx::any::AnyRow> for $name {
            fn from_row(row: &sqlx::any::AnyRow) -> sqlx::Result<Self> {
                Ok(Self {
                    $($field: sqlx::Row::try_get(row, stringify!($field))?,)*
                    $($($flag: sqlx::Row::try_get::<i64, _>(row, stringify!($flag))? != 0,)*)?
                })
            }
        }
    };
}

pub struct Statement {
    pub text: Cow<'static, str>,
    pub values: Vec<Value>,
}

pub enum Value {
    Number(i64),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

pub trait ToValue {
    fn to_value(&self) -> Value;
}

macro_rules! to_value {
    ($($type:ty => $convert:expr,)*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                ($convert as fn(&$type) -> Value)(self)
            }
        }
    )*};
}

to_value! {
    i64 => |number| Value::Number(*number),
    bool => |flag| Value::Number((*flag).into()),
    str => |text| Value::Text(Some(text.to_owned())),
    String => |text| text.as_str().to_value(),
    Option<&str> => |text| Value::Text(text.map(str::to_owned)),
    [u8] => |bytes| Value::Bytes(bytes.to_vec()),
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

macro_rules! text_columns {
    ($($type:ty),*) => {$(
        impl<D: Database> Type<D> for $type where String: Type<D> {
            fn type_info() -> D::TypeInfo {
                String::type_info()
            }
        }

        impl<'r, D: Database> Decode<'r, D> for $type where String: Decode<'r, D> {
            fn decode(value: D::ValueRef<'r>) -> std::result::Result<Self, BoxDynError> {
                String::decode(value).map(Self::from)
            }
        }

        to_value! { $type => |id| id.to_string().to_value(), }
    )*};
}

text_columns!(Principal, id::ApprovalId, id::BlobId, id::CallId, id::JobId, id::PeerCallId, id::SandboxName);
text_columns!(super::Destination, id::ServerId, id::SessionId, id::ShareId, id::TokenId, id::TurnId, id::UserId);

/// Only fixed text and the numbers of placeholders go into a statement.
pub fn placeholder(values: &mut Vec<Value>, text: &str) -> String {
    values.push(text.to_value());
    format!("${}", values.len())
}

impl Statement {
    fn query(self) -> Query<'static, Any, AnyArguments> {
        self.values.into_iter().fold(sqlx::query(AssertSqlSafe(self.text)), |query, value| match value {
            Value::Number(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    }

    async fn fetch_all(self, pool: &ConnectionPool) -> Result<Vec<AnyRow>> {
        let mut connection = pool.acquire().await?;
        let rows = self.query().fetch_all(connection.get()).await?;
        connection.keep();
        Ok(rows)
    }

    /// It saves the second hand-off from SQLite's thread, which would say that no more rows follow.
    async fn fetch_first(self, pool: &ConnectionPool) -> Result<Option<AnyRow>> {
        let mut connection = pool.acquire().await?;
        let row = self.query().fetch_optional(connection.get()).await?;
        connection.keep();
        Ok(row)
    }

    /// SQLite numbers the placeholders of several statements in one run.
    fn followed_by(mut self, next: Self) -> Self {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([0-9]+)").expect("it is valid"));
        let renumbered = |found: &Captures<'_>| format!("${}", found[1].parse().unwrap_or(0) + self.values.len());
        let text = PLACEHOLDER.replace_all(&next.text, renumbered);
        self.text.to_mut().extend([";", &text]);
        self.values.extend(next.values);
        self
    }
}

impl Store {
    pub(super) async fn rows<T: for<'r> FromRow<'r, AnyRow>>(&self, select: Statement) -> Result<Vec<T>> {
        let rows = select.fetch_all(&self.reader).await?;
        // With `collect`, a dozen adapters would be compiled for each type of row.
        let mut values = Vec::with_capacity(rows.len());
        for row in &rows {
            values.push(T::from_row(row)?);
        }
        Ok(values)
    }

    pub(super) async fn row<T: for<'r> FromRow<'r, AnyRow>>(&self, select: Statement) -> Result<Option<T>> {
        Ok(select.fetch_first(&self.reader).await?.as_ref().map(T::from_row).transpose()?)
    }

    pub(super) async fn values<T: for<'r> Decode<'r, Any> + Type<Any>>(&self, select: Statement) -> Result<Vec<T>> {
        Ok(self.rows(select).await?.into_iter().map(|(value,)| value).collect())
    }

    pub(super) async fn value<T: for<'r> Decode<'r, Any> + Type<Any>>(&self, select: Statement) -> Result<Option<T>> {
        Ok(self.row(select).await?.map(|(value,)| value))
    }

    pub(super) async fn write(&self, statement: Statement) -> Result<()> {
        self.changes_a_row(statement).await.map(drop)
    }

    pub(super) async fn changes_a_row(&self, statement: Statement) -> Result<bool> {
        let mut connection = self.writer.acquire().await?;
        let changed = statement.query().execute(connection.get()).await?.rows_affected();
        connection.keep();
        Ok(changed > 0)
    }

    /// The value that a statement's `RETURNING` gives, if it changed a row.
    pub(super) async fn returning<T: for<'r> Decode<'r, Any> + Type<Any>>(
        &self,
        statement: Statement,
    ) -> Result<Option<T>> {
        Ok(statement.fetch_all(&self.writer).await?.first().map(|row| row.try_get(0)).transpose()?)
    }

    /// Runs all of the statements or none, and returns the rows that they give. They are all known beforehand, so that
    /// SQLite's thread gets them as one job: a hand-off between threads costs more than a statement.
    pub(super) async fn transaction(&self, statements: impl IntoIterator<Item = Statement>) -> Result<Vec<AnyRow>> {
        self.run_as_transaction(Vec::from_iter(statements)).await
    }

    /// It is not generic, so that it is compiled once.
    async fn run_as_transaction(&self, statements: Vec<Statement>) -> Result<Vec<AnyRow>> {
        if self.servers().is_some() {
            let mut transaction = self.writer.inner().begin().await?;
            let mut rows = Vec::new();
            for statement in statements {
                rows.extend(statement.query().fetch_all(&mut *transaction).await?);
            }
            return Ok(transaction.commit().await.map(|()| rows)?);
        }
        let all = statements.into_iter().chain([sql!("COMMIT")]).fold(sql!("BEGIN IMMEDIATE"), Statement::followed_by);
        let mut connection = self.writer.acquire().await?;
        // In a task, so that a caller who gives up cannot leave the transaction open.
        let job = tokio::spawn(async move {
            let rows = all.query().fetch_all(connection.get()).await;
            match rows {
                Ok(_) => connection.keep(),
                Err(_) => drop(connection.get().execute("ROLLBACK").await),
            }
            rows
        });
        Ok(job.await.map_err(|_| sqlx::Error::WorkerCrashed)??)
    }
}
