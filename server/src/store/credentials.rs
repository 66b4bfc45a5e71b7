//! Users' encrypted credentials.

use super::{Result, Store};
use crate::clock;

impl Store {
    pub async fn credential(&self, user_id: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT sealed FROM credentials WHERE user_id = $1 AND name = $2";
        let sealed = sqlx::query_scalar(sql).bind(user_id).bind(name).fetch_optional(&self.reader).await?;
        Ok(sealed.filter(|sealed: &Vec<u8>| !sealed.is_empty()))
    }

    /// Takes the right to change a credential `until` a time, unless someone has it.
    pub async fn lease_credential(&self, user_id: &str, name: &str, until: i64) -> Result<bool> {
        let sql = "INSERT INTO credentials (user_id, name, sealed, leased_until) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (user_id, name) DO UPDATE SET leased_until = $4 WHERE credentials.leased_until < $5";
        let query = sqlx::query(sql).bind(user_id).bind(name).bind(Vec::<u8>::new()).bind(until).bind(clock::now());
        Ok(query.execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Ends the lease that runs `until`. If another has followed it, this writes nothing.
    pub async fn save_credential(
        &self,
        user_id: &str,
        name: &str,
        until: i64,
        sealed: &[u8],
        refresh_at: Option<i64>,
    ) -> Result<()> {
        let sql = "UPDATE credentials SET sealed = $4, refresh_at = NULLIF($5, 0), leased_until = 0
                   WHERE user_id = $1 AND name = $2 AND leased_until = $3";
        let query = sqlx::query(sql).bind(user_id).bind(name).bind(until).bind(sealed).bind(refresh_at.unwrap_or(0));
        query.execute(&self.writer).await?;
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
