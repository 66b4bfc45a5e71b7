//! Whose a session is, and who has done something.

use derive_more::{Display, From};

use crate::id::UserId;

/// The owner of a session. Its commands run with this principal's credentials, and with nobody else's.
#[derive(Clone, Debug, PartialEq, Eq, Display, From)]
pub enum Principal {
    #[from(String)]
    Person(UserId),
}

impl Principal {
    /// Credentials, notes, tasks and spending are stored under this id.
    pub fn id(&self) -> &UserId {
        let Self::Person(id) = self;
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
