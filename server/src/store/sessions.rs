//! Sessions.

use sqlx::AssertSqlSafe;

use super::backups::discard;
use super::index::{containing, words};
use super::{Result, Store};
use crate::event::SandboxState;
use crate::{clock, id};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct SessionRow {
    pub id: String,
    pub owner_id: String,
    owner_profile: String,
    pub project: String,
    pub title: String,
    /// Empty for the default.
    pub model: String,
    task: String,
    archived: i64,
    open_turns: i64,
    open_jobs: i64,
    open_approvals: i64,
    open_undos: i64,
    sandbox_state: Option<String>,
    pub last_seq: i64,
    pub created_at: i64,
    pub updated_at: i64,
}

impl SessionRow {
    pub fn task(&self) -> Option<&str> {
        Some(self.task.as_str()).filter(|name| !name.is_empty())
    }

    pub fn is_archived(&self) -> bool {
        self.archived != 0
    }

    pub fn sandbox_state(&self) -> SandboxState {
        super::sandboxes::parse_state(self.sandbox_state.as_deref())
    }

    pub fn is_working(&self) -> bool {
        self.open_turns > 0
    }

    pub fn has_jobs(&self) -> bool {
        self.open_jobs > 0
    }

    pub fn is_waiting(&self) -> bool {
        self.open_approvals > 0
    }

    pub fn has_open_undo(&self) -> bool {
        self.open_undos > 0
    }

    pub fn owner_name(&self) -> String {
        let profile: serde_json::Value = serde_json::from_str(&self.owner_profile).unwrap_or_default();
        profile["name"].as_str().unwrap_or_default().to_owned()
    }
}

/// Which sessions to list.
pub enum Shelf<'a> {
    All,
    Open,
    Archived,
    Waiting,
    /// Those of others, in one of these projects, that are shared with one of these audiences.
    Shared {
        audiences: &'a [String],
        projects: &'a [String],
    },
}

pub struct Listing<'a> {
    pub user_id: &'a str,
    pub shelf: Shelf<'a>,
    /// Empty, or what a title or an event must hold.
    pub text: &'a str,
    /// The time and id of the session that came before.
    pub before: (i64, &'a str),
    pub limit: i64,
}

macro_rules! select_sessions {
    ($rest:literal) => {
        concat!(
            "SELECT id, owner_id, project, title, model, task, archived, last_seq, created_at, updated_at,
                (SELECT profile FROM users WHERE id = owner_id) AS owner_profile,
                (SELECT COUNT(*) FROM open_turns WHERE session_id = sessions.id) AS open_turns,
                (SELECT COUNT(*) FROM open_jobs WHERE session_id = sessions.id) AS open_jobs,
                (SELECT COUNT(*) FROM open_approvals WHERE session_id = sessions.id) AS open_approvals,
                (SELECT COUNT(*) FROM open_undos WHERE session_id = sessions.id) AS open_undos,
                (SELECT state FROM sandboxes WHERE session_id = sessions.id) AS sandbox_state
            FROM sessions ",
            $rest
        )
    };
}

impl Store {
    pub async fn create_session(
        &self,
        owner_id: &str,
        project: &str,
        title: &str,
        model: &str,
        task: &str,
        copying_server: &str,
    ) -> Result<String> {
        let sql =
            "INSERT INTO sessions (id, owner_id, project, title, words, model, is_indexed, created_at, updated_at, task,
                                   copying_server)
                   VALUES ($1, $2, $3, $4, $5, $6, 1, $7, $7, $8, $9)";
        let id = id::random();
        let query = sqlx::query(sql).bind(&id).bind(owner_id).bind(project).bind(title).bind(words(title)).bind(model);
        query.bind(clock::now()).bind(task).bind(copying_server).execute(&self.writer).await?;
        Ok(id)
    }

    pub async fn session(&self, id: &str) -> Result<Option<SessionRow>> {
        Ok(sqlx::query_as(select_sessions!("WHERE id = $1")).bind(id).fetch_optional(&self.reader).await?)
    }

    /// Most recently active first.
    pub async fn sessions(&self, listing: &Listing<'_>) -> Result<Vec<SessionRow>> {
        // Only fixed text and the numbers of placeholders go into the query.
        let mut values = Vec::new();
        let mut placeholders = |more: &[String]| {
            let numbers =
                (values.len() + 5..).take(more.len()).map(|number| format!("${number}, ")).collect::<String>();
            values.extend_from_slice(more);
            format!("({numbers}'')")
        };
        let shelf = match listing.shelf {
            Shelf::All => "owner_id = $1".to_owned(),
            Shelf::Open => "owner_id = $1 AND archived = 0".to_owned(),
            Shelf::Archived => "owner_id = $1 AND archived = 1".to_owned(),
            Shelf::Waiting => "owner_id = $1 AND id IN (SELECT session_id FROM open_approvals)".to_owned(),
            Shelf::Shared { audiences, projects } => format!(
                "owner_id <> $1 AND id IN (SELECT session_id FROM shares WHERE audience IN {}) AND project IN {}",
                placeholders(audiences),
                placeholders(projects)
            ),
        };
        let mut matching = String::new();
        if !listing.text.is_empty() {
            values.push(containing(listing.text));
            let holds = format!("words LIKE ${} ESCAPE '!'", values.len() + 4);
            matching =
                format!("AND ({holds} OR EXISTS (SELECT 1 FROM events WHERE session_id = sessions.id AND {holds}))");
        }
        let sql = format!(
            "{} {shelf} {matching} AND (updated_at, id) < ($2, $3) ORDER BY updated_at DESC, id DESC LIMIT $4",
            select_sessions!("WHERE copying_server = '' AND")
        );
        let query =
            sqlx::query_as(AssertSqlSafe(sql)).bind(listing.user_id).bind(listing.before.0).bind(listing.before.1);
        let query = values.into_iter().fold(query.bind(listing.limit), |query, value| query.bind(value));
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Some of the sessions in which nothing has happened since `time`, and nothing is under way.
    pub async fn sessions_idle_since(&self, time: i64, archived_too: bool) -> Result<Vec<SessionRow>> {
        let sql = select_sessions!(
            "WHERE updated_at < $1 AND archived <= $2
                AND id NOT IN (SELECT session_id FROM open_turns UNION SELECT session_id FROM open_jobs) LIMIT 100"
        );
        Ok(sqlx::query_as(sql).bind(time).bind(i64::from(archived_too)).fetch_all(&self.reader).await?)
    }

    pub async fn set_model(&self, id: &str, model: &str) -> Result<()> {
        sqlx::query("UPDATE sessions SET model = $2 WHERE id = $1").bind(id).bind(model).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn set_title(&self, id: &str, title: &str) -> Result<()> {
        let query = sqlx::query("UPDATE sessions SET title = $2, words = $3 WHERE id = $1");
        query.bind(id).bind(title).bind(words(title)).execute(&self.writer).await?;
        Ok(())
    }

    /// Each with the server that is making it, or was.
    pub async fn unfinished_copies(&self) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as("SELECT id, copying_server FROM sessions WHERE copying_server <> ''");
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Leaves a copy alone that has been finished after all.
    pub async fn delete_unfinished_copy(&self, id: &str) -> Result<()> {
        self.delete_session_by("DELETE FROM sessions WHERE id = $1 AND copying_server <> ''", id).await
    }

    pub async fn delete_session(&self, id: &str) -> Result<()> {
        self.delete_session_by("DELETE FROM sessions WHERE id = $1", id).await
    }

    /// Its blobs are discarded in the same transaction, so that no crash leaves them for good.
    async fn delete_session_by(&self, sql: &'static str, id: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        if sqlx::query(sql).bind(id).execute(&mut *transaction).await?.rows_affected() > 0 {
            discard(&mut *transaction, id).await?;
        }
        transaction.commit().await?;
        if self.servers().is_none() {
            // The write-ahead log still holds the pages as they were.
            sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.writer).await?;
        }
        Ok(())
    }
}
