use std::cmp::Reverse;

use super::{Page, Row, View};
use crate::error::Result;
use crate::logs::{Level, RARE, Template, shortened};
use crate::time::Millis;

/// In the order in which they are shown. New and rare ones are shown together, by their time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trend {
    New,
    Rare,
    More,
    Stopped,
    Fewer,
    Steady,
}

impl Trend {
    /// `share` is the part of the log's time that lies after the moment.
    fn of([before, after]: [u64; 2], share: f64) -> Self {
        let total = (before + after) as f64;
        // The counts must differ twofold, and by more than chance.
        let is_clear = (after as f64 - total * share).abs() > 4.0 * (total * share * (1.0 - share)).sqrt();
        let rate_before = before as f64 * share;
        let rate_after = after as f64 * (1.0 - share);
        match (before, after) {
            (0, _) if share < 1.0 => Self::New,
            _ if before + after <= RARE => Self::Rare,
            _ if !is_clear => Self::Steady,
            (_, 0) => Self::Stopped,
            _ if rate_after > 2.0 * rate_before => Self::More,
            _ if rate_before > 2.0 * rate_after => Self::Fewer,
            _ => Self::Steady,
        }
    }

    fn name(self) -> &'static str {
        ["new", "rare", "more", "stopped", "fewer", "steady"][self as usize]
    }
}

/// The moment, and where it comes from.
fn moment(view: &View<'_>) -> (Millis, String) {
    let signals = view.signals;
    match (signals.at, &signals.onset) {
        (Some(at), _) => (at, "as --at says".to_owned()),
        (None, Some(onset)) => (onset.episode.start, format!("the onset of {}", onset.what)),
        (None, None) => {
            (signals.period.start.midpoint(signals.period.end), "the middle, since no onset was found".to_owned())
        }
    }
}

pub fn patterns(view: &View<'_>) -> Result<Page> {
    let logs = &view.signals.logs;
    let (moment, origin) = moment(view);
    let mut counts = vec![[0, 0]; logs.templates.len()];
    logs.for_each(|place, at, _| counts[place][usize::from(at >= moment)] += 1)?;
    let row = |(template, counts): (&Template, [u64; 2])| {
        let period = logs.streams[template.stream].covered(&view.signals.period);
        let share = (period.end + 1 - moment) as f64 / (period.end + 1 - period.start) as f64;
        let trend = Trend::of(counts, share.clamp(0.0, 1.0));
        let nearest =
            template.lines.iter().min_by_key(|line| (line.at - moment).abs()).filter(|_| trend == Trend::Rare);
        let line = nearest.unwrap_or(&template.lines[0]);
        let level = ["", " warning", " error"][template.level as usize];
        let first = view.time(template.period.start);
        let last = view.time(template.period.end);
        let pattern =
            if template.count > 1 { format!("{}  e.g. ", shortened(&template.text, 140)) } else { String::new() };
        let text = format!(
            "{}{level}  before={} after={} first={first} last={last}  {pattern}{}:{}: {}",
            trend.name(),
            counts[0],
            counts[1],
            line.file,
            line.number,
            line.raw
        );
        match trend {
            Trend::New | Trend::Rare => {
                let is_major = template.level == Level::Error && template.count > RARE;
                Row { priority: (!is_major, (line.at - moment).abs()), place: (Trend::New, line.at, Reverse(0)), text }
            }
            _ => {
                let is_major = trend == Trend::More && template.level > Level::Info;
                let priority = (
                    !is_major,
                    if trend == Trend::Steady { Millis::MAX - template.count as Millis } else { trend as Millis },
                );
                Row { priority, place: (trend, 0, Reverse(template.count)), text }
            }
        }
    };
    let entries: u64 = logs.streams.iter().map(|stream| stream.entries).sum();
    let heading = match entries {
        0 => vec!["These files hold no log. `triage timeline` shows what they do hold.".to_owned()],
        _ => vec![
            format!(
                "{entries} entries in {} templates, {}. New and rare ones come first.",
                counts.len(),
                view.period()
            ),
            format!("Counts are before and after {}, {origin}.", view.time(moment)),
        ],
    };
    Ok(view.page(heading, logs.templates.iter().zip(counts).map(row).collect()))
}
