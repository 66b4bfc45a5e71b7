//! Made-up series with known onsets, each with many seeded kinds of noise.

use std::f64::consts::TAU;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const SAMPLES: i64 = 240;
const RUNS: usize = 40;

type Curve = fn(f64, &mut Noise) -> f64;

struct Noise {
    random: StdRng,
    drift: f64,
}

impl Noise {
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.random.random::<f64>()).ln()).sqrt() * (TAU * self.random.random::<f64>()).cos()
    }

    /// Each value follows the one before it closely.
    fn wandering(&mut self) -> f64 {
        self.drift = 0.9 * self.drift + 0.44 * self.normal();
        self.drift
    }

    fn count(&mut self, mean: f64) -> f64 {
        (0..100).filter(|_| self.random.random_bool(mean / 100.0)).count() as f64
    }
}

/// For each run of the curve, its shape and the sample of its onset.
fn verdicts(curve: Curve) -> Vec<(String, Option<i64>)> {
    let mut runs =
        Vec::from_iter((0..RUNS as u64).map(|seed| Noise { random: StdRng::seed_from_u64(seed), drift: 0.0 }));
    let header = Vec::from_iter((0..RUNS).map(|run| format!("run{run}"))).join(",");
    let rows = lines(SAMPLES, |at| {
        runs.iter_mut().fold(time(60 * at), |row, noise| format!("{row},{:.4}", curve(at as f64, noise)))
    });
    let printed = triage("metrics --limit 0", &[("m.csv", &format!("time,{header}\n{rows}"))]);
    let verdict = |line: &str| {
        let onset = line
            .split("onset=")
            .nth(1)
            .map(|rest| rest.trim_start_matches("before ")[..20].parse::<jiff::Timestamp>().unwrap());
        (line.split("  ").nth(1).unwrap().to_owned(), onset.map(|onset| (onset.as_second() - START) / 60))
    };
    printed.lines().skip(1).map(verdict).collect()
}

fn after(start: f64, at: f64) -> f64 {
    f64::from(at >= start)
}

#[test]
fn a_fault_is_dated_within_two_samples_and_has_its_shape() {
    let faults: [(&str, &str, i64, Curve); 17] = [
        ("a step", "step up", 150, |at, noise| 100.0 + 5.0 * noise.normal() + 60.0 * after(150.0, at)),
        ("a small step", "step up", 150, |at, noise| 100.0 + 10.0 * noise.normal() + 35.0 * after(150.0, at)),
        ("a fall", "step down", 90, |at, noise| (100.0 + 5.0 * noise.normal()) * (1.0 - after(90.0, at))),
        ("a success rate", "step down", 90, |at, noise| 99.9 + 0.02 * noise.normal() - 2.0 * after(90.0, at)),
        ("errors from none", "step up", 200, |at, noise| (1.0 + noise.count(12.0)) * after(200.0, at)),
        ("the last two samples", "step up", 238, |at, noise| 100.0 + 5.0 * noise.normal() + 400.0 * after(238.0, at)),
        ("a slow leak", "ramp up", 61, |at, noise| 500.0 + 2.0 * noise.normal() + 2.0 * (at - 60.0).max(0.0)),
        ("a leak up to a limit", "ramp up", 61, |at, noise| {
            500.0 + 3.0 * noise.normal() + 6.0 * (at - 60.0).clamp(0.0, 70.0)
        }),
        ("a leak with restarts", "ramp up", 81, |at, noise| {
            500.0 + 3.0 * noise.normal() + 9.0 * ((at - 80.0).max(0.0) % 50.0)
        }),
        ("a leak and then a jump", "ramp up", 61, |at, noise| {
            50.0 + 0.3 * noise.normal() + 0.4 * (at - 60.0).max(0.0) + 900.0 * after(200.0, at)
        }),
        ("a leak from before", "ramp up", 0, |at, noise| 500.0 + 3.0 * noise.normal() + 2.0 * at),
        ("a disk that was filling", "ramp up", 0, |at, noise| (60.0 + 0.3 * at + 0.3 * noise.normal()).min(100.0)),
        ("a leak from before with a restart", "ramp up", 0, |at, noise| {
            500.0 + 5.0 * noise.normal() + 8.0 * (at % 200.0)
        }),
        ("a spike", "spike up", 120, |at, noise| {
            100.0 + 5.0 * noise.normal() + 300.0 * (after(120.0, at) - after(126.0, at))
        }),
        ("one sample", "spike up", 120, |at, noise| 100.0 + 5.0 * noise.normal() + 300.0 * f64::from(at == 120.0)),
        ("a step after a blip", "step up", 180, |at, noise| {
            100.0 + 5.0 * noise.normal() + 500.0 * f64::from(at == 40.0) + 200.0 * after(180.0, at)
        }),
        ("a step among cycles", "step up", 170, |at, noise| {
            100.0 + 30.0 * (at / 40.0 * TAU).sin() + 3.0 * noise.normal() + 400.0 * after(170.0, at)
        }),
    ];
    let mut misses = Vec::new();
    for (name, shape, onset, curve) in faults {
        let is_wrong =
            |(found, at): &(String, Option<i64>)| found != shape || at.is_none_or(|at| (at - onset).abs() > 2);
        let wrong = Vec::from_iter(verdicts(curve).into_iter().filter(is_wrong));
        misses.extend((wrong.len() > RUNS / 20).then(|| format!("{name}: {} such as {:?}", wrong.len(), &wrong[..3])));
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn a_healthy_series_is_flat() {
    let healthy: [(&str, Curve); 9] = [
        ("constant", |_, _| 7.0),
        ("noise", |_, noise| 100.0 + 15.0 * noise.normal()),
        ("wandering", |_, noise| 100.0 + 8.0 * noise.wandering()),
        ("a long tail", |_, noise| 20.0 * (0.6 * noise.normal()).exp()),
        ("rare errors", |_, noise| noise.count(0.05)),
        ("a few errors", |_, noise| noise.count(2.0)),
        ("garbage collection", |at, noise| 300.0 + 12.0 * (at % 17.0) + 5.0 * noise.normal()),
        ("an hourly job", |at, noise| 10.0 + noise.normal() + 70.0 * f64::from((40.0..45.0).contains(&(at % 60.0)))),
        ("days and nights", |at, noise| 100.0 - 60.0 * (at / 72.0 * TAU).cos() + 4.0 * noise.normal()),
    ];
    let mut misses = Vec::new();
    for (name, curve) in healthy {
        let wrong = Vec::from_iter(verdicts(curve).into_iter().filter(|(shape, _)| shape != "flat"));
        misses.extend((wrong.len() > RUNS / 40).then(|| format!("{name}: {} such as {:?}", wrong.len(), &wrong[..2])));
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn counters_and_missing_samples_are_understood() {
    let series = |labels: &str, range: std::ops::Range<i64>, value: fn(i64) -> i64| {
        let values = Vec::from_iter(range.map(|at| format!("[{},\"{}\"]", START + 60 * at, value(at)))).join(",");
        format!(r#"{{"metric":{{{labels}}},"values":[{values}]}}"#)
    };
    let results = [
        series(r#""__name__":"requests_total""#, 0..60, |at| at % 45 * 600),
        series(r#""__name__":"failures_total""#, 0..60, |at| (at - 29).max(0) * 120),
        series(r#""code":"503""#, 40..60, |_| 9),
        series(r#""__name__":"load""#, 0..50, |_| 2),
    ];
    let printed =
        triage("metrics", &[("-", &format!(r#"{{"status":"success","data":{{"result":[{}]}}}}"#, results.join(",")))]);
    assert_eq!(
        Vec::from_iter(printed.lines().skip(1)),
        [
            "rate(failures_total)  step up  onset=2026-03-10T10:30:00Z baseline=0 peak=2 last=2",
            "stdin:{code=503}  step up  onset=2026-03-10T10:40:00Z baseline=9 peak=9 last=9  (first appears)",
            "load  step down  onset=2026-03-10T10:50:00Z baseline=2 peak=2 last=2  (its samples stop)",
            "rate(requests_total)  flat  baseline=10 peak=10 low=10",
        ]
    );
}

#[test]
fn in_each_incident_the_onset_is_found_and_the_decoy_is_listed() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../incidents")).unwrap();
    let cases = Vec::from_iter(cases.map(|entry| entry.unwrap().path()).filter(|case| case.join("task.toml").exists()));
    assert_eq!(cases.len(), 6);
    for case in cases {
        let expected: serde_json::Value =
            serde_json::from_slice(&std::fs::read(case.join("tests/expected.json")).unwrap()).unwrap();
        let printed = triage(&format!("timeline {}", case.join("environment/data").display()), &[]);
        let [found, onset] = [&line(&printed, "Onset: ")[7..27], expected["onset"].as_str().unwrap()]
            .map(|at| at.parse::<jiff::Timestamp>().unwrap());
        assert!(found.duration_since(onset).abs().as_secs() <= 60 * expected["minutes"].as_i64().unwrap(), "{printed}");
        line(&printed, &format!("commits={}", &expected["decoy"].as_str().unwrap()[..8]));
    }
}

#[test]
fn a_lone_spike_is_the_onset_only_if_users_suffer_from_it() {
    let rows = lines(80, |at| format!("{},{}", time(2 * at), if at == 15 { 1800 } else { 45 + at % 7 }));
    for (series, start) in [("blocks_hit", "No onset was found"), ("latency", "Onset: 2026-03-10T10:00:30Z")] {
        let printed = triage("timeline", &[("m.csv", &format!("time,{series}\n{rows}"))]);
        assert!(printed.starts_with(start) && printed.contains("spike up"), "{printed}");
    }
}
