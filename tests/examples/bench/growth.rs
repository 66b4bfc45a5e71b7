//! What ten times the stored events and sessions cost.

use glovebox_tests::client::Client;
use glovebox_tests::{Value, json};

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge, time};
use crate::rig::{Stage, Tab};

const SESSIONS: usize = 500;
const TURNS: usize = 200;
const SAMPLES: usize = 100;
const MEASURES: [&str; 3] = ["A turn of one command", "Opening the session", "Listing sessions"];

async fn fill(user: &Client, tab: &mut Tab, times: usize) {
    for _ in 0..times * SESSIONS {
        user.new_session_with(json!({ "title": "Why is it slow?" })).await.send("Hello").await;
    }
    for _ in 0..times * TURNS {
        tab.turn("run seq 100").await;
    }
}

/// As the page does it.
async fn open(tab: &Tab) {
    let session = &tab.session;
    session.client.visit(&session.path("")).await.text().await.unwrap();
    let last = session.get("/overview").await["session"]["last_seq"].as_u64().unwrap();
    session.get(&format!("/events?after={}&html=true", last - 100)).await;
    session.stream(last).await.next().await;
}

async fn sample(user: &Client, tab: &mut Tab) -> [f64; 3] {
    println!("With {} events in the session:", tab.session.get("").await["last_seq"]);
    [
        Samples::of(SAMPLES, async || time(tab.turn("run seq 100")).await).await.show(MEASURES[0]),
        Samples::of(SAMPLES, async || time(open(tab)).await).await.show(MEASURES[1]),
        Samples::of(SAMPLES, async || time(user.ok("GET", "/sessions?view=open", Value::Null)).await)
            .await
            .show(MEASURES[2]),
    ]
}

/// The model's window is full at both sizes, so what it is sent does not grow.
pub async fn measure(stage: &Stage) {
    let rig = stage.start("context_window = 8000").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    fill(&rig.user, &mut tab, 1).await;
    let small = sample(&rig.user, &mut tab).await;
    fill(&rig.user, &mut tab, 9).await;
    let large = sample(&rig.user, &mut tab).await;
    for ((measure, small), large) in MEASURES.into_iter().zip(small).zip(large) {
        judge(measure, large / small, "times slower", AtMost(1.25));
    }
}
