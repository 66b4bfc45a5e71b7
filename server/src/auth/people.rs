//! The people and groups that a session can be shared with.

use std::collections::BTreeSet;

use super::access::{EVERYONE, Identity};
use super::{Auth, WritableSession};
use crate::config::AlertSource;
use crate::store::StoreError;

/// A person or a group that exists.
#[derive(Clone, Debug)]
pub struct Audience {
    key: String,
    name: String,
    login: Option<String>,
}

impl Audience {
    /// `user:ID` or `group:NAME`.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The provider that a person signs in with.
    pub fn login(&self) -> Option<&str> {
        self.login.as_deref()
    }
}

/// The key and the name of each audience that a source's sessions are shared with.
pub fn watchers_of(source: &AlertSource) -> Vec<(String, String)> {
    match &source.groups {
        Some(groups) => groups.iter().map(|group| (format!("group:{group}"), group.clone())).collect(),
        None => vec![(EVERYONE.into(), "everyone who may use the project".into())],
    }
}

impl Auth {
    /// The others who may use the session's project, then the configured groups and those that any of them is in.
    pub async fn directory(&self, writable: &WritableSession) -> Result<Vec<Audience>, StoreError> {
        let mut people: Vec<Identity> = Vec::new();
        for row in self.store.users().await?.into_iter().filter(|row| !row.is_disabled()) {
            people.extend(self.identify(row)?.filter(|person| person.projects.contains(&writable.session().project)));
        }
        let config = self.config.get();
        let groups: BTreeSet<_> =
            people.iter().flat_map(|person| &person.groups).chain(config.groups.keys()).cloned().collect();
        people.retain(|person| person.id != *writable.user().id());
        people.sort_by_key(|person| person.name.to_lowercase());
        let people = people.into_iter().map(|person| Audience {
            key: format!("user:{}", person.id),
            name: person.name,
            login: Some(person.login),
        });
        Ok(people
            .chain(groups.into_iter().map(|name| Audience { key: format!("group:{name}"), name, login: None }))
            .collect())
    }
}
