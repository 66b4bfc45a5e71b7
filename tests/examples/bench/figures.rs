//! Samples, and how they are printed.

use std::time::{Duration, Instant};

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

    /// In milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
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

pub fn judge(what: &str, value: f64, unit: &str, target: Target) {
    let (words, bound, holds) = match target {
        Target::AtLeast(bound) => ("at least", bound, value >= bound),
        Target::AtMost(bound) => ("at most", bound, value <= bound),
    };
    println!("  {} {what}: {value:.1} {unit} (target: {words} {bound})", if holds { "ok  " } else { "MISS" });
}
