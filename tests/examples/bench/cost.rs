//! The server's CPU and memory.

use futures_util::stream;
use glovebox_tests::process::memory_of;

use crate::figures::Target::AtMost;
use crate::figures::{judge, time};
use crate::rig::{Stage, Tab};

const SESSIONS: usize = 100;
const TURNS_EACH: usize = 4;
const IDLE_SESSIONS: usize = 2000;
const MILLISECONDS_PER_TICK: f64 = 10.0;

/// In milliseconds, of the process itself.
fn cpu_of(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|count| count.parse::<f64>().unwrap() * MILLISECONDS_PER_TICK).sum()
}

pub fn megabytes(pid: u32, field: &str) -> f64 {
    memory_of(pid, field) as f64 * 1.024e-3
}

/// How far memory rises above where it stood, in a new install, whose heap has no free room to hide that.
async fn rise(stage: &Stage, what: &str, work: impl AsyncFnOnce(&mut Tab)) {
    let rig = stage.start("").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    tab.turn("!true").await;
    let processes = [("server", rig.server.id()), ("sandbox host", rig.server.host_id())].map(|(name, pid)| {
        std::fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
        (name, pid, megabytes(pid, "VmRSS:"))
    });
    println!("{what} takes {:.1} s", time(work(&mut tab)).await.as_secs_f64());
    for (name, pid, before) in processes {
        judge(&format!("memory added to the {name}"), megabytes(pid, "VmHWM:") - before, "MB", AtMost(30.0));
    }
}

pub async fn measure(stage: &Stage) {
    let rig = stage.start("").await;
    let (server, host) = (rig.server.id(), rig.server.host_id());
    judge("server memory at start", megabytes(server, "VmRSS:"), "MB", AtMost(40.0));
    println!("       the sandbox host has {:.1} MB", megabytes(host, "VmRSS:"));

    let mut tabs = vec![Tab::open(&rig.user, "default").await];
    let before = megabytes(server, "VmRSS:");
    for _ in 0..IDLE_SESSIONS {
        tabs.push(Tab::open(&rig.user, "default").await);
    }
    let each = (megabytes(server, "VmRSS:") - before) * 1e3 / IDLE_SESSIONS as f64;
    judge("memory per idle session with a socket", each, "KB", AtMost(30.0));

    tabs.truncate(SESSIONS);
    for tab in &mut tabs {
        tab.turn("run true").await;
    }
    let before = [server, host].map(cpu_of);
    for index in 0..SESSIONS * TURNS_EACH {
        tabs[index % SESSIONS].turn("run echo hello").await;
    }
    let per_turn = |pid, before| (cpu_of(pid) - before) / (SESSIONS * TURNS_EACH) as f64;
    judge("server CPU for a turn of one command", per_turn(server, before[0]), "ms", AtMost(4.0));
    println!("       the sandbox host takes {:.1} ms", per_turn(host, before[1]));

    let flood = "!yes 'a line of a log, much like the next one' | head -c 1000000000";
    rise(stage, "1 GB of output", async |tab| drop(tab.turn(flood).await)).await;
    let chunks = std::iter::repeat_n(bytes::Bytes::from(vec![b'x'; 1_000_000]), 1000).map(Ok::<_, std::io::Error>);
    let upload = async |tab: &mut Tab| {
        assert_eq!(tab.session.attach("large", reqwest::Body::wrap_stream(stream::iter(chunks))).await, 201);
        tab.turn("!test $(stat -c %s attachments/large) = 1000000000").await;
    };
    rise(stage, "A 1 GB upload, on to the sandbox,", upload).await;
}
