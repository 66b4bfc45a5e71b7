//! The benchmark. `scripts/bench` runs it, and docs/performance.md says what each figure means.

mod baselines;
mod cost;
mod figures;
mod growth;
mod history;
mod latency;
mod model;
mod page;
mod rig;
mod scale;
mod triage;

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit};

const PARTS: [&str; 8] = ["latency", "backends", "history", "cost", "growth", "scale", "page", "triage"];

#[tokio::main]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let (base, wanted) =
        (PathBuf::from(arguments.next().expect("the base system's folder")), Vec::from_iter(arguments));
    assert!(wanted.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).unwrap();

    let stage = rig::Stage::new(base).await;
    for part in PARTS.into_iter().filter(|part| wanted.is_empty() || wanted.iter().any(|name| name == part)) {
        println!("\n## {part}");
        match part {
            "latency" => latency::beside_the_alternatives(&stage).await,
            "backends" => latency::of_each_backend(&stage).await,
            "history" => history::measure(&stage).await,
            "cost" => cost::measure(&stage).await,
            "growth" => growth::measure(&stage).await,
            "scale" => scale::measure(&stage).await,
            "page" => page::measure().await,
            _ => triage::measure(&stage).await,
        }
    }
}
