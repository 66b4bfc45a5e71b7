//! Whose a session is, and who has done something.

use derive_more::Display;

use crate::id::UserId;

/// No person's id has a colon.
const SOURCE_PREFIX: &str = "alerts:";

/// The owner of a session. Its commands run with this principal's credentials, and with nobody else's.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Principal {
    Person(UserId),
    /// An `[alerts.*]` table. Its text is untrusted, and nobody answers for its sessions.
    AlertSource(UserId),
}

impl From<String> for Principal {
    fn from(id: String) -> Self {
        if id.starts_with(SOURCE_PREFIX) { Self::AlertSource(id.into()) } else { Self::Person(id.into()) }
    }
}

impl Principal {
    pub fn of_source(name: &str) -> Self {
        Self::AlertSource(format!("{SOURCE_PREFIX}{name}").into())
    }

    pub fn source_name(&self) -> Option<&str> {
        self.id().strip_prefix(SOURCE_PREFIX)
    }

    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::AlertSource(_))
    }

    /// Credentials, notes, tasks and spending are stored under this id.
    pub fn id(&self) -> &UserId {
        let (Self::Person(id) | Self::AlertSource(id)) = self;
        id
    }
}

/// Who has done something, as events and the audit trail name them.
#[derive(Clone, Debug)]
pub struct Actor {
    /// Absent for a stranger, and for Glovebox itself.
    pub user_id: Option<UserId>,
    pub name: String,
}

impl Actor {
    pub fn person(id: &UserId, name: &str) -> Self {
        Self { user_id: Some(id.clone()), name: name.to_owned() }
    }

    pub fn named(name: &str) -> Self {
        Self { user_id: None, name: name.to_owned() }
    }
}
