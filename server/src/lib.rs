//! The brain: sign-in, sessions, the agent and users' secrets. `docs/architecture.md` is the map.

mod agent;
mod ask;
mod auth;
mod clock;
mod cluster;
mod config;
mod credentials;
mod doctor;
mod event;
mod http;
mod id;
mod install;
mod logging;
mod metrics;
mod model;
mod oauth;
mod outbound;
mod private;
mod serve;
mod session;
mod store;
mod sync;
mod text;
mod tools;
mod workspace;

pub use ask::{AskOptions, ask};
pub use config::{InstallOptions, ServeOptions};
pub use doctor::doctor;
pub use install::{BackupOptions, DeclareOptions, backup, declare, rotate_key};
pub use logging::start_logging;
pub use serve::serve;
pub use workspace::{HostOptions, become_helper_if_asked, serve_host};
