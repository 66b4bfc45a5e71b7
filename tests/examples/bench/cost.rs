//! The server's CPU and memory.

use futures_util::stream;

use crate::baselines::bubblewrap;
use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge, megabytes, memory_added, time};
use crate::rig::{Rig, Stage, Tab};

/// It prints 1.3 KB.
const TURN: &str = "run seq 350";
const LONG_HISTORY: usize = 250;
const SESSIONS: usize = 50;
const TURNS_EACH: usize = 4;
const IDLE_SESSIONS: usize = 2000;
const MILLISECONDS_PER_TICK: f64 = 10.0;

/// In milliseconds, of the process itself.
fn cpu_of(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|count| count.parse::<f64>().unwrap() * MILLISECONDS_PER_TICK).sum()
}

/// In a new install, whose heap has no free room to hide it.
async fn rise(stage: &Stage, what: &str, work: impl AsyncFnOnce(&mut Tab)) {
    let rig = stage.start("").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    tab.turn("!true").await;
    let work = async { println!("{what} takes {:.1} s", time(work(&mut tab)).await.as_secs_f64()) };
    let [server, host] = memory_added([rig.server.id(), rig.server.host_id()], work).await;
    judge(&format!("{what}: memory added to the server"), server, "MB", AtMost(30.0));
    judge(&format!("{what}: memory added to the sandbox host"), host, "MB", AtMost(30.0));
}

/// The milliseconds of the server and of the sandbox host, for each of so many turns in each session.
pub async fn cpu_per_turn(rig: &Rig, tabs: &mut [Tab], turns: usize) -> [f64; 2] {
    let before = [rig.server.id(), rig.server.host_id()].map(|pid| (pid, cpu_of(pid)));
    for index in 0..tabs.len() * turns {
        tabs[index % tabs.len()].turn(TURN).await;
    }
    before.map(|(pid, before)| (cpu_of(pid) - before) / (tabs.len() * turns) as f64)
}

pub async fn of_a_turn(stage: &Stage) {
    let rig = stage.start("context_window = 1000000").await;
    let mut tabs = Vec::new();
    for _ in 0..SESSIONS {
        tabs.push(Tab::open(&rig.user, "default").await);
    }
    cpu_per_turn(&rig, &mut tabs, 1).await;
    let [short, host] = cpu_per_turn(&rig, &mut tabs, TURNS_EACH).await;
    let floor = Samples::of(100, async || bubblewrap(stage)).await.show("bubblewrap");
    cpu_per_turn(&rig, &mut tabs[..2], LONG_HISTORY - TURNS_EACH - 1).await;
    let [long, _] = cpu_per_turn(&rig, &mut tabs[..2], 40).await;
    println!(
        "A turn takes {short:.1} ms of the server's CPU and {host:.1} ms of the host's, and {long:.1} ms after {LONG_HISTORY} turns"
    );
    judge("Server CPU for a turn, against bubblewrap's time", short / floor, "times", AtMost(0.5));
    judge(
        &format!("Server CPU for a turn after {LONG_HISTORY} turns, against an early one"),
        long / short,
        "times",
        AtMost(1.5),
    );
}

pub async fn in_memory(stage: &Stage) {
    let rig = stage.start("").await;
    let (server, host) = (rig.server.id(), rig.server.host_id());
    judge("Server memory at start", megabytes(server, "VmRSS:"), "MB", AtMost(40.0));
    println!("       the sandbox host has {:.1} MB", megabytes(host, "VmRSS:"));

    let mut tabs = vec![Tab::open(&rig.user, "default").await];
    let before = megabytes(server, "VmRSS:");
    for _ in 0..IDLE_SESSIONS {
        tabs.push(Tab::open(&rig.user, "default").await);
    }
    let each = (megabytes(server, "VmRSS:") - before) * 1e3 / IDLE_SESSIONS as f64;
    judge("Memory for each idle session with a socket", each, "KB", AtMost(30.0));

    let flood = "!yes 'a line of a log, much like the next one' | head -c 1000000000";
    rise(stage, "1 GB of output", async |tab| drop(tab.turn(flood).await)).await;
    let chunks = std::iter::repeat_n(bytes::Bytes::from(vec![b'x'; 1_000_000]), 1000).map(Ok::<_, std::io::Error>);
    let upload = async |tab: &mut Tab| {
        assert_eq!(tab.session.attach("large", reqwest::Body::wrap_stream(stream::iter(chunks))).await, 201);
        tab.turn("!test $(stat -c %s attachments/large) = 1000000000").await;
    };
    rise(stage, "An upload of 1 GB", upload).await;
}
