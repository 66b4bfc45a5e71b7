//! Follows a `[sandboxes.*]` table through a change of its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::backends::location_hash;
use crate::config::Config;
use crate::store::{Store, StoreError};

const SETTING: &str = "sandbox_tables";

/// By their present names.
#[derive(Default, Serialize, Deserialize)]
pub struct Tables(BTreeMap<String, Table>);

#[derive(Serialize, Deserialize)]
struct Table {
    first_name: String,
    #[serde(rename = "place_mark")]
    location_hash: String,
}

impl Tables {
    /// A new table is an old one renamed if they alone came and went with that backend and address.
    pub async fn detect_renames(config: &Config, store: &Store) -> Result<Self, StoreError> {
        let stored = store.setting(SETTING).await?.map(|text| serde_json::from_str(&text)).transpose()?;
        let Self(mut known) = stored.unwrap_or_default();
        let hashes: BTreeMap<_, _> = config.sandboxes.iter().map(|(name, pool)| (name, location_hash(pool))).collect();
        let new: Vec<_> = hashes.iter().filter(|(name, _)| !known.contains_key(**name)).collect();
        for &(&name, hash) in &new {
            let gone = known.iter().filter(|(old, table)| !hashes.contains_key(old) && table.location_hash == *hash);
            let gone: Vec<_> = gone.map(|(old, _)| old.clone()).collect();
            let renamed = match &gone[..] {
                [old] if new.iter().filter(|(_, other)| *other == hash).count() == 1 => known.remove(old),
                _ => None,
            };
            let mut first_name = renamed.map_or_else(|| name.clone(), |table| table.first_name);
            while known.values().any(|table| table.first_name == first_name) {
                first_name.push('+');
            }
            known.insert(name.clone(), Table { first_name, location_hash: hash.clone() });
        }
        // One that is gone may be put back for its sandboxes.
        let in_use = store.pools_in_use().await?;
        known.retain(|name, _| hashes.contains_key(name) || in_use.contains(name));
        for (name, hash) in hashes {
            known.entry(name.clone()).and_modify(|table| table.location_hash = hash);
        }
        Ok(Self(known))
    }

    /// What its sandboxes' names and its folder are derived from.
    pub fn first_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, |table| &table.first_name)
    }

    pub async fn save(&self, store: &Store) -> Result<(), StoreError> {
        store.set_setting(SETTING, &serde_json::to_string(self)?).await
    }
}
