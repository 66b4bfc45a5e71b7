//! Whether the length of a session slows its page.

use std::time::Duration;

use glovebox_tests::browser::Browser;
use glovebox_tests::model::{Model, say};
use glovebox_tests::server::Server;
use glovebox_tests::{json, until};

use crate::figures::Target::AtMost;
use crate::figures::{Samples, judge};

/// Until the frame that first shows the answer.
const OPEN: &str =
    "return document.querySelector('#session[data-ready]') && performance.getEntriesByName('ready')[0]?.startTime";
/// Sixty frames, each of which scrolls. A page that keeps up takes a second.
const SCROLL: &str = "return (async () => {
    const began = performance.now();
    for (let frame = 0; frame < 60; frame++) {
        scroller.scrollTop += frame < 30 ? -120 : 120;
        await new Promise(requestAnimationFrame);
    }
    return performance.now() - began;
})()";

pub async fn measure() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let server = Server::with(&format!("{}context_window = 10_000_000", model.config())).await;
    browser.open(&server.link).await;
    let mut urls = Vec::new();
    for (turns, calls) in [(1, 10), (40, 25)] {
        let session = server.session().await;
        for turn in 0..turns {
            let command = |call| json!({ "command": format!("seq -f 'line %g of call {call} in turn {turn}' 40") });
            model.will([(0..calls).fold(say("I look."), |reply, call| reply.and_call("bash", command(call)))]);
            session.ask("Why?").await;
        }
        urls.push(format!("{}{}", server.url(), session.path("")));
    }
    let took = async |script| Duration::from_secs_f64(browser.script(script).await.as_f64().unwrap() / 1e3);
    let open = async |side: usize| {
        browser.open(&urls[side]).await;
        until("the page", async || browser.script(OPEN).await.is_number()).await;
        took(OPEN).await
    };
    let opening: [_; 2] = Samples::side_by_side(2, open).await;
    let mut scrolling = Vec::new();
    for side in 0..2 {
        open(side).await;
        browser.until_true("(earlier.hidden || earlier.click(), earlier.hidden)").await;
        browser.script("for (const run of document.querySelectorAll('.run')) run.click()").await;
        scrolling.push(Samples::of(5, async || took(SCROLL).await).await);
    }
    for (what, sides) in
        [("Opening the page", &opening[..]), ("Scrolling for 60 frames, with all calls listed", &scrolling)]
    {
        let short = sides[0].show(&format!("{what}, 10 calls"));
        judge(
            &format!("{what}, with 100 times the calls"),
            sides[1].show("The same with 1,000 calls") / short,
            "times",
            AtMost(1.25),
        );
    }
}
