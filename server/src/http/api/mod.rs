//! `/api/v1`. A handler's first comment line is its summary in the OpenAPI document.

mod account;
mod admin;
mod download;
mod events;
mod export;
mod files;
mod paging;
mod postmortem;
mod sessions;
mod sharing;
mod stream;
mod tasks;
mod tokens;
mod turns;

pub use self::account::describe as describe_account;
use super::app::Routes;

pub fn routes() -> Routes {
    let all = [
        account::routes(),
        admin::routes(),
        events::routes(),
        export::routes(),
        files::routes(),
        sessions::routes(),
        sharing::routes(),
        stream::routes(),
        tasks::routes(),
        tokens::routes(),
        turns::routes(),
    ];
    all.into_iter().fold(Routes::new(), Routes::merge)
}
