//! Sessions.

use sqlx::any::AnyRow;
use sqlx::{FromRow, Row};

use super::index::words;
use super::statements::{Statement, Value, placeholder};
use super::{Result, Store, Thread};
use crate::clock;
use crate::event::SandboxState;
use crate::id::{Id, ServerId, SessionId, UserId};
use crate::oauth::Profile;
use crate::principal::Principal;

/// Of an alert: the most severe first, and of those the latest.
pub(super) const RANK: &str = "urgency * 100000000000000 + began_at";

#[derive(Clone, Debug)]
pub struct SessionRow {
    pub id: SessionId,
    pub owner: Principal,
    owner_profile: String,
    pub project: String,
    pub title: String,
    /// Empty for the default.
    pub model: String,
    task: String,
    pub is_archived: bool,
    pub is_working: bool,
    pub has_jobs: bool,
    pub is_waiting: bool,
    pub has_open_undo: bool,
    pub has_alert: bool,
    pub has_thread: bool,
    sandbox_state: Option<String>,
    pub last_seq: i64,
    pub created_at: i64,
    pub updated_at: i64,
}

impl FromRow<'_, AnyRow> for SessionRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let found_in: String = row.try_get("found_in")?;
        Ok(Self {
            id: row.try_get("id")?,
            owner: row.try_get("owner_id")?,
            owner_profile: row.try_get("owner_profile")?,
            project: row.try_get("project")?,
            title: row.try_get("title")?,
            model: row.try_get("model")?,
            task: row.try_get("task")?,
            is_archived: row.try_get::<i64, _>("archived")? != 0,
            is_working: found_in.contains("open_turns"),
            has_jobs: found_in.contains("open_jobs"),
            is_waiting: found_in.contains("open_approvals"),
            has_open_undo: found_in.contains("open_undos"),
            has_alert: found_in.contains("alerts"),
            has_thread: found_in.contains("threads"),
            sandbox_state: row.try_get("sandbox_state")?,
            last_seq: row.try_get("last_seq")?,
            created_at: row.try_get("created_at")?,
            updated_at: row.try_get("updated_at")?,
        })
    }
}

impl SessionRow {
    pub fn task(&self) -> Option<&str> {
        Some(self.task.as_str()).filter(|name| !name.is_empty())
    }

    pub fn sandbox_state(&self) -> SandboxState {
        super::sandboxes::parse_state(self.sandbox_state.as_deref())
    }

    fn owner(&self) -> Profile {
        serde_json::from_str(&self.owner_profile).unwrap_or_default()
    }

    pub fn owner_name(&self) -> String {
        self.owner().name
    }

    pub fn owner_email(&self) -> Option<String> {
        self.owner().email
    }
}

/// Which sessions to list.
pub enum SessionFilter<'a> {
    All,
    Open,
    Archived,
    Waiting,
    /// Those of other people.
    Shared(VisibleShares<'a>),
    /// Those of them that the user has not opened, but for alerts.
    Unseen(VisibleShares<'a>),
    /// Those that an alert has started, whoever owns them now.
    Alerts(VisibleShares<'a>),
    /// Those of them that have neither resolved nor been archived.
    Firing(VisibleShares<'a>),
}

impl SessionFilter<'_> {
    /// `$1` must be the user's id.
    fn condition(&self, values: &mut Vec<Value>) -> String {
        let mut list =
            |texts: &[String]| texts.iter().map(|text| placeholder(values, text) + ", ").collect::<String>() + "''";
        let mut within = |VisibleShares { audiences, projects }| {
            format!(
                "id IN (SELECT session_id FROM shares WHERE audience IN ({})) AND project IN ({})",
                list(audiences),
                list(projects)
            )
        };
        match *self {
            Self::All => "owner_id = $1".to_owned(),
            Self::Open => "owner_id = $1 AND archived = 0".to_owned(),
            Self::Archived => "owner_id = $1 AND archived = 1".to_owned(),
            Self::Waiting => "owner_id = $1 AND id IN (SELECT session_id FROM open_approvals)".to_owned(),
            Self::Shared(reach) => {
                format!(
                    "owner_id <> $1 AND id NOT IN (SELECT session_id FROM alerts WHERE claimed_seq = 0) AND {}",
                    within(reach)
                )
            }
            Self::Unseen(reach) => format!(
                "owner_id <> $1 AND archived = 0 AND id NOT IN (SELECT session_id FROM alerts) AND {}
                 AND NOT EXISTS (SELECT 1 FROM seen_shares WHERE session_id = sessions.id AND user_id = $1)",
                within(reach)
            ),
            Self::Alerts(reach) => {
                format!("id IN (SELECT session_id FROM alerts) AND (owner_id = $1 OR {})", within(reach))
            }
            Self::Firing(reach) => format!(
                "id IN (SELECT session_id FROM alerts WHERE is_firing = 1) AND archived = 0 AND (owner_id = $1 OR {})",
                within(reach)
            ),
        }
    }
}

/// A user sees a session that is in one of these projects, and is shared with one of these audiences.
#[derive(Clone, Copy)]
pub struct VisibleShares<'a> {
    pub audiences: &'a [String],
    pub projects: &'a [String],
}

pub struct SessionQuery<'a> {
    pub filter: SessionFilter<'a>,
    /// Empty, or the words that the session must hold.
    pub text: &'a str,
    /// The time and id of the session that came before.
    pub before: (i64, &'a str),
    pub limit: i64,
}

/// The names of those tables that have a row for the session. They share a column, since a list's time grows with its columns.
macro_rules! found_in {
    ($($table:literal),*) => {
        concat!($("CASE WHEN EXISTS (SELECT 1 FROM ", $table, " WHERE session_id = sessions.id) THEN '", $table, " ' ELSE '' END || ",)* "''")
    };
}

macro_rules! select_sessions {
    ($rest:literal) => {
        concat!(
            "SELECT id, owner_id, project, title, model, task, archived, last_seq, created_at, updated_at,
                (SELECT profile FROM users WHERE id = owner_id) AS owner_profile,
                (SELECT state FROM sandboxes WHERE session_id = sessions.id) AS sandbox_state, ",
            found_in!("open_turns", "open_jobs", "open_approvals", "open_undos", "alerts", "threads"),
            " AS found_in FROM sessions ",
            $rest
        )
    };
}

pub struct NewSessionRow<'a> {
    pub owner: &'a Principal,
    pub project: &'a str,
    pub title: &'a str,
    pub model: &'a str,
    pub task: &'a str,
    /// With one, it stays hidden until the copy is whole.
    pub copying_server: Option<&'a ServerId>,
    pub thread: Option<&'a Thread>,
}

pub(super) fn insert_session(id: &SessionId, new: &NewSessionRow<'_>) -> Vec<Statement> {
    let NewSessionRow { owner, project, title, model, task, copying_server, thread } = new;
    let add = "INSERT INTO sessions (id, owner_id, project, title, words, model, is_indexed, created_at, updated_at, task, copying_server)
               VALUES ($1, $2, $3, $4, $5, $6, 1, $7, $7, $8, $9)";
    let copying_server = copying_server.map_or("", |id| id);
    let add = sql!(add, id, owner, project, title, words(title), model, clock::now(), task, copying_server);
    let thread = thread.map(|Thread { destination, ts }| {
        sql!("INSERT INTO threads (session_id, destination, ts) VALUES ($1, $2, $3)", id, destination, ts)
    });
    [add].into_iter().chain(thread).collect()
}

impl Store {
    pub async fn create_session(&self, new: &NewSessionRow<'_>) -> Result<SessionId> {
        let id = SessionId::random();
        self.transaction(insert_session(&id, new)).await.map(|_| id)
    }

    pub async fn session(&self, id: &SessionId) -> Result<Option<SessionRow>> {
        self.row(sql!(select_sessions!("WHERE id = $1"), id)).await
    }

    /// Most recently active first, but for those that fire, which go by their alert's `rank`.
    pub async fn sessions(&self, user_id: &UserId, query: &SessionQuery<'_>) -> Result<Vec<SessionRow>> {
        let mut values = sql!("", user_id, query.before.0, query.before.1, query.limit).values;
        let filter = query.filter.condition(&mut values);
        let matching =
            if query.text.trim().is_empty() { "TRUE".into() } else { self.holds_text(query.text, &mut values) };
        let order = match query.filter {
            SessionFilter::Firing(_) => format!("(SELECT {RANK} FROM alerts WHERE session_id = sessions.id)"),
            _ => "updated_at".to_owned(),
        };
        let text = format!(
            "{} {filter} AND {matching} AND ({order}, id) < ($2, $3) ORDER BY {order} DESC, id DESC LIMIT $4 + 0",
            select_sessions!("WHERE copying_server = '' AND")
        );
        self.rows(Statement { text: text.into(), values }).await
    }

    /// How many of the alerts that the user sees firing wait for each cause. Those that do not wait have an empty one.
    pub async fn count_firing(&self, user_id: &UserId, reach: VisibleShares<'_>) -> Result<Vec<(String, i64)>> {
        let mut values = sql!("", user_id).values;
        let filter = SessionFilter::Firing(reach).condition(&mut values);
        let text = format!(
            "SELECT queue_cause, COUNT(*) FROM sessions JOIN alerts ON session_id = id WHERE {filter} GROUP BY queue_cause"
        );
        self.rows(Statement { text: text.into(), values }).await
    }

    /// Some of the sessions in which nothing has happened since `time`, and nothing is under way.
    pub async fn sessions_idle_since(&self, time: i64, archived_too: bool) -> Result<Vec<SessionRow>> {
        let statement = select_sessions!(
            "WHERE updated_at < $1 AND archived <= $2
                AND id NOT IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs)
                AND NOT EXISTS (SELECT 1 FROM alerts WHERE alerts.session_id = sessions.id AND heard_at >= $1) LIMIT 100"
        );
        self.rows(sql!(statement, time, archived_too)).await
    }

    pub async fn set_model(&self, id: &SessionId, model: &str) -> Result<()> {
        self.write(sql!("UPDATE sessions SET model = $2 WHERE id = $1", id, model)).await
    }

    pub async fn set_title(&self, id: &SessionId, title: &str) -> Result<()> {
        self.write(sql!("UPDATE sessions SET title = $2, words = $3 WHERE id = $1", id, title, words(title))).await
    }

    /// Each with the server that is making it, or was.
    pub async fn unfinished_copies(&self) -> Result<Vec<(SessionId, ServerId)>> {
        self.rows(sql!("SELECT id, copying_server FROM sessions WHERE copying_server <> ''")).await
    }

    /// Leaves a copy alone that has been finished after all.
    pub async fn delete_unfinished_copy(&self, id: &SessionId) -> Result<()> {
        self.delete_session_by("DELETE FROM sessions WHERE id = $1 AND copying_server <> ''", id).await
    }

    pub async fn delete_session(&self, id: &SessionId) -> Result<()> {
        self.unindex(id).await?;
        self.delete_session_by("DELETE FROM sessions WHERE id = $1", id).await
    }

    /// Its blobs are discarded in the same transaction, so that no crash leaves them for good.
    async fn delete_session_by(&self, statement: &'static str, id: &SessionId) -> Result<()> {
        let discard =
            "INSERT INTO discarded_blobs (name) SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = $1)
                       ON CONFLICT DO NOTHING";
        self.transaction([sql!(statement, id), sql!(discard, id)]).await?;
        if self.servers().is_none() {
            // The write-ahead log still holds the pages as they were.
            self.write(sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
        }
        Ok(())
    }
}
