use super::{Page, Row, View};
use crate::statistics::quantile;
use crate::time::{self, Millis};

pub fn metrics(view: &View<'_>) -> Page {
    let findings = &view.signals.findings;
    let changed = findings.iter().filter(|finding| finding.main.is_some()).count();
    let interval =
        time::length(quantile(findings.iter().map(|finding| finding.series.interval() as f64), 0.5) as Millis);
    let verdict =
        if changed == 0 { "None has changed.".to_owned() } else { format!("{changed} changed, the earliest first.") };
    let heading = match findings.len() {
        0 => "These files list changes, and hold no series. `triage timeline` shows them.".to_owned(),
        count => format!("{count} series {}, with a sample about every {interval}. {verdict}", view.period()),
    };
    let rows = findings.iter().enumerate().map(|(place, finding)| Row {
        priority: place,
        place,
        text: view.finding(finding, true),
    });
    view.page(vec![heading], rows.collect())
}
