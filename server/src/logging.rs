//! The server's own log, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

pub const LOG_FORMAT: &str = "GLOVEBOX_LOG_FORMAT";

tokio::task_local! {
    pub static REQUEST_ID: String;
}

pub fn request_id() -> Option<String> {
    REQUEST_ID.try_with(String::clone).ok()
}

pub fn start_logging(usual_filter: &str) {
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let lines = match std::env::var(LOG_FORMAT).as_deref() {
        Ok("json") => lines.json().flatten_event(true).with_span_list(false).boxed(),
        _ => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    let wanted = EnvFilter::try_from_env("GLOVEBOX_LOG").unwrap_or_else(|_| EnvFilter::new(usual_filter));
    tracing_subscriber::registry().with(wanted).with(filter_fn(is_safe_to_log)).with(lines).init();
}

/// At their finer levels, libraries print frames and headers, and so tokens.
fn is_safe_to_log(metadata: &tracing::Metadata<'_>) -> bool {
    let from = |name: &str| metadata.target().starts_with(name);
    from("glovebox") || from("sandbox_") || *metadata.level() <= tracing::Level::INFO
}
