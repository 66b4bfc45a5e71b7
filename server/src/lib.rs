//! The brain: sign-in, sessions, the agent and users' secrets. `docs/architecture.md` is the map.

mod agent;
mod ask;
mod auth;
mod clock;
mod config;
mod credentials;
mod event;
mod http;
mod id;
mod model;
mod oauth;
mod outbound;
mod serve;
mod session;
mod store;
mod sync;
mod tools;
mod workspace;

pub use ask::{AskOptions, ask};
pub use config::{InstallOptions, ServeOptions};
pub use serve::{rotate_key, serve};
