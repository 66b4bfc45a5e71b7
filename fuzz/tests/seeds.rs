//! The fuzzer's own inputs, among which are all that it has found.

use glovebox_fuzz::{TARGETS, postgres, run, seeds};
use glovebox_tests::holds;
use glovebox_tests::services::Postgres;

#[test]
fn no_seed_finds_a_fault() {
    let database = tokio::runtime::Runtime::new().unwrap().block_on(Postgres::of_version_15());
    postgres::prepare(database.port);
    assert!(holds(&postgres::run(b"QTABLE orders"), "CHF") && holds(&postgres::run(b"QTRUNCATE orders"), "not run"));
    for target in TARGETS {
        for seed in seeds(target) {
            println!("{target}: {}", seed.escape_ascii());
            run(target, &seed);
        }
    }
}
