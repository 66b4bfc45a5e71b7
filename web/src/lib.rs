//! Glovebox's pages. This crate turns view types into HTML, and knows no database or sandbox.

mod account;
mod assets;
mod markdown;

pub use askama::Template;

pub use self::account::{Account, AccountPage, Connection, MemberRow, PersonalToken};
pub use self::assets::{Asset, asset};
pub use self::markdown::markdown;

/// What surrounds every page of a signed-in user.
pub struct Frame<'a> {
    /// The path that the site is served under: empty, or with no trailing slash.
    pub base: &'a str,
    pub user: &'a str,
    pub sessions: Vec<SessionLink>,
    /// The cursor of the sessions that do not fit.
    pub older: Option<String>,
    pub models: Vec<String>,
}

pub struct SessionLink {
    pub id: String,
    pub title: String,
    pub project: String,
    pub model: String,
    pub state: &'static str,
}

impl SessionLink {
    fn name(&self) -> &str {
        if self.title.is_empty() { "New session" } else { &self.title }
    }
}

#[derive(Template)]
#[template(path = "home.html")]
pub struct HomePage<'a> {
    pub frame: Frame<'a>,
    pub projects: Vec<String>,
}

#[derive(Template)]
#[template(path = "session.html")]
pub struct SessionPage<'a> {
    pub frame: Frame<'a>,
    pub session: SessionLink,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
pub struct SignInPage<'a> {
    pub base: &'a str,
    pub providers: Vec<String>,
    pub next: &'a str,
}

#[derive(Template)]
#[template(path = "error.html")]
pub struct ErrorPage<'a> {
    pub base: &'a str,
    pub title: &'a str,
    pub detail: &'a str,
}
