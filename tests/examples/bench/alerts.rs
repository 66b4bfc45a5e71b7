//! A storm of alerts, while a person works.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use glovebox_tests::alerts::{HOOK_SECRET, group, source};
use glovebox_tests::{Value, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge, memory_added, time};
use crate::rig::{Rig, Stage, Tab};

const AT_ONCE: usize = 1000;
const IN_A_GROUP: usize = 10;

/// As Alertmanager does, it has a connection for each, and tries again after a 503. A library would be most of the load.
async fn deliver(port: u16, request: String) -> Duration {
    let began = Instant::now();
    loop {
        let (mut connection, mut status) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), [0; 12]);
        connection.write_all(request.as_bytes()).await.unwrap();
        connection.read_exact(&mut status).await.unwrap();
        match &status {
            b"HTTP/1.1 202" => return began.elapsed(),
            b"HTTP/1.1 503" => tokio::time::sleep(Duration::from_secs(1)).await,
            other => panic!("{}", String::from_utf8_lossy(other)),
        }
    }
}

/// Each tells of one more pod. Returns the times of their answers, and the time until all are in their sessions.
async fn storm(rig: &Rig, count: usize) -> (Samples, Duration) {
    let groups = count / IN_A_GROUP;
    let request = |number| {
        let body = group(&format!("Down{}", number % groups), "critical", &[&format!("pod-{number}@01")]).to_string();
        let headers = format!("host: 127.0.0.1:{}\r\nauthorization: Bearer {HOOK_SECRET}", rig.server.port);
        format!("POST /hooks/prod HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let (requests, began, port) = (Vec::from_iter((0..count).map(request)), Instant::now(), rig.server.port);
    let sending = stream::iter(requests).map(move |request| deliver(port, request)).buffer_unordered(AT_ONCE);
    let answers = tokio::spawn(sending.collect()).await.unwrap();
    // The last group's last alert is passed on last.
    let has_all = async || {
        let last = format!("/sessions?view=alerts&q=Down{}", groups - 1);
        let listed = rig.user.ok("GET", &last, Value::Null).await;
        listed["sessions"].as_array().unwrap().iter().any(|one| one["alert"]["count"] == IN_A_GROUP)
    };
    while !has_all().await {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    (Samples::new(answers), began.elapsed())
}

/// Also returns the server's added memory, and how many times as long a person's turns took meanwhile.
async fn beside_a_person(stage: &Stage, count: usize) -> (Samples, Duration, f64, f64) {
    let rig = stage.start(&format!("{}project = 'default'\n", source())).await;
    let mut tab = Tab::open(&rig.user, "default").await;
    let mut turn = async || time(tab.turn("run true")).await;
    let calm = Samples::of(50, &mut turn).await;
    calm.show("A person's turn");

    let (over, mut turns, mut outcome) = (CancellationToken::new(), Vec::new(), None);
    let person = async {
        while !over.is_cancelled() {
            turns.push(turn().await);
        }
    };
    let alerts = async {
        outcome = Some(storm(&rig, count).await);
        over.cancel();
    };
    let [added] = memory_added([rig.server.id()], async { tokio::join!(person, alerts) }).await;
    let stored = format!("{count} in {}", count / IN_A_GROUP);
    until(&stored, async || rig.server.sql(&["SELECT SUM(count) || ' in ' || COUNT(*) FROM alerts"]) == stored).await;
    let (answers, took) = outcome.unwrap();
    answers.show(&format!("The answer to each of {count} alerts"));
    println!("All {stored} groups are in their sessions after {took:.1?}, and the server has added {added:.0} MB");
    let meanwhile = Samples::new(turns);
    meanwhile.show("A person's turn meanwhile");
    // A median would hide a turn that has stalled for the whole burst.
    (answers, took, added, meanwhile.mean() / calm.mean())
}

pub async fn measure(stage: &Stage) {
    let (answers, took, added, slower) = beside_a_person(stage, AT_ONCE).await;
    judge("The answer to 1,000 alerts at once, p99", answers.percentile(99), "ms", AtMost(1000.0));
    judge("A person's turn during 1,000 alerts, against one before", slower, "times", AtMost(2.0));
    let (_, took_for_more, added_for_more, _) = beside_a_person(stage, 10 * AT_ONCE).await;
    judge("Ten times the alerts: time", took_for_more.div_duration_f64(took), "times", AtMost(12.0));
    judge("Ten times the alerts: memory", added_for_more / added, "times", AtMost(2.0));
}
