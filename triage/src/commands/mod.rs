//! The four ways to show the signals, and the wording that they share.

mod canvas;
mod metrics;
mod patterns;
mod plot;
mod timeline;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use regex::Regex;

pub use self::metrics::metrics;
pub use self::patterns::patterns;
pub use self::plot::plot;
pub use self::timeline::timeline;
use crate::change_points::Shape;
use crate::logs::shortened;
use crate::series::{Episode, EpisodeKind, Finding};
use crate::signals::Signals;
use crate::time::{self, MINUTE, Millis};

/// Without `--limit`, the rows fit in what an agent is shown of one command.
const MOST_BYTES: usize = 12_000;

pub struct View<'a> {
    signals: &'a Signals,
    zone: TimeZone,
    pattern: Option<Regex>,
    limit: Option<usize>,
}

pub struct Page {
    pub lines: Vec<String>,
    pub shown: usize,
    pub total: usize,
}

/// `priority` decides which rows are shown, the lowest first, and `place` their order.
struct Row<P, O> {
    priority: P,
    place: O,
    text: String,
}

impl<'a> View<'a> {
    pub fn new(signals: &'a Signals, zone: Option<TimeZone>, pattern: Option<Regex>, limit: Option<usize>) -> Self {
        Self { signals, zone: zone.unwrap_or(TimeZone::UTC), pattern, limit }
    }

    fn is_wanted(&self, text: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
    }

    fn page<P: Ord, O: Ord>(&self, heading: Vec<String>, mut rows: Vec<Row<P, O>>) -> Page {
        rows.retain(|row| self.is_wanted(&row.text));
        rows.sort_by(|a, b| a.priority.cmp(&b.priority));
        let total = rows.len();
        let mut bytes = 0;
        let fitting = rows.iter().take_while(|row| {
            bytes += row.text.len();
            bytes <= MOST_BYTES
        });
        rows.truncate(self.limit.map_or(fitting.count(), |limit| if limit == 0 { total } else { limit }));
        rows.sort_by(|a, b| a.place.cmp(&b.place));
        Page {
            shown: rows.len(),
            total,
            lines: heading.into_iter().chain(rows.into_iter().map(|row| row.text)).collect(),
        }
    }

    fn formatted(&self, at: Millis, format: &str) -> String {
        Timestamp::from_millisecond(at)
            .unwrap_or_default()
            .to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    fn time(&self, at: Millis) -> String {
        let period = &self.signals.period;
        let is_fine = period.end - period.start < 5 * MINUTE && at % 1000 != 0;
        self.formatted(at, if is_fine { "%FT%T%.3f%:z" } else { "%FT%T%:z" }).replace("+00:00", "Z")
    }

    fn period(&self) -> String {
        format!("from {} to {}", self.time(self.signals.period.start), self.time(self.signals.period.end))
    }

    /// Such as `heap ramp onset=… baseline=512 peak=1980`, with remarks in brackets.
    fn finding(&self, finding: &Finding, with_onset: bool) -> String {
        let Finding { series, main, others, .. } = finding;
        let name = shortened(&series.name, 200);
        let last = series.points.last().map_or(0.0, |point| point.value);
        let levels = format!("baseline={} peak={}", number(finding.baseline), number(finding.peak));
        let Some(main) = main else {
            return match finding.is_too_short() {
                true => format!("{name}  too few samples to judge ({})  {levels}", series.points.len()),
                false => format!("{name}  flat  {levels} low={}", number(finding.lowest())),
            };
        };
        let onset = match main.kind {
            _ if !with_onset => String::new(),
            EpisodeKind::UnderWay => format!("onset=before {} ", self.time(main.start)),
            _ => {
                let distance = self.signals.at.map(|at| format!(" ({})", distance(main.start - at)));
                format!("onset={}{} ", self.time(main.start), distance.unwrap_or_default())
            }
        };
        let also = others.iter().take(3).map(|other| {
            let what =
                Some(self.remark(other)).filter(|remark| other.kind != EpisodeKind::Measured && !remark.is_empty());
            format!("also {} at {}", what.unwrap_or_else(|| shape(other).to_owned()), self.time(other.start))
        });
        let is_last = series.points.last().is_some_and(|last| last.at == main.start);
        let remark = if is_last { "in the last sample only".to_owned() } else { self.remark(main) };
        let remarks = Vec::from_iter(Some(remark).filter(|remark| !remark.is_empty()).into_iter().chain(also));
        let remarks = if remarks.is_empty() { String::new() } else { format!("  ({})", remarks.join("; ")) };
        format!("{name}  {}  {onset}{levels} last={}{remarks}", shape(main), number(last))
    }

    fn remark(&self, episode: &Episode) -> String {
        match (episode.kind, episode.end) {
            (EpisodeKind::UnderWay, _) => "under way from the first sample".to_owned(),
            (EpisodeKind::Appears, _) => "first appears".to_owned(),
            (EpisodeKind::Missing, None) => "its samples stop".to_owned(),
            (EpisodeKind::Missing, Some(end)) => format!("no samples for {}", time::length(end - episode.start)),
            (EpisodeKind::Measured, Some(end)) => format!("back to baseline at {}", self.time(end)),
            (EpisodeKind::Measured, None) if episode.shape == Shape::Spike => "keeps recurring".to_owned(),
            (EpisodeKind::Measured, None) => String::new(),
        }
    }
}

fn shape(episode: &Episode) -> &'static str {
    match (episode.shape, episode.is_fall) {
        (Shape::Step, false) => "step up",
        (Shape::Step, true) => "step down",
        (Shape::Ramp, false) => "ramp up",
        (Shape::Ramp, true) => "ramp down",
        (Shape::Spike, false) => "spike up",
        (Shape::Spike, true) => "spike down",
    }
}

fn distance(millis: Millis) -> String {
    format!("{}{}", if millis < 0 { '-' } else { '+' }, time::length(millis.abs()))
}

/// With four significant digits, or all that come before the point.
fn number(value: f64) -> String {
    if value != 0.0 && !(1e-6..1e15).contains(&value.abs()) {
        return format!("{value:.3e}");
    }
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}
