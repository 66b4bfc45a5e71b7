//! Tells an install from a restored copy of it, which must leave the original's sandboxes alone.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::{Engine, Result, Store};
use crate::id;

const HOME: &str = "home";

/// The names that an install's sandboxes are derived from.
pub struct Install {
    /// For sandboxes in the data folder, which a copy shares with nobody.
    pub id: String,
    pub id_elsewhere: String,
    /// The `id_elsewhere` of the install that this one was copied from. That one's own original may be alive and well.
    pub originals: Vec<String>,
    pub is_new_copy: bool,
}

#[derive(Serialize, Deserialize)]
struct Home {
    identity: String,
    /// Each at which a server has found the others at work.
    addresses: Vec<String>,
    id: String,
    originals: Vec<String>,
}

impl Store {
    /// What the database is, and where it is reached.
    async fn place(&self) -> Result<(String, String)> {
        Ok(match &self.engine {
            Engine::Postgres(servers) => (servers.identity().await?, servers.address()),
            Engine::Sqlite => {
                let query = sqlx::query_scalar("SELECT file FROM pragma_database_list WHERE name = 'main'");
                let file =
                    std::fs::metadata::<String>(query.fetch_one(&self.reader).await?).map_err(sqlx::Error::Io)?;
                let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
                (format!("{} {}", file.ino(), born.unwrap_or_default().as_nanos()), String::new())
            }
        })
    }

    pub async fn install(&self) -> Result<Install> {
        let (id, (identity, address)) = (self.setting_or("install", &id::random()).await?, self.place().await?);
        let mut here = Home { identity, addresses: vec![address.clone()], id: id.clone(), originals: Vec::new() };
        let stored = self.setting_or(HOME, &serde_json::to_string(&here)?).await?;
        let known: Home = serde_json::from_str(&stored)?;
        // A snapshot differs only in its address. But so does a running server's database, under another name.
        let is_known = known.identity == here.identity && known.addresses.contains(&address);
        let is_new_copy = match self.servers() {
            Some(servers) if !is_known && known.identity == here.identity => !servers.any_renews().await?,
            _ => !is_known,
        };
        if !is_known {
            match is_new_copy {
                true => (here.id, here.originals) = (id::random(), vec![known.id]),
                false => here = Home { addresses: [known.addresses, here.addresses].concat(), ..known },
            }
            let query =
                sqlx::query("UPDATE settings SET value = $3 WHERE name = $1 AND value = $2").bind(HOME).bind(&stored);
            let is_first = query.bind(serde_json::to_string(&here)?).execute(&self.writer).await?.rows_affected() > 0;
            if let Some(servers) = self.servers().filter(|_| is_first && is_new_copy) {
                servers.forget_all().await?;
            }
        }
        let home: Home = serde_json::from_str(&self.setting_or(HOME, &stored).await?)?;
        Ok(Install { id, id_elsewhere: home.id, originals: home.originals, is_new_copy })
    }
}
