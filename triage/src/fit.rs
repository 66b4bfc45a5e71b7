//! Segmented regression: the level, rise and level that fit some samples best, by least squares.

use crate::statistics::mean;

#[derive(Clone, Copy, PartialEq)]
pub struct Rise {
    /// The first sample above the lower level.
    pub start: usize,
    /// The first sample at the upper level. In a step, that is `start`.
    pub top: usize,
}

impl Rise {
    pub fn length(self) -> usize {
        self.top - self.start + 1
    }
}

/// Running sums of the samples, and of each times its place. With them, any rise is judged in constant time.
struct Sums(Vec<(f64, f64)>);

impl Sums {
    /// How much of the samples' sum of squares the rise explains.
    fn explained(&self, rise: Rise) -> f64 {
        let count = self.0.len() - 1;
        let before = self.0[rise.start];
        let at_top = self.0[rise.top + 1];
        let length = rise.length() as f64;
        let after = (count - rise.top - 1) as f64;
        // The samples have a mean of zero, so those after the top sum to the opposite of the others.
        let product = (at_top.1 - before.1 - (rise.start as f64 - 1.0) * (at_top.0 - before.0)) / length - at_top.0;
        let sum = (length + 1.0) / 2.0 + after;
        let squares = (length + 1.0) * (2.0 * length + 1.0) / (6.0 * length) + after;
        product.max(0.0).powi(2) / (squares - sum * sum / count as f64)
    }

    fn best(&self, rises: impl Iterator<Item = Rise>) -> Option<Rise> {
        rises.map(|rise| (self.explained(rise), rise)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rise)| rise)
    }
}

/// Of `values[from..]`. It is a step, unless a ramp fits better by the Bayesian information criterion.
pub fn best_rise(values: &[f64], from: usize) -> Option<Rise> {
    let values = &values[from..];
    let count = values.len();
    let mean = mean(values);
    let running = values.iter().enumerate().scan((0.0, 0.0), |sums, (place, value)| {
        *sums = (sums.0 + value - mean, sums.1 + place as f64 * (value - mean));
        Some(*sums)
    });
    let sums = Sums([(0.0, 0.0)].into_iter().chain(running).collect());
    let step = sums.best((1..count).map(|start| Rise { start, top: start }))?;
    // A coarse search, and then each end by itself.
    let lengths =
        std::iter::successors(Some(2), |length| Some(length + 1 + length / 4)).take_while(|length| *length < count);
    let coarse = lengths.flat_map(|length| {
        (1..count).step_by(1 + length / 8).map(move |start| Rise { start, top: (start + length - 1).min(count - 1) })
    });
    let mut ramp = sums.best(coarse).unwrap_or(step);
    for _ in 0..3 {
        ramp = sums.best((ramp.start..count).map(|top| Rise { top, ..ramp }))?;
        ramp = sums.best((1..=ramp.top).map(|start| Rise { start, ..ramp }))?;
    }
    let total: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let variance = ((total - sums.explained(ramp)) / count as f64).max(total * 1e-12);
    let is_ramp = sums.explained(ramp) - sums.explained(step) > 2.0 * (count as f64).ln() * variance;
    let Rise { start, top } = if is_ramp { ramp } else { step };
    Some(Rise { start: from + start, top: from + top })
}
