//! Series of samples in bounded memory, and what each one shows.

use std::collections::HashMap;
use std::ops::Range;

use crate::change_points::{self, Change, SHORTEST_BASELINE, Shape};
use crate::error::{Error, Result};

use crate::logs::shortened;
use crate::statistics::{median, quantile};
use crate::time::Millis;

const MOST_SERIES: usize = 20_000;
/// Past either of these, neighbouring samples are averaged.
const MOST_POINTS: usize = 1_000_000;
const MOST_POINTS_IN_ONE: usize = 100_000;
const LONGEST_NAME: usize = 400;
const COUNTER_ENDINGS: [&str; 6] =
    ["_total", "_sum", "_bucket", "_seconds_count", "_bytes_count", "_milliseconds_count"];

#[derive(Clone, Copy)]
pub struct Point {
    pub at: Millis,
    pub value: f64,
    /// How many samples it is the mean of.
    pub weight: u32,
}

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
    /// The lowest and the highest sample, which averaging would lose.
    extremes: (f64, f64),
    /// The samples within this much time have been averaged.
    pub averaged_over: Millis,
}

impl Series {
    pub fn new(name: String, points: impl IntoIterator<Item = (Millis, f64)>) -> Self {
        let mut series = Self { name, points: Vec::new(), extremes: (f64::MAX, f64::MIN), averaged_over: 1 };
        points.into_iter().for_each(|(at, value)| series.push(at, value));
        series
    }

    fn push(&mut self, at: Millis, value: f64) {
        self.extremes = (self.extremes.0.min(value), self.extremes.1.max(value));
        self.points.push(Point { at, value, weight: 1 });
    }

    /// Puts the points in order, and averages them until there are at most so many.
    fn thin_to(&mut self, most: usize) {
        self.points.sort_by_key(|point| point.at);
        loop {
            let width = self.averaged_over;
            self.points.dedup_by(|later, earlier| {
                let is_near = later.at.div_euclid(width) == earlier.at.div_euclid(width);
                if is_near {
                    earlier.weight = earlier.weight.saturating_add(later.weight);
                    earlier.value +=
                        (later.value - earlier.value) * f64::from(later.weight) / f64::from(earlier.weight);
                }
                is_near
            });
            if self.points.len() <= most {
                return self.points.shrink_to_fit();
            }
            // A multiple of both the old width and the interval, so that each mean has as many samples as the next.
            self.averaged_over = 2 * if width == 1 { self.interval() } else { width };
        }
    }

    /// The usual time from one point to the next.
    pub fn interval(&self) -> Millis {
        quantile(self.points.windows(2).map(|pair| (pair[1].at - pair[0].at) as f64), 0.5) as Millis
    }

    /// A counter only ever grows, until its program restarts. What matters is how fast.
    fn rate_if_counter(self) -> Self {
        let metric = self.name.split('{').next().unwrap_or_default();
        let count = |holds: fn(f64, f64) -> bool| {
            self.points.windows(2).filter(|pair| holds(pair[0].value, pair[1].value)).count()
        };
        let rises = count(|a, b| a < b);
        let falls = count(|a, b| a > b);
        if !COUNTER_ENDINGS.iter().any(|ending| metric.ends_with(ending)) || rises <= 5 * falls {
            return self;
        }
        let pairs = self.points.windows(2).filter(|pair| pair[0].value <= pair[1].value);
        let rates =
            pairs.map(|pair| (pair[1].at, (pair[1].value - pair[0].value) * 1e3 / (pair[1].at - pair[0].at) as f64));
        Self { averaged_over: self.averaged_over, ..Self::new(format!("rate({})", self.name), rates) }
    }
}

/// The series of all files, as they are being read.
#[derive(Default)]
pub struct SeriesSet {
    /// Each with its file.
    all: Vec<(String, Series)>,
    /// Of the file that is being read.
    by_name: HashMap<String, usize>,
    points: usize,
}

impl SeriesSet {
    pub fn begin_file(&mut self) {
        self.by_name.clear();
    }

    pub fn add(&mut self, file: &str, name: &str, at: Millis, value: f64) -> Result<()> {
        let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
        let index = match self.by_name.get(name) {
            Some(index) => *index,
            None if self.all.len() == MOST_SERIES => return Err(Error::TooManySeries(MOST_SERIES)),
            None => {
                self.all.push((file.to_owned(), Series::new(shortened(name, LONGEST_NAME), [])));
                self.by_name.insert(name.to_owned(), self.all.len() - 1);
                self.all.len() - 1
            }
        };
        self.all[index].1.push(at, value);
        self.points += 1;
        if self.points > 2 * MOST_POINTS {
            self.thin();
        }
        Ok(())
    }

    fn thin(&mut self) {
        let share = if self.points > MOST_POINTS { MOST_POINTS / self.all.len() } else { usize::MAX };
        self.all.iter_mut().for_each(|(_, series)| series.thin_to(share.min(MOST_POINTS_IN_ONE)));
        self.points = self.all.iter().map(|(_, series)| series.points.len()).sum();
    }

    /// A series gets its file's name too if its own does not tell it apart.
    pub fn into_findings(mut self, at: Option<Millis>) -> Vec<Finding> {
        self.thin();
        let mut uses = HashMap::new();
        let mut files = HashMap::<String, Coverage>::new();
        for (file, series) in &self.all {
            *uses.entry(series.name.clone()).or_insert(0) += 1;
            let own = files.entry(file.clone()).or_default();
            let period = series.points[0].at..series.points[series.points.len() - 1].at;
            own.period = Some(
                own.period.clone().map_or(period.clone(), |all| all.start.min(period.start)..all.end.max(period.end)),
            );
            own.interval = own.interval.max(series.interval());
        }
        let find = |(file, series): (String, Series)| {
            let is_vague =
                uses[&series.name] > 1 || series.name.starts_with('{') || series.name.eq_ignore_ascii_case("value");
            let mut series = series.rate_if_counter();
            if is_vague {
                series.name = format!("{file}:{}", series.name);
            }
            Finding::of(series, at, &files[&file])
        };
        self.all.into_iter().map(find).collect()
    }
}

/// What the series of one file cover together.
#[derive(Default)]
pub struct Coverage {
    period: Option<Range<Millis>>,
    interval: Millis,
}

/// A change, in times.
#[derive(Clone, Copy)]
pub struct Episode {
    pub start: Millis,
    pub end: Option<Millis>,
    pub shape: Shape,
    pub is_fall: bool,
    pub kind: EpisodeKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EpisodeKind {
    Measured,
    /// It began before the first sample.
    UnderWay,
    /// The series has no samples before it, though others in its file have.
    Appears,
    /// It has none from then on, or for a while.
    Missing,
}

pub struct Finding {
    pub series: Series,
    pub baseline: f64,
    /// The lowest sample, if the series fell.
    pub peak: f64,
    /// Absent if the series is flat.
    pub main: Option<Episode>,
    pub others: Vec<Episode>,
    /// It shows nothing that the surges of a log do not.
    pub repeats_a_surge: bool,
}

impl Finding {
    pub fn of(series: Series, at: Option<Millis>, file: &Coverage) -> Self {
        let values: Vec<_> = series.points.iter().map(|point| point.value).collect();
        let episode = |change: &Change| Episode {
            start: series.points[change.start].at,
            end: change.end.map(|end| series.points[end].at),
            shape: change.shape,
            is_fall: change.size < 0.0,
            kind: if change.start == 0 { EpisodeKind::UnderWay } else { EpisodeKind::Measured },
        };
        let mut changes = change_points::changes(&values);
        let distance = |change: &Change| at.map_or(0, |at| episode(change).distance_from(at));
        let main = main_change(&changes, distance).map(|index| changes.remove(index));
        let baseline = main.map_or_else(|| median(&values), |main| main.baseline);
        // After a fault, a series is restless.
        changes.retain(|other| {
            main.is_some_and(|main| other.start < main.start) || 2.0 * other.size.abs() > other.baseline.abs()
        });
        let mut others: Vec<_> = changes.iter().map(episode).chain(absences(&series, file)).collect();
        let main = main.as_ref().map(episode).or_else(|| (!others.is_empty()).then(|| others.remove(0)));
        let has_fallen = main.is_some_and(|main| main.is_fall && main.kind != EpisodeKind::Missing);
        Self {
            peak: if has_fallen { series.extremes.0 } else { series.extremes.1 },
            series,
            baseline,
            main,
            others,
            repeats_a_surge: false,
        }
    }

    /// Of a series whose rise, if it has one, was found by other means.
    pub fn with_rise(series: Series, main: Option<Episode>) -> Self {
        let before = series.points.iter().take_while(|point| main.is_none_or(|main| point.at < main.start));
        let baseline = median(&Vec::from_iter(before.map(|point| point.value)));
        Self { peak: series.extremes.1, series, baseline, main, others: Vec::new(), repeats_a_surge: false }
    }

    pub fn is_too_short(&self) -> bool {
        self.main.is_none() && self.series.points.len() < SHORTEST_BASELINE + 2
    }

    pub fn lowest(&self) -> f64 {
        self.series.extremes.0
    }
}

impl Episode {
    /// It is 0 while the episode lasts.
    pub fn distance_from(&self, at: Millis) -> Millis {
        (self.start - at).max(self.end.map_or(0, |end| at - end)).max(0)
    }
}

/// Of the large changes and those that led up to one: the nearest to the moment of interest, and then the earliest
/// that lasted.
fn main_change(changes: &[Change], distance: impl Fn(&Change) -> Millis) -> Option<usize> {
    let largest = changes.iter().max_by(|a, b| a.size.abs().total_cmp(&b.size.abs()))?;
    let counts = |change: &Change| {
        let leads_up =
            change.end.is_none() && (change.shape == Shape::Ramp || change.size.abs() >= change.baseline.abs());
        change.size.abs() >= largest.size.abs() / 4.0
            || leads_up && (change.start < largest.start || largest.shape == Shape::Spike)
    };
    let candidates = changes.iter().enumerate().filter(|(_, change)| counts(change));
    candidates.min_by_key(|(_, change)| (distance(change), change.shape == Shape::Spike)).map(|(index, _)| index)
}

/// Prometheus has no series for an error that has not happened yet, and no samples of a program that is down.
fn absences(series: &Series, file: &Coverage) -> Vec<Episode> {
    let (Some(period), [first, ..], [.., last]) = (&file.period, &series.points[..], &series.points[..]) else {
        return Vec::new();
    };
    // A stray row with a label of its own is no series that came and went.
    if series.points.len() < SHORTEST_BASELINE && last.at < period.end {
        return Vec::new();
    }
    let gaps = || series.points.windows(2).map(|pair| pair[0].at..pair[1].at);
    let interval = if series.points.len() > 2 { series.interval() } else { file.interval };
    let usual = quantile(gaps().map(|gap| (gap.end - gap.start) as f64), 0.9) as Millis;
    // Samples that come at no fixed interval have long gaps by chance.
    let long = if 2 * usual > 3 * interval { 12 * usual } else { 5 * interval }.max((period.end - period.start) / 50);
    let missing = |start, end| Episode { start, end, shape: Shape::Step, is_fall: true, kind: EpisodeKind::Missing };
    let appears = (first.at - period.start > long && series.extremes != (0.0, 0.0)).then(|| Episode {
        is_fall: false,
        kind: EpisodeKind::Appears,
        ..missing(first.at, None)
    });
    let long_gaps: Vec<_> = gaps().filter(|gap| gap.end - gap.start > long).take(3).collect();
    let gap = long_gaps.first().filter(|_| long_gaps.len() < 3).map(|gap| missing(gap.start + interval, Some(gap.end)));
    let ends = (period.end - last.at > long).then(|| missing(last.at + interval, None));
    [appears, gap, ends].into_iter().flatten().filter(|_| interval > 0).collect()
}
