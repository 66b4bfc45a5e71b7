//! The Glovebox server and its command line. `docs/architecture.md` is the map, and `tests/imports.rs` has the order in
//! which these modules may import each other.

mod agent;
mod alerts;
mod app;
mod ask;
mod auth;
mod cache;
mod clock;
mod cluster;
mod config;
mod credentials;
mod current;
mod eval;
mod event;
mod gate;
mod http;
mod id;
mod init;
mod logging;
mod mcp_server;
mod metrics;
mod model;
mod oauth;
mod outbound;
mod outbox;
mod pools;
mod principal;
mod private;
mod projects;
mod sandbox;
mod services;
mod sessions;
mod shell;
mod slack;
mod store;
mod tools;

// Without it, the fuzzer's build leaves out all that it cannot reach.
#[cfg(not(fuzzing))]
pub use app::main;
#[cfg(feature = "fuzz")]
pub use {alerts::fuzz::*, gate::fuzz::*, model::fuzz::*};
