//! This build against another, which shows whether a change has made anything slower.

use std::path::PathBuf;
use std::time::Duration;

use glovebox_tests::Value;
use glovebox_tests::process::binary;
use glovebox_tests::server::Server;

use crate::baselines::Docker;
use crate::cost::cpu_per_turn;
use crate::figures::{Samples, megabytes, time};
use crate::growth;
use crate::latency::{
    LONG_PAUSE, PAUSE, SMALL_CHANGE, WRITE_MUCH, backends, checkpoint, first_command, undo_and_go_on,
};
use crate::rig::{Rig, Stage, Tab};

const ROUNDS: usize = 10;
const IDLE_SESSIONS: usize = 30;

struct Build {
    rig: Rig,
    tab: Tab,
}

fn show(what: &str, [own, other]: [f64; 2]) {
    println!("{what:<60} {own:>8.1} {other:>8.1} {:>8.2}", own / other);
}

async fn measure(
    what: &str,
    builds: &mut [Build; 2],
    rounds: usize,
    mut take: impl AsyncFnMut(&mut Build) -> Duration,
) {
    rustix::fs::sync();
    let sides = Samples::side_by_side(rounds, async |side| take(&mut builds[side]).await).await;
    show(what, sides.map(|samples| samples.percentile(50)));
}

pub async fn compare(stage: &Stage, other: PathBuf) {
    let start = async |binary| {
        let rig = stage.start_build(binary, "context_window = 1000000").await;
        Build { tab: Tab::open(&rig.user, "default").await, rig }
    };
    let builds = &mut [start(binary()).await, start(other.clone()).await];
    println!("{:<60} {:>8} {:>8} {:>8}", "Medians in milliseconds", "This", "Other", "Ratio");
    show("Memory at start, in MB", builds.each_ref().map(|build| megabytes(build.rig.server.id(), "VmRSS:")));

    let write = format!("!{SMALL_CHANGE}");
    for (what, text) in
        [("A warm command", "!true"), ("The same, by the model", "run true"), ("One that writes", &write)]
    {
        measure(what, builds, ROUNDS, async |build| build.tab.turn(text).await.0).await;
    }
    measure("Opening that session", builds, ROUNDS, async |build| time(growth::open(&build.tab)).await).await;
    for (what, project) in [("A new session's first command", "default"), ("The same with 10,000 files", "large")] {
        measure(what, builds, ROUNDS, async |build| first_command(&build.rig.user, project).await).await;
        let after_a_pause = async |build: &mut Build| {
            tokio::time::sleep(PAUSE).await;
            first_command(&build.rig.user, project).await
        };
        measure("The same, when the sources are scanned again", builds, 1, after_a_pause).await;
    }
    for (when, first) in [("", "true"), (" with 300 MB written", WRITE_MUCH)] {
        for build in builds.iter_mut() {
            build.tab = Tab::open(&build.rig.user, "default").await;
            build.tab.turn(&format!("!{first}")).await;
        }
        measure(&format!("A checkpoint{when}"), builds, ROUNDS, async |build| checkpoint(&mut build.tab).await).await;
        let undo = async |build: &mut Build| undo_and_go_on(&mut build.tab).await;
        measure(&format!("An undo and the next command{when}"), builds, ROUNDS, undo).await;
    }
    with_many_sessions(builds).await;
    let list = async |build: &mut Build| time(build.rig.user.ok("GET", "/sessions?view=open", Value::Null)).await;
    measure("Listing sessions", builds, ROUNDS, list).await;
    on_each_backend(stage, other).await;
}

async fn on_each_backend(stage: &Stage, other: PathBuf) {
    let docker = Docker::start(stage).await;
    for (name, config) in backends(stage, &docker) {
        let start = async |binary| {
            let server = Server::prepare().of_build(binary).start(&config).await;
            let user = server.local_user().await;
            Build { tab: Tab::open(&user, "default").await, rig: Rig { user, server } }
        };
        let builds = &mut [start(binary()).await, start(other.clone()).await];
        let first = async |build: &mut Build| first_command(&build.rig.user, "default").await;
        measure(&format!("{name}: a new session's first command"), builds, 3, first).await;
        measure(&format!("{name}: a warm command"), builds, 5, async |build| build.tab.turn("!true").await.0).await;
    }
}

async fn with_many_sessions(builds: &[Build; 2]) {
    let (mut tabs, mut cpu, mut times) = ([Vec::new(), Vec::new()], [[0.0; 2]; 2], [Vec::new(), Vec::new()]);
    for side in (0..2).cycle().take(2 * IDLE_SESSIONS) {
        let mut tab = Tab::open(&builds[side].rig.user, "default").await;
        tab.turn(&format!("run {SMALL_CHANGE}")).await;
        tabs[side].push(tab);
    }
    tokio::time::sleep(LONG_PAUSE).await;
    for index in 0..2 * IDLE_SESSIONS {
        times[index % 2].push(tabs[index % 2][index / 2].turn("run true").await.0);
        // What one build prepares for its next command must not count against the other.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    show("A command by the model, after a long pause", times.map(|times| Samples::new(times).percentile(50)));
    for side in (0..2).cycle().take(2 * ROUNDS) {
        let [server, host] = cpu_per_turn(&builds[side].rig, &mut tabs[side], 2).await;
        cpu[0][side] += server / ROUNDS as f64;
        cpu[1][side] += host / ROUNDS as f64;
    }
    show("The server's CPU for a turn, on average", cpu[0]);
    show("The sandbox host's", cpu[1]);
}
