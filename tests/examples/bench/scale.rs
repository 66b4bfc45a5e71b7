//! Many sessions at once. Any error ends the benchmark.

use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use glovebox_tests::client::text;

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge, megabytes};
use crate::model::{EPOCH, PIECES};
use crate::rig::{Stage, Tab};

const CONNECTED: usize = 10_000;
const WARM: usize = 1000;
const STREAMING: usize = 200;

/// How long each piece took from the model to this client.
async fn listen(mut tab: Tab) -> (Tab, Vec<Duration>) {
    let (mut delays, mut unread) = (Vec::new(), String::new());
    tab.session.send("stream").await;
    while delays.len() < PIECES {
        unread += text(&tab.stream.until_type("text_delta").await["text"]);
        while let Some((sent, rest)) = unread.split_once(". ") {
            delays.push(EPOCH.elapsed() - Duration::from_micros(sent.parse().unwrap()));
            unread = rest.to_owned();
        }
    }
    tab.finish().await;
    (tab, delays)
}

pub async fn measure(stage: &Stage) {
    let rig = stage.start("").await;
    let mut tabs: Vec<_> =
        stream::iter(0..CONNECTED).map(|_| Tab::open(&rig.user, "default")).buffered(8).collect().await;
    stream::iter(&mut tabs[..WARM]).for_each_concurrent(4, async |tab| drop(tab.turn("!true").await)).await;

    let listening = tabs.drain(..STREAMING).map(|tab| tokio::spawn(listen(tab)));
    let (streamed, delays): (Vec<_>, Vec<_>) = future::try_join_all(listening).await.unwrap().into_iter().unzip();
    tabs.splice(..0, streamed);
    let delays = Samples::new(delays.concat());
    delays.show(&format!("Delivery of a delta, with {STREAMING} turns streaming"));
    judge("Delivery of a piece of text under load, p99", delays.percentile(99), "ms", AtMost(100.0));

    for tab in &tabs[..WARM] {
        assert_eq!(tab.session.get("").await["sandbox"]["state"], "warm");
    }
    let [server, host] = [rig.server.id(), rig.server.host_id()].map(|pid| megabytes(pid, "VmRSS:"));
    for tab in &mut tabs {
        tab.session.send("Hello").await;
        tab.finish().await;
    }
    assert!(!rig.server.log().contains("ERROR"));
    println!(
        "  ok   {CONNECTED} sockets each got a turn, and {WARM} sandboxes were warm; the server had {server:.0} MB, the host {host:.0} MB"
    );
}
