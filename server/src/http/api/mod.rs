//! `/api/v1`. A handler's first comment line is its summary in the OpenAPI document.

mod account;
mod admin;
mod download;
mod events;
mod export;
mod files;
mod postmortem;
mod sessions;
mod sharing;
mod stream;
mod tasks;
mod tokens;
mod turns;

use std::sync::Arc;

use axum::extract::State;

pub use self::account::describe as describe_account;
use super::problem::Problem;
use super::{App, Routes};

type Answer<T> = Result<T, Problem>;
type Shared = State<Arc<App>>;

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

fn page_size(asked: Option<i64>, most: i64) -> i64 {
    asked.unwrap_or(most).clamp(1, most)
}

/// Cuts rows that were fetched with one to spare down to a page. Returns its last row if another page follows.
fn cut<T>(rows: &mut Vec<T>, size: i64) -> Option<&T> {
    let more = rows.len() > size as usize;
    rows.truncate(size as usize);
    rows.last().filter(|_| more)
}
