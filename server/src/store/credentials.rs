//! Users' encrypted credentials.

use super::{Result, Store};
use crate::clock;
use crate::id::{ServerId, UserId};

impl Store {
    /// Each with its name.
    pub async fn credentials_of(&self, user_id: &UserId) -> Result<Vec<(String, Vec<u8>)>> {
        self.rows(sql!("SELECT name, sealed FROM credentials WHERE user_id = $1 ORDER BY name", user_id)).await
    }

    pub async fn credential(&self, user_id: &UserId, name: &str) -> Result<Option<Vec<u8>>> {
        let statement = "SELECT sealed FROM credentials WHERE user_id = $1 AND name = $2";
        let sealed = self.value(sql!(statement, user_id, name)).await?;
        Ok(sealed.filter(|sealed: &Vec<u8>| !sealed.is_empty()))
    }

    /// Writes nothing, and returns `false`, unless the credential is still as it was read in `old`.
    pub async fn swap_credential(&self, user_id: &UserId, name: &str, old: &[u8], new: &[u8]) -> Result<bool> {
        let statement = "INSERT INTO credentials (user_id, name, sealed) VALUES ($1, $2, $4)
                   ON CONFLICT (user_id, name) DO UPDATE SET sealed = $4 WHERE credentials.sealed = $3";

        self.changes_a_row(sql!(statement, user_id, name, old, new)).await
    }

    /// Gives a server the right to refresh a credential `until` a time, unless it or one of the `others` has it.
    pub async fn lease_credential(
        &self,
        user_id: &UserId,
        name: &str,
        server_id: &ServerId,
        others: &[ServerId],
        until: i64,
    ) -> Result<bool> {
        let statement = "UPDATE credentials SET leased_by = $3, leased_until = $4 WHERE user_id = $1 AND name = $2
                   AND (leased_until < $5 OR $6 NOT LIKE '%' || leased_by || '%')";

        let alive = others.iter().fold(server_id.to_string(), |all, other| format!("{all} {other}"));
        self.changes_a_row(sql!(statement, user_id, name, server_id, until, clock::now(), alive)).await
    }

    /// Ends the lease that runs `until`, but none that has followed it.
    pub async fn release_credential(&self, user_id: &UserId, name: &str, until: i64) -> Result<()> {
        let statement = "UPDATE credentials SET leased_by = '', leased_until = 0 WHERE user_id = $1 AND name = $2 AND leased_until = $3";
        self.write(sql!(statement, user_id, name, until)).await
    }

    /// Rewrites every credential and one setting, all or nothing, while no server runs. Returns how many there were.
    pub async fn reseal_credentials(
        &self,
        setting: (&str, &str),
        reseal: impl Fn(&UserId, &str, &[u8]) -> Vec<u8>,
    ) -> Result<usize> {
        let rows: Vec<(UserId, String, Vec<u8>)> =
            self.rows(sql!("SELECT user_id, name, sealed FROM credentials")).await?;
        let text = "UPDATE credentials SET sealed = $3 WHERE user_id = $1 AND name = $2";
        let updates = rows.iter().map(|(user, name, sealed)| sql!(text, user, name, reseal(user, name, sealed)[..]));
        let setting = sql!("UPDATE settings SET value = $2 WHERE name = $1", setting.0, setting.1);
        self.transaction(updates.chain([setting])).await.map(|_| rows.len())
    }
}
