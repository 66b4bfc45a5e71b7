//! Pages, the JSON API and the WebSocket. A handler checks access, calls a session, and renders the answer.

mod access;
mod api;
mod app;
mod extract;
mod health;
mod hooks;
mod login;
mod mcp;
mod observe;
mod openapi;
mod pages;
mod problem;
mod rates;
mod router;

pub use self::app::{App, Site};
pub use self::rates::Rates;
pub use self::router::router;
