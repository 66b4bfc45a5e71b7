//! What the fuzzer runs, and the inputs that it starts from. CONTRIBUTING.md says how to use it.

mod masking;
pub mod postgres;
mod protocol;

use std::sync::LazyLock;

use clap::Parser;
use tokio::runtime::{Builder, Runtime};

pub const TARGETS: [&str; 9] =
    ["gate", "gateway", "postgres", "masking", "archives", "protocol", "model", "hook", "triage"];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// Panics if the input has found a fault.
pub fn run(target: &str, input: &[u8]) {
    match target {
        "gate" => glovebox::gate(input),
        "gateway" => {
            RUNTIME.block_on(sandbox_host::gateway(input));
            sandbox_host::postgres_opening(input);
        }
        "postgres" => drop(postgres::run(input)),
        "masking" => masking::stream(input),
        "archives" => masking::file(input),
        "protocol" => protocol::run(input),
        "model" => glovebox::model(input),
        "hook" => glovebox::hook(input),
        "triage" => triage(input),
        _ => panic!("the targets are {TARGETS:?}"),
    }
}

/// Each line of a target's file in `seeds` is an input, in which `%0a` and the like stand for bytes.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let listed = std::fs::read_to_string(format!("{}/seeds/{target}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let lines = listed.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    let mut seeds = Vec::from_iter(lines.map(|line| percent_encoding::percent_decode_str(line).collect()));
    match target {
        "gate" => seeds.extend(glovebox::gate_seeds()),
        "archives" => seeds.extend(masking::archives()),
        _ => {}
    }
    seeds
}

fn triage(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let command = ["timeline", "patterns", "metrics"][input.len() % 3];
    let (arguments, mut output) = (["triage", command, file.path().to_str().unwrap()], Vec::new());
    triage::run(triage::Cli::parse_from(arguments), &mut output).ok();
    let is_hidden = |character: char| character.is_control() && !['\n', '\t'].contains(&character);
    assert!(!String::from_utf8(output).unwrap().contains(is_hidden), "a control character is printed");
}
