//! Users' encrypted credentials.

use super::{Result, Store};
use crate::clock;

impl Store {
    /// Each with its name.
    pub async fn credentials_of(&self, user_id: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let query = sqlx::query_as("SELECT name, sealed FROM credentials WHERE user_id = $1 ORDER BY name");
        Ok(query.bind(user_id).fetch_all(&self.reader).await?)
    }

    pub async fn credential(&self, user_id: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT sealed FROM credentials WHERE user_id = $1 AND name = $2";
        let sealed = sqlx::query_scalar(sql).bind(user_id).bind(name).fetch_optional(&self.reader).await?;
        Ok(sealed.filter(|sealed: &Vec<u8>| !sealed.is_empty()))
    }

    /// Writes nothing, and returns `false`, unless the credential is still as it was read in `old`.
    pub async fn swap_credential(&self, user_id: &str, name: &str, old: &[u8], new: &[u8]) -> Result<bool> {
        let sql = "INSERT INTO credentials (user_id, name, sealed) VALUES ($1, $2, $4)
                   ON CONFLICT (user_id, name) DO UPDATE SET sealed = $4 WHERE credentials.sealed = $3";
        let query = sqlx::query(sql).bind(user_id).bind(name).bind(old).bind(new);
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Gives a server the right to refresh a credential `until` a time, unless it or one of the `others` has it.
    pub async fn lease_credential(
        &self,
        user_id: &str,
        name: &str,
        server_id: &str,
        others: &[String],
        until: i64,
    ) -> Result<bool> {
        let sql = "UPDATE credentials SET leased_by = $3, leased_until = $4 WHERE user_id = $1 AND name = $2
                   AND (leased_until < $5 OR $6 NOT LIKE '%' || leased_by || '%')";
        let query = sqlx::query(sql).bind(user_id).bind(name).bind(server_id).bind(until).bind(clock::now());
        let alive = format!("{server_id} {}", others.join(" "));
        Ok(query.bind(alive).execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Ends the lease that runs `until`, but none that has followed it.
    pub async fn release_credential(&self, user_id: &str, name: &str, until: i64) -> Result<()> {
        let sql = "UPDATE credentials SET leased_by = '', leased_until = 0 WHERE user_id = $1 AND name = $2 AND leased_until = $3";
        sqlx::query(sql).bind(user_id).bind(name).bind(until).execute(&self.writer).await?;
        Ok(())
    }

    /// Rewrites every credential and one setting, all or nothing. Returns how many there were.
    pub async fn reseal_credentials(
        &self,
        setting: (&str, &str),
        reseal: impl Fn(&str, &str, &[u8]) -> Vec<u8>,
    ) -> Result<usize> {
        let mut transaction = self.writer.begin().await?;
        sqlx::query("UPDATE settings SET value = $2 WHERE name = $1")
            .bind(setting.0)
            .bind(setting.1)
            .execute(&mut *transaction)
            .await?;
        let rows: Vec<(String, String, Vec<u8>)> =
            sqlx::query_as("SELECT user_id, name, sealed FROM credentials").fetch_all(&mut *transaction).await?;
        for (user_id, name, sealed) in &rows {
            let query = sqlx::query("UPDATE credentials SET sealed = $3 WHERE user_id = $1 AND name = $2");
            query.bind(user_id).bind(name).bind(reseal(user_id, name, sealed)).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(rows.len())
    }
}
