//! Prometheus metrics. No label holds anything that a user or a model wrote.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::event::EventKind;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    request_seconds: Histogram,
    turns: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    call_seconds: Histogram,
    approvals: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    model_retries: Counter,
    sandboxes: Family<Labels, Counter>,
    pub sockets: Gauge,
    pub working: Gauge,
}

fn count(family: &Family<Labels, Counter>, label: &'static str, value: impl std::fmt::Debug, by: i64) {
    family
        .get_or_create(&vec![(label, format!("{value:?}").trim_matches('"').to_lowercase())])
        .inc_by(by.unsigned_abs());
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("glovebox");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        let family = Family::<Labels, Counter>::default;
        let seconds = || Histogram::new(exponential_buckets(0.002, 4.0, 10));
        Self {
            requests: register!("http_requests", "Requests, by route and status", family()),
            request_seconds: register!("http_request_seconds", "Time to a request's answer", seconds()),
            turns: register!("turns", "Turns that have ended, by reason", family()),
            calls: register!("tool_calls", "Tool calls that have ended", family()),
            call_seconds: register!("tool_call_seconds", "Time that tool calls took", seconds()),
            approvals: register!("approvals", "Approvals that were decided or lapsed", family()),
            tokens: register!("model_tokens", "Tokens of the turns that have ended", family()),
            model_retries: register!("model_retries", "Requests to a model that were tried again", Counter::default()),
            sandboxes: register!("sandbox_changes", "Sandboxes created, archived, reaped and lost", family()),
            sockets: register!("sockets", "Open WebSockets", Gauge::default()),
            working: register!("working_sessions", "Sessions in which this server runs a turn", Gauge::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn observe_request(&self, route: &str, status: u16, took: Duration) {
        self.requests.get_or_create(&vec![("route", route.to_owned()), ("status", status.to_string())]).inc();
        self.request_seconds.observe(took.as_secs_f64());
    }

    pub fn observe(&self, kind: &EventKind) {
        match kind {
            EventKind::TurnFinished { reason, usage, .. } => {
                count(&self.turns, "reason", reason, 1);
                let usage = usage.unwrap_or_default();
                count(&self.tokens, "kind", "input", usage.input_tokens);
                count(&self.tokens, "kind", "cached", usage.cached_tokens);
                count(&self.tokens, "kind", "output", usage.output_tokens);
            }
            EventKind::ToolFinished { outcome, duration_ms, .. } => {
                count(&self.calls, "failed", outcome.is_error, 1);
                duration_ms.iter().for_each(|took| self.call_seconds.observe(*took as f64 / 1000.0));
            }
            EventKind::ApprovalResolved { allow, .. } => count(&self.approvals, "allowed", allow, 1),
            EventKind::ModelRetry { .. } => _ = self.model_retries.inc(),
            EventKind::SandboxCreated { .. } => count(&self.sandboxes, "change", "created", 1),
            EventKind::SandboxRemoved { cause, .. } => count(&self.sandboxes, "change", cause, 1),
            _ => {}
        }
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
