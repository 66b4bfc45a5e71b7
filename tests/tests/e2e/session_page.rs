//! Reading a session in a real browser: folds, addresses, files, approvals and undo.

use std::io::Write;

use glovebox_tests::browser::{Browser, CONTROL, ENTER};
use glovebox_tests::client::text;
use glovebox_tests::model::{Model, bash, call, say};
use glovebox_tests::server::Server;
use glovebox_tests::team::{Team, claims};
use glovebox_tests::{Value, assert_contains, json, saying};

const TABLE: &str =
    r#"for id in 1 2 3; do printf " $id | %-60s | %-60s | CHF\n" "a long description" "another one"; done"#;
const PLOT: &str = r##"echo '<svg xmlns="http://www.w3.org/2000/svg" width="420" height="120"><path d="M10 100H200L230 20 410 14" fill="none" stroke="#b3261e" stroke-width="3"/></svg>' > out/errors.svg"##;

/// A script that is true if all of the element can be seen, and nothing covers it.
fn in_view(selector: &str) -> String {
    format!(
        "((it) => {{ const box = it.getBoundingClientRect(); return box.top >= 0 && box.bottom <= innerHeight \
         && it.contains(document.elementFromPoint(box.left + 4, box.top + 3)) \
         && it.contains(document.elementFromPoint(box.left + 4, box.bottom - 3)); }})(document.querySelector({selector:?}))"
    )
}

fn shown(selector: &str) -> String {
    format!("return [...document.querySelectorAll({selector:?})].filter((it) => it.checkVisibility()).length")
}

#[tokio::test]
async fn thirteen_calls_fold_and_each_piece_of_evidence_has_an_address() {
    let (api, browser) = (saying("done").await, Browser::start().await);
    let team =
        Team::on_shared_host(&format!("services.api = {{ kind = 'http', url = '{}', writes = 'allow' }}", api.url))
            .await;
    let looks = (0..8).map(|step| {
        say("Next I look further.").and_call("bash", json!({ "command": format!("seq 40; echo look {step}") }))
    });
    let fix = "Mend the key in `rates`:\n```sql\nUPDATE rates\n   SET currency = 'CHF' WHERE id = 2 * 3;\n```\nThen restart __worker__.\nIt is safe.";
    team.model.will(looks.chain([
        bash(TABLE),
        bash("echo 'cat: /etc/rates: No such file' >&2; exit 1"),
        bash("curl -s -X POST $API_URL/silences"),
        bash(&format!("{PLOT}\nseq 99 > out/counts.txt; seq 7 > notes.txt; mkdir shop; echo rates > shop/app.py")),
        bash("seq 3 > a; seq 2 4 > b; diff -u a b || true"),
        call("report", json!({ "cause": "A guess", "evidence": [{ "claim": "Made up", "quote": "never printed" }] })),
        call("report", json!({
            "cause": "The key `CHF ` has a trailing space.", "kind": "change", "onset": "03:12 UTC", "first_failing": "checkout",
            "mechanism": "The lookup misses, so the order is declined.", "fix": fix,
            "evidence": [{ "claim": "The row is there", "quote": " 2 | a long description" }],
        })),
        say("See [the counts](/workspace/out/counts.txt#L42), [the code](app.py), [the folder](sandbox:/workspace/out) and `/workspace/notes.txt`.\n\n| Key | Rate |\n|---|---|\n| =CHF | 0.94 |"),
    ]));
    let session = team.alice.new_session().await;
    session.ask("Why are checkouts failing?").await;
    session.share_with("bob").await;
    team.issuer.behaviour().claims = claims("alice");
    browser.open(&format!("{}/login/idp?next={}", team.server.url(), session.path(""))).await;
    browser.until_text(".run b", "14 calls").await;
    browser.until_text(".user", "Why are checkouts failing?").await;
    assert_contains(&browser.text(".run").await, "1 failed\n1 changed outside");
    assert_eq!(browser.script(&shown(".card")).await, 2);
    assert_contains(&browser.text(".card.failed .why").await, "No such file");
    assert_eq!(browser.text(".findings pre").await, "UPDATE rates\n   SET currency = 'CHF' WHERE id = 2 * 3;");
    assert_contains(
        &browser.text(".findings .prose p").await,
        "Mend the key in rates:\nThen restart __worker__.\nIt is safe.",
    );
    browser.until_true(&in_view(".findings .cause")).await;
    browser.review("folded").await;
    browser.script("scroller.scrollTop = 0").await;
    browser.screenshot("folded-from-the-top").await;
    assert!(browser.script("return transcript.offsetHeight").await.as_u64().unwrap() < 1500);
    browser.click(".answer .code .copy").await;
    assert_eq!(browser.clipboard().await, "| Key | Rate |\n| --- | --- |\n| =CHF | 0.94 |");

    // By keyboard alone, from here to the link.
    browser.press(&format!("{CONTROL};")).await;
    browser.press(&ENTER.to_string()).await;
    browser.until_true("document.querySelector('#finding .charts img')?.naturalWidth === 420").await;
    assert_contains(&browser.text("#finding .course").await, "03:12 UTC");
    browser.review("pinned-findings").await;
    browser.tab_to(".run").await;
    browser.press(&ENTER.to_string()).await;
    assert_eq!(browser.script(&shown(".card")).await, 14);
    browser.tab_to(".card > summary").await;
    browser.press(&ENTER.to_string()).await;
    browser.until_text(".card[open] .output", "look 0").await;
    browser.tab_to(".findings .quote").await;
    browser.press(&ENTER.to_string()).await;
    browser.until_text(".output mark", " 2 | a long description").await;
    let keeps_columns = "const box = document.querySelector('.output:has(mark)'); return box.scrollWidth > box.clientWidth && box.clientHeight < 90";
    assert_eq!(browser.script(keeps_columns).await, true);
    let address = browser.page.current_url().await.unwrap();
    browser.click(".card:has(+ .draft) > summary").await;
    browser.until_text(".output .added", "+4").await;
    browser.review("unfolded").await;

    for (link, selector, text) in [
        ("[href*=counts][href*=L42]", "#viewer mark", "42"),
        ("[href$=py]", "#viewer pre", "rates"),
        ("code a", "#viewer pre", "6\n7"),
    ] {
        browser.click(&format!(".answer {link}")).await;
        browser.until_text(selector, text).await;
        browser.review("file").await;
        browser.click("#viewer [type=submit]").await;
    }
    browser.click(".answer code a").await;
    browser.click("#viewer-changed a").await;
    browser.until_text(".card[open] .source", "seq 7 > notes.txt").await;
    browser.click(".answer [href$=out]").await;
    browser.until_text("#folder", "counts.txt").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);

    team.model.will([call(
        "report",
        json!({ "cause": "A guess", "evidence": [{ "claim": "Made up", "quote": "never printed" }] }),
    )]);
    session.ask("Sure?").await;
    browser.until_text(".note.warning", "has not been checked").await;
    assert_contains(&browser.text(".draft.failed .why").await, "evidence 1:");

    // A colleague is told of the share, and the address outlasts their sign-in.
    browser.page.delete_all_cookies().await.unwrap();
    team.issuer.behaviour().claims = claims("bob");
    browser.open(address.as_str()).await;
    browser.click("a.primary").await;
    browser.until_text(".output mark", " 2 | a long description").await;
    browser.until_true(&in_view(".output mark")).await;
    browser.click(".answer code a").await;
    browser.until_text("#problem", "only the session's owner can look").await;
    team.alice.new_session_with(json!({ "title": "Disk is full" })).await.share_with("oncall").await;
    browser.click("#new").await;
    browser.until_text("#new-shares", "alice has shared Disk is full with you.").await;
    assert_eq!(browser.text("#unseen").await, "1 new");
    browser.review("new-share").await;
    browser.click("#new-shares button").await;
    browser.until_true("!unseen.textContent").await;
}

#[tokio::test]
async fn an_approval_is_in_view_on_a_phone_and_undo_says_what_stays() {
    let (api, browser) = (saying("done").await, Browser::start().await);
    let server =
        Server::on_shared_host(&format!("[projects.a.services.api]\nkind = 'http'\nurl = '{}'", api.url)).await;
    browser.open(&server.link).await;
    browser.say("!echo one > kept; seq 300").await;
    browser.find(".card.done").await;
    browser
        .say(
            "!echo two > kept; touch new; for n in 1 2; do seq 200 | curl -s --data-binary @- $API_URL/$n & done; wait",
        )
        .await;
    browser.until_text(".approval .place", "1 OF 2").await;
    browser.until_text(".card .status", "waiting for approval").await;
    browser.find(".allow:enabled").await;
    let send_stands_out = "return send.checkVisibility() && getComputedStyle(send).backgroundColor !== getComputedStyle(document.body).backgroundColor";
    for (width, height) in [(320, 568), (390, 664), (844, 390), (1280, 800)] {
        browser.emulate(width, height, "light").await;
        for part in [".approval h2", ".allow", ".deny", ".more.needed"] {
            browser.until_true(&in_view(part)).await;
        }
        assert_eq!(browser.script(send_stands_out).await, false);
        browser.screenshot(&format!("approval-{width}")).await;
    }
    browser.review("long-approval").await;
    browser.press(&format!("{CONTROL};")).await;
    browser.tab_to(".allow").await;
    browser.press(&ENTER.to_string()).await;
    browser.until_true("!document.querySelector('.place').textContent").await;
    browser.click(".deny:enabled").await;
    browser.until_text(".card.outside [data-undo]:enabled", "Undo files only").await;

    browser.click(".turn:first-of-type [data-undo]:enabled").await;
    browser.until_text("#undo-files", "2 removed").await;
    assert_contains(&browser.text("#undo-what").await, "1 later step");
    assert_contains(&browser.text("#undo-outside").await, "Send POST /");
    browser.review("undo-dialog").await;
    browser.click("#undo .primary").await;
    browser.until_text(".undo-done", "/workspace/kept").await;
    browser.until_true(&in_view(".undo-done")).await;
    assert_eq!(browser.text(".card .badge.undone").await, "undone\nfiles undone");
    browser.review("undone").await;
    browser.click(".undo-done [data-undo]:enabled").await;
    browser.until_text("#undo-files", "2 brought back").await;
    browser.click("#undo .primary").await;
    browser.until_text("#transcript", "The undo was reversed").await;
    assert_eq!(browser.text(".badge.undone").await, "");
    browser.click("#more").await;
    browser.click("#undo-last").await;
    browser.until_text("#undo-files", "1 put back").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn what_a_subagent_or_a_job_sends_stands_out_and_paging_keeps_the_readers_place() {
    let (model, api, browser) = (Model::start().await, saying("done").await, Browser::start().await);
    let services = ["open", "shut"].into_iter().zip(["allow", "deny"]).map(|(name, writes)| {
        format!("services.{name} = {{ kind = 'http', url = '{}/{name}', writes = '{writes}' }}\n", api.url)
    });
    let server =
        Server::on_shared_host(&format!("{}[projects.a]\n{}", model.config(), services.collect::<String>())).await;
    let session = server.session().await;
    let job = "until [ -e go ]; do sleep 0.05; done; curl -s -X DELETE $OPEN_URL/a";
    model.will([
        call("bash", json!({ "command": job, "background": true })),
        (0..70).fold(say(""), |reply, step| reply.and_call(&format!("unknown-{step}"), json!({}))),
        bash("seq 1000"),
        call("delegate", json!({ "task": "Look" })),
        bash("curl -fs -X POST $SHUT_URL/b"),
        say("It is refused."),
        bash("touch go"),
    ]);
    let events = session.ask("Go").await;
    session.until_event("job_finished").await;
    let long = events.iter().find(|event| event["input"]["command"] == "seq 1000").unwrap();
    browser.open(&server.link).await;
    browser.block(&["*&limit=1??"]).await;
    browser.open(&format!("{}{}?call={}&lines=700", server.url(), session.path(""), text(&long["call_id"]))).await;
    browser.until_text(".output mark", "700").await;
    assert_contains(&browser.text(".turn > .card.refused > summary").await, "not sent\n1 failed");
    browser
        .script(
            "[...document.querySelectorAll('[data-undo]')].pop().dispatchEvent(new Event('click', { bubbles: true }))",
        )
        .await;
    browser.until_text("#undo-outside", "Send DELETE /open/a").await;
    browser.click("#undo [data-closes]").await;

    browser.block(&[]).await;
    browser.script("window.box = document.querySelector('.output:has(mark)'); box.focus(); window.was = box.scrollTop; earlier.click()").await;
    browser.until_text(".card.outside > summary", "job").await;
    assert_eq!(browser.script("return was > 0 && box.scrollTop === was && document.activeElement === box").await, true);
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn what_is_on_an_earlier_page_is_found_and_still_counts() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let server = Server::on_shared_host(&model.config()).await;
    let session = server.session().await;
    model.will([
        bash("mkdir -p out; echo a > out/plot.txt; seq 300"),
        call("delegate", json!({ "task": "Look" })),
        say("The subagent's word"),
        call("report", json!({ "cause": "A guess", "evidence": [{ "claim": "Made up", "quote": "never printed" }] })),
        (0..30).fold(say(""), |reply, step| reply.and_call(&format!("unknown-{step}"), json!({}))),
        say(&format!("{}The needle.{}", "Before.\n\n".repeat(60), "\n\nAfter.".repeat(60))),
    ]);
    let events = session.ask("Go").await;
    let seq = |kind: &str, part| {
        &events.iter().find(|event| event["type"] == kind && event.to_string().contains(part)).unwrap()["seq"]
    };
    browser.open(&server.link).await;
    for (seq, words, selector) in [
        (seq("assistant_message", "needle"), "NEEDLE", ".found mark"),
        (seq("assistant_message", "subagent's"), "word", ".card .found mark"),
        (seq("file_saved", "plot"), "plot", ".found mark"),
        (seq("tool_finished", "299"), "299", ".card mark"),
    ] {
        browser.open(&format!("{}{}?event={seq}&words={words}", server.url(), session.path(""))).await;
        browser.until_text(selector, &words.to_lowercase()).await;
        browser.until_true(&in_view(selector)).await;
        browser.screenshot(&format!("found-{words}")).await;
    }
    browser.until_text(".note.warning", "has not been checked").await;
    browser.open(&format!("{}{}?event=9999", server.url(), session.path(""))).await;
    browser.until_text("#problem", "no such event").await;
}

#[tokio::test]
async fn a_log_that_is_still_being_written_can_be_attached() {
    let (server, browser) = (Server::shared().await, Browser::start().await);
    let (picked, dropped) = (browser.folder.join("picked.log"), browser.folder.join("dropped.log"));
    let [mut picked_log, mut dropped_log] = [&picked, &dropped].map(|path| std::fs::File::create(path).unwrap());
    writeln!(picked_log, "first line").unwrap();
    browser.open(&server.link).await;
    browser
        .page
        .find(fantoccini::Locator::Id("files"))
        .await
        .unwrap()
        .send_keys(picked.to_str().unwrap())
        .await
        .unwrap();
    browser.until_text("#uploads", "picked.log").await;
    browser.fill("#text", "!head -qn 1 attachments/*").await;
    writeln!(picked_log, "a later line").unwrap();
    // The browser goes by the time of the last change.
    picked_log.set_modified(std::time::SystemTime::now() + glovebox_tests::PATIENCE).unwrap();
    let write = async {
        loop {
            writeln!(dropped_log, "busy line").unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let attach = async {
        browser.drop_file(&dropped).await;
        browser.until_text("#uploads", "dropped.log").await;
        browser.say("").await;
        browser.until_text(".output", "busy line\nfirst line").await;
    };
    tokio::select! { biased; never = write => never, () = attach => {} }
}

#[tokio::test]
async fn a_thousand_calls_are_loaded_only_when_they_are_asked_for() {
    let (model, browser) = (Model::start().await, Browser::start().await);
    let server = Server::on_shared_host(&format!("{}context_window = 10_000_000", model.config())).await;
    let session = server.session().await;
    let job = json!({ "command": "echo tailing; sleep 600", "background": true });
    model.will([
        call("todo", json!({ "items": [{ "text": "An early plan", "status": "doing" }] })).and_call("bash", job)
    ]);
    session.ask("Begin").await;
    let many = |round| {
        (0..250).fold(say(&format!("Round {round}")), |reply, id| {
            reply.and_call(&format!("unknown-{round}-{id}"), json!({}))
        })
    };
    model.will((0..4).map(many));
    assert!(session.ask("Go on").await.len() > 2000);

    browser.open(&server.link).await;
    browser.block(&["*/events?*"]).await;
    browser.open(&format!("{}{}", server.url(), session.path(""))).await;
    browser.find("#offline").await;
    browser.block(&[]).await;
    browser.until_text("#panel", "An early plan").await;
    browser.until_text(".run b", "The last 17").await;
    assert_eq!(browser.script(&shown(".card")).await, 3);
    browser.click(".run").await;
    browser
        .until_true(
            "(scroller.scrollTop = scroller.scrollHeight, latest.hidden && earlier.getBoundingClientRect().top < -999)",
        )
        .await;
    assert_contains(&browser.text(".run b").await, "The last 17");
    browser.screenshot("long-run").await;
    browser.script("window.first = document.querySelector('.card'); scroller.scrollTop = 0; window.was = first.getBoundingClientRect().top").await;
    browser
        .until_true(
            "first !== document.querySelector('.card') && Math.abs(first.getBoundingClientRect().top - was) < 2",
        )
        .await;
    browser.click("#jobs .command").await;
    browser.until_true(&in_view(".card[data-call^=job] > summary")).await;
    browser.until_text(".run b", "1000 calls").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}
