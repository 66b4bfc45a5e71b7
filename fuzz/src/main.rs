//! One program for all targets. `scripts/fuzz` runs it.
#![no_main]

use std::env;
use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| env::var("GLOVEBOX_FUZZ_TARGET").unwrap());

fn prepare() {
    let corpus = std::path::PathBuf::from(env::var("GLOVEBOX_FUZZ_CORPUS").unwrap());
    for (number, seed) in glovebox_fuzz::seeds(&TARGET).into_iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    if *TARGET == "postgres" {
        glovebox_fuzz::postgres::prepare(env::var("PGPORT").unwrap().parse().unwrap());
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| glovebox_fuzz::run(&TARGET, input));
