//! The account page. The API returns the same [`Account`].

use askama::Template;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Layout;

#[derive(Serialize, ToSchema)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub is_admin: bool,
    pub projects: Vec<String>,
    pub models: Vec<String>,
    pub connections: Vec<Connection>,
    pub personal: Vec<PersonalToken>,
    /// The agent's notes for each project.
    pub notes: std::collections::BTreeMap<String, String>,
    /// Null if this Glovebox is not connected to Slack.
    pub slack: Option<SlackLink>,
}

#[derive(Serialize, ToSchema)]
pub struct SlackLink {
    /// `TEAM/USER`, while one is linked.
    pub account: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Connection {
    pub login: String,
    /// The account at that provider, while there is a token for it.
    pub account: Option<String>,
    pub signed_in_with: bool,
}

#[derive(Serialize, ToSchema)]
pub struct PersonalToken {
    pub label: String,
    pub is_set: bool,
}

#[derive(Template)]
#[template(path = "account.html")]
pub struct AccountPage<'a> {
    pub layout: Layout<'a>,
    pub account: Account,
    /// For `GLOVEBOX_URL`.
    pub url: &'a str,
}
