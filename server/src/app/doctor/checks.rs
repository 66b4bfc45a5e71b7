//! The lines that `doctor` prints.

use std::io::Write;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Checks {
    pub failed: bool,
}

impl Checks {
    pub async fn check(&mut self, what: &str, work: impl Future<Output = anyhow::Result<String>>) {
        let silent =
            |_| Err(with_remedy("no answer came in two minutes", "check its address, the network and [outbound]"));
        self.report(what, tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(silent));
    }

    pub fn report(&mut self, what: &str, outcome: anyhow::Result<String>) {
        self.failed |= outcome.is_err();
        let line = outcome
            .map_or_else(|error| format!("FAIL  {what}: {error:#}"), |finding| format!("ok    {what}: {finding}"));
        writeln!(std::io::stdout(), "{}", printable(&line).replace('\n', "\n      ")).ok();
    }
}

/// A command's output or a service's answer must not steer the terminal.
pub fn printable(text: &str) -> String {
    glovebox_text::without_controls(&glovebox_text::without_escapes(text))
}

pub fn with_remedy(failure: impl std::fmt::Display, remedy: &str) -> anyhow::Error {
    anyhow!("{}\n  To mend it: {remedy}", format!("{failure:#}").trim_end())
}

/// From now on, these signals end the future and not the process.
pub fn interruption() -> std::io::Result<impl Future<Output = anyhow::Error>> {
    let [interrupt, terminate, hang_up] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let mut signals = [interrupt?, terminate?, hang_up?];
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        anyhow::anyhow!("the checks were interrupted")
    })
}
