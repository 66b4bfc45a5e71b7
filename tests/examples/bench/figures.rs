//! Samples, and how they are printed.

use std::time::{Duration, Instant};

use glovebox_tests::process::memory_of;

use crate::chart;

const SAMPLES_IN_A_ROW: usize = 10;

pub struct Samples(Vec<Duration>);

pub async fn time(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

impl Samples {
    pub fn new(mut samples: Vec<Duration>) -> Self {
        samples.sort();
        Self(samples)
    }

    /// One more is taken first and dropped, to warm the caches.
    pub async fn of(count: usize, mut take: impl AsyncFnMut() -> Duration) -> Self {
        let mut samples = Vec::new();
        for _ in 0..=count {
            samples.push(take().await);
        }
        Self::new(samples.split_off(1))
    }

    /// The sides take turns, a few samples each, so that a change in the machine's speed touches them alike.
    pub async fn side_by_side<const N: usize>(
        rounds: usize,
        mut take: impl AsyncFnMut(usize) -> Duration,
    ) -> [Self; N] {
        let mut sides = [const { Vec::new() }; N];
        for _ in 0..rounds {
            for (side, samples) in sides.iter_mut().enumerate() {
                samples.extend(Self::of(SAMPLES_IN_A_ROW, async || take(side).await).await.0);
            }
        }
        sides.map(Self::new)
    }

    /// In milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<Duration>().as_secs_f64() * 1e3 / self.0.len() as f64
    }

    /// Returns the median.
    pub fn show(&self, what: &str) -> f64 {
        println!(
            "{what:<66} median {:>8.1} ms   p99 {:>8.1} ms   n = {}",
            self.percentile(50),
            self.percentile(99),
            self.0.len()
        );
        self.percentile(50)
    }
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// Also adds the figure to the chart.
pub fn judge(what: &str, value: f64, unit: &str, target: Target) {
    let (words, bound, share) = match target {
        Target::AtLeast(bound) => ("at least", bound, bound / value),
        Target::AtMost(bound) => ("at most", bound, value / bound),
    };
    let figure = format!("{value:.2} {unit} (target: {words} {bound})");
    println!("  {} {what}: {figure}", if share <= 1.0 { "ok  " } else { "MISS" });
    chart::add(what, &figure, share);
}

pub fn megabytes(pid: u32, field: &str) -> f64 {
    memory_of(pid, field) as f64 * 1.024e-3
}

/// How many megabytes each process rises above where it stood.
pub async fn memory_added<const N: usize>(pids: [u32; N], work: impl Future) -> [f64; N] {
    let before = pids.map(|pid| {
        std::fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
        (pid, megabytes(pid, "VmRSS:"))
    });
    work.await;
    before.map(|(pid, before)| megabytes(pid, "VmHWM:") - before)
}
