//! The benchmark. `scripts/bench` runs it, and docs/performance.md says what each figure means.

mod alerts;
mod baselines;
mod builds;
mod cache;
mod chart;
mod cost;
mod figures;
mod gate;
mod growth;
mod history;
mod latency;
mod logs;
mod model;
mod page;
mod rig;
mod scale;
mod sources;
mod triage;

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit};

const PARTS: &str = "latency backends history cpu memory cache http sql alerts growth scale page triage";

#[tokio::main]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let (base, wanted) =
        (PathBuf::from(arguments.next().expect("the base system's folder")), Vec::from_iter(arguments));
    if let [part, other] = &wanted[..]
        && part == "against"
    {
        return builds::compare(&rig::Stage::new(base).await, other.into()).await;
    }
    assert!(wanted.iter().all(|part| PARTS.split(' ').any(|own| own == part)), "the parts are: {PARTS}");
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).unwrap();

    let stage = rig::Stage::new(base).await;
    for part in PARTS.split(' ').filter(|part| wanted.is_empty() || wanted.iter().any(|name| name == part)) {
        println!("\n## {part}");
        match part {
            "latency" => latency::beside_the_alternatives(&stage).await,
            "backends" => latency::of_each_backend(&stage).await,
            "history" => history::measure(&stage).await,
            "cpu" => cost::of_a_turn(&stage).await,
            "memory" => cost::in_memory(&stage).await,
            "cache" => cache::measure(&stage).await,
            "http" => gate::http(&stage).await,
            "sql" => gate::sql(&stage).await,
            "alerts" => alerts::measure(&stage).await,
            "growth" => growth::measure(&stage).await,
            "scale" => scale::measure(&stage).await,
            "page" => page::measure().await,
            _ => triage::measure(&stage).await,
        }
    }
    let chart = stage.base.with_file_name("performance.svg");
    std::fs::write(&chart, chart::svg()).unwrap();
    println!("\nThe chart is in {}", chart.display());
}
