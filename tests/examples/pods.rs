//! How long a first command takes with a warm pod and without one, on a real kubelet. `scripts/test-kubernetes --bench` runs it.

use std::time::{Duration, Instant};

use glovebox_tests::client::Client;
use glovebox_tests::kubernetes::Installed;
use glovebox_tests::{json, until};

const ROUNDS: usize = 9;
const TURNS: u32 = 100;
/// A source tree that the server's image happens to have.
const PROJECT: &str = "[projects.default]\nsources = [{ path = '/usr/share/perl' }]";
/// Until a server's regular upkeep has connected to a new warm pod.
const UPKEEP: Duration = Duration::from_secs(12);

async fn timed(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// The medians of a session's first command and of its second, and of a pod's time from its creation to being Ready.
async fn measure(release: &Installed, client: &Client, is_warm: bool) -> [f64; 3] {
    let (mut first, mut second, mut ready) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        if is_warm {
            release.until_warm().await;
            tokio::time::sleep(UPKEEP).await;
        }
        let session = client.new_session().await;
        let pod_is_ready = async {
            if !is_warm {
                release.in_sandboxes("wait --for create pods -l glovebox.pool").await;
                release.in_sandboxes("wait --for condition=Ready pods -l glovebox.pool").await;
            }
        };
        let times = tokio::join!(timed(session.sh("true")), timed(pod_is_ready));
        first.push(times.0);
        ready.push(times.1);
        second.push(timed(session.sh("true")).await);
        let name = release.only_sandbox().await;
        session.act("archive").await;
        until("the pod to go", async || !release.in_sandboxes("get pods").await.contains(&name)).await;
    }
    [first, second, ready].map(median)
}

#[tokio::main]
async fn main() {
    let mut release = Installed::prepare("bench").await;
    release.install(json!({ "config": PROJECT, "sandboxes": { "warmPods": 0 } }), &[]).await;
    release.until_ready().await;
    let client = release.sign_in("alice").await;
    until("the first pod to go", async || release.in_sandboxes("get pods -o name").await.is_empty()).await;
    let [cold, _, ready] = measure(&release, &client, false).await;
    release.upgrade(json!({ "sandboxes": { "warmPods": 1 } })).await;
    release.until_ready().await;
    let [warm, later, _] = measure(&release, &client, true).await;
    println!("a new pod is Ready after {ready:.0} ms, and a first command on one takes {cold:.0} ms");
    println!("a first command on a warm pod takes {warm:.0} ms, which is {:.2} of the time to Ready", warm / ready);
    println!("a later command takes {later:.0} ms");

    let (session, before) = (client.new_session().await, release.server_cpu().await);
    for turn in 0..TURNS {
        let command = json!({ "command": format!("echo {turn} > file") });
        assert_eq!(release.model.calls(&session, "bash", command).await["exit_code"], 0);
    }
    println!("a turn of one command takes {:.0?} of the server's CPU", (release.server_cpu().await - before) / TURNS);
    let host = release.peak_memory("bench-sandboxes", &release.only_sandbox().await).await;
    let server = release.peak_memory("bench", "deployment/bench").await;
    println!("a sandbox's host has used {} MB at most, and the server {} MB", host / 1000, server / 1000);
    release.remove().await;
}
