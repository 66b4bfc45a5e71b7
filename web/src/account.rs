//! The account page. The API returns the same [`Account`].

use askama::Template;
use serde::Serialize;

use crate::Frame;

#[derive(Serialize)]
pub struct Account {
    pub name: String,
    pub connections: Vec<Connection>,
    pub personal: Vec<PersonalToken>,
    /// The agent's notes for each project.
    pub notes: std::collections::BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Connection {
    pub login: String,
    /// The account at that provider, while there is a token for it.
    pub account: Option<String>,
    pub signed_in_with: bool,
}

#[derive(Serialize)]
pub struct PersonalToken {
    pub label: String,
    pub is_set: bool,
}

pub struct MemberRow {
    pub id: String,
    pub name: String,
    pub login: String,
    pub disabled: bool,
}

#[derive(Template)]
#[template(path = "account.html")]
pub struct AccountPage<'a> {
    pub frame: Frame<'a>,
    pub account: Account,
    /// The other users, for an administrator.
    pub members: Vec<MemberRow>,
}
