//! Where a series changes, by binary segmentation: a change is fitted, tested against the samples before it, and then
//! the parts on either side are searched in the same way. docs/triage.md gives the thresholds.

use std::ops::Range;

use crate::fit::{Rise, best_rise};
use crate::statistics::{mean, median, noise, spread, without_outliers};

pub const SHORTEST_BASELINE: usize = 3;
const MOST_CHANGES: usize = 8;
/// A rise over more samples than this is a ramp.
const LONGEST_STEP: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Step,
    Ramp,
    Spike,
}

#[derive(Clone, Copy)]
pub struct Change {
    /// The first sample that has left the baseline. It is 0 for a ramp that was already under way.
    pub start: usize,
    top: usize,
    /// The first sample that is back at the baseline for good.
    pub end: Option<usize>,
    pub shape: Shape,
    pub baseline: f64,
    /// Negative for a fall.
    pub size: f64,
}

/// In their order.
pub fn changes(values: &[f64]) -> Vec<Change> {
    let clean = without_outliers(values);
    let mut found = Vec::new();
    let mut unsearched = Vec::from_iter(Some(0..values.len()));
    while let Some(part) = unsearched.pop().filter(|_| found.len() < MOST_CHANGES) {
        let samples = &clean[part.clone()];
        let from = part.start;
        let Some(change) = lasting_change(samples, values.len()).or_else(|| trend(samples).filter(|_| from == 0))
        else {
            continue;
        };
        let start = from + change.start;
        let top = from + change.top;
        let end = change.end.map(|end| from + end);
        found.push(Change { start, top, end, ..change });
        unsearched.extend([end.unwrap_or(top)..part.end, from..start]);
    }
    found.sort_by_key(|change| change.start);
    let quiet = found.first().map_or(values.len(), |first| first.start);
    match (brief_spikes(&values[..quiet], &clean[..quiet]), found.first_mut()) {
        // A fault may flicker before it stays.
        (Some(spike), Some(first)) if spike.top + 5 >= first.start && spike.size * first.size > 0.0 => {
            first.start = spike.start
        }
        (spike, _) => drop(found.splice(..0, spike)),
    }
    found
}

/// The earliest of the changes that stand out most. `whole` is the length of the whole series.
fn lasting_change(values: &[f64], whole: usize) -> Option<Change> {
    let first_samples = values.get(..SHORTEST_BASELINE.max(values.len() / 10))?;
    let in_direction = |sign: f64| {
        let raised: Vec<_> = values.iter().map(|value| sign * value).collect();
        let half_way = (sign * median(first_samples) + raised.iter().copied().fold(f64::MIN, f64::max)) / 2.0;
        let runs = runs_above(&raised, half_way);
        let longest = runs.iter().max_by_key(|run| run.len());
        let mut candidates =
            Vec::from_iter(runs.first().into_iter().chain(longest).cloned().chain(Some(0..values.len())));
        candidates.dedup();
        let found = candidates.into_iter().filter_map(|run| examine(&raised, run, whole));
        let found = found.map(|change| Change { baseline: sign * change.baseline, size: sign * change.size, ..change });
        found.into_iter().find(|change| is_large(change, values))
    };
    [1.0, -1.0].into_iter().filter_map(in_direction).min_by_key(|change| change.start)
}

/// A dip of one or two samples does not end a run.
fn runs_above(values: &[f64], level: f64) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for index in (0..values.len()).filter(|index| values[*index] > level) {
        match runs.last_mut().filter(|run| index <= run.end + 2) {
            Some(run) => run.end = index + 1,
            None => runs.push(index..index + 1),
        }
    }
    runs
}

/// The rise that leads up to `run`, if it stands out from what came before.
fn examine(values: &[f64], run: Range<usize>, whole: usize) -> Option<Change> {
    let fitted = best_rise(&values[..run.end], run.start.saturating_sub(30.max(10 * run.len())))?;
    let rise = Rise { start: exact_start(values, fitted), ..fitted };
    let before = &values[..rise.start];
    let baseline = median(before);
    let length = run.end - rise.start;
    let size = mean(&values[rise.top - rise.length() / 8..run.end]) - baseline;
    let end = end_of(values, rise.start..run.end, baseline + size / 4.0);
    let is_sudden = rise.length() <= LONGEST_STEP || values[rise.start + 1] > baseline + size / 2.0;
    let shape = match end {
        Some(end) if end - rise.start <= (whole / 5).max(LONGEST_STEP) => Shape::Spike,
        _ if is_sudden => Shape::Step,
        _ => Shape::Ramp,
    };
    // So short a level start may be a part of the ramp.
    let has_no_start = !is_sudden
        && rise.start <= values.len() / 10
        && (rise.start < 2 * SHORTEST_BASELINE
            || size * (rise.start as f64) < 3.0 * noise(values) * rise.length() as f64);
    let is_clear = before.len() >= SHORTEST_BASELINE && !has_no_start && stands_out(before, size, length, shape);
    let runs = runs_above(values, baseline + size / 2.0);
    let longest = runs.iter().filter(|own| own.end > rise.start && own.start < run.end).map(Range::len).max()?;
    (is_clear && !is_usual(&runs, longest)).then_some(Change {
        start: rise.start,
        top: rise.top,
        end,
        shape,
        baseline,
        size,
    })
}

/// A rise is rarely straight, so its start is fitted again with only the samples up to the first that is far out.
fn exact_start(values: &[f64], rise: Rise) -> usize {
    let mut start = rise.start;
    for _ in 0..4 {
        let far = median(&values[..start]) + 12.0 * spread(&values[..start]);
        let Some(crossing) = (1..=rise.top).rev().take_while(|index| values[*index] > far).last() else { break };
        let from = crossing.saturating_sub(3 * crossing.saturating_sub(start) + 12);
        start = best_rise(&values[..=crossing], from).map_or(start, |rise| rise.start);
    }
    start
}

/// Tests the size against the spread of the samples before it, and of their means in ever larger batches. Batch means
/// find a small shift that lasts, and are not fooled by a series that wanders.
fn stands_out(before: &[f64], size: f64, length: usize, shape: Shape) -> bool {
    let widths = std::iter::successors(Some(1), |width| Some(width * 2));
    widths.take_while(|width| *width == 1 || before.len() / width >= 8 && 4 * width <= length).any(|width| {
        let means: Vec<_> = before.rchunks_exact(width).map(mean).collect();
        let spreads = match means.len() {
            ..6 => 20.0,
            6..12 => 8.0,
            _ if shape == Shape::Spike || length <= LONGEST_STEP => 7.0,
            12..20 => 6.0,
            _ => 5.0,
        };
        size > spreads * spread(&means).max(spread(before) / (width as f64).sqrt())
    })
}

/// Whether runs of about this length have recurred from the beginning, as with an hourly job or garbage collection.
fn is_usual(runs: &[Range<usize>], length: usize) -> bool {
    let like: Vec<_> = runs.iter().filter(|run| 3 * run.len() >= length).collect();
    let [first, _, .., last] = like[..] else { return false };
    let period = (last.start - first.start) as f64 / (like.len() - 1) as f64;
    let is_regular =
        like.windows(2).all(|pair| ((pair[1].start - pair[0].start) as f64 - period).abs() < 0.15 * period);
    // By chance, the first of some that come at random may be late.
    first.start as f64 <= if is_regular { 1.3 } else { 3.0 } * period
}

/// Where the series falls to `level` and stays there, for as long as the change had lasted or to its own end.
fn end_of(values: &[f64], change: Range<usize>, level: f64) -> Option<usize> {
    let mut end = change.start + values[change.clone()].iter().rposition(|value| *value > level)? + 1;
    for (index, value) in values.iter().enumerate().skip(end) {
        if *value > level {
            end = index + 1;
        } else if index - end >= (end - change.start).max(5) {
            break;
        }
    }
    (end + 2 < values.len()).then_some(end)
}

/// Whether a person would care. With little noise, a change of a thousandth would stand out too.
fn is_large(change: &Change, values: &[f64]) -> bool {
    let Change { baseline, size, .. } = *change;
    let is_share_of = |all: &f64| (0.9 * all..=*all).contains(&baseline) && values.iter().all(|value| value <= all);
    if let Some(all) = [1.0, 100.0].into_iter().find(is_share_of).filter(|_| size < 0.0) {
        // A success rate, of which the remainder counts.
        return -size >= (2.0 * (all - baseline)).clamp(0.005 * all, 0.1 * all);
    }
    let is_brief = change.shape == Shape::Spike || values.len() - change.start <= LONGEST_STEP;
    let is_stray_count = size > 0.0 && size <= 2.0 && values.iter().all(|value| value.fract() == 0.0);
    match change.shape {
        _ if is_stray_count && size < 1.0 && size * ((values.len() - change.start) as f64) < 8.0 => false,
        _ if is_brief => size.abs() >= 0.5 * baseline.abs() && !is_stray_count,
        Shape::Ramp => size.abs() >= 0.05 * baseline.abs(),
        _ => size.abs() >= 0.1 * baseline.abs(),
    }
}

/// A ramp from the first sample on. It may have reached a limit and stayed there, or ended in a late restart.
fn trend(values: &[f64]) -> Option<Change> {
    let distance = |value: f64| (value - values[0]).abs();
    let farthest = values.iter().map(|value| distance(*value)).fold(0.0, f64::max);
    let top = values.iter().position(|value| distance(*value) >= 0.97 * farthest)?;
    let stays = 6 * top >= values.len() && distance(median(&values[top..])) >= 0.9 * farthest;
    steady_ramp(values).or_else(|| steady_ramp(&values[..=top]).filter(|_| stays || 2 * top > values.len()))
}

/// Each fifth of the samples is beyond the one before it.
fn steady_ramp(values: &[f64]) -> Option<Change> {
    let fifths: Vec<_> = values.chunks_exact((values.len() / 5).max(2)).take(5).collect();
    let levels = <[f64; 5]>::try_from(Vec::from_iter(fifths.iter().map(|fifth| median(fifth)))).ok()?;
    let size = levels[4] - levels[0];
    let scatter = median(&Vec::from_iter(fifths.iter().map(|fifth| spread(fifth))));
    let is_steady = size.abs() > 5.0 * scatter && levels.windows(2).all(|pair| (pair[1] - pair[0]) / size > 0.08);
    let baseline = median(&values[..SHORTEST_BASELINE]);
    let change = Change { start: 0, top: values.len(), end: None, shape: Shape::Ramp, baseline, size };
    (is_steady && is_large(&change, values)).then_some(change)
}

/// Spikes of one or two samples, which the search for lasting changes does not see. `top` is the last of them.
fn brief_spikes(values: &[f64], clean: &[f64]) -> Option<Change> {
    let baseline = median(clean);
    let outliers = (SHORTEST_BASELINE..values.len()).filter(|index| values[*index] != clean[*index]);
    let size = outliers.map(|index| values[index] - baseline).max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
    let shares: Vec<_> = values.iter().map(|value| (value - baseline) / size).collect();
    let runs = runs_above(&shares, 1.0 / 3.0);
    let first = runs.first()?;
    let last = runs.last()?;
    // Many series have a long tail, of which one sample must be the largest.
    let is_alone = shares.iter().all(|share| *share > 1.0 / 3.0 || share.abs() <= 0.25);
    let repeats = runs.len() >= 3;
    let goes_on =
        last.end + if repeats { 2 * (last.start - first.start) / (runs.len() - 1) } else { 0 } >= values.len();
    let shape = if goes_on && runs.len() == 1 { Shape::Step } else { Shape::Spike };
    let change =
        Change { start: first.start, top: last.end - 1, end: (!goes_on).then_some(last.end), shape, baseline, size };
    let is_clear = size.abs() > 10.0 * spread(clean) && if repeats { !is_usual(&runs, 1) } else { is_alone };
    (is_clear && first.start >= SHORTEST_BASELINE && is_large(&Change { shape: Shape::Spike, ..change }, values))
        .then_some(change)
}
