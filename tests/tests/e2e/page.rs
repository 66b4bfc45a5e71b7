//! Living in the page: finding, reading, files, sharing and administering, in a real browser.

use glovebox_tests::browser::{Browser, CONTROL, DOWN, ENTER, ESCAPE};
use glovebox_tests::client::Session;
use glovebox_tests::model::{Model, bash, say};
use glovebox_tests::server::Server;
use glovebox_tests::team::{Team, claims};
use glovebox_tests::{Value, assert_contains, json, write_files};
use tokio_util::sync::CancellationToken;

const AT_END: &str = "scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 30";
const PLOT: &str = r##"echo '<svg xmlns="http://www.w3.org/2000/svg" width="420" height="120"><script>fetch("/ran")</script>
<path d="M10 100H200L230 20 410 14" style="fill:none;stroke:#b3261e;stroke-width:3"/></svg>' > out/latency.svg"##;

async fn open(browser: &Browser, session: &Session) {
    browser.open(&format!("{}{}", session.client.url, session.path(""))).await;
    browser.find("#session[data-ready]").await;
}

async fn signed_in(team: &Team, name: &str) -> Browser {
    let browser = Browser::start().await;
    team.issuer.behaviour().claims = claims(name);
    browser.open(&format!("{}/login/idp", team.server.url())).await;
    browser
}

async fn choose(browser: &Browser, action: &str) {
    browser.click("#more").await;
    browser.click(&format!("#menu [data-opens={action}]")).await;
}

#[tokio::test]
async fn a_first_visit_leads_to_an_answer_that_can_be_copied_renamed_found_and_deleted() {
    let (model, gate, browser) = (Model::start().await, CancellationToken::new(), Browser::start().await);
    let server = Server::on_shared_host(&model.config()).await;
    browser.open(&server.url()).await;
    browser.review("sign-in").await;
    browser.open(&server.link).await;
    browser.until_text("#welcome", "Say what you see").await;
    browser.review("first-visit").await;

    let code = "def rate(currency):  # by ISO code\n    return RATES.get(currency.strip(), 0) or \"none\"";
    let answer = format!(
        "The key has a **space**.\n\n| Key | Rate |\n|---|---|\n| `CHF ` | 0.94 |\n\n```python\n{code}\n```\n\n1. Mend it\n2. Deploy"
    );
    model.will([
        bash(r"printf '\033[31mFAILED\033[0m order 7\n'").and_call("bash", json!({ "command": "seq 9000; exit 3" })),
        say(&answer).held_by(&gate),
    ]);
    browser.press(&format!("Why do orders fail?{ENTER}")).await;
    browser.until_text(".streaming li", "Mend it\nDeploy").await;
    assert_eq!(browser.text(".streaming :is(strong, td code)").await, "space\nCHF ");
    gate.cancel();
    browser.until_text(".hl-comment", "by ISO code").await;
    browser.click(".code .copy").await;
    browser.until_text(".code .copy", "Copied").await;
    assert_eq!(browser.clipboard().await, code);
    browser.review("answer").await;

    browser.click(".card.done > summary").await;
    browser.until_text(".ansi.red", "FAILED").await;
    browser.click(".card.failed > summary").await;
    browser.until_text(".card.failed footer", "as local").await;
    assert_contains(&browser.text(".card.failed summary").await, "exit 3");
    for (choice, has_middle) in [("first", true), ("last", false)] {
        browser.click(&format!(".card.failed .tabs button:{choice}-child")).await;
        browser
            .until_true(&format!(
                "document.querySelector('.failed .output').textContent.includes('\\n4500\\n') === {has_middle}"
            ))
            .await;
    }

    choose(&browser, "rename").await;
    browser.press(&format!("Swiss orders{ENTER}")).await;
    browser.until_text("#sessions", "Swiss orders").await;
    browser.click("#archive").await;
    browser.until_text("#no-sessions", "will be listed").await;
    browser.review("archived").await;
    browser.press(&format!("{CONTROL}O")).await;
    browser.find(".home").await;
    browser.press(&format!("{CONTROL}k")).await;
    browser.press("code iso").await;
    browser.until_text("#sessions .excerpt", "by ISO code").await;
    assert_eq!(browser.text("#sessions mark").await, "ISO\ncode");
    browser.screenshot("search").await;
    browser.press(&DOWN.to_string()).await;
    browser.press(&ENTER.to_string()).await;
    browser.until_text("#title", "Swiss orders").await;
    browser.until_text(".answer.found", "by ISO code").await;
    assert_eq!(browser.text(".answer.found mark").await, "ISO\ncode");
    assert_eq!(browser.script("return search.value").await, "code iso");
    choose(&browser, "delete").await;
    browser.review("delete").await;
    browser.click("#delete .danger").await;
    browser.find("#welcome").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn files_are_picked_dropped_pasted_shown_and_browsed() {
    let (server, browser) = (Server::on_shared_host("").await, Browser::start().await);
    write_files(&browser.folder, &[("picked.log", "picked")]);
    browser.open(&server.link).await;
    let picker = browser.page.find(fantoccini::Locator::Id("files")).await.unwrap();
    picker.send_keys(browser.folder.join("picked.log").to_str().unwrap()).await.unwrap();
    browser.until_text("#uploads", "picked.log").await;
    browser.review("upload").await;
    browser.say("!cat attachments/*").await;
    browser.until_text(".output", "picked").await;

    let picker = browser.page.find(fantoccini::Locator::Id("files")).await.unwrap();
    picker.send_keys(browser.folder.join("picked.log").to_str().unwrap()).await.unwrap();
    let script = r#"
        window.progress = [];
        new MutationObserver(([{ target }]) => progress.push(target.value)).observe(uploads, { subtree: true, attributeFilter: ["value"] });
        const holding = (file) => { const transfer = new DataTransfer(); transfer.items.add(file); return transfer; };
        const dataTransfer = holding(new File([new Uint8Array(3e6)], "<b>dropped #1"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        const canvas = new OffscreenCanvas(200, 40);
        canvas.getContext("2d").fillText("a pasted screenshot", 10, 24);
        return canvas.convertToBlob().then((png) => text.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding(new File([png], "image.png")) })));"#;
    browser.script(script).await;
    browser.until_text("#transcript", "attachments/<b>dropped #1 (2.9 MiB)").await;
    browser.until_true("progress.includes(1) && document.querySelector('figure img')?.naturalWidth === 200").await;
    browser.say(&format!("!{}", PLOT.replace('\n', ""))).await;
    browser.until_true("document.querySelector('img[alt$=\"latency.svg\"]')?.naturalWidth === 420").await;

    browser.click("#panes [value=browser]").await;
    browser.until_text("#kept-attachments", "picked-2.log").await;
    browser.click("#folder li:last-child button").await;
    browser.until_text("#crumbs", "out/").await;
    let fetched = browser.script("return fetch(folder.querySelector('a').href).then((answer) => answer.text())").await;
    assert_contains(fetched.as_str().unwrap(), "<path");
    browser.review("files").await;
    browser.emulate(390, 800, "light").await;
    browser.click("#glance").await;
    browser.screenshot("panel-phone").await;
    browser.press(&ESCAPE.to_string()).await;
    browser.click(".menu").await;
    browser.screenshot("sidebar-phone").await;
    browser.emulate(1280, 800, "light").await;
    browser.page.refresh().await.unwrap();
    browser.click("#archive").await;
    browser.find("#revive").await;
    browser.page.refresh().await.unwrap();
    browser.until_true("document.querySelector('img[alt$=\"latency.svg\"]')?.naturalWidth === 420").await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_session_is_shared_watched_taken_over_and_revoked() {
    let team = Team::on_shared_host("").await;
    let (alice, bob) = (signed_in(&team, "alice").await, signed_in(&team, "bob").await);
    let session = team.alice.new_session_with(json!({ "title": "Checkout is down" })).await;
    session.sh("echo before > out/note").await;
    open(&alice, &session).await;
    alice.click("#share").await;
    alice.until_text("#sharing", "Watchers see all of its output").await;
    alice.until_text("#audience", "oncall").await;
    alice.find("#audience").await.select_by_label("oncall").await.unwrap();
    alice.click("#sharing .primary").await;
    alice.until_text("#shares", "oncall").await;
    alice.review("share").await;

    bob.click("#views [value=shared]").await;
    bob.click("#sessions a").await;
    bob.find("#session[data-ready]").await;
    session.start("echo live; sleep 600", "live").await;
    bob.until_text(".card:not(.done) .output", "live").await;
    let controls = "return [...document.querySelectorAll('#text, #stop, #archive, #share, [data-undo]')].some((one) => one.checkVisibility())";
    assert_eq!(bob.script(controls).await, false);
    bob.review("watching").await;
    bob.click("#take-over").await;
    bob.click("#share-back").await;
    bob.review("hand-off").await;
    bob.click("#copy .primary").await;
    bob.until_text(".divider", "bob continues here from alice's session").await;
    bob.say("!cat out/note").await;
    bob.until_text(".turn:last-child .card.done", "as bob").await;
    bob.screenshot("copy").await;
    bob.click(".divider a").await;
    bob.find("#take-over").await;

    alice.click("#shares button").await;
    bob.until_text("main", "not shared with you").await;
    alice.press(&ESCAPE.to_string()).await;
    alice.press(&format!("{CONTROL}.")).await;
    alice.until_text("#transcript", "Stopped.").await;
    alice.click(".note a[href*='/sessions/']:not([href*='/api/'])").await;
    alice.until_text(".when-watching", "bob's session").await;
    assert_eq!([alice.errors().await, bob.errors().await].concat(), [] as [Value; 0]);
}

#[tokio::test]
async fn an_administrator_makes_a_token_reads_the_trail_and_disables_a_user() {
    let team = Team::on_shared_host("").await;
    team.model.will([bash("echo kubectl get pods")]);
    team.alice.new_session().await.ask("Hello").await;
    let browser = signed_in(&team, "root").await;
    browser.click("#user").await;
    browser.fill("#make-token input", &format!("laptop{ENTER}")).await;
    browser.until_text("#tokens", "never used").await;
    let mut script = team.server.stranger();
    script.token = browser.text("#new-token pre").await.rsplit('=').next().map(str::to_owned);
    assert_eq!(script.ok("GET", "/account", Value::Null).await["name"], "root");
    browser.review("account").await;
    browser.click("#tokens button").await;
    browser.until_true("!tokens.children.length").await;

    browser.click("#sidebar [href$=admin]").await;
    browser.until_text("#users", "2,200 tokens").await;
    browser.until_text("#sandboxes", "alice").await;
    browser.click("[aria-label='Disable carol']").await;
    browser.until_text("#audit", "disabled: true").await;
    browser.review("admin").await;
    let manual = include_str!("../../../docs/teams.md").split_once("| `action` | `detail` |").unwrap().1;
    let first_cells = manual.trim().lines().map_while(|row| row.split('|').nth(1));
    let actions = json!(Vec::from_iter(first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))));
    let offered = "[...document.querySelector('[name=action]').options].slice(1).map((option) => option.value)";
    browser.until_true(&format!("{offered}.sort().join() === {actions}.sort().join()")).await;
    browser.find("[name=action]").await.select_by_value("command").await.unwrap();
    browser.until_true("audit.rows.length === 1 && audit.innerText.includes('echo kubectl get pods')").await;
    assert_eq!(team.carol.call("GET", "/account", Value::Null).await.0, 401);
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_flood_stays_small_and_leaves_the_reader_in_place() {
    let (server, browser) = (Server::shared().await, Browser::start().await);
    let session = server.session().await;
    for _ in 0..4 {
        session.sh("seq 100").await;
    }
    browser.open(&server.link).await;
    open(&browser, &session).await;
    browser.until_true(AT_END).await;
    browser.script("scroller.scrollTop = 0").await;
    browser.find("#latest").await;

    session.start(r"yes $'\e[31mflood\e[0m'", "flood").await;
    browser.until_text(".turn:not(.finished) .output", "flood").await;
    assert_eq!(browser.script(&format!("return {AT_END}")).await, false);
    browser.click("#latest").await;
    browser.until_true(AT_END).await;
    browser.fill("#text", "still typing").await;
    assert!(browser.script("return document.querySelectorAll('.ansi').length").await.as_u64().unwrap() <= 500);
    browser.click("#stop").await;
    browser.until_text(".turn.finished", "Stopped.").await;
    browser.until_true(&format!("{AT_END} && text.value === 'still typing'")).await;
    assert_eq!(browser.errors().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_dropped_socket_leaves_no_gap_and_no_duplicate() {
    let (model, gate, browser) = (Model::start().await, CancellationToken::new(), Browser::start().await);
    let mut server = Server::prepare().sharing_host();
    let relay = glovebox_tests::upstream::Relay::to(server.port).await;
    server.restart_with(&format!("public_url = '{}'\n{}", relay.listening.url, model.config())).await;
    let step = |number| bash(&format!("echo step {number}"));
    model.will(
        (0..25).map(step).chain([say("Half **way**\n\nthere.")
            .and_call("bash", json!({ "command": "echo step 25" }))
            .held_by(&gate)]),
    );
    model.will((26..50).map(step));
    browser.open(&server.link).await;
    browser.say("Count").await;
    browser.until_text(".streaming", "there.").await;
    browser.script("window.before = document.querySelector('.streaming p')").await;
    relay.cut();
    browser.until_true("!before.isConnected").await;
    assert_eq!(browser.text(".streaming p").await, "Half way\nthere.");
    relay.cut();
    gate.cancel();
    browser.until_text(".turn.finished", "Done.").await;
    browser.until_true("(scroller.scrollTop = 0, earlier.hidden)").await;
    browser.open_calls().await;
    let expected: Vec<_> = (0..50).map(|number| format!("step {number}")).collect();
    assert_eq!(Vec::from_iter(browser.text(".output").await.lines().filter(|line| !line.is_empty())), expected);
    assert_eq!(browser.text(".answer p").await, "Half way\nthere.\nDone.");
}
