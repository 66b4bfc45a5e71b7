//! `/api/v1`. A handler's first comment line is its summary in the OpenAPI document.

mod account;
mod admin;
mod alert;
mod approvals;
mod download;
mod events;
mod export;
mod files;
mod paging;
mod postmortem;
mod projects;
mod sessions;
mod sharing;
mod stream;
mod tasks;
mod tokens;
mod turns;

pub use self::account::describe as describe_account;
pub use self::projects::find as find_project;
use super::app::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .merge(account::routes())
        .merge(admin::routes())
        .merge(approvals::routes())
        .merge(events::routes())
        .merge(export::routes())
        .merge(files::routes())
        .merge(projects::routes())
        .merge(sessions::routes())
        .merge(sharing::routes())
        .merge(stream::routes())
        .merge(tasks::routes())
        .merge(tokens::routes())
        .merge(turns::routes())
}
