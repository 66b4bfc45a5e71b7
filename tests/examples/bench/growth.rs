//! What ten times the stored events and sessions cost.

use glovebox_tests::client::text;
use glovebox_tests::{Value, json};

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge, megabytes, time};
use crate::rig::{Rig, Stage, Tab};

const SESSIONS: usize = 500;
const TURNS: usize = 200;
const MEASURES: [&str; 3] = ["A turn of one command", "Opening the session", "Listing sessions"];

/// The model's window is full at any size, so what it is sent does not grow.
async fn filled(stage: &Stage, times: usize) -> (Rig, Tab) {
    let rig = stage.start("context_window = 8000").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    for _ in 0..times * SESSIONS {
        rig.user.new_session_with(json!({ "title": "Why is it slow?" })).await.send("Hello").await;
    }
    for _ in 0..times * TURNS {
        tab.turn("run seq 100").await;
    }
    println!("{} sessions, and {} events in this one", times * SESSIONS, tab.session.get("").await["last_seq"]);
    (rig, tab)
}

/// As the page does it.
pub async fn open(tab: &Tab) {
    let session = &tab.session;
    session.client.visit(&session.path("")).await.text().await.unwrap();
    let last = session.get("/overview").await["session"]["last_seq"].as_u64().unwrap();
    session.get(&format!("/events?after={}&html=true", last - 100)).await;
    session.stream(last).await.next().await;
}

pub async fn measure(stage: &Stage) {
    let mut installs = [filled(stage, 1).await, filled(stage, 10).await];
    for (index, measure) in MEASURES.into_iter().enumerate() {
        let [small, large] = Samples::side_by_side(10, async |side| match (index, &mut installs[side]) {
            (0, (_, tab)) => time(tab.turn("run seq 100")).await,
            (1, (_, tab)) => time(open(tab)).await,
            (_, (rig, _)) => time(rig.user.ok("GET", "/sessions?view=open", Value::Null)).await,
        })
        .await;
        let (small, large) = (small.show(measure), large.show("The same with ten times as much stored"));
        judge(&format!("{measure}, with ten times as much stored"), large / small, "times", AtMost(1.25));
    }
    let [small, large] = installs.map(|(rig, _)| megabytes(rig.server.id(), "VmHWM:"));
    println!("The server has taken at most {small:.0} MB, and {large:.0} MB");
    judge("Memory, with ten times as much stored", large / small, "times", AtMost(1.5));
    opening_an_output(stage).await;
}

async fn opening_an_output(stage: &Stage) {
    let (rig, mut sessions) = (stage.start("").await, Vec::new());
    for commands in [10, 300] {
        let (mut tab, mut calls) = (Tab::open(&rig.user, "default").await, Vec::new());
        for _ in 0..commands {
            calls.push(tab.turn("!seq 10000").await.1["call_id"].take());
        }
        sessions.push((tab.session, format!("/outputs/{}", text(&calls[commands / 2]))));
    }
    let [few, many] =
        Samples::side_by_side(20, async |side| time(sessions[side].0.download(&sessions[side].1)).await).await;
    let (few, many) = (few.show("Opening one output of 10"), many.show("Opening one output of 300"));
    judge("Opening one output of 300, against one of 10", many / few, "times", AtMost(1.1));
}
