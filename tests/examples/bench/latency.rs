//! How long a user waits, beside Docker and bubblewrap.

use std::time::Duration;

use glovebox_tests::client::Client;
use glovebox_tests::server::Server;

use crate::baselines::{Docker, bubblewrap};
use crate::figures::Target::{AtLeast, AtMost};
use crate::figures::{Samples, judge, time};
use crate::rig::{FIRST_COMMAND, Stage, Tab};

pub const SMALL_CHANGE: &str = "echo $RANDOM >> app/0/src/lib.rs";
pub const WRITE_MUCH: &str = "mkdir much && head -c 307200000 /dev/urandom | split -b 15360 -a 4 - much/";
/// Longer than a project's sources are taken to be unchanged.
pub const PAUSE: Duration = Duration::from_millis(2100);
/// Longer than a process waits for the next step, and than a history stays in memory.
pub const LONG_PAUSE: Duration = Duration::from_secs(80);

pub async fn first_command(user: &Client, project: &str) -> Duration {
    let mut tab = None;
    let opening = time(async { tab = Some(Tab::open(user, project).await) }).await;
    let mut tab = tab.unwrap();
    let (running, _) = tab.turn(&format!("!{FIRST_COMMAND}")).await;
    tab.session.act("archive").await;
    opening + running
}

pub async fn beside_the_alternatives(stage: &Stage) {
    let (docker, rig) = (Docker::start(stage).await, stage.start("").await);
    let (mut tab, mut container) = (Tab::open(&rig.user, "default").await, docker.first_command());
    tab.turn("!true").await;
    first_command(&rig.user, "large").await;
    // Setting up has left much to write, which would slow whichever side came first.
    rustix::fs::sync();

    let (mut talking, mut writer) = (Tab::open(&rig.user, "default").await, Tab::open(&rig.user, "default").await);
    let [own, called, writing, floor, exec] = Samples::side_by_side(20, async |side| match side {
        0 => tab.turn("!true").await.0,
        1 => talking.turn("run true").await.0,
        2 => writer.turn(&format!("!{SMALL_CHANGE}")).await.0,
        3 => bubblewrap(stage),
        _ => time(async { docker.exec(&container, "true") }).await,
    })
    .await;
    let own = own.show("A command on a warm sandbox");
    called.show("The same, when the model calls it");
    let writing = writing.show("A command that writes, after another that did");
    let (exec, floor) = (exec.show("docker exec"), floor.show("bubblewrap"));
    judge("A warm command, faster than docker exec", exec / own, "times", AtLeast(6.0));
    judge("A warm command, against bubblewrap", own / floor, "times", AtMost(1.5));
    judge("A command that writes, against bubblewrap", writing / floor, "times", AtMost(2.0));

    after_a_long_pause(&rig.user).await;
    writing_in_a_row(&mut Tab::open(&rig.user, "default").await, "").await;

    let theirs = Samples::of(10, async || {
        let mut container = String::new();
        let took = time(async { container = docker.first_command() }).await;
        docker.remove(&container);
        took
    });
    let theirs = theirs.await.show("docker run, cp, exec");
    rustix::fs::sync();
    for (count, pause, when) in [(100, Duration::ZERO, "in a row"), (9, PAUSE, "after a pause")] {
        let sample = async |project| {
            tokio::time::sleep(pause).await;
            first_command(&rig.user, project).await
        };
        let own = Samples::of(count, async || sample("default").await)
            .await
            .show(&format!("A new session's first command, {when}"));
        let large = Samples::of(count, async || sample("large").await).await.show("The same with ten times the files");
        judge(&format!("A first command {when}, faster than Docker"), theirs / own, "times", AtLeast(10.0));
        judge(&format!("A first command {when}, with ten times the files"), large / own, "times", AtMost(1.5));
    }

    undoing(&mut tab, &docker, &mut container, 10, ("", 10.0)).await;
    println!("With 300 MB in 20,000 files written earlier:");
    tab.turn(&format!("!{WRITE_MUCH}")).await;
    docker.exec(&container, WRITE_MUCH);
    undoing(&mut tab, &docker, &mut container, 3, (" with 300 MB written", 50.0)).await;
    writing_in_a_row(&mut tab, " with 300 MB written").await;
}

async fn after_a_long_pause(user: &Client) {
    let (mut tabs, mut times) = (Vec::new(), Vec::new());
    for _ in 0..9 {
        let mut tab = Tab::open(user, "default").await;
        tab.turn(&format!("run {SMALL_CHANGE}")).await;
        tabs.push(tab);
    }
    tokio::time::sleep(LONG_PAUSE).await;
    for tab in &mut tabs {
        times.push(tab.turn("run true").await.0);
    }
    Samples::new(times).show("A command that the model calls, after a long pause");
}

async fn writing_in_a_row(tab: &mut Tab, when: &str) {
    rustix::fs::sync();
    let mut numbers = 1..;
    let write = |number| format!("!{SMALL_CHANGE}; mkdir -p notes; seq {number} > notes/{number}");
    let times = Samples::of(500, async || tab.turn(&write(numbers.next().unwrap())).await.0).await;
    let slowest = times.percentile(100) / times.show("500 commands in a row that each change a file and add one");
    judge(&format!("The slowest of 500 writing commands{when}, against their median"), slowest, "times", AtMost(5.0));
}

pub async fn checkpoint(tab: &mut Tab) -> Duration {
    tab.turn(&format!("!{SMALL_CHANGE}")).await;
    tab.turn("checkpoint").await.0
}

pub async fn undo_and_go_on(tab: &mut Tab) -> Duration {
    let (_, change) = tab.turn(&format!("!{SMALL_CHANGE}")).await;
    time(tab.session.undo(&change["call_id"])).await + tab.turn("!true").await.0
}

async fn undoing(tab: &mut Tab, docker: &Docker, container: &mut String, count: usize, (when, target): (&str, f64)) {
    rustix::fs::sync();
    let own = Samples::of(50, async || checkpoint(tab).await);
    let own_checkpoint = own.await.show("A checkpoint after a small change, when the model calls for it");
    let own = Samples::of(50, async || undo_and_go_on(tab).await);
    let own_undo = own.await.show("An undo and the next command");

    let mut checkpoint = String::new();
    let theirs = Samples::of(count, async || {
        docker.exec(container, SMALL_CHANGE);
        time(async { checkpoint = docker.commit(container) }).await
    });
    let commit = theirs.await.show("docker commit");
    rustix::fs::sync();
    let theirs =
        Samples::of(count, async || time(async { *container = docker.undo_and_go_on(container, &checkpoint) }).await);
    let undo = theirs.await.show("docker rm, run, exec");
    judge(&format!("A checkpoint{when}, faster than Docker"), commit / own_checkpoint, "times", AtLeast(target));
    judge(&format!("An undo and the next command{when}, faster than Docker"), undo / own_undo, "times", AtLeast(15.0));
}

/// Each backend's name and configuration. It has no sign-in, since `local` allows none.
pub fn backends(stage: &Stage, docker: &Docker) -> [(&'static str, String); 4] {
    let table = |keys: &str| format!("[sandboxes.default]\n{keys}\n");
    let project = format!("[projects.default]\nsources = [{{ path = {:?} }}]", stage.trees.join("default/app"));
    [
        ("embedded", table(&format!("base = {:?}", stage.base))),
        ("docker", docker.image.config()),
        ("virtual", table("backend = 'virtual'")),
        ("local", table("backend = 'local'")),
    ]
    .map(|(name, pool)| (name, pool + &project))
}

pub async fn of_each_backend(stage: &Stage) {
    let docker = Docker::start(stage).await;
    for (name, config) in backends(stage, &docker) {
        let server = Server::with(&config).await;
        let user = server.local_user().await;
        let mut tab = Tab::open(&user, "default").await;
        tab.turn("!true").await;
        rustix::fs::sync();
        Samples::of(15, async || first_command(&user, "default").await)
            .await
            .show(&format!("{name}: a new session's first command"));
        Samples::of(30, async || tab.turn("!true").await.0).await.show(&format!("{name}: a command on a warm sandbox"));
    }
}
