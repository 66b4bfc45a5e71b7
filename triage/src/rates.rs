//! How often logs speak, over time: a few series for each stream, and the times at which errors and warnings rose.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::ops::Range;

use crate::change_points::Shape;
use crate::logs::{Level, Logs, RARE, Stream, Template};
use crate::series::{Coverage, Episode, EpisodeKind, Finding, Series};
use crate::time::{MINUTE, Millis, round_length};

const MOST_BUCKETS: Millis = 360;
/// Of the templates of errors and warnings, the most frequent ones are searched for a surge.
const MOST_SEARCHED: usize = 500;
/// Entries are new if it is this unlikely that routine ones would lie so close together.
const CHANCE: f64 = 1e-3;

/// Errors or warnings that began, or became more frequent.
pub struct Surge {
    pub stream: usize,
    /// Absent if only the stream's errors together show it.
    pub template: Option<usize>,
    pub level: Level,
    pub is_new: bool,
    pub episode: Episode,
}

#[derive(Default)]
pub struct Rates {
    /// Lines and durations.
    pub traffic: Vec<Finding>,
    /// Those whose changes are among the surges.
    pub explained: Vec<Finding>,
    pub surges: Vec<Surge>,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    count: u64,
    sum: f64,
    first: Option<Millis>,
    last: Option<Millis>,
}

struct Histogram {
    period: Range<Millis>,
    width: Millis,
    buckets: Vec<Bucket>,
}

impl Histogram {
    fn new(period: Range<Millis>) -> Self {
        let width = round_length((period.end - period.start) / MOST_BUCKETS);
        let count = period.end.div_euclid(width) - period.start.div_euclid(width) + 1;
        Self { period, width, buckets: vec![Bucket::default(); count as usize] }
    }

    fn place_of(&self, at: Millis) -> usize {
        (at.div_euclid(self.width) - self.period.start.div_euclid(self.width)) as usize
    }

    fn add(&mut self, at: Millis, value: f64) {
        let place = self.place_of(at);
        let Bucket { count, sum, first, last } = self.buckets[place];
        let first = Some(first.map_or(at, |first| first.min(at)));
        self.buckets[place] = Bucket { count: count + 1, sum: sum + value, first, last: last.max(Some(at)) };
    }

    fn with_times(&self) -> impl Iterator<Item = (Millis, &Bucket)> {
        let first = self.period.start.div_euclid(self.width);
        self.buckets.iter().enumerate().map(move |(place, bucket)| ((first + place as Millis) * self.width, bucket))
    }

    /// Returns whether the entries are new, and when they rose, to the very entry.
    fn surge(&self, at: Option<Millis>) -> Option<(bool, Episode)> {
        let count = self.buckets.iter().map(|bucket| bucket.count).sum::<u64>() as f64;
        let first = self.buckets.iter().find_map(|bucket| bucket.first)?;
        let last = self.buckets.iter().rev().find_map(|bucket| bucket.last)?;
        let share = |length: Millis| length as f64 / (self.period.end - self.period.start).max(1) as f64;
        // Whole counts, so that one or two stray entries are known for that.
        let counts = Series::new(String::new(), self.with_times().map(|(at, bucket)| (at, bucket.count as f64)));
        let rise = Finding::of(counts, at, &Coverage::default()).main;
        let rise = rise.filter(|rise| !rise.is_fall && rise.kind == EpisodeKind::Measured).and_then(|rise| {
            Some(Episode {
                start: self.buckets[self.place_of(rise.start)..].iter().find_map(|bucket| bucket.first)?,
                ..rise
            })
        });
        let are_close = count >= 3.0 && count * share(last - first).powf(count - 1.0) < CHANCE;
        // A few strays long before a rise do not date it.
        if !are_close
            || share(first - self.period.start) < 0.02
            || rise.is_some_and(|rise| share(rise.start - first) > 0.1)
        {
            return rise.map(|rise| (rise.start == first, rise));
        }
        let has_ended = (self.period.end - last) as f64 > 5.0 * (last - first) as f64 / count
            && share(self.period.end - last) > 0.05;
        let shape = if has_ended && share(last - first) < 0.2 { Shape::Spike } else { Shape::Step };
        Some((
            true,
            Episode {
                start: first,
                end: has_ended.then_some(last),
                shape,
                is_fall: false,
                kind: EpisodeKind::Measured,
            },
        ))
    }

    /// The mean value of its entries, or with `per_minute` their rate. Fewer than some twenty entries say little about
    /// either, so buckets are joined for the search, and the onset is then found among the single ones.
    fn finding(&self, name: String, per_minute: bool, at: Option<Millis>) -> Option<Finding> {
        // The first bucket and the last are only partly covered.
        let buckets = Vec::from_iter(self.with_times().take(self.buckets.len() - 1).skip(1));
        let joined =
            (20 * buckets.len() / buckets.iter().map(|(_, bucket)| bucket.count as usize).sum::<usize>().max(1)).max(1);
        let weight = |bucket: &Bucket| if per_minute { self.width as f64 / MINUTE as f64 } else { bucket.count as f64 };
        let value = |group: &[(Millis, &Bucket)]| {
            let weight: f64 = group.iter().map(|(_, bucket)| weight(bucket)).sum();
            (weight > 0.0).then(|| group.iter().map(|(_, bucket)| bucket.sum).sum::<f64>() / weight)
        };
        let series =
            Series::new(name, buckets.chunks_exact(joined).filter_map(|group| Some((group[0].0, value(group)?))));
        // Durations that are logged only when they are long have no baseline.
        if series.points.len() < 5.max(buckets.len() / joined * 4 / 5) {
            return None;
        }
        let mut finding = Finding::of(series, at, &Coverage::default());
        if let Some(main) = finding.main.as_mut().filter(|main| main.kind == EpisodeKind::Measured) {
            let place = self.place_of(main.start) - 1;
            let near = &buckets[place.saturating_sub(joined)..buckets.len().min(place + 2 * joined)];
            let half_way = finding.baseline.midpoint(value(&near[near.len() - joined..]).unwrap_or(finding.baseline));
            let sign = if main.is_fall { -1.0 } else { 1.0 };
            let excess = near.iter().rev().scan(0.0, |sum, (at, bucket)| {
                *sum += sign * (bucket.sum - half_way * weight(bucket));
                Some((*sum, *at))
            });
            main.start = excess.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map_or(main.start, |(_, at)| at);
        }
        Some(finding)
    }
}

/// A sparse log's rise is known only to a bucket, unless a new kind of line came with it.
fn dated_by_new_lines(mut finding: Finding, logs: &Logs, stream: usize) -> Finding {
    let near = finding.series.interval();
    if let Some(main) = finding.main.as_mut().filter(|main| main.kind == EpisodeKind::Measured && !main.is_fall) {
        let is_new = |one: &&Template| one.stream == stream && (one.period.start - main.start).abs() <= near;
        let most_frequent = logs.templates.iter().filter(is_new).max_by_key(|one| one.count);
        main.start = most_frequent.filter(|one| one.count > RARE).map_or(main.start, |one| one.period.start);
    }
    finding
}

/// `all` is the time that the logs and the metrics cover together.
pub fn of(logs: &Logs, all: &Range<Millis>, at: Option<Millis>) -> io::Result<Rates> {
    let histogram = |stream: &Stream| Histogram::new(stream.covered(all));
    let mut streams = Vec::from_iter(logs.streams.iter().map(|stream| {
        (Histogram::new(stream.period.clone()), Histogram::new(stream.period.clone()), histogram(stream))
    }));
    let mut problems = Vec::from_iter(logs.templates.iter().enumerate().filter(|(_, one)| one.level > Level::Info));
    problems.sort_by_key(|(_, template)| Reverse(template.count));
    let searched =
        problems.iter().take(MOST_SEARCHED).map(|(place, one)| (*place, histogram(&logs.streams[one.stream])));
    let mut templates: HashMap<_, _> = searched.collect();
    logs.for_each(|place, at, duration| {
        let template = &logs.templates[place];
        let (lines, durations, errors) = &mut streams[template.stream];
        lines.add(at, 1.0);
        duration.inspect(|duration| durations.add(at, *duration));
        if template.level == Level::Error {
            errors.add(at, 0.0);
        }
        if let Some(own) = templates.get_mut(&place) {
            own.add(at, 0.0);
        }
    })?;

    let mut rates = Rates::default();
    for (place, template) in problems.iter().take(MOST_SEARCHED) {
        let stream = template.stream;
        let level = template.level;
        let surge = templates[place].surge(at);
        rates.surges.extend(surge.map(|(is_new, episode)| Surge {
            stream,
            template: Some(*place),
            level,
            is_new,
            episode,
        }));
    }
    for (index, (stream, (lines, durations, errors))) in logs.streams.iter().zip(streams).enumerate() {
        let name = |what: &str| format!("{}: {what}", stream.name);
        let exact = |finding| dated_by_new_lines(finding, logs, index);
        rates.traffic.extend(durations.finding(name("mean duration"), false, at).map(exact));
        // More lines are no news where more errors or warnings explain them.
        let has_surge = rates.surges.iter().any(|surge| surge.stream == index);
        if let Some(lines) = lines.finding(name("lines/min"), true, at).map(exact) {
            let is_explained = has_surge && lines.main.is_some_and(|main| !main.is_fall);
            if is_explained { &mut rates.explained } else { &mut rates.traffic }.push(lines);
        }
        let is_own = |surge: &&Surge| surge.stream == index && surge.level == Level::Error;
        let mut episode = rates.surges.iter().filter(is_own).map(|surge| surge.episode).min_by_key(|own| own.start);
        if episode.is_none()
            && let Some((is_new, whole)) = errors.surge(at)
        {
            rates.surges.push(Surge { stream: index, template: None, level: Level::Error, is_new, episode: whole });
            episode = Some(whole);
        }
        let per_minute =
            errors.with_times().map(|(at, bucket)| (at, bucket.count as f64 * MINUTE as f64 / errors.width as f64));
        rates.explained.push(Finding::with_rise(Series::new(name("errors/min"), per_minute), episode));
    }
    Ok(rates)
}
