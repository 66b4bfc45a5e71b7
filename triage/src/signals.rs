//! All that the files hold, which each command shows in its own way.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::log_thread::LogThread;
use crate::logs::{Level, Line, Logs, shortened};
use crate::onset::{self, Onset};
use crate::rates::{self, Surge};
use crate::series::{Finding, SeriesSet};
use crate::time::{self, Millis};

/// Of deploys, commits and the like, the latest are kept.
const MOST_RECORDS: usize = 20_000;

/// A deploy, a commit, a flag or another change, from a file of such.
pub struct Record {
    pub kind: &'static str,
    pub line: Line,
}

/// What the readers add to.
pub struct Collector {
    pub series: SeriesSet,
    pub logs: LogThread,
    records: Vec<Record>,
    dropped_records: usize,
    pub remarks: Vec<String>,
}

pub struct Signals {
    /// The earliest onset first.
    pub findings: Vec<Finding>,
    pub logs: Logs,
    pub surges: Vec<Surge>,
    pub records: Vec<Record>,
    /// What the logs and the metrics cover.
    pub period: Range<Millis>,
    pub onset: Option<Onset>,
    pub first_symptom: Option<Onset>,
    /// The moment of interest, if the user gave one.
    pub at: Option<Millis>,
    /// On what was assumed or could not be read.
    pub remarks: Vec<String>,
}

impl Collector {
    pub fn new() -> Result<Self> {
        Ok(Self {
            series: SeriesSet::default(),
            logs: LogThread::start()?,
            records: Vec::new(),
            dropped_records: 0,
            remarks: Vec::new(),
        })
    }

    pub fn add_record(&mut self, record: Record) {
        self.records.push(record);
        if self.records.len() > 2 * MOST_RECORDS {
            self.records.sort_by_key(|record| record.line.at);
            self.dropped_records += self.records.drain(..MOST_RECORDS).len();
        }
    }

    pub fn finish(self, at: Option<Millis>) -> Result<Signals> {
        let Self { series, logs, records, dropped_records, mut remarks } = self;
        let mut findings = series.into_findings(at);
        let mut logs = logs.finish()?;
        let overflow = logs.finish();
        let averaged = findings.iter().map(|finding| finding.series.averaged_over).max().filter(|width| *width > 1);
        remarks.extend(averaged.map(|width| {
            let width = time::length(width);
            format!("Samples were averaged over up to {width}. For exact onsets, narrow it with --since and --until.")
        }));
        remarks.extend(
            (overflow > 0)
                .then(|| format!("There are too many templates, so {overflow} entries are counted under <*>.")),
        );
        remarks.extend((dropped_records > 0).then(|| format!("The earliest {dropped_records} changes are left out.")));

        let of_series = findings.iter().flat_map(|one| [one.series.points.first(), one.series.points.last()]).flatten();
        let of_logs = logs.streams.iter().flat_map(|stream| [stream.period.start, stream.period.end]);
        let mut times: Vec<_> = of_series.map(|point| point.at).chain(of_logs).collect();
        if times.is_empty() {
            times.extend(records.iter().map(|record| record.line.at));
        }
        let (Some(first), Some(last)) = (times.iter().min(), times.iter().max()) else {
            return Err(Error::Nothing(remarks.iter().map(|remark| format!("\n{remark}")).collect()));
        };
        let period = *first..*last;

        let rates = rates::of(&logs, &period, at)?;
        findings.extend(rates.traffic);
        let of_findings = findings.iter().filter_map(|Finding { series, main, .. }| {
            Some(Onset {
                episode: (*main)?,
                what: shortened(&series.name, 200),
                is_symptom: onset::is_symptom(&series.name),
            })
        });
        let of_surges = rates.surges.iter().map(|surge| {
            let template = surge.template.map_or("errors", |place| &logs.templates[place].text);
            let what = format!("{}: {}", logs.streams[surge.stream].name, shortened(template, 120));
            Onset { episode: surge.episode, what, is_symptom: surge.level == Level::Error }
        });
        let onsets: Vec<_> = of_findings.chain(of_surges).collect();
        let chosen = onset::choose(&onsets, period.end - period.start, at);
        let onset = chosen.map(|(onset, _)| onset.clone());
        let first_symptom = chosen.map(|(_, first)| first.clone()).filter(|first| first.is_symptom);
        findings.extend(rates.explained.into_iter().map(|finding| Finding { repeats_a_surge: true, ..finding }));
        findings.sort_by_key(|finding| finding.main.map_or(Millis::MAX, |main| main.start));
        Ok(Signals { findings, logs, surges: rates.surges, records, period, onset, first_symptom, at, remarks })
    }
}
