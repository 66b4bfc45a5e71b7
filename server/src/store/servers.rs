//! What several servers share, and so needs PostgreSQL: leases, calls and notifications.
//! It has connections of its own, so that a busy server still renews its lease.

use std::time::Duration;

use sqlx::PgPool;
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::Result;
use crate::id::{PeerCallId, ServerId, SessionId};

const CHANNEL: &str = "glovebox";

#[derive(Clone, Debug)]
pub struct Servers(PgPool);

pub struct Listener(PgListener);

/// What a server says of itself.
pub struct ServerInfo {
    /// Why no other can work beside it, or empty.
    pub unshareable: String,
    /// Of its local sign-in link, or empty.
    pub link_hash: String,
}

impl Servers {
    pub(super) fn at(url: &str, patience: Duration) -> Result<Self> {
        Ok(Self(PgPoolOptions::new().max_connections(6).acquire_timeout(patience).connect_lazy(url)?))
    }

    /// Returns the `unshareable` of each other live server. Of two that join at once, at least one sees the other.
    pub async fn join(&self, id: &ServerId, lease: Duration, info: &ServerInfo) -> Result<Vec<String>> {
        let statement = "INSERT INTO servers (id, expires_at, unshareable, link_hash) VALUES ($1, clock_timestamp() + $2 * interval '1s', $3, $4)";
        let query = sqlx::query(statement).bind(&**id).bind(lease.as_secs_f64()).bind(&info.unshareable);
        query.bind(&info.link_hash).execute(&self.0).await?;
        let query =
            sqlx::query_scalar("SELECT unshareable FROM servers WHERE id <> $1 AND expires_at > clock_timestamp()");
        Ok(query.bind(&**id).fetch_all(&self.0).await?)
    }

    /// Returns the id and `service_ids` of each other live server that has given its own.
    pub async fn exchange_service_ids(&self, id: &ServerId, service_ids: &str) -> Result<Vec<(ServerId, String)>> {
        let query = sqlx::query("UPDATE servers SET service_ids = $2 WHERE id = $1");
        query.bind(&**id).bind(service_ids).execute(&self.0).await?;
        let statement = "SELECT id, service_ids FROM servers WHERE id <> $1 AND service_ids <> '' AND expires_at > clock_timestamp()";
        Ok(sqlx::query_as(statement).bind(&**id).fetch_all(&self.0).await?)
    }

    /// Returns whether the lease still ran.
    pub async fn renew(&self, id: &ServerId, lease: Duration, draining: bool) -> Result<bool> {
        let statement = "UPDATE servers SET expires_at = clock_timestamp() + $2 * interval '1s', draining = $3
                   WHERE id = $1 AND expires_at > clock_timestamp()";
        let query = sqlx::query(statement).bind(&**id).bind(lease.as_secs_f64()).bind(draining);
        Ok(query.execute(&self.0).await?.rows_affected() > 0)
    }

    pub async fn leave(&self, id: &ServerId) -> Result<()> {
        let statement = "DELETE FROM servers WHERE id = $1 OR expires_at < clock_timestamp()";
        sqlx::query(statement).bind(&**id).execute(&self.0).await?;
        sqlx::query("DELETE FROM calls WHERE created_at < now() - interval '1h'").execute(&self.0).await?;
        Ok(())
    }

    /// A copy of a database lists the servers of the original.
    pub(super) async fn forget_all(&self) -> Result<()> {
        sqlx::raw_sql("DELETE FROM servers; DELETE FROM calls").execute(&self.0).await?;
        Ok(())
    }

    pub async fn live(&self) -> Result<Vec<ServerId>> {
        Ok(sqlx::query_scalar("SELECT id FROM servers WHERE expires_at > clock_timestamp()").fetch_all(&self.0).await?)
    }

    /// Waits until a lease is renewed or all have run out. A fresh snapshot still has the original's.
    pub async fn any_renews(&self) -> Result<bool> {
        let latest = async || {
            let statement = "SELECT MAX(expires_at)::text FROM servers WHERE expires_at > clock_timestamp()";
            sqlx::query_scalar::<_, Option<String>>(statement).fetch_one(&self.0).await
        };
        let first = latest().await?;
        loop {
            match latest().await? {
                None => return Ok(false),
                now if now != first => return Ok(true),
                _ => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }

    /// Returns whether this server is the leader, which it becomes if no other live one is.
    pub async fn lead(&self, id: &ServerId) -> Result<bool> {
        let statement = "SELECT id FROM settings JOIN servers ON id = value
                   WHERE name = 'leader' AND expires_at > clock_timestamp() AND NOT draining";
        if let Some(leader) = sqlx::query_scalar::<_, ServerId>(statement).fetch_optional(&self.0).await? {
            return Ok(leader == *id);
        }
        let statement = "INSERT INTO settings (name, value) VALUES ('leader', $1) ON CONFLICT (name) DO UPDATE SET value = $1
                   WHERE NOT EXISTS (SELECT FROM servers WHERE id = settings.value AND expires_at > clock_timestamp() AND NOT draining)";
        Ok(sqlx::query(statement).bind(&**id).execute(&self.0).await?.rows_affected() > 0)
    }

    pub async fn knows_sign_in_link(&self, hash: &str) -> Result<bool> {
        let statement = "SELECT EXISTS (SELECT FROM servers WHERE link_hash = $1 AND expires_at > clock_timestamp())";
        Ok(sqlx::query_scalar(statement).bind(hash).fetch_one(&self.0).await?)
    }

    /// Of the cluster and the database in it. A dump that is restored elsewhere has another.
    pub(super) async fn identity(&self) -> Result<String> {
        let statement = "SELECT oid::text, has_function_privilege('pg_control_system()', 'execute') FROM pg_database WHERE datname = current_database()";
        let (database, may_ask): (String, bool) = sqlx::query_as(statement).fetch_one(&self.0).await?;
        let statement = if may_ask { "SELECT system_identifier::text FROM pg_control_system()" } else { "SELECT ''" };
        Ok(format!("{}/{database}", sqlx::query_scalar::<_, String>(statement).fetch_one(&self.0).await?))
    }

    pub(super) fn address(&self) -> String {
        let options = self.0.connect_options();
        format!("{}:{}", options.get_host(), options.get_port())
    }

    /// Returns the new fence, unless another live server holds the session.
    pub async fn take_lease(&self, session_id: &SessionId, id: &ServerId) -> Result<Option<i64>> {
        let statement = "UPDATE sessions SET holder = $2, fence = fence + 1 WHERE id = $1 AND (holder = $2
                   OR NOT EXISTS (SELECT FROM servers WHERE id = holder AND expires_at > clock_timestamp())) RETURNING fence";
        Ok(sqlx::query_scalar(statement).bind(&**session_id).bind(&**id).fetch_optional(&self.0).await?)
    }

    pub async fn release(&self, session_id: &SessionId, fence: i64) -> Result<()> {
        let query = sqlx::query("UPDATE sessions SET holder = '' WHERE id = $1 AND fence = $2");
        query.bind(&**session_id).bind(fence).execute(&self.0).await?;
        Ok(())
    }

    /// Another live server that holds the session or, if `any` will do, that takes new work.
    pub async fn peer_for_session(&self, session_id: &SessionId, id: &ServerId, any: bool) -> Result<Option<ServerId>> {
        let statement = "SELECT servers.id FROM servers JOIN sessions ON sessions.id = $1
                   WHERE servers.id <> $2 AND expires_at > clock_timestamp() AND (servers.id = holder OR $3 AND NOT draining)
                   ORDER BY servers.id = holder DESC LIMIT 1";
        Ok(sqlx::query_scalar(statement).bind(&**session_id).bind(&**id).bind(any).fetch_optional(&self.0).await?)
    }

    pub async fn last_seqs(&self, session_ids: &[&str]) -> Result<Vec<(SessionId, i64)>> {
        let query = sqlx::query_as("SELECT id, last_seq FROM sessions WHERE id = ANY($1)");
        Ok(query.bind(session_ids).fetch_all(&self.0).await?)
    }

    pub async fn add_call(&self, id: &PeerCallId, server_id: &ServerId, request: &str) -> Result<()> {
        let query = sqlx::query("INSERT INTO calls (id, server_id, request) VALUES ($1, $2, $3)");
        query.bind(&**id).bind(&**server_id).bind(request).execute(&self.0).await?;
        Ok(())
    }

    /// Each call is given out once, with its request.
    pub async fn take_calls(&self, server_id: &ServerId) -> Result<Vec<(PeerCallId, String)>> {
        let statement = "UPDATE calls SET taken = TRUE WHERE server_id = $1 AND NOT taken RETURNING id, request";
        Ok(sqlx::query_as(statement).bind(&**server_id).fetch_all(&self.0).await?)
    }

    pub async fn answer_call(&self, id: &PeerCallId, answer: &str) -> Result<()> {
        sqlx::query("UPDATE calls SET answer = $2 WHERE id = $1").bind(&**id).bind(answer).execute(&self.0).await?;
        Ok(())
    }

    /// Removes the call if it is answered or its server is gone, and then returns the answer, if any.
    pub async fn take_answer(&self, id: &PeerCallId) -> Result<Option<Option<String>>> {
        let statement = "DELETE FROM calls WHERE id = $1 AND (answer IS NOT NULL
                   OR NOT EXISTS (SELECT FROM servers WHERE id = server_id AND expires_at > clock_timestamp())) RETURNING answer";
        Ok(sqlx::query_scalar(statement).bind(&**id).fetch_optional(&self.0).await?)
    }

    /// They arrive in order, with nothing between them.
    pub async fn notify(&self, payloads: &[String]) -> Result<()> {
        let query = sqlx::query("SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload");
        query.bind(CHANNEL).bind(payloads).execute(&self.0).await?;
        Ok(())
    }

    pub async fn listen(&self) -> Result<Listener> {
        let mut listener = PgListener::connect_with(&self.0).await?;
        listener.listen(CHANNEL).await?;
        Ok(Listener(listener))
    }
}

impl Listener {
    pub async fn next(&mut self) -> Result<String> {
        Ok(self.0.recv().await?.payload().to_owned())
    }
}
