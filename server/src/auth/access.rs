//! Values that prove who is asking, and what they may do. Only `auth` can make them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::config::AlertSource;
use crate::id::UserId;
use crate::principal::{Actor, Principal};
use crate::store::SessionRow;

/// The audience that all users are in. Only an alert source without `groups` shares with it.
pub(super) const EVERYONE: &str = "everyone";

#[derive(Debug)]
pub(super) struct Identity {
    pub id: UserId,
    pub epoch: i64,
    pub name: String,
    pub login: String,
    pub is_admin: bool,
    pub groups: Vec<String>,
    /// Those that they may use.
    pub projects: Vec<String>,
    /// Those that are limited to groups that they are not in.
    pub closed_projects: Vec<String>,
}

/// What a user was admitted with.
#[derive(Clone, Debug)]
pub(super) enum AuthMethod {
    Cookie { epoch: i64 },
    Token { hash: String, is_mcp_only: bool },
    Slack,
}

/// Someone who is signed in, and whom the present configuration admits.
#[derive(Clone, Debug)]
pub struct User {
    pub(super) identity: Arc<Identity>,
    pub(super) method: AuthMethod,
    pub(super) access_ended: CancellationToken,
}

/// The user who has asked for something in a session. It can be sent to another server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Requester {
    pub id: UserId,
    pub name: String,
    /// Their work ends when this does.
    pub epoch: i64,
    /// Of the shares that reach them.
    #[serde(default)]
    pub audiences: Vec<String>,
}

impl Requester {
    pub fn of_source(source: &AlertSource) -> Self {
        let id = Principal::of_source(&source.name).id().clone();
        Self { id, name: source.actor_name(), epoch: 0, audiences: Vec::new() }
    }

    pub fn actor(&self) -> Actor {
        Actor::person(&self.id, &self.name)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.audiences.contains(&format!("group:{group}"))
    }
}

impl User {
    pub fn id(&self) -> &UserId {
        &self.identity.id
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn requester(&self) -> Requester {
        Requester {
            id: self.id().to_owned(),
            name: self.name().to_owned(),
            epoch: self.identity.epoch,
            audiences: self.audiences(),
        }
    }

    pub fn actor(&self) -> Actor {
        Actor::person(self.id(), self.name())
    }

    pub fn principal(&self) -> Principal {
        Principal::Person(self.id().clone())
    }

    /// The provider that they signed in with.
    pub fn login(&self) -> &str {
        &self.identity.login
    }

    pub fn projects(&self) -> &[String] {
        &self.identity.projects
    }

    pub fn may_use(&self, project: &str) -> bool {
        self.projects().iter().any(|own| own == project)
    }

    /// The audiences of the shares that reach them.
    pub fn audiences(&self) -> Vec<String> {
        let groups = self.identity.groups.iter().map(|group| format!("group:{group}"));
        groups.chain([format!("user:{}", self.id()), EVERYONE.to_owned()]).collect()
    }

    pub fn has_api_token(&self) -> bool {
        matches!(self.method, AuthMethod::Token { .. })
    }

    pub fn has_mcp_token(&self) -> bool {
        matches!(self.method, AuthMethod::Token { is_mcp_only: true, .. })
    }

    pub fn as_admin(&self) -> Option<Admin> {
        self.identity.is_admin.then(|| Admin(self.clone()))
    }

    /// A token that is cancelled when their access ends.
    pub fn while_signed_in(&self) -> CancellationToken {
        self.access_ended.child_token()
    }
}

pub struct Admin(pub(super) User);

impl Admin {
    pub fn user(&self) -> &User {
        &self.0
    }
}

/// A session that a user may read: their own, or one that is shared with them.
#[derive(Clone, Debug)]
pub struct ReadableSession {
    pub(super) user: User,
    pub(super) session: SessionRow,
}

impl ReadableSession {
    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn session(&self) -> &SessionRow {
        &self.session
    }

    pub fn is_own(&self) -> bool {
        self.session.owner.id() == self.user.id()
    }

    pub fn into_own(self) -> Option<OwnSession> {
        self.is_own().then_some(OwnSession(self))
    }
}

/// A user's own session. That is enough to end what goes on in it, or to remove it.
#[derive(Clone, Debug, derive_more::Deref)]
pub struct OwnSession(ReadableSession);

impl OwnSession {
    /// `None` if the user has left the groups that its project is limited to.
    pub fn into_writable(self) -> Option<WritableSession> {
        (!self.user.identity.closed_projects.contains(&self.session.project)).then_some(WritableSession(self))
    }
}

/// A session that a user may work in.
#[derive(Clone, Debug, derive_more::Deref)]
pub struct WritableSession(OwnSession);
