//! Glovebox's pages. This crate turns view types into HTML, and knows no database or sandbox.

mod account;
mod assets;
mod draft;
mod highlight;
mod markdown;

pub use askama::Template;

pub use self::account::{Account, AccountPage, Connection, PersonalToken, SlackLink};
pub use self::assets::{Asset, asset};
pub use self::draft::{Draft, Revision};
pub use self::markdown::{inert_markdown, markdown};

/// What surrounds every page of a signed-in user.
pub struct Layout<'a> {
    /// The path that the site is served under: empty, or with no trailing slash.
    pub base: &'a str,
    pub user: &'a str,
    pub is_admin: bool,
    pub has_alerts: bool,
    pub models: Vec<String>,
    /// In bytes.
    pub largest_attachment: u64,
}

impl Layout<'_> {
    fn has_model(&self, name: &str) -> bool {
        self.models.iter().any(|own| own == name)
    }
}

pub struct ProjectView<'a> {
    pub name: &'a str,
    pub has_tasks: bool,
    /// What its backend cannot do. Warnings stay in view.
    pub warnings: Vec<&'a str>,
    pub caveats: Vec<&'a str>,
}

#[derive(Template)]
#[template(path = "home.html")]
pub struct HomePage<'a> {
    pub layout: Layout<'a>,
    pub projects: Vec<ProjectView<'a>>,
}

#[derive(Template)]
#[template(path = "session.html")]
pub struct SessionPage<'a> {
    pub layout: Layout<'a>,
    pub id: &'a str,
    pub title: &'a str,
    pub project: ProjectView<'a>,
    pub task: Option<&'a str>,
    pub model: &'a str,
    pub owner: &'a str,
    pub is_own: bool,
    /// It is still an alert source's.
    pub is_unclaimed: bool,
    /// It has a Slack thread or a webhook, to which its owner can post.
    pub has_thread: bool,
    pub is_archived: bool,
    pub tool_displays: String,
}

impl SessionPage<'_> {
    fn name(&self) -> &str {
        if self.title.is_empty() { "New session" } else { self.title }
    }
}

#[derive(Template)]
#[template(path = "alerts.html")]
pub struct AlertsPage<'a> {
    pub layout: Layout<'a>,
}

#[derive(Template)]
#[template(path = "project.html")]
pub struct ProjectPage<'a> {
    pub layout: Layout<'a>,
    pub project: ProjectView<'a>,
    /// All that the user may use.
    pub others: &'a [String],
    /// The configuration's file has changed since it was loaded.
    pub is_out_of_date: bool,
}

#[derive(Template)]
#[template(path = "admin.html")]
pub struct AdminPage<'a> {
    pub layout: Layout<'a>,
    pub user_id: &'a str,
    pub audit_actions: &'a [&'a str],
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
